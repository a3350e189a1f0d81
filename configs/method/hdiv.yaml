# H-divergence, with the mean of the two samples' gains.
_target_: lightning_rdiv.methods.hdiv.HDiv
