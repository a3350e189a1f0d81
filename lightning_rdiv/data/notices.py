"""Things about the merged data that the user should know before trusting a result."""

import numpy as np
import pandas as pd

from lightning_rdiv.data.columns import DATE, IDENTIFIER
from lightning_rdiv.data.merged import Merged
from lightning_rdiv.errors import listing

HEAD_ROWS = 50_000


def comparison_notices(merged: Merged, classified: bool) -> list[str]:
    columns = [merged.inputs[name] for name in merged.text_columns]
    notices = [notice for column in columns for notice in _one_sided(merged, column, "category")]
    if classified and merged.labels is not None:
        notices += _one_sided(merged, merged.labels, "class") + rare_classes(merged.labels)
    if merged.groups is None:
        notices += _dependence(merged)
    elif (count := merged.groups.max() + 1) < 10:
        notices.append(
            f"With only {count} groups there are few ways to deal them, and little power."
        )
    return notices + _shared_rows(merged)


def rare_classes(labels: pd.Series) -> list[str]:
    counts = labels.value_counts()
    rare = counts.index[counts <= 2]
    return (
        [f"Too few rows to learn from, one or two, in class {listing(rare)}."] if len(rare) else []
    )


def _one_sided(merged: Merged, column: pd.Series, kind: str) -> list[str]:
    values = [set(column[merged.side == side].dropna().unique()) for side in (0, 1)]
    return [
        f"Only {sample.name} has the {kind} {listing(sorted(only), 4)} in {column.name!r}."
        for sample, only in zip(
            merged.samples, (values[0] - values[1], values[1] - values[0]), strict=True
        )
        if only
    ]


def _dependence(merged: Merged) -> list[str]:
    """Look for rows that share an id, or that resemble the row before."""
    if merged.from_array or merged.images is not None:
        return []
    repeating = [
        name
        for name, reason in merged.left_out.items()
        if reason in (DATE, IDENTIFIER) and merged.given[name].nunique() < 0.4 * len(merged)
    ]
    advice = f"--group {repeating[0]!r}" if repeating else "--group with a column such as the day"
    consequence = f"so they are probably dependent, and the p-value too small. Try {advice}."
    if repeating and merged.left_out[repeating[0]] == IDENTIFIER:
        return [f"Many rows share a {repeating[0]!r}, {consequence}"]
    values = merged.inputs[merged.numeric_columns].iloc[: len(merged.samples[0])].iloc[:HEAD_ROWS]
    if len(values) < 50 or not values.shape[1]:
        return []
    with np.errstate(all="ignore"):
        lagged = values.corrwith(values.shift())
    if (lagged > 0.7).mean() < 1 / 3:
        return []
    order = "are in time order and " if DATE in merged.left_out.values() else ""
    return [f"The rows {order}resemble their neighbours, {consequence}"]


def _shared_rows(merged: Merged) -> list[str]:
    """Rows on both sides hide a shift. Chance repeats, as in discrete data, do not count."""
    if merged.images is not None:
        keys = np.array([hash(image.tobytes()) for image in merged.images])
    else:
        keys = _row_keys(merged)
    first, second = pd.unique(keys[merged.side == 0]), pd.unique(keys[merged.side == 1])
    shared = len(first) + len(second) - len(pd.unique(keys))
    repeats = len(keys) - len(first) - len(second)
    if shared < 0.1 * min(len(first), len(second)) or shared <= 2 * repeats:
        return []
    return [
        f"The samples share {shared:,} identical rows. If they overlap, they are not independent, "
        "and a shift is harder to detect."
    ]


def _row_keys(merged: Merged) -> np.ndarray:
    keys = np.zeros(len(merged), np.uint64)
    codes = [pd.factorize(merged.inputs[name])[0] for name in merged.text_columns]
    numbers = merged.inputs[merged.numeric_columns].to_numpy().T
    for column in (*numbers, *codes):
        keys ^= column.astype(np.float64).view(np.uint64)
        keys *= np.uint64(0x9E3779B97F4A7C15)
        keys ^= keys >> np.uint64(29)
    return keys
