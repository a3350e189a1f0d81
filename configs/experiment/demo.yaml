# A few methods on Blob, in about a minute.
study: power
data: blob
sizes: [90, 180]
methods: [rdiv-fuse, rdiv, mmd-fuse, mmd-o]
options:
  rdiv-fuse: {hypothesis: null}
  mmd-o: {epochs: 5}
hypothesis: gmm
repeats: 1
tests: 30
parallel: {workers: 1}
