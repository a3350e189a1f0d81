"""The signed gap in mean loss, taking the model as fixed. Everything here is approximate."""

import math

import torch
from scipy.special import stdtrit
from torch import Tensor

from lightning_rdiv.stats.deals import Deals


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
