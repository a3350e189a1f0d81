# Smoothed characteristic functions at learnt frequencies.
_target_: lightning_rdiv.methods.scf.SCF
