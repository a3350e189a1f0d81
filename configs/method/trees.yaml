# A classifier test with gradient-boosted trees.
_target_: lightning_rdiv.methods.trees.BoostedTrees
