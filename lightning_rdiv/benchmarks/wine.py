"""Wine Quality (Cortez et al. 2009): white wines, against white wines with some red ones."""

from dataclasses import dataclass
from functools import cache
from pathlib import Path

import numpy as np
import pandas as pd
from numpy.random import Generator

from lightning_rdiv.benchmarks.source import Pool, PooledSource
from lightning_rdiv.benchmarks.storage import data_dir, missing


@dataclass
class Wine(PooledSource):
    """Each wine of q is red with the chance `share`."""

    share: float = 0.06

    def pools(self) -> tuple[Pool, None]:
        return (np.concatenate([_wines(data_dir(), "white"), _wines(data_dir(), "red")]),), None

    def choose(self, free: np.ndarray, n: int, rng: Generator, shifted: bool) -> np.ndarray:
        is_red = free >= len(_wines(data_dir(), "white"))
        reds = rng.binomial(n, self.share) if shifted else 0
        red = super().choose(free[is_red], reds, rng, shifted)
        white = super().choose(free[~is_red], n - reds, rng, shifted)
        return rng.permutation(np.concatenate([red, white]))


@cache
def _wines(root: Path, colour: str) -> np.ndarray:
    name = f"tabular/wine_quality/winequality-{colour}.csv"
    if not (root / name).exists():
        raise missing("Wine Quality", f"{name}, from the UCI Machine Learning Repository,")
    return pd.read_csv(root / name, sep=";").drop_duplicates().to_numpy(float)
