"""The signed gap in mean loss, taking the model as fixed. Everything here is approximate."""

import math

import numpy as np
import torch
from scipy.special import stdtrit
from torch import Tensor

from lightning_rdiv.stats.deals import Deals
from lightning_rdiv.stats.readings import Reading, lend_tails, spread, unit_count


def welch_interval(
    losses: Tensor, in_q: Tensor, confidence: float, groups: Tensor | None = None
) -> tuple[float, float] | None:
    """An interval for mean(q) − mean(p), or `None` if a side has a single row or group."""
    gap = float(losses[in_q].mean() - losses[~in_q].mean())
    variances, counts = [], []
    for side in (in_q, ~in_q):
        deviations = losses[side].double() - losses[side].mean()
        if groups is not None:
            distinct, group = groups[side].unique(return_inverse=True)
            deviations = deviations.new_zeros(len(distinct)).index_add_(0, group, deviations)
        count = len(deviations)
        if count < 2:
            return None
        counts.append(count)
        variances.append(float(deviations.square().sum() / side.sum() ** 2) * count / (count - 1))
    variance = sum(variances)
    if variance == 0:
        return gap, gap
    freedom = 1 / sum((v / variance) ** 2 / (n - 1) for v, n in zip(variances, counts, strict=True))
    half = float(stdtrit(freedom, (1 + confidence) / 2)) * math.sqrt(variance)
    return gap - half, gap + half


def studentised_gaps(losses: Tensor, deals: Deals) -> Tensor:
    """Each deal's mean gap over its own standard error, with units as independent draws."""
    totals, sizes = deals.centre(deals.pool((losses - losses[0])[:, None]))[:, 0], deals.unit_sizes
    moments = torch.stack([totals, sizes, totals**2, totals * sizes, sizes**2, sizes.sign()], 1)
    in_q = deals.q_sums(moments)

    def mean_and_variance(sums: Tensor) -> tuple[Tensor, Tensor]:
        total, rows, total_squares, cross, size_squares, units = sums.T
        mean = total / rows
        scatter = (total_squares - 2 * mean * cross + mean**2 * size_squares).clamp_min(0)
        return mean, scatter / rows**2 * units / (units - 1).clamp_min(1)

    mean_q, variance_q = mean_and_variance(in_q)
    mean_p, variance_p = mean_and_variance(moments.sum(0) - in_q)
    return (mean_q - mean_p) / (variance_p + variance_q).sqrt().clamp_min(1e-100)


def mean_gap(
    losses: np.ndarray, in_q: np.ndarray, groups: np.ndarray | None = None
) -> Reading | None:
    """mean(q) − mean(p), or `None` if a side has a single row or group."""
    units = unit_count(~in_q, groups), unit_count(in_q, groups)
    if min(units) < 2:
        return None
    counted = bool(np.isin(losses, (0, 1)).all())

    def mean(side: np.ndarray) -> Reading:
        value, rows = float(losses[side].mean()), int(side.sum())
        steps = (value / rows, (1 - value) / rows) if counted else (0, 0)
        return Reading.of(value, (losses - value) * side / rows, groups, steps)

    spreads = spread(losses[~in_q]), spread(losses[in_q])
    p, q = lend_tails((mean(~in_q), mean(in_q)), units, spreads)
    return q - p


def gap_interval(
    losses: np.ndarray, in_q: np.ndarray, confidence: float, groups: np.ndarray | None = None
) -> tuple[float, float] | None:
    gap = mean_gap(losses, in_q, groups)
    return None if gap is None else gap.interval(confidence)


def gate_statistics(worsening: Reading, tolerance: float, count: int) -> np.ndarray:
    """The worsening, then `count` evenly spaced quantiles of it were the truth the tolerance.

    They stand in for deals, so that the p-value and its plot come about as for any other test.
    """
    bounds = worsening.lower_bounds(np.arange(1, count + 1) / (count + 1))
    return np.concatenate([[worsening.value], worsening.value + tolerance - bounds])
