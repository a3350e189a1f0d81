extends: paper
data: blob
sizes: [90, 180, 360, 450, 630, 720, 810, 900]
alphas: [0.05, 0.01]
hypothesis: {name: kde, bandwidth: cv}
methods: [rdiv-fuse, rdiv, rdiv-gmm, rdiv-cross, hdiv, hdiv-max, mmd-fuse, mmd-d, mmd-o, c2st-s, c2st-l, me, scf]
options:
  rdiv-gmm: {name: rdiv, hypothesis: {name: gmm, components: 10}}
  mmd-d: {width: 50, lr: 5.0e-4}
  c2st-s: {width: 50}
  c2st-l: {width: 50}
presets:
  quick: {sizes: [90, 180, 360]}
  docs:
    sizes: [90, 180, 360]
    options:  # With less, the classifiers never leave their first plateau.
      c2st-s: {epochs: 600, batch_size: 128, lr: 1.0e-2}
      c2st-l: {epochs: 600, batch_size: 128, lr: 1.0e-2}
