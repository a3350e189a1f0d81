# Nine modes on a grid; q's are tilted.
_target_: lightning_rdiv.data.benchmarks.synthetic.Blob
