# HDGM in ten dimensions, by size.
extends: paper
data: {name: hdgm, dim: 10}
sizes: [200, 2000, 3000, 5000]
hypothesis: {name: gmm, components: 4}
options:
  mmd-d: {width: 30, start: median, epsilon: 1.0e-10}
  c2st-s: {width: 30}
  c2st-l: {width: 30}
presets:
  quick: {sizes: [200, 500]}
  docs:
    methods: [rdiv-fuse, rdiv, rdiv-cross, hdiv, hdiv-max, mmd-d, mmd-o, c2st-s, c2st-l, me, scf]
    options:
      rdiv-cross: {permutations: 19}
      hdiv: {permutations: 19}
      hdiv-max: {permutations: 19}
      mmd-d: {epochs: 25}
      mmd-o: {epochs: 5}
      c2st-s: {epochs: 100}
      c2st-l: {epochs: 100}
