# CIFAR-10 against other CIFAR-10 pictures, some of them corrupted.
_target_: lightning_rdiv.benchmarks.cifar.CorruptedCIFAR
