# HDGM in ten dimensions, by size.
extends: paper
data: {name: hdgm, dim: 10}
sizes: [200, 2000, 3000, 5000]
hypothesis: {name: gmm, components: 4}
options:
  mmd-d: {width: 30}
  c2st-s: {width: 30}
  c2st-l: {width: 30}
presets:
  quick: {sizes: [200, 500]}
  docs: {sizes: [200, 500, 1000]}
