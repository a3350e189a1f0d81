"""The user's own files, as pools that a power study draws from."""

import json
from dataclasses import dataclass, replace
from functools import cached_property, lru_cache
from pathlib import Path
from typing import Any, Self

import numpy as np
import pandas as pd
from numpy.random import Generator

from lightning_rdiv import config
from lightning_rdiv.benchmarks.planting import NUMBER_SHIFTS, SHIFTS, plant
from lightning_rdiv.benchmarks.source import Pair, Source, digest
from lightning_rdiv.errors import InputError, require_choice, unknown
from lightning_rdiv.readers.files import find_files
from lightning_rdiv.readers.reading import read_sample
from lightning_rdiv.readers.sample import Sample, find_column
from lightning_rdiv.runtime.engine import Engine
from lightning_rdiv.schema.merged import Merged
from lightning_rdiv.schema.merging import merge
from lightning_rdiv.schema.roles import Role
from lightning_rdiv.settings import DataSettings

SIZES = (25, 50, 100, 200, 400, 800, 1600, 3200)
COMPARE_KEYS = ("target", "group", "ignore", "keep", "schema", "features", "read")


@dataclass
class Files(Source):
    """Rows of `p` against rows of `q`, or without it against other rows of `p`.

    A `shift` is planted in `column`, in a `share` of the second sample's rows. The keys after
    those are `compare`'s.
    """

    p: str | None = None
    q: str | None = None
    shift: str | None = None
    column: str | None = None
    strength: float = 0.2
    share: float = 1.0
    target: str | None = None
    group: str | None = None
    ignore: Any = None
    keep: Any = None
    schema: Any = None
    features: str | None = None
    read: Any = None

    def __post_init__(self) -> None:
        if self.p is None:
            raise InputError("Name the file to draw rows from, as in data.p=may.csv.")
        if self.q is None and self.shift is None:
            raise InputError("Give a second file as data.q, or a shift to plant as data.shift.")
        if (self.shift is None) != (self.column is None):
            raise InputError("data.shift and data.column go together: what to plant, and where.")
        if self.shift is not None:
            require_choice("shift", self.shift, SHIFTS)
        if not 0 < self.share <= 1:
            raise InputError(f"share must lie above 0 and be at most 1, not {self.share}.")
        self._paths = tuple(Path(path).expanduser().absolute() for path in (self.p, self.q) if path)
        self._keys = {key: value for key in COMPARE_KEYS if (value := getattr(self, key))}
        self._settings = config.structure(DataSettings, self._keys, "data.")

    def usual_sizes(self) -> list[int]:
        p_groups, q_groups = self._groups(0), self._groups(-1)
        # A null twin takes two samples from p, which cannot share the group that the first cuts.
        most = min((len(p_groups) - np.bincount(p_groups).max() + 1) // 2, len(q_groups))
        return [size for size in SIZES if size <= most] or [max(int(most), 2)]

    def compare_keys(self) -> dict[str, Any]:
        """A small sample's columns are taken for what they are in the whole files."""
        keys = {key: getattr(self._settings, key) for key in self._keys}
        return keys | {"schema": self._pool.schema}

    def prepare(self, engine: Engine) -> str:
        tables = (sample.table.astype(str) for sample in self._pool.samples)
        return digest(*map(pd.util.hash_pandas_object, tables), self._pool.images)

    def reserve(self, n: int, rng: Generator) -> tuple[Pair, Self]:
        raise InputError(
            "A study on files needs budget=split: each pair of samples is encoded on its own, so "
            "what was learnt on other rows would not fit it."
        )

    def draw(self, n: int, rng: Generator, null: bool = False) -> Pair:
        second = 0 if null or self.q is None else 1
        p_rows = self._pick(0, n, rng, np.empty(0, int))
        q_rows = self._pick(second, n, rng, np.empty(0, int) if second else p_rows)
        p, q = self._take(0, p_rows), self._take(second, q_rows)
        if self.shift is None or null:
            return p, q
        name, hit = self._column(), rng.random(n) < self.share
        cells, pool = q.table[name], self._values(0)
        cells = cells.astype(float if self.shift in NUMBER_SHIFTS else object).copy()
        cells[hit] = plant(cells[hit], pool, self.shift, self.strength, rng)
        return p, replace(q, table=q.table.assign(**{name: cells.infer_objects()}))

    def _pick(self, side: int, n: int, rng: Generator, taken: np.ndarray) -> np.ndarray:
        """`n` rows of whole groups, but for the last, and of no group that `taken` rows are in."""
        groups = self._groups(side)
        free = np.flatnonzero(~np.isin(groups, groups[taken]))
        if len(free) < n:
            raise InputError(
                f"{self._pool.samples[side].name} has {len(groups):,} rows, too few for samples of "
                f"{n:,} that share none. The largest usual size is {self.usual_sizes()[-1]:,}."
            )
        turn = rng.permutation(groups.max() + 1)[groups[free]]
        return free[np.argpartition(turn, n - 1)[:n]]

    def _groups(self, side: int) -> np.ndarray:
        rows = self._rows(side)
        return rows - rows[0] if self._pool.groups is None else self._pool.groups[rows]

    def _rows(self, side: int) -> np.ndarray:
        return np.flatnonzero(self._pool.side == side % len(self._paths))

    def _take(self, side: int, rows: np.ndarray) -> Sample:
        sample = self._pool.samples[side]
        part = sample.take(rows, sample.name)
        if self.shift in NUMBER_SHIFTS:  # On both sides, so that they are written alike.
            numbers = self._values(side).to_numpy()[rows]
            part.table = part.table.assign(**{self._column(): numbers})
        return part

    def _values(self, side: int) -> pd.Series:
        """The planted column of one file: its numbers if they are to move, else its cells."""
        if self.shift in NUMBER_SHIFTS:
            return self._pool.inputs[self._column()].iloc[self._rows(side)]
        return self._pool.samples[side].table[self._column()]

    def _column(self) -> str:
        table = self._pool.samples[0].table
        if (name := find_column(table, self.column)) is None:
            raise unknown("column", self.column, table.columns)
        if reason := self._pool.left_out.get(name):
            raise InputError(f"No test would see a shift in {name!r}, which is left out: {reason}.")
        if self._pool.schema[name] == Role.GROUP:
            raise InputError(f"{name!r} names the groups, so no shift can be planted in it.")
        if self.shift in NUMBER_SHIFTS and name not in self._pool.numeric_columns:
            raise InputError(f"A shift of the {self.shift} needs an input column of numbers.")
        return name

    @property
    def _pool(self) -> Merged:
        return _merged(self._paths, json.dumps(self._keys), self._stamp)

    @cached_property
    def _stamp(self) -> int:
        found = (find_files(path, self._settings.read).paths for path in self._paths)
        return hash(tuple(path.stat().st_mtime_ns for paths in found for path in paths))


@lru_cache(maxsize=2)
def _merged(paths: tuple[Path, ...], keys: str, stamp: int) -> Merged:
    """Each worker reads the files once, and again if their `stamp` changes."""
    settings = config.structure(DataSettings, json.loads(keys))
    return merge([read_sample(path, str(path), settings.read) for path in paths], settings)
