extends: images
data: cifar10-corrupted
variants: [{corruption: noise}, {corruption: blur}, {corruption: brightness}, {corruption: contrast}]
sizes: [100, 200, 500, 1000]
presets:
  quick: {sizes: [200], variants: [{corruption: noise}, {corruption: blur}]}
