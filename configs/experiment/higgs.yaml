extends: paper
data: higgs
sizes: [500, 1000, 1500, 2500, 4000, 5000]
hypothesis: {name: kde, bandwidth: scott}
options:
  mmd-d: {width: 20}
  c2st-s: {width: 20}
  c2st-l: {width: 20}
  me: {locations: 10}
  scf: {frequencies: 10}
presets:
  quick: {sizes: [250, 500]}
  docs:
    sizes: [250, 500, 1000]
    repeats: 4
    tests: 25
    null_tests: null
