"""Cuts rows into windows, and knows the rows that have come before, so that they count once."""

from collections.abc import Iterator
from dataclasses import dataclass, field, replace
from pathlib import Path

import numpy as np
import pandas as pd

from lightning_rdiv.monitoring.clock import window_numbers, window_start
from lightning_rdiv.monitoring.levels import RECENT
from lightning_rdiv.results.timeline import Start
from lightning_rdiv.settings.monitor import BY_FILE

MARKS = 8
IN_REFERENCE = -1


@dataclass(frozen=True)
class Arrivals:
    """What tells rows apart, and places them."""

    hashes: np.ndarray
    moments: pd.DatetimeIndex | None
    files: np.ndarray | None  # each row's, if they came from files


@dataclass(frozen=True)
class Piece:
    """Some of a batch's rows, all in one window."""

    number: int
    start: Start
    rows: np.ndarray
    seen: bool = False
    replaces: bool = False  # They are the window's earlier rows, and more.
    completes: bool = True


@dataclass
class ByTime:
    period: str
    zone: str | None
    digests: dict[str, list[int]] = field(default_factory=dict)  # a window's, then its parts'
    marks: dict[str, list[int]] = field(default_factory=dict)  # its rows, then its lowest hashes

    def copy(self) -> "ByTime":
        return replace(self, digests=dict(self.digests), marks=dict(self.marks))

    def cut(self, arrivals: Arrivals, reference: bool = False) -> Iterator[Piece]:
        rows = np.arange(len(arrivals.hashes))
        assert arrivals.moments is not None
        for number, own in _groups(window_numbers(arrivals.moments, self.period), rows):
            seen, replaces = self._enter(str(number), arrivals.hashes[own], reference)
            yield Piece(number, window_start(number, self.period, self.zone), own, seen, replaces)

    def _enter(self, key: str, hashes: np.ndarray, reference: bool) -> tuple[bool, bool]:
        digest = int(hashes.sum())
        if digest in self.digests.get(key, ()) or digest in self.digests.get(f"{key} before", ()):
            return True, False
        if reference:
            self.digests[f"{key} before"] = [digest]
            return False, False
        distinct = np.unique(hashes)
        rows, *marks = self.marks.pop(key, [0])
        shared = np.isin(np.array(marks, np.uint64), distinct)
        # Where rows seldom repeat, one in common shows that two exports overlap.
        telling = len(distinct) > 0.95 * len(hashes)
        replaces = bool(marks) and len(hashes) > rows and bool(shared.all())
        if telling and shared.any() and not replaces:
            self.marks[key] = [rows, *marks]
            return True, False
        total, *parts = self.digests.get(key, [0])
        if replaces or not total:
            self.digests[key], rows = [digest, *([total] if total else []), *parts], 0
        else:
            self.digests[key] = [(total + digest) % 2**64, total, digest, *parts]
        self.marks[key] = [
            rows + len(hashes),
            *sorted({*marks, *distinct[:MARKS].tolist()})[:MARKS],
        ]
        self.marks = dict(list(self.marks.items())[-2 * RECENT :])
        return False, replaces


@dataclass
class InOrder:
    """Windows of `size` rows, or one for each file or batch."""

    size: int | str
    runs: list[list[int]] = field(default_factory=list)  # rows, digest, and where they were put
    placed: int = 0  # rows so far; or files

    def copy(self) -> "InOrder":
        return replace(self, runs=list(self.runs))

    def cut(self, arrivals: Arrivals, reference: bool = False) -> Iterator[Piece]:
        rows = np.arange(len(arrivals.hashes))
        if self.size == BY_FILE and arrivals.files is not None:
            parts = [own for _, own in _groups(pd.factorize(arrivals.files[rows])[0], rows)]
        else:
            parts = [rows]
        for part in parts:
            if arrivals.moments is not None:
                part = part[np.argsort(arrivals.moments.asi8[part], kind="stable")]
            for run, place, seen in self._enter(arrivals.hashes, part):
                yield from self._pieces(arrivals, run, place, seen)
        if reference:
            self.runs, self.placed = [[*run[:2], IN_REFERENCE] for run in self.runs], 0

    def _enter(
        self, hashes: np.ndarray, rows: np.ndarray
    ) -> Iterator[tuple[np.ndarray, int, bool]]:
        """The runs of rows that have come before, as in a file that has grown; then the rest."""
        sums, done = np.append(np.uint64(0), hashes[rows].cumsum()), 0
        for _ in range(len(rows)):
            fitting = (run for run in self.runs if done + run[0] <= len(rows))
            known = (
                r for r in fitting if (int(sums[done + r[0]]) - int(sums[done])) % 2**64 == r[1]
            )
            if (run := next(known, None)) is None:
                break
            yield rows[done : done + run[0]], run[2], True
            done += run[0]
        if len(rest := rows[done:]):
            self.runs.append([len(rest), int(hashes[rest].sum()), self.placed])
            self.placed += 1 if self.size == BY_FILE else len(rest)
            yield rest, self.runs[-1][2], False

    def _pieces(
        self, arrivals: Arrivals, rows: np.ndarray, place: int, seen: bool
    ) -> Iterator[Piece]:
        def start(own: np.ndarray, otherwise: Start) -> Start:
            return otherwise if arrivals.moments is None else arrivals.moments[own[0]]

        if place == IN_REFERENCE:
            yield Piece(place, 0, rows, seen)
        elif isinstance(self.size, str):
            files = arrivals.files
            name = f"batch {place + 1}" if files is None else Path(files[rows[0]]).name
            yield Piece(place, start(rows, name), rows, seen)
        else:
            for number, own in _groups((place + np.arange(len(rows))) // self.size, rows):
                full = place + len(rows) >= (number + 1) * self.size
                yield Piece(number, start(own, number * self.size), own, seen, completes=full)


def _groups(numbers: np.ndarray, rows: np.ndarray) -> Iterator[tuple[int, np.ndarray]]:
    order = np.argsort(numbers, kind="stable")
    distinct, starts = np.unique(numbers[order], return_index=True)
    return zip(distinct.tolist(), np.split(rows[order], starts[1:]), strict=False)
