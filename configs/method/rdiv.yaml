# The paper's test: the gap between one model's risks on the two samples.
_target_: lightning_rdiv.methods.rdiv.RDiv
