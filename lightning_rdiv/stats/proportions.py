"""Uncertainty of a rejection rate."""

import math

from scipy.special import betaincinv


def standard_error(rate: float, trials: float) -> float:
    return math.sqrt(rate * (1 - rate) / trials)


def exact_interval(rate: float, trials: float, confidence: float = 0.95) -> tuple[float, float]:
    """The Clopper-Pearson interval. `trials` may be an effective number."""
    hits, tail = rate * trials, (1 - confidence) / 2
    low = betaincinv(hits, trials - hits + 1, tail) if rate > 0 else 0.0
    high = betaincinv(hits + 1, trials - hits, 1 - tail) if rate < 1 else 1.0
    return float(low), float(high)
