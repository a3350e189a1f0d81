"""HIGGS (Baldi et al. 2014): simulated background events against signal events."""

from dataclasses import dataclass
from functools import cache
from pathlib import Path

import pandas as pd

from lightning_rdiv.benchmarks.source import Pool, PooledSource
from lightning_rdiv.benchmarks.storage import data_dir, missing

JET_PHI = (8, 12, 16, 20)
MAX_EVENTS = 1_000_000


@dataclass
class Higgs(PooledSource):
    """`columns` count from the label, which is 0."""

    columns: tuple[int, ...] = JET_PHI

    def pools(self) -> tuple[Pool, Pool]:
        return _events(data_dir(), tuple(self.columns))


@cache
def _events(root: Path, columns: tuple[int, ...]) -> tuple[Pool, Pool]:
    for name in ("HIGGS.csv.gz", "HIGGS.csv", "higgs_subset.csv.gz"):
        if (path := root / "higgs" / name).exists():
            events = pd.read_csv(path, header=None, nrows=MAX_EVENTS).to_numpy()
            return (events[events[:, 0] == 0][:, columns],), (
                events[events[:, 0] == 1][:, columns],
            )
    raise missing("HIGGS", "higgs/HIGGS.csv.gz, from the UCI Machine Learning Repository,")
