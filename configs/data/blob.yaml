# Nine modes on a grid; q's are tilted.
_target_: lightning_rdiv.benchmarks.synthetic.Blob
