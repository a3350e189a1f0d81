"""Which process of a distributed job this is."""

import os


def is_main_process() -> bool:
    """False in the extra processes of DDP, torchrun or Slurm, which run the same command."""
    ranks = ("RANK", "LOCAL_RANK", "NODE_RANK", "SLURM_PROCID")
    return all(os.environ.get(name, "0") == "0" for name in ranks)
