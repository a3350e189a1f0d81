# MMD with a learnt deep kernel.
_target_: lightning_rdiv.methods.mmd.MMDDeep
