"""Lower bounds on the total variation distance, from a set of rows chosen without them.

For any set A, Q(A) − P(A) is at most the least share of rows that must change to turn P into Q
(Michel, Näf and Meinshausen 2020).
"""

import math

import numpy as np
from numpy.typing import NDArray
from scipy.special import ndtri, stdtrit

from lightning_rdiv.stats.proportions import exact_interval

Mask = NDArray[np.bool_]


def share_gap(inside: Mask, in_q: Mask) -> float:
    return float(inside[in_q].mean() - inside[~in_q].mean())


def share_gap_bound(
    inside: Mask, in_q: Mask, alpha: float, groups: np.ndarray | None = None
) -> float:
    """At level `alpha`. Each side's Clopper-Pearson limit is combined as Newcombe does."""
    margins = []
    for side, hits in ((in_q, inside[in_q]), (~in_q, ~inside[~in_q])):
        trials = len(hits) if groups is None else _effective_rows(hits, groups[side], alpha)
        share = float(hits.mean())
        margins.append(share - exact_interval(share, trials, 1 - 2 * alpha)[0])
    return share_gap(inside, in_q) - math.hypot(*margins)


def _effective_rows(hits: Mask, groups: np.ndarray, alpha: float) -> float:
    """How many independent rows would give this share the same variance (Korn and Graubard 1998).

    One further group with no hit stands for those that were too rare to be drawn.
    """
    group = np.unique(groups, return_inverse=True)[1]
    sizes, counts = np.bincount(group), np.bincount(group, hits)
    typical = (sizes**2).sum() / sizes.sum()
    share = counts.sum() / (sizes.sum() + typical)
    scatter = ((counts - share * sizes) ** 2).sum() + (share * typical) ** 2
    if len(sizes) < 2 or not scatter:
        return 1.0
    rows = share * (1 - share) * sizes.sum() ** 2 / scatter
    few_groups = (ndtri(1 - alpha) / stdtrit(len(sizes) - 1, 1 - alpha)) ** 2
    return float(min(rows * few_groups, len(hits)))
