# HDGM by dimension. The networks are 3 × dim wide, and at least 50.
extends: paper
data: hdgm
variants: [{dim: 3}, {dim: 5}, {dim: 10}, {dim: 15}, {dim: 20}]
sizes: [2000]
hypothesis: {name: gmm, components: 4}
presets:
  quick: {sizes: [300], variants: [{dim: 3}, {dim: 10}]}
  docs: {sizes: [500], variants: [{dim: 3}, {dim: 5}, {dim: 15}]}
