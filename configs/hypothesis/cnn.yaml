# A six-layer convolutional network.
extends: mlp
architecture: cnn
