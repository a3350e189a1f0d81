"""The ten problems of the headline table, each at a size where tests differ."""

from dataclasses import dataclass
from typing import Any

from numpy.random import Generator

from lightning_rdiv.benchmarks.higgs import Higgs
from lightning_rdiv.benchmarks.image_shifts import ShiftedImages
from lightning_rdiv.benchmarks.source import Pair, Source
from lightning_rdiv.benchmarks.synthetic import HDGM, Blob, FourModes, Normal
from lightning_rdiv.benchmarks.wine import Wine
from lightning_rdiv.errors import require_choice
from lightning_rdiv.runtime.engine import Engine

PROBLEMS: dict[str, tuple[Source, int]] = {
    "blob": (Blob(), 180),
    "hdgm": (HDGM(10), 1000),
    "mixture": (FourModes(1.3), 500),
    "higgs-phi": (Higgs(), 1000),
    "higgs-all": (Higgs(tuple(range(1, 29))), 100),
    "mean": (Normal(20, mean=0.08), 200),
    "scale": (Normal(20, spread=1.04), 200),
    "tails": (Normal(5, freedom=6), 300),
    "wine": (Wine(0.06), 300),
    "mnist": (ShiftedImages("mnist", "knockout", 0.75), 400),
}


@dataclass
class Problem(Source):
    """Every problem is a table of numbers, so the digits come as 784 columns."""

    problem: str = "blob"

    def __post_init__(self) -> None:
        require_choice("problem", self.problem, PROBLEMS)
        self._source, self._size = PROBLEMS[self.problem]

    def usual_sizes(self) -> list[int]:
        return [self._size]

    def prepare(self, engine: Engine) -> str:
        return self._source.prepare(engine)

    def draw(self, n: int, rng: Generator, null: bool = False) -> Pair:
        return _as_tables(self._source.draw(n, rng, null))

    def reserve(self, n: int, rng: Generator) -> tuple[Pair, Any]:
        rest = Problem(self.problem)
        pair, rest._source = self._source.reserve(n, rng)
        return _as_tables(pair), rest


def _as_tables(pair: Pair) -> Pair:
    p, q = (side.reshape(len(side), -1).astype(float) for side in pair)
    return p, q
