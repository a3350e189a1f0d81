# An Optuna search: rdiv sweep kde-search
study: power
data: blob
sizes: [180]
methods: [rdiv]
hypothesis: kde
repeats: 1
search:
  trials: 12
  space:
    hypothesis.bandwidth: {low: 0.02, high: 1.0, log: true}
