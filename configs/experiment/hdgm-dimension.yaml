# HDGM by dimension. The networks are 3 × dim wide, and at least 50.
extends: hdgm
variants: [{dim: 3}, {dim: 5}, {dim: 10}, {dim: 15}, {dim: 20}]
sizes: [2000]
options:
  mmd-d: {width: null}
  c2st-s: {width: null}
  c2st-l: {width: null}
presets:
  quick: {sizes: [300], variants: [{dim: 3}, {dim: 10}]}
  docs: {variants: [{dim: 3}, {dim: 5}, {dim: 15}, {dim: 20}]}
