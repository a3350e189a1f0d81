# A Gaussian kernel density, scored leave-one-out.
_target_: lightning_rdiv.hypotheses.kde.KDE
