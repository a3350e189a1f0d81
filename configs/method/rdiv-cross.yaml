# The three-fit statistic of the paper's released scripts.
_target_: lightning_rdiv.methods.cross.RDivCross
