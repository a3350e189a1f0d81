# A soft maximum over 20 kernels.
_target_: lightning_rdiv.methods.mmd_fuse.MMDFuse
