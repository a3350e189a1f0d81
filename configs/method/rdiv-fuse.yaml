# The default: the risk gap and other views of one fit, combined into one exact test.
_target_: lightning_rdiv.methods.fuse.RDivFuse
