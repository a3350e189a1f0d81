"""Reads the rows that a test needs off its measured power."""

from collections.abc import Mapping

import numpy as np
from scipy.special import ndtri


def rows_for_power(powers: Mapping[int, float], target: float, tests: float) -> float:
    """Where power, by size, reaches `target` and stays there.

    This is 0 if every size has that power, and infinite if the largest has not. Between two sizes
    it interpolates as for a z-test, whose power's probit is linear in √n.
    """
    sizes = sorted(powers)
    short = [size for size in sizes if powers[size] < target]
    if not short:
        return 0
    if short[-1] == sizes[-1]:
        return np.inf
    around = [short[-1], sizes[sizes.index(short[-1]) + 1]]
    margin = 0.5 / tests  # So many tests cannot tell a power of 0 or 1 from one this near.
    probits = ndtri(np.clip([powers[size] for size in around], margin, 1 - margin))
    return float(np.interp(ndtri(target), probits, np.sqrt(around)) ** 2)
