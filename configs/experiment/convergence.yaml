# The estimate's error and spread against the number of rows, beside the paper's bounds.
study: convergence
sizes: [10, 100, 1000, 10000, 100000]
repeats: 1000
parallel: {workers: 1}
presets:
  quick: {sizes: [10, 100, 1000, 10000], repeats: 200}
