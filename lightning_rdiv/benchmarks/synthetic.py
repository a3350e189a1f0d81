"""Made-up distributions. Modes are drawn at random, to keep rows exchangeable."""

from dataclasses import dataclass

import numpy as np
from numpy.random import Generator

from lightning_rdiv.benchmarks.source import Source
from lightning_rdiv.errors import InputError

BLOB_VARIANCE = 0.03
BLOB_COVARIANCES = np.array([-20, -22, -24, -26, 0, 20, 22, 24, 26]) / 1000


@dataclass
class Blob(Source):
    """Nine round modes on a grid; in q they are tilted (Liu et al. 2020)."""

    def sample(self, n: int, rng: Generator, shifted: bool) -> np.ndarray:
        mode = rng.integers(9, size=n)
        noise = _normal(rng, 2, shifted * BLOB_COVARIANCES[mode] / BLOB_VARIANCE)
        return np.stack([mode // 3, mode % 3], 1) + BLOB_VARIANCE**0.5 * noise


@dataclass
class HDGM(Source):
    """Two overlapping modes; in q their first two columns have opposite correlations."""

    dim: int = 10

    def __post_init__(self) -> None:
        if self.dim < 2:
            raise InputError(f"HDGM needs at least two dimensions, not {self.dim}.")

    def sample(self, n: int, rng: Generator, shifted: bool) -> np.ndarray:
        mode = rng.integers(2, size=n)
        return 0.5 * mode[:, None] + _normal(rng, self.dim, shifted * (0.5 - mode))


@dataclass
class FourModes(Source):
    """Four distant modes; in q one is `spread` times as wide (Biggs et al. 2023)."""

    spread: float = 1.3

    def sample(self, n: int, rng: Generator, shifted: bool) -> np.ndarray:
        mode = rng.integers(4, size=n)
        spreads = np.where(shifted & (mode == 0), self.spread, 1)
        centres = 40.0 * np.stack([mode // 2, mode % 2], 1) - 20
        return centres + spreads[:, None] * rng.standard_normal((n, 2))


@dataclass
class Normal(Source):
    """Standard normal columns. In q they have this `mean` and `spread`.

    With `freedom`, above 2, q's are Student's t with so many degrees of freedom.
    """

    dim: int = 20
    mean: float = 0.0
    spread: float = 1.0
    freedom: float | None = None

    def sample(self, n: int, rng: Generator, shifted: bool) -> np.ndarray:
        if not shifted:
            return rng.standard_normal((n, self.dim))
        if self.freedom is None:
            return rng.normal(self.mean, self.spread, (n, self.dim))
        unit = rng.standard_t(self.freedom, (n, self.dim)) * (1 - 2 / self.freedom) ** 0.5
        return self.mean + self.spread * unit


def _normal(rng: Generator, dim: int, correlations: np.ndarray) -> np.ndarray:
    """Standard normal rows, each with its own correlation between the first two columns."""
    rows = rng.standard_normal((len(correlations), dim))
    angle = np.arcsin(correlations)
    rows[:, 1] = np.sin(angle) * rows[:, 0] + np.cos(angle) * rows[:, 1]
    return rows
