# Gaussian mean embeddings at learnt locations.
_target_: lightning_rdiv.methods.me.ME
