# CIFAR-10 against CIFAR-10.1, which you supply.
_target_: lightning_rdiv.benchmarks.cifar.CIFAR101
