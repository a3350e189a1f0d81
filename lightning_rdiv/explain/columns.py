"""Each column's size, on the scale of the whole comparison's, and its change in its own units."""

from typing import Any

import numpy as np
import pandas as pd

from lightning_rdiv.data.module import MergedDataModule
from lightning_rdiv.stats.conditions import is_number, number_text

BINS = 64
EDGE_ROWS = 20_000
FOLDS = 4
QUANTILES = {
    "median": 0.5,
    "90th percentile": 0.9,
    "10th percentile": 0.1,
    "99th percentile": 0.99,
    "1st percentile": 0.01,
}


def table_with_label(data: MergedDataModule) -> pd.DataFrame:
    """The numbers and categories of the shuffled rows, the label among them."""
    if data.typed is None:
        return pd.DataFrame(index=range(len(data)))
    table, labels = data.typed.inputs, data.typed.labels
    if labels is not None:
        column = labels.astype(float) if data.classes is None else labels.astype("category")
        table = pd.concat([table, column], axis=1)
    return data.own_rows(table)


def binned(column: pd.Series) -> np.ndarray:
    """Codes from 1, in order for numbers; 0 is missing."""
    if not is_number(column):
        return column.cat.codes.to_numpy().astype(np.int64) + 1
    values = column.to_numpy(float)
    ordered = np.sort(values[:EDGE_ROWS])
    ordered = ordered[~np.isnan(ordered)]
    edges = np.unique(ordered[:: len(ordered) // BINS + 1])
    # A value that is an edge gets a bin of its own, so that a spike stands out.
    codes = edges.searchsorted(values, "left") + edges.searchsorted(values, "right") + 1
    return np.where(np.isnan(values), 0, codes)


def column_size(column: pd.Series, in_q: np.ndarray) -> float:
    """The share of rows that differ in this column alone. Each fold judges the others' choice."""
    codes = binned(column)
    place = np.where(in_q, in_q.cumsum(), (~in_q).cumsum())
    width = codes.max() + 1
    cells = (2 * (place % FOLDS) + in_q) * width + codes
    counts = np.bincount(cells, minlength=2 * FOLDS * width).reshape(FOLDS, 2, width)
    shares = counts / counts.sum((0, 2))[:, None]
    gaps = shares[:, 1] - shares[:, 0]
    others = gaps.sum(0) - gaps
    choices = [others > 0, others >= 0]
    if is_number(column) and width > 1:
        choices.append(np.stack([_best_range(each) for each in others]))
    return float(np.clip(max(gaps[chosen].sum() for chosen in choices), 0, 1))


def _best_range(gaps: np.ndarray) -> np.ndarray:
    """The range of bins, or all but a range, where q gained most."""
    running = np.append(0, gaps[1:].cumsum())
    low, high, bins = running.argmin(), running.argmax(), np.arange(len(gaps))
    chosen = (bins > low) & (bins <= high) if low < high else (bins <= high) | (bins > low)
    chosen[0] = gaps[0] > 0
    return chosen


def column_summary(column: pd.Series, in_q: np.ndarray, unit: str = "") -> str:
    """What moved most, first sample → second, such as `median 310 → 355`."""
    p, q = column[~in_q], column[in_q]
    missing = p.isna().mean(), q.isna().mean()
    phrases = (
        {f"missing {share_change(*missing)}": abs(missing[1] - missing[0])} if any(missing) else {}
    )
    if p.count() and q.count():
        present, p, q = 1 - max(missing), p.dropna(), q.dropna()
        found = _shares(p, q) if not is_number(column) else _numbers(p, q, unit)
        phrases = {text: weight * present for text, weight in found.items()} | phrases
    ranked = sorted(phrases, key=phrases.__getitem__, reverse=True)
    return "; ".join(text for text in ranked[:2] if phrases[text] >= 0.5 * phrases[ranked[0]])


def _shares(p: pd.Series, q: pd.Series) -> dict[str, float]:
    """The values that gained and lost most."""
    shares = pd.concat([side.value_counts(normalize=True) for side in (p, q)], axis=1).fillna(0)
    gains = shares.iloc[:, 1] - shares.iloc[:, 0]
    values = [gains.idxmax()] if len(shares) <= 2 else [gains.idxmax(), gains.idxmin()]
    return {
        f"{_value_text(value)} {share_change(*shares.loc[value])}": abs(gains[value])
        for value in values
    }


def _numbers(p: pd.Series, q: pd.Series, unit: str) -> dict[str, float]:
    """The quantile that moved most, unless one value, such as -9999, explains as much."""
    first, second = np.sort(p.to_numpy()), np.sort(q.to_numpy())
    phrases = {}
    for name, level in QUANTILES.items():
        before, after = (side[round(level * (len(side) - 1))] for side in (first, second))
        moved = max(abs((first <= v).mean() - (second <= v).mean()) for v in (before, after))
        phrases[f"{name} {number_change(before, after)} {unit}".strip()] = moved * (before != after)
    median = next(iter(phrases))
    best = max(phrases, key=lambda text: phrases[text] * (2 if text == median else 1))
    shares = _shares(p, q)
    least = (
        0 if p.nunique() <= 2 >= q.nunique() else max(0.8 * phrases[best], 3 / len(p), 3 / len(q))
    )
    return {text: gap for text, gap in shares.items() if gap >= least} or {best: phrases[best]}


def _value_text(value: Any) -> str:
    return f"exactly {number_text(value, 6)}:" if isinstance(value, float) else f"{str(value)!r}:"


def number_change(before: float, after: float) -> str:
    """With as many digits as it takes to tell them apart."""
    digits = next((d for d in range(3, 13) if number_text(before, d) != number_text(after, d)), 3)
    return f"{number_text(before, digits)} → {number_text(after, digits)}"


def share_change(before: float, after: float) -> str:
    return f"{percent(before)} → {percent(after)}"


def percent(share: float) -> str:
    """Never 0% or 100% unless it is."""
    if 0 < share < 0.001:
        return "<0.1%"
    if 0.999 < share < 1:
        return ">99.9%"
    return f"{share:.1%}" if 0 < share < 0.0995 or 0.995 <= share < 1 else f"{share:.0%}"
