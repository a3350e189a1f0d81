"""What kind of labels an audit was given."""

import re

import numpy as np
import pandas as pd
import torch
from torch import Tensor

from lightning_rdiv.errors import InputError

FEW_VALUES = 20
ASKED_ROWS = 1000
SEARCHED_ROWS = 20_000


def evident_task(labels: pd.Series) -> str | None:
    """`None` for many whole numbers, which may be codes of classes or amounts."""
    distinct = labels.nunique()
    if labels.dtype.kind not in "fiu":
        return "classification"
    if distinct > len(labels) / 2:
        return "regression"
    if distinct <= FEW_VALUES:
        return "classification"
    return "regression" if (labels % 1 != 0).any() else None


def task_by_neighbours(x: Tensor, values: np.ndarray) -> str:
    """Like rows have the same class, but only a similar amount. The rows must be shuffled."""
    distances = torch.cdist(x[:ASKED_ROWS], x[:SEARCHED_ROWS])
    distances.diagonal().fill_(torch.inf)
    ranks = np.unique(values, return_inverse=True)[1]
    own, nearest = ranks[: len(distances)], ranks[distances.argmin(1).cpu().numpy()]
    usual = own != np.bincount(ranks).argmax()  # Amounts are often 0.
    steps = np.abs(own - nearest)[usual]
    same, adjacent = (steps == 0).sum(), (steps == 1).sum()
    together = np.mean((own - own.mean()) * (nearest - nearest.mean()))
    ordered = together > 3 * own.std() * nearest.std() / np.sqrt(len(own))
    return "regression" if ordered and same <= 2 * adjacent + 5 else "classification"


def refuse_label_matrix(y: object) -> None:
    shape: tuple[int, ...] = getattr(y, "shape", ())
    if len(shape) == 2 and shape[1] > 1:
        raise InputError(
            f"The labels have {shape[1]} columns, and multi-label data is not supported. Audit "
            "each column on its own, or if they are one-hot, pass their argmax."
        )


def refuse_joined_labels(labels: pd.Series) -> None:
    """Several labels in one cell, as in `cat|dog`, where `cat` and `dog` are labels too."""
    names = {label for label in labels.unique() if isinstance(label, str)}
    for name in sorted(names):
        parts = re.split(r"\s*[,;|]\s*", name)
        if len(parts) > 1 and names.issuperset(parts):
            raise InputError(
                f"Column {labels.name!r} looks multi-label, as in {name!r}, and an audit takes one "
                "label a row. Audit each label as a column of yes and no, or set "
                "task=classification to take each combination for a class."
            )
