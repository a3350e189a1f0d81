extends: paper
data: blob
sizes: [90, 180, 360, 450, 630, 720, 810, 900]
alphas: [0.05, 0.01]
hypothesis: {name: kde, bandwidth: cv}
methods: [rdiv-fuse, rdiv, rdiv-gmm, rdiv-cross, hdiv, hdiv-max, mmd-fuse, mmd-d, mmd-o, c2st-s, c2st-l, me, scf]
options:
  rdiv-gmm: {name: rdiv, hypothesis: {name: gmm, components: 10}}
  mmd-d: {width: 50, lr: 5.0e-4, epsilon: 0.5}
  mmd-o: {lr: 5.0e-4}
  # 40,500 steps or more. With a tenth of them at this rate, the classifiers learn nothing.
  c2st-s: &classifier {width: 50, epochs: 4500, batch_size: 64, min_batches: 9, lr: 5.0e-4}
  c2st-l: *classifier
presets:
  quick:
    sizes: [90, 180, 360]
    options:
      c2st-s: &brief {epochs: 600, batch_size: 128, min_batches: 2, lr: 1.0e-2}
      c2st-l: *brief
  docs:
    options:
      mmd-d: {epochs: 100}
      c2st-s: *brief
      c2st-l: *brief
  classifier: {methods: [c2st-l], sizes: [180], tests: 20}  # Its authors' whole recipe.
