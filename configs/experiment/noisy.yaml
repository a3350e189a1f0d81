# The paper's noisy-label experiment, at its size. It needs a GPU.
# docs/noisy-study.md says where the `paper` recipe departs from the authors' script.
study: noisy
dataset: cifar10  # or mnist; digits needs no download
noises: [symmetric, pair]  # or instance, or CIFAR-10N's aggre_label, worse_label, random_label1, ...
rate: 0.2
recipes: [estimated, paper]  # The rivals are co-teaching and elr.
gammas: [0.1, 0.2, 0.3, 0.4, 0.5]
betas: [0.3]
trials: 5
training:
  network: resnet18
  epochs: 200
  batch_size: 128
  lr: 0.1
  schedule: steps
  momentum: 0.9
  weight_decay: 5.0e-4
  mirror: false
  shift: false
presets:
  quick:  # A few minutes on a laptop.
    rows: 5000
    test_rows: 2000
    gammas: [0.2, 0.4]
    trials: 1
    training: {network: cnn, width: 16, epochs: 8, batch_size: 64, schedule: one-cycle, mirror: true, shift: true}
  memorising:  # Plain training learns the wrong labels by heart, and loses 30 points. A few minutes.
    dataset: mnist
    rows: 4000
    test_rows: 5000
    rate: 0.4
    recipes: [estimated, paper, drop-wrong, true-labels]
    treatments: [guess]
    gammas: [0.2, 0.4, 0.6, 0.8]
    betas: [0.1, 0.3]
    trials: 3
    training: {network: mlp, epochs: 40, lr: 0.05, schedule: one-cycle}
  docs:  # The three panels in docs/noisy-study.md. About two hours on one core.
    rows: 5000
    test_rows: 2000
    noises: [pair]
    recipes: [paper]
    gammas: [0.2, 0.4, 0.6]
    training: {epochs: 16, lr: 0.05, schedule: one-cycle}
  benchmark:  # The comparison with cleanlab in scripts/benchmark.py.
    rows: 20000
    test_rows: 5000
    noises: [symmetric, pair, worse_label]
    gammas: [0.4]
    trials: 1
    training: {network: cnn, width: 32, epochs: 12, schedule: one-cycle, mirror: true, shift: true}
