# Logistic or linear regression.
extends: mlp
architecture: linear
lr: 0.1
weight_decay: 0.01
