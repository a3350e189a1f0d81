# The shifts of Rabanser et al. (2019). They also try data.share=0.1 and 1.0.
study: power
data: {name: image-shift, share: 0.5}
variants:
  - {dataset: mnist, shift: small-noise}
  - {dataset: mnist, shift: medium-noise}
  - {dataset: mnist, shift: large-noise}
  - {dataset: mnist, shift: small-warp}
  - {dataset: mnist, shift: medium-warp}
  - {dataset: mnist, shift: large-warp}
  - {dataset: mnist, shift: knockout}
  - {dataset: mnist, shift: warp-and-knockout}
  - {dataset: mnist, shift: one-class-and-warp}
  - {dataset: mnist, shift: adversarial}
  - {dataset: cifar10, shift: small-noise}
  - {dataset: cifar10, shift: medium-noise}
  - {dataset: cifar10, shift: large-noise}
  - {dataset: cifar10, shift: small-warp}
  - {dataset: cifar10, shift: medium-warp}
  - {dataset: cifar10, shift: large-warp}
  - {dataset: cifar10, shift: knockout}
  - {dataset: cifar10, shift: warp-and-knockout}
  - {dataset: cifar10, shift: one-class-and-warp}
  - {dataset: cifar10, shift: adversarial}
sizes: [10, 20, 50, 100, 200, 500]
methods: [rdiv-fuse, mmd-fuse, trees, ks, rdiv]
options:
  rdiv: {hypothesis: gmm}
repeats: 1
tests: 100
presets:
  quick: {sizes: [50], tests: 10, null_tests: 2, methods: [rdiv-fuse, mmd-fuse]}
  docs:
    sizes: [50]
    tests: 50
    null_tests: 5
    variants:
      - {dataset: cifar10, shift: small-noise}
      - {dataset: cifar10, shift: medium-noise}
      - {dataset: cifar10, shift: large-noise}
      - {dataset: cifar10, shift: small-warp}
      - {dataset: cifar10, shift: medium-warp}
      - {dataset: cifar10, shift: large-warp}
      - {dataset: cifar10, shift: knockout}
      - {dataset: cifar10, shift: warp-and-knockout}
      - {dataset: cifar10, shift: one-class-and-warp}
      - {dataset: cifar10, shift: adversarial}
