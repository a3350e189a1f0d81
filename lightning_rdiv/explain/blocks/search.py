"""Searches one column's features for changes, and picks those that do not repeat each other."""

import math
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, field
from typing import Any, NamedTuple

import numpy as np
import torch
from torch import Tensor

from lightning_rdiv.explain.blocks.sets import RowSet
from lightning_rdiv.methods.views.base import read
from lightning_rdiv.methods.views.gaps import Gaps
from lightning_rdiv.methods.views.scans import TEMPER
from lightning_rdiv.stats.conditions import Mask
from lightning_rdiv.stats.deals import Deals
from lightning_rdiv.stats.pvalues import p_value

WORDED_ROWS = 8192  # The first rows, which are random ones, are enough to word a change.
MAX_TRIES = 12
CAUSE_SHARE = 0.4  # of the best score, which a cause must have to go first
LEAST_EVIDENCE = 3  # a log likelihood ratio
LEAST_LEFT = 0.05  # of each side's rows, to go on


@dataclass
class Account:
    """A change in words. Rows are places among the first `WORDED_ROWS`."""

    text: str
    size: float
    explained: Mask | None = None  # the rows that later findings set aside
    examples: Sequence[int] = ()
    words: list[dict[str, Any]] = field(default_factory=list)


@dataclass
class Family:
    """Features that are worded alike. `word` gets one of them, and the rows still to explain."""

    gaps: Gaps
    word: Callable[[int, Mask], Account | None]
    weight: float
    features: list[int] = field(default_factory=list)  # all, if empty
    repeats: bool = False  # whether it can give several findings
    is_cause: bool = False  # whether it would also show in other families, and so goes first

    def __post_init__(self) -> None:
        self.features = self.features or list(range(len(self.gaps.scales)))

    def scores(self, z: Tensor) -> Tensor:
        prior = math.log(self.weight / len(self.features))
        return TEMPER * z[..., self.features].square() / 2 + prior

    def scores_among(self, active: Mask, in_q: Mask) -> np.ndarray:
        """The observed scores, less what the rows that were set aside gave them."""
        z = self.gaps.observed
        if not active.all():
            values = self.gaps.features(slice(0, len(in_q))).cpu().numpy()
            now, first = _z(values[active], in_q[active]), _z(values, in_q)
            z = z * z.new_tensor(np.clip(now * first / (first**2 + 1e-9), 0, 1))
        return self.scores(z).cpu().numpy()


class Option(NamedTuple):
    family: Family
    feature: int
    score: float
    p_value: float


def search(
    families: list[Family], deals: Deals, in_q: Mask, alpha: float
) -> Iterator[tuple[Account, float]]:
    """Each with its p-value, adjusted for the whole search. The first need not be significant."""

    def best_score(batch: Deals) -> Tensor:
        return torch.stack([each.scores(each.gaps.z(batch)).amax(1) for each in families]).amax(0)

    dealt = read([best_score], deals)[0, 1:]
    active, remaining, found = np.ones(len(in_q), bool), list(families), False
    for _ in range(MAX_TRIES):
        if not remaining or not _enough_left(active, in_q):
            return
        options = [_best_of(family, dealt, active, in_q) for family in remaining]
        if (chosen := _choose(options, alpha, found)) is None:
            return
        family, feature, _, p = chosen
        account = family.word(feature, active)
        if found and account is not None and not _speaks_for_itself(account, in_q):
            account = None
        if account is None or not family.repeats:
            remaining = [other for other in remaining if other is not family]
        if account is not None:
            found = True
            yield account, p
            if account.explained is not None:
                active = active & ~account.explained


def _speaks_for_itself(account: Account, in_q: Mask) -> bool:
    """Once most rows are set aside, a real change may be worded by two or three of the rest."""
    return account.explained is None or RowSet(account.explained, in_q).evidence >= LEAST_EVIDENCE


def _enough_left(active: Mask, in_q: Mask) -> bool:
    return all(active[side].sum() > LEAST_LEFT * side.sum() for side in (in_q, ~in_q))


def _best_of(family: Family, dealt: Tensor, active: Mask, in_q: Mask) -> Option:
    scores = family.scores_among(active, in_q)
    p = p_value(torch.cat([dealt.new_tensor([scores.max()]), dealt]))
    return Option(family, family.features[scores.argmax()], float(scores.max()), p)


def _choose(options: list[Option], alpha: float, found: bool) -> Option | None:
    """If nothing at all stands out, the likeliest topic is the best guess."""
    standing = [option for option in options if option.p_value <= alpha]
    if not standing and not found:
        standing = [option for option in options if option.family.repeats]
    best = max((option.score for option in standing), default=0)
    causes = [one for one in standing if one.family.is_cause and one.score >= CAUSE_SHARE * best]
    return max(causes or standing, key=lambda option: option.score, default=None)


def _z(values: np.ndarray, in_q: Mask) -> np.ndarray:
    gaps = values[in_q].mean(0) - values[~in_q].mean(0)
    return gaps * math.sqrt(in_q.sum() * (~in_q).mean()) / (values.std(0) + 1e-6)
