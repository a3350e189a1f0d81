"""Shifts to plant in one column of a user's table."""

import numpy as np
import pandas as pd
from numpy.random import Generator

NUMBER_SHIFTS = ("mean", "spread")
SHIFTS = (*NUMBER_SHIFTS, "blank", "default", "shuffle")
MOST_DECIMALS = 6


def plant(cells: pd.Series, pool: pd.Series, shift: str, strength: float, rng: Generator) -> object:
    """What `cells` become. `pool` is the whole column, which sets the scale."""
    if shift == "blank":
        return None
    if shift == "default":
        return pool.mode().iloc[0]
    if shift == "shuffle":
        return cells.to_numpy()[rng.permutation(len(cells))]
    step = pool.std() if shift == "mean" else cells - pool.mean()
    return _rounded_like(pool.dropna().to_numpy(), (cells + strength * step).to_numpy(), rng)


def _rounded_like(pool: np.ndarray, values: np.ndarray, rng: Generator) -> np.ndarray:
    """Further decimals would give the shift away. Rounding at random keeps its size."""
    for decimals in range(MOST_DECIMALS + 1):
        if np.allclose(pool, pool.round(decimals), rtol=1e-12, atol=0):
            return np.floor(values * 10**decimals + rng.random(len(values))) / 10**decimals
    return values
