# H-divergence, with the larger of the two samples' gains.
extends: hdiv
combine: max
