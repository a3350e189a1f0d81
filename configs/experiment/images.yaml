# What the studies on unlabelled pictures share.
extends: paper
data: cifar10-corrupted
hypothesis: {name: vae, epochs: 500, batch_size: 100, lr: 5.0e-3}
options:
  mmd-d: {epochs: 2000, batch_size: 100, lr: 1.0e-3}
  mmd-o: {lr: 5.0e-4}
  c2st-s: {epochs: 2000, batch_size: 50, lr: 2.0e-4}
  c2st-l: {epochs: 2000, batch_size: 50, lr: 2.0e-4}
  me: {locations: 10}
  scf: {frequencies: 10}
presets:
  quick:
    sizes: [50, 100]
    methods: [rdiv-fuse, rdiv, mmd-fuse, mmd-d, mmd-o, c2st-l, me]
    hypothesis: {epochs: 20}
    options:
      mmd-d: {epochs: 30, batch_size: 100}
      c2st-l: {epochs: 30, lr: 1.0e-3}
