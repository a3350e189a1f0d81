"""Things about the merged data that the user should know before trusting a result."""

import numpy as np
import pandas as pd

from lightning_rdiv.errors import listing
from lightning_rdiv.explain.dependence import dependence_notices
from lightning_rdiv.notices import Minor
from lightning_rdiv.readers.images import compression_notices
from lightning_rdiv.schema.merged import Merged
from lightning_rdiv.schema.repeats import row_keys

FEW_GROUPS = 10
ROUNDING_ROWS = 1000
ROUNDING_COLUMNS = 200
MAX_DIGITS = 6
HASHED_FEATURES = 32


def comparison_notices(
    merged: Merged, tested: np.ndarray, classified: bool, detected: bool
) -> list[str]:
    """`tested` holds the places of the rows that the test saw."""
    columns = [merged.inputs[name] for name in merged.categorical_columns]
    notices = [notice for column in columns for notice in _one_sided(merged, column, "category")]
    if classified and merged.labels is not None:
        notices += _one_sided(merged, merged.labels, "class") + rare_classes(merged.labels)
    if merged.groups is None:
        notices += dependence_notices(merged)
    else:
        notices += _groups(merged.groups, merged.side, tested)
    if detected:
        notices += _rounding(merged) + compression_notices(merged.samples)
    return notices + _shared_rows(merged)


def rare_classes(labels: pd.Series) -> list[str]:
    counts = labels.value_counts()
    rare = counts.index[counts <= 2]
    if not len(rare):
        return []
    return [f"Too few rows to learn from, one or two, in class {listing(rare)}."]


def _one_sided(merged: Merged, column: pd.Series, kind: str) -> list[str]:
    codes, names = pd.factorize(column)
    counts = np.bincount(2 * (codes + 1) + merged.side, minlength=2 * len(names) + 2)
    counts, notices = counts[2:].reshape(-1, 2), []
    for side, sample in enumerate(merged.samples):
        only = np.flatnonzero(counts[:, 1 - side] == 0)
        only = only[np.argsort(-counts[only, side], kind="stable")]
        if len(only):
            notice = (
                f"Only {sample.name} has the {kind} {listing(names[only], 4)} in {column.name!r}."
            )
            # A category of a few rows is on one side by chance, and hardly moves the answer.
            rows = counts[only[0], side]
            rare = rows * (len(merged) / len(sample) - 1) < 10 or rows < 0.01 * len(sample)
            notices.append(Minor(notice) if kind == "category" and rare else notice)
    return notices


def _groups(groups: np.ndarray, side: np.ndarray, tested: np.ndarray) -> list[str]:
    notices: list[str] = []
    if (count := len(np.unique(groups[tested]))) < FEW_GROUPS:
        notices.append(
            f"With only {count} groups there are few ways to deal them, and little power."
        )
    if len(tested) < len(groups):
        first, second = ((side == s).sum() / len(np.unique(groups[side == s])) for s in (0, 1))
        notice = (
            f"The groups differ in size (on average {first:.3g} rows in the first sample and "
            f"{second:.3g} in the second). The test is exact only at common sizes, so it set "
            f"aside {len(groups) - len(tested):,} of {len(groups):,} rows, and ignores sizes."
        )
        alike = len(tested) > 0.8 * len(groups) and 0.9 < first / second < 1.1
        notices.append(Minor(notice) if alike else notice)
    return notices


def _rounding(merged: Merged) -> list[str]:
    """Columns that one sample holds with fewer digits than the other."""
    values = merged.inputs[merged.numeric_columns]
    starts = 0, len(merged.samples[0])
    heads = [
        values.iloc[start : start + min(len(sample), ROUNDING_ROWS), :ROUNDING_COLUMNS].to_numpy()
        for start, sample in zip(starts, merged.samples, strict=True)
    ]
    if min(map(len, heads)) < 20:
        return []
    shares, notices = [_shares_on_grids(head) for head in heads], []
    for side, sample in enumerate(merged.samples):
        varied = (np.diff(np.sort(heads[side], axis=0), axis=0) > 0).sum(0) >= 2
        coarser = ((shares[side] == 1) & (shares[1 - side] < 0.6)).any(0) & varied
        if coarser.any():
            names = listing(values.columns[: len(coarser)][coarser])
            notices.append(
                f"{sample.name} is rounded more coarsely in {names}. "
                "That alone is a difference, and may be the cause of this one."
            )
    return notices


def _shares_on_grids(values: np.ndarray) -> np.ndarray:
    """`(grids, columns)`: the share of values that need only so many decimals or digits."""
    with np.errstate(all="ignore"):
        leading = 10 ** np.floor(np.log10(np.abs(values)))
        steps = [10.0**-d for d in range(-2, MAX_DIGITS)] + [leading / 10**d for d in (1, 2, 3)]
        off_grid = [
            np.abs(values / step - np.rint(values / step)) > 2e-7 * np.abs(values / step)
            for step in steps
        ]
        return 1 - np.sum(off_grid, axis=1) / (np.abs(values) > 0).sum(0)


def _shared_rows(merged: Merged) -> list[str]:
    """Rows on both sides hide a shift. Chance repeats, as in discrete data, do not count."""
    keys = row_keys(merged, HASHED_FEATURES)
    first, second = pd.unique(keys[merged.side == 0]), pd.unique(keys[merged.side == 1])
    shared = len(first) + len(second) - len(pd.unique(keys))
    repeats = len(keys) - len(first) - len(second)
    if shared < 0.1 * min(len(first), len(second)) or shared <= 2 * repeats:
        return []
    return [
        f"The samples share {shared:,} identical rows. If they overlap, they are not independent, "
        "and a shift is harder to detect."
    ]
