"""Columns whose cells are lists of numbers, such as embeddings."""

import re

import numpy as np

from lightning_rdiv import limits
from lightning_rdiv.errors import InputError
from lightning_rdiv.schema.cells import Cells
from lightning_rdiv.schema.precision import SINGLE, rounded

_NUMBER = r"[-+]?(?:\d+\.?\d*(?:e[-+]?\d+)?|\.\d+|nan)"
_WRITTEN = re.compile(rf"(?i)\s*[\[{{]\s*{_NUMBER}[,\s]+{_NUMBER}[^\[\]{{}}]*[\]}}]\s*")


def holds_lists(cells: Cells) -> bool:
    """Also lists that a text file holds as `[0.1, 0.2]`."""
    if any(isinstance(example, dict | set) for example in cells.examples):
        raise InputError(f"Column {cells.name!r} holds records. Flatten it, or use --ignore.")
    return any(
        _WRITTEN.fullmatch(example) if isinstance(example, str) else np.ndim(example) > 0
        for example in (e[:1] if isinstance(e, list | tuple) else e for e in cells.examples)
    )


def as_vectors(cells: Cells) -> np.ndarray:
    """`(rows, length)` at float32's precision, with NaN throughout a row that has no list."""
    present = np.concatenate([part.notna().to_numpy() for part in cells.parts])
    lists = (cell for part in cells.parts for cell in part.dropna())
    vectors = np.empty((len(cells), 0))
    for row, cell in zip(np.flatnonzero(present).tolist(), lists, strict=True):
        vector = _vector(cell, cells, row)
        if not vectors.size and len(vector):
            size = len(cells) * len(vector)
            limits.require_within(f"Column {cells.name!r}", size, limits.MAX_CELLS, "cells")
            vectors = np.full((len(cells), len(vector)), np.nan)
        if len(vector) not in (0, vectors.shape[1]):
            raise InputError(
                f"{cells.locate(row)}, column {cells.name!r}: a list of {len(vector)} numbers, "
                f"where earlier ones have {vectors.shape[1]}. Pad them, or use --ignore."
            )
        if len(vector):
            vectors[row] = vector
    return rounded(vectors, SINGLE) if vectors.size else np.full((len(cells), 1), np.nan)


def _vector(cell: object, cells: Cells, row: int) -> np.ndarray:
    if isinstance(cell, str):
        cell = cell.strip().strip("[]{}").replace(",", " ").split()
    try:
        return np.asarray(cell, float).ravel()
    except (TypeError, ValueError):
        raise InputError(
            f"{cells.locate(row)}, column {cells.name!r}: this is no list of numbers. "
            "Flatten the column, join its lists into text, or use --ignore."
        ) from None
