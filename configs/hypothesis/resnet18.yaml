# ResNet-18. With pretrained=true it starts from ImageNet weights.
extends: mlp
architecture: resnet18
lr: 0.001
