# MMD with a Gaussian kernel of learnt width.
_target_: lightning_rdiv.methods.mmd.MMDOptimised
