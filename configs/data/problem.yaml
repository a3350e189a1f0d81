# One of the ten problems of the headline table.
_target_: lightning_rdiv.benchmarks.problems.Problem
