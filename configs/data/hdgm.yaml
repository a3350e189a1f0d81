# Two overlapping modes; q's have opposite correlations in one plane.
_target_: lightning_rdiv.benchmarks.synthetic.HDGM
