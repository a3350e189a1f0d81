"""Encodes the shuffled rows as tensors. Nothing here can tell which sample a row is from."""

from dataclasses import dataclass

import numpy as np
import pandas as pd
import torch

from lightning_rdiv import limits
from lightning_rdiv.data.merged import Merged
from lightning_rdiv.errors import InputError, listing

MAX_CATEGORIES = 64
MAX_INTEGER_CLASSES = 20
_CENTRE_ROWS = 4096


@dataclass(frozen=True)
class Layout:
    """What the features are: `n_numeric` numbers, then 0/1 indicators of gaps and categories."""

    columns: list[str]
    column_of: list[int]  # for each feature, its place in `columns`
    levels: list[str]  # for each indicator, what it indicates
    n_numeric: int

    @classmethod
    def plain(cls, width: int) -> "Layout":
        return cls([str(i) for i in range(width)], list(range(width)), [], width)


def encode_table(merged: Merged, order: np.ndarray, scale: bool) -> tuple[torch.Tensor, Layout]:
    """Standardise numbers, flag their gaps, and spread categories over indicators."""
    numeric, text = merged.numeric_columns, merged.text_columns
    if text and not scale:
        raise InputError(
            f"A trained torch model takes numbers, and {listing(text)} holds text. Encode it as "
            "the model expects, or leave it out with --ignore."
        )
    values = np.ascontiguousarray(merged.inputs[numeric].to_numpy(np.float64)[order])
    column_of, levels, indicators = list(range(len(numeric))), [], []
    if scale:
        gaps = np.isnan(values)
        with_gaps = np.flatnonzero(gaps.any(0))
        _standardise(values, gaps, with_gaps)
        column_of += with_gaps.tolist()
        levels += ["missing"] * len(with_gaps)
        indicators.append(gaps[:, with_gaps])
    for place, name in enumerate(text, len(numeric)):
        codes, names = _categories(merged.inputs[name].to_numpy()[order])
        column_of += [place] * len(names)
        levels += names
        limits.require_within(
            "Encoded, the table", len(order) * len(column_of), limits.MAX_CELLS, "cells"
        )
        indicators.append(codes[:, None] == np.arange(len(names)))
    features = np.concatenate([values, *indicators], axis=1, dtype=np.float32)
    return torch.from_numpy(features), Layout([*numeric, *text], column_of, levels, len(numeric))


def _standardise(values: np.ndarray, gaps: np.ndarray, with_gaps: np.ndarray) -> None:
    # Centring on a median keeps the bulk near 0, where float32 is precise whatever the outliers.
    head = np.sort(values[:_CENTRE_ROWS], axis=0)
    centre = head[len(head) // 2]
    centre[with_gaps] = [np.nanmedian(values[:, column]) for column in with_gaps]
    values -= centre
    if len(with_gaps):
        values[gaps] = 0
    values /= np.maximum(
        np.maximum(values.max(0), -values.min(0)), 1e-300
    )  # Squares could overflow.
    variance = np.einsum("ij,ij->j", values, values) / len(values) - values.mean(0) ** 2
    values /= np.sqrt(np.where(variance > 0, variance, 1))


def _categories(values: np.ndarray) -> tuple[np.ndarray, list[str]]:
    """Codes by falling frequency. The rarest categories share the last."""
    codes, names = pd.factorize(values, use_na_sentinel=False)
    common = np.argsort(-np.bincount(codes), kind="stable")
    codes = np.argsort(common)[codes]
    levels = ["missing" if pd.isna(name) else str(name) for name in names[common]]
    if len(levels) > MAX_CATEGORIES:
        return np.minimum(codes, MAX_CATEGORIES - 1), [*levels[: MAX_CATEGORIES - 1], "rare values"]
    return codes, levels


def is_classification(labels: pd.Series, images: bool) -> bool:
    """Text labels are classes, and so are whole numbers if they are few or go with pictures."""
    if labels.dtype.kind not in "fiu":
        return True
    whole = bool((labels == labels.round()).all())
    return whole and (images or labels.nunique() <= MAX_INTEGER_CLASSES)


def encode_labels(
    labels: pd.Series, order: np.ndarray, classify: bool, centre: bool
) -> tuple[torch.Tensor, np.ndarray | None]:
    """Class indices and the sorted classes, or a float target and `None`."""
    values = labels.to_numpy()[order]
    if classify:
        codes, classes = pd.factorize(values, sort=True)
        limits.require_within(
            f"Column {labels.name!r}", len(classes), limits.MAX_CLASSES, "classes"
        )
        return torch.from_numpy(codes), np.asarray(classes)
    if values.dtype.kind not in "fiub":
        raise InputError(f"Regression needs a target of numbers, and {labels.name!r} holds text.")
    numbers = values.astype(np.float64)
    return torch.from_numpy(numbers - numbers.mean() * centre).float(), None
