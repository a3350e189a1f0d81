"""Uncertainty of a rejection rate."""

import math

from scipy.special import betaincinv


def standard_error(hits: int, trials: int) -> float:
    rate = hits / trials
    return math.sqrt(rate * (1 - rate) / trials)


def exact_interval(hits: int, trials: int, confidence: float = 0.95) -> tuple[float, float]:
    """The Clopper-Pearson interval."""
    tail = (1 - confidence) / 2
    low = betaincinv(hits, trials - hits + 1, tail) if hits else 0.0
    high = betaincinv(hits + 1, trials - hits, 1 - tail) if hits < trials else 1.0
    return float(low), float(high)
