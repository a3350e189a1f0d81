"""Conditions on one column, such as "carrier is UA": fitted on one table, applied to any.

A table holds columns of numbers, and categoricals. NaN is a missing value in both.
"""

from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from typing import Any, Literal

import numpy as np
import pandas as pd
from numpy.typing import NDArray

MAX_VALUES = 32  # The most values of one column that get a condition of their own.
TIED_SHARE = 0.05  # A number that fills this much of its column is treated like a category.
CUT_SLACK = 0.01  # The share of the rows that may change sides when a cut is rounded.

Mask = NDArray[np.bool_]


@dataclass(frozen=True)
class Condition:
    """`dataclasses.asdict` gives plain JSON values, and `str` a clause."""

    column: str
    relation: Literal["is", "over", "at most", "missing"]
    value: str | float | None = None

    def holds(self, table: pd.DataFrame) -> Mask:
        column = table[self.column]
        if self.relation == "missing":
            return column.isna().to_numpy()
        if not is_number(column):
            codes, values = pd.factorize(column)
            return np.append(values.astype(str) == self.value, False)[codes]
        compare = {"is": np.equal, "over": np.greater, "at most": np.less_equal}[self.relation]
        return compare(column.to_numpy(float), np.asarray(self.value))

    def __str__(self) -> str:
        if self.value is None:
            return f"{self.column} is missing"
        value = self.value if isinstance(self.value, str) else number_text(self.value, 12)
        relation = "is" if self.relation == "is" else f"is {self.relation}"
        return f"{self.column} {relation} {value}"


def is_number(column: pd.Series) -> bool:
    return column.dtype.kind in "fiu"


def number_text(value: float, digits: int = 3) -> str:
    """About `digits` significant digits, and every digit before the point."""
    if 10**digits <= abs(value) + 0.5 < 1e15:
        return f"{value:,.0f}"
    return f"{value + 0.0:,.{digits}g}"


def select(table: pd.DataFrame, conditions: Iterable[Condition | Mapping[str, Any]]) -> Mask:
    """The rows that meet every condition, which may be given as plain values."""
    rows = np.ones(len(table), bool)
    for given in conditions:
        condition = Condition(**given) if isinstance(given, Mapping) else given
        rows &= condition.holds(table)
    return rows


def fit_conditions(column: pd.Series, cuts: int, min_share: float) -> dict[Condition, float]:
    """A column's conditions, each with a weight: the share of the rows that it stands for."""
    name, shares = str(column.name), column.value_counts(sort=False) / len(column)
    # Ties are ordered by value, so that the order of the categories cannot matter.
    shares.index = shares.index.astype(float if is_number(column) else str)
    common = shares.sort_index().nlargest(MAX_VALUES)
    weights = {Condition(name, "missing"): float(column.isna().mean())}
    if is_number(column):
        # The lowest and the highest value are told apart by the cuts.
        inner = (common.index > column.min()) & (common.index < column.max())
        common = common[inner & (common >= TIED_SHARE)] / 2
    weights |= {Condition(name, "is", value): share for value, share in common.items()}  # type: ignore[arg-type]
    weights = {condition: share for condition, share in weights.items() if share >= min_share}
    if is_number(column) and len(shares) > 1:
        for cut in _cuts(np.sort(column.dropna().to_numpy(float)), cuts):
            for condition in (Condition(name, "at most", cut), Condition(name, "over", cut)):
                weights[condition] = weights.get(condition, 0) + 0.5 / cuts
    return weights


def _cuts(ordered: NDArray[np.float64], count: int) -> list[float]:
    """Round numbers near evenly spaced quantiles. Ties make some of them the same."""
    ends = np.flatnonzero(ordered[:-1] < ordered[1:])  # the last place of each value
    wanted = len(ordered) * np.arange(1, count + 1) / (count + 1)
    nearest = ends[np.abs(ends[:, None] + 1 - wanted).argmin(0)]
    return [_rounded(ordered, int(end)) for end in nearest]


def _rounded(ordered: NDArray[np.float64], end: int) -> float:
    """The roundest number that cuts the values about where `ordered[end]` does."""
    slack = CUT_SLACK * min(len(ordered), 8 * (end + 1), 8 * (len(ordered) - end - 1))
    for digits in range(12):
        cut = float(f"{ordered[end]:.{digits}e}")
        if abs(ordered.searchsorted(cut, "right") - end - 1) <= slack:
            return cut
    return float(ordered[end])
