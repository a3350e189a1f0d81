"""Findings about the columns that hold texts, pictures or vectors."""

from lightning_rdiv.explain.blocks.describing import describe, reworded, summary

__all__ = ["describe", "reworded", "summary"]
