"""Whether the reference's own windows differ by more than the sampling of their rows explains."""

import numpy as np
from scipy.stats import chi2

from lightning_rdiv.monitoring.levels import Level

LEVEL = 0.02
LEAST_EXPECTED = 8  # With fewer rows in a cell, chi-squared is a poor guide.


def windows_differ(level: Level, inside: np.ndarray) -> bool:
    """`inside` is a mask, `(cells, rows)`, of the first few cells on some rows.

    Neighbours are also taken together, so that a slow drift shows.
    """
    windows = level.windows
    rows = np.array([tally.rows for tally in windows])
    usual = {season: total.shares for season, total in level.totals.items()}
    gaps = np.array([tally.counts - tally.rows * usual[tally.season] for tally in windows])
    shares = level.usual("").shares
    p_values = []
    for count in {len(windows), len(windows) // 4, 2}:
        freedom = count - (len(level.totals) if count == len(windows) else 1)
        if freedom < 1 or count > len(windows):
            continue
        starts = np.arange(count) * len(windows) // count
        sizes = np.add.reduceat(rows, starts)
        usable = np.minimum(shares, 1 - shares) * np.median(sizes) >= LEAST_EXPECTED
        squares = np.add.reduceat(gaps[:, usable], starts) ** 2 / sizes[:, None]
        statistics = squares.sum(0) / (shares * (1 - shares))[usable]
        if len(statistics):
            p_values.append(len(statistics) * chi2.sf(statistics.max(), freedom))
        if len(simple := inside[usable[: len(inside)]]):
            p_values.append(_summed(statistics[: len(simple)], simple, freedom))
    return bool(p_values) and min(p_values) * len(p_values) <= LEVEL


def _summed(statistics: np.ndarray, inside: np.ndarray, freedom: int) -> float:
    """Satterthwaite's approximation for a sum of correlated chi-squared statistics."""
    centred = inside - inside.mean(1, keepdims=True)
    centred /= np.maximum(np.linalg.norm(centred, axis=1, keepdims=True), 1e-9)
    scale = max(((centred @ centred.T) ** 2).sum() / len(inside), 1)
    return float(chi2.sf(statistics.sum() / scale, freedom * len(inside) / scale))
