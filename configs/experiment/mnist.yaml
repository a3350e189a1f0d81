extends: images
data: mnist
sizes: [100, 200, 300, 400, 500]
presets:
  quick:
    data: {gan_epochs: 3, gan_rows: 20000}
  docs:
    data: {gan_epochs: 5, gan_width: 16}
    sizes: [100, 200]
    methods: [rdiv-fuse, rdiv, rdiv-brief, mmd-fuse, mmd-d, mmd-o, c2st-s, c2st-l, me, scf]
    null_tests: 5
    options:
      rdiv: {null_tests: 1}  # Each test fits a VAE for 500 epochs.
      rdiv-brief: {name: rdiv, hypothesis: {name: vae, epochs: 20, batch_size: 100}}
      mmd-d: {epochs: 60, batch_size: 100}
      c2st-s: {epochs: 60, batch_size: 50, lr: 1.0e-3}
      c2st-l: {epochs: 60, batch_size: 50, lr: 1.0e-3}
