# One PACS domain against another, with labels.
_target_: lightning_rdiv.benchmarks.pacs.PACS
