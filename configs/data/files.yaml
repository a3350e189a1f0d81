# Your own files: rows of p against rows of q, or against rows with a planted shift.
_target_: lightning_rdiv.benchmarks.files.Files
