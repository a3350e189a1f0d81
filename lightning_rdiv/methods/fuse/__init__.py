"""Fused R-divergence: many views of the merged rows, combined into one exact test."""

from lightning_rdiv.methods.fuse.families import FAMILIES
from lightning_rdiv.methods.fuse.method import RDivFuse

__all__ = ["FAMILIES", "RDivFuse"]
