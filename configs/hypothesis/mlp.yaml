# A ReLU network that predicts the label.
_target_: lightning_rdiv.hypotheses.supervised.Supervised
