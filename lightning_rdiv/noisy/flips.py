"""Synthetic label noise."""

import numpy as np

from lightning_rdiv.errors import InputError, require_choice


def flip_labels(labels: np.ndarray, kind: str, rate: float, rng: np.random.Generator) -> np.ndarray:
    """Move a share of the labels to any other class (`symmetric`) or to the next one (`pair`)."""
    require_choice("kind of flip", kind, ("symmetric", "pair"))
    if not 0 <= rate < 1:
        raise InputError(f"The noise rate must be at least 0 and below 1, not {rate}.")
    classes = labels.max() + 1
    rows = rng.choice(len(labels), round(rate * len(labels)), replace=False)
    steps = rng.integers(1, classes, len(rows)) if kind == "symmetric" else 1
    flipped = labels.copy()
    flipped[rows] = (labels[rows] + steps) % classes
    return flipped
