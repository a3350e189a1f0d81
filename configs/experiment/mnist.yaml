extends: images
data: mnist
sizes: [100, 200, 300, 400, 500]
presets:
  quick:
    data: {gan_epochs: 3, gan_rows: 20000}
  docs:
    data: {gan_epochs: 3}
    sizes: [25, 50, 100]
    hypothesis: {epochs: 30}
    options:
      # Two VAEs for every permutation: these have the fewest permutations, and few tests.
      rdiv-cross: {tests: 1, permutations: 19}
      hdiv: {tests: 1, permutations: 19}
      hdiv-max: {tests: 1, permutations: 19}
      mmd-d: {epochs: 60, batch_size: 100}
      c2st-s: {epochs: 60, batch_size: 50, lr: 1.0e-3}
      c2st-l: {epochs: 60, batch_size: 50, lr: 1.0e-3}
