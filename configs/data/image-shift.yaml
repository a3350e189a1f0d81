# MNIST or CIFAR-10 under a shift of Rabanser et al. (2019).
_target_: lightning_rdiv.benchmarks.image_shifts.ShiftedImages
