# Art paintings against cartoons, by size. The hypothesis is a classifier on ResNet-18 features.
extends: paper
data: {name: pacs, p: art_painting, q: cartoon}
sizes: [25, 50, 100, 200, 400]
hypothesis: {name: linear, batch_size: 1000}
options:
  rdiv-fuse: {hypothesis: {name: linear, batch_size: 1000}}
  rdiv-fuse-joint: {name: rdiv-fuse, hypothesis: gmm}
  # These score each side in sample, where a classifier with no penalty has no loss.
  hdiv: &ridge {refit_steps: 10, hypothesis: {name: ridge, penalty: 3, epochs: 20, batch_size: 1000}}
  hdiv-max: *ridge
  rdiv-cross: *ridge
  me: {locations: 10}
  scf: {frequencies: 10}
methods: [rdiv-fuse, rdiv-fuse-joint, rdiv, rdiv-cross, hdiv, hdiv-max, mmd-fuse, mmd-d, mmd-o, c2st-s, c2st-l, me, scf]
presets:
  quick:
    sizes: [25, 50]
    methods: [rdiv-fuse, rdiv, mmd-fuse, c2st-l]
  docs:
    sizes: [25, 100]
    null_tests: 5
    hypothesis: {epochs: 15}
    options:
      rdiv-fuse: {hypothesis: {epochs: 15}}
      mmd-d: {epochs: 50, width: 50}
      c2st-s: {epochs: 50, width: 50}
      c2st-l: {epochs: 50, width: 50}
