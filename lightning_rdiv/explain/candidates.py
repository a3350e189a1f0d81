"""The kinds of thing that a finding can be, and how each is put in words."""

from dataclasses import dataclass, replace
from typing import Literal

import numpy as np
import pandas as pd
from scipy.stats import ks_2samp

from lightning_rdiv.explain.changes import CLEAR, Change, change_in_blanks, change_in_values
from lightning_rdiv.explain.wording import percent, shares_apart
from lightning_rdiv.stats.conditions import Condition, Mask, as_numbers, is_number, select, subject

MAX_COLUMNS = 3
FAULT_FACTOR = 5
SURE = 10.0
MAX_LEVELS = 24
MAX_NAMED_LEVELS = 4


@dataclass(frozen=True)
class Candidate:
    """`share` is about a segment's own size. The other kinds are about `column` within it."""

    kind: Literal["values", "blanks", "share", "relation"]
    column: str
    conditions: tuple[Condition, ...]
    lead: float  # its score in the search, which gives its p-value
    score: float  # its score once the findings before it are allowed for
    rank: float  # what it is ranked by
    visible: float = 0.0  # how far its column's own values bear it out
    fault_like: bool = False
    worded: Change | None = None  # if the column's values alone do not say it
    partner: str | None = None

    @property
    def priority(self) -> float:
        """Among changes that are beyond doubt, those that look like faults matter more."""
        return self.rank + (FAULT_FACTOR - 1) * self.fault_like * max(self.rank - SURE, 0)

    @property
    def where(self) -> str | None:
        return " and ".join(map(str, self.conditions)) or None

    @property
    def columns(self) -> list[str]:
        names = [self.column, *(each.column for each in self.conditions), self.partner]
        return [name for name in dict.fromkeys(names) if name is not None]

    def change_in(self, table: pd.DataFrame, rows: Mask, in_q: Mask) -> Change:
        read = change_in_blanks if self.kind == "blanks" else change_in_values
        return read(table[self.column][rows], in_q[rows])

    def describe(self, table: pd.DataFrame, in_q: Mask) -> Change:
        inside = select(table, self.conditions)
        before, after = inside[~in_q].mean(), inside[in_q].mean()
        if self.kind == "share":
            old, new = shares_apart(before, after)
            how = "more" if after > before else "less"
            text = f"Rows where {self.where} are {how} common: {old} → {new}"
            return Change(text, size=abs(after - before))
        change = self.worded or self.change_in(table, inside, in_q)
        if not self.conditions:
            return change
        text = f"Where {self.where} ({percent(inside.mean())} of rows), {change.text}"
        return Change(text, size=change.size * min(before, after))


def confined(
    candidate: Candidate, table: pd.DataFrame, in_q: Mask, unusable: set[str]
) -> Candidate:
    """Names the few categories of another column that a change is confined to, if any."""
    found = candidate.change_in(table, select(table, candidate.conditions), in_q)
    if found.evidence < 5 * CLEAR:
        return candidate
    for name in [each.column for each in candidate.conditions] or table.columns:
        codes, levels = as_numbers(table[name])
        if name in {candidate.column, *unusable} or not 3 <= len(levels or ()) <= MAX_LEVELS:
            continue
        changes = {
            level: candidate.change_in(table, codes == code, in_q)
            for code, level in enumerate(levels or ())
        }
        sizes = {level: each.size for level, each in changes.items() if each.evidence > 2 * CLEAR}
        hit = sorted(level for level, size in sizes.items() if size > max(sizes.values()) / 2)
        if 2 <= len(hit) <= MAX_NAMED_LEVELS:
            condition = Condition(name, "one of", hit)
            inside = condition.holds(table)
            within, rest = (candidate.change_in(table, rows, in_q) for rows in (inside, ~inside))
            quiet = rest.evidence < max(CLEAR, 0.05 * within.evidence)
            if quiet and inside.mean() < 0.7 and within.evidence > found.evidence:
                return replace(candidate, conditions=(condition,))
    return candidate


def distance(values: np.ndarray, in_q: Mask) -> float:
    """Kolmogorov's: a lower bound on the share of rows that differ."""
    return float(ks_2samp(values[~in_q], values[in_q], method="asymp").statistic)


def change_in_correlation(pair: pd.DataFrame, in_q: Mask) -> Change:
    """Of two columns' ranks."""
    first, second = map(subject, pair.columns)
    whole = pair.notna().all(axis=1).to_numpy()
    ranks, in_q = pair[whole].rank(pct=True).to_numpy(), in_q[whole]
    sides = ranks[~in_q], ranks[in_q]
    if any(len(side) < 4 or not np.ptp(side, axis=0).all() for side in sides):
        return Change(f"{first} and {second} go together differently")
    before, after = (np.corrcoef(side.T)[0, 1] for side in sides)
    if before * after < 0 and min(abs(before), abs(after)) > 0.1:
        how = "now follows {} the other way"
    elif abs(after) < abs(before):
        how = "no longer follows {}" if abs(after) < abs(before) / 3 else "follows {} less closely"
    else:
        how = "now follows {}" if abs(before) < abs(after) / 3 else "follows {} more closely"
    text = f"{first} {how.format(second)}: correlation {before:.2f} → {after:.2f}"
    products = (ranks - ranks.mean(0)).prod(1)
    gap = products[in_q].mean() - products[~in_q].mean()
    evidence = gap**2 / (2 * products.var() * sum(1 / len(side) for side in sides) + 1e-12)
    return Change(text, evidence, distance(products, in_q) * whole.mean())


def partner_of(table: pd.DataFrame, column: str, inside: Mask, in_q: Mask) -> str:
    """The other column whose tie to `column` differs most between the samples, in these rows."""
    own, gaps = _coarse(table[column]), {}
    for name in table.columns.drop(column):
        other = _coarse(table[name])
        joint = np.zeros((own.max() + 1, other.max() + 1))
        np.add.at(joint, (own, other), 1)
        chance = np.outer(joint.sum(1), joint.sum(0)) / len(own)
        information = np.log((joint + 2) / (chance + 2))[own, other]
        gaps[name] = abs(information[inside & in_q].mean() - information[inside & ~in_q].mean())
    return str(max(gaps, key=gaps.__getitem__))


def _coarse(column: pd.Series) -> np.ndarray:
    values = np.floor(7.99 * column.rank(pct=True)) if is_number(column) else as_numbers(column)[0]
    return pd.factorize(values, use_na_sentinel=False)[0].clip(max=255)
