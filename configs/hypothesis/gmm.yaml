# A Gaussian mixture; BIC picks the number of components.
_target_: lightning_rdiv.hypotheses.gmm.GMM
