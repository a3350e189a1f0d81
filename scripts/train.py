#!/usr/bin/env python
"""`rdiv run` as a script, for torchrun or Slurm."""

import sys

from lightning_rdiv.cli import main

if __name__ == "__main__":
    sys.exit(main(["run", *sys.argv[1:]]))
