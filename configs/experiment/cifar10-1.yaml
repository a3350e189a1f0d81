extends: images
data: cifar10-1
sizes: [100, 200, 300]
