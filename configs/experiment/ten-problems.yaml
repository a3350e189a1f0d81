# The headline table: the default test and its peers, with no settings given.
study: power
data: problem
variants:
  - {problem: blob}
  - {problem: hdgm}
  - {problem: mixture}
  - {problem: higgs-phi}
  - {problem: higgs-all}
  - {problem: mean}
  - {problem: scale}
  - {problem: tails}
  - {problem: wine}
  - {problem: mnist}
sizes: []  # Each problem has its own.
methods: [rdiv-fuse, mmd-fuse, mmd-agg, rl-tst, trees, ks, rdiv]
repeats: 1
tests: 100
null_tests: 30
permutations: 199
options:
  rl-tst: {tests: 50, null_tests: 15}  # It trains two networks for each test.
presets:
  quick: {tests: 10, null_tests: 5, options: {rl-tst: {tests: 10, null_tests: 5}}}
