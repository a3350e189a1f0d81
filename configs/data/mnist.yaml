# Real digits against those of a DCGAN, which is trained once and cached.
_target_: lightning_rdiv.benchmarks.mnist.GeneratedMNIST
