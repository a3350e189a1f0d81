"""Where a power study's samples come from."""

from copy import copy
from dataclasses import dataclass
from hashlib import blake2b
from typing import Any, Self

import numpy as np
from numpy.random import Generator

from lightning_rdiv.errors import InputError
from lightning_rdiv.runtime.engine import Engine

Pair = tuple[Any, Any]
Pool = tuple[np.ndarray, ...]
"""`(x,)` or `(x, y)`."""


@dataclass
class Source:
    """Two distributions. Subclasses are dataclasses, whose fields are their config keys."""

    def sample(self, n: int, rng: Generator, shifted: bool) -> Any:
        """`n` fresh rows of q if `shifted`, else of p, in any form that `compare` takes."""
        raise NotImplementedError

    def draw(self, n: int, rng: Generator, null: bool = False) -> Pair:
        """A pair of samples. The null twin draws both from p."""
        return self.sample(n, rng, False), self.sample(n, rng, not null)

    def reserve(self, n: int, rng: Generator) -> tuple[Pair, Self]:
        """A pair to train on, and a source that will never draw its rows."""
        return self.draw(n, rng), self

    def usual_sizes(self) -> list[int]:
        """The rows a side of a study that names no sizes."""
        return []

    def compare_keys(self) -> dict[str, Any]:
        """What `compare` must be told about the samples, such as their target."""
        return {}

    def prepare(self, engine: Engine) -> str:
        """Fetch or make what is needed, once, and return a fingerprint of the data."""
        sides = self.draw(8, np.random.default_rng(0))
        return digest(
            *(part for side in sides for part in (side if isinstance(side, tuple) else (side,)))
        )


@dataclass
class PooledSource(Source):
    """Draws without replacement from finite pools, so that no two samples share a row."""

    def __post_init__(self) -> None:
        self._reserved: list[np.ndarray] = [np.empty(0, int)] * 2

    def pools(self) -> tuple[Pool, Pool | None]:
        """The rows of p and of q; `None` if q is drawn from p's."""
        raise NotImplementedError

    def choose(self, free: np.ndarray, n: int, rng: Generator, shifted: bool) -> np.ndarray:
        """`n` of the `free` rows of a pool, or fewer if it runs out. For q if `shifted`."""
        return rng.choice(free, min(n, len(free)), replace=False)

    def alter(self, x: np.ndarray, rng: Generator) -> np.ndarray:
        """What happens to the rows of q after they are drawn."""
        return x

    def draw(self, n: int, rng: Generator, null: bool = False) -> Pair:
        return self._gather(self._pick(n, rng, null), rng, null)

    def reserve(self, n: int, rng: Generator) -> tuple[Pair, Self]:
        rows, rest = self._pick(n, rng, False), copy(self)
        rest._reserved = rows if self.pools()[1] is not None else [np.concatenate(rows)] * 2
        return self._gather(rows, rng, False), rest

    def prepare(self, engine: Engine) -> str:
        return digest(*(part for pool in self.pools() for part in pool or ()))

    def _pick(self, n: int, rng: Generator, null: bool) -> list[np.ndarray]:
        def choose(pool: Pool, taken: np.ndarray, count: int, shifted: bool) -> np.ndarray:
            rows = self.choose(np.delete(np.arange(len(pool[0])), taken), count, rng, shifted)
            if len(rows) < count:
                raise InputError(
                    f"{type(self).__name__} has {len(rows):,} rows left to draw from, and a size "
                    f"of {n:,} needs {count:,}. Choose smaller sizes."
                )
            return rows

        p, q = self.pools()
        if null:
            return np.split(choose(p, self._reserved[0], 2 * n, False), 2)
        first = choose(p, self._reserved[0], n, False)
        if q is None:
            return [first, choose(p, np.concatenate([self._reserved[0], first]), n, True)]
        return [first, choose(q, self._reserved[1], n, True)]

    def _gather(self, rows: list[np.ndarray], rng: Generator, null: bool) -> Pair:
        p, q = self.pools()
        x_p, *y_p = (part[rows[0]] for part in p)
        x_q, *y_q = (part[rows[1]] for part in (p if null or q is None else q))
        x_q = x_q if null else self.alter(x_q, rng)
        return ((x_p, *y_p), (x_q, *y_q)) if y_p else (x_p, x_q)


def digest(*arrays: Any) -> str:
    hasher = blake2b(digest_size=8)
    for array in map(np.asarray, arrays):
        hasher.update((array.astype(str) if array.dtype == object else array).tobytes())
    return hasher.hexdigest()
