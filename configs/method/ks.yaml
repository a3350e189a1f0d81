# The largest Kolmogorov-Smirnov distance of any column.
_target_: lightning_rdiv.methods.ks.KSByColumn
