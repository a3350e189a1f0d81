"""Cuts rows into windows, and knows the rows that have come before, so that they count once."""

from collections.abc import Iterator
from dataclasses import dataclass, field, replace
from pathlib import Path
from zlib import crc32

import numpy as np
import pandas as pd
from scipy.stats import binom

from lightning_rdiv.monitoring.clock import idle_shares, window_numbers, window_start
from lightning_rdiv.monitoring.levels import RECENT
from lightning_rdiv.results.timeline import Start
from lightning_rdiv.settings.monitor import BY_FILE

MARKS = 16
GRACE = 0.01  # of a window's length
TELLING = 16  # A batch of fewer distinct rows may equal an earlier one by chance.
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
    opens: bool = True  # They begin as early in the window as rows usually do.
    completes: bool = True


@dataclass(frozen=True)
class Imprint:
    """What is kept of a recent window, to tell its rows when an export brings them again."""

    rows: int
    first: int  # moments, in microseconds
    last: int
    marks: list[int]  # the lowest hashes, and those of the first and last rows

    @classmethod
    def of(cls, hashes: np.ndarray, moments: np.ndarray) -> "Imprint":
        ends = [moments.argmin(), moments.argmax()]
        marks = np.union1d(np.unique(hashes)[:MARKS], hashes[ends]).tolist()
        first, last = moments[ends].tolist()
        return cls(len(hashes), first, last, marks)

    def __add__(self, other: "Imprint") -> "Imprint":
        ends = min(self.first, other.first), max(self.last, other.last)
        return Imprint(self.rows + other.rows, *ends, [*self.marks[-4 * MARKS :], *other.marks])

    def shared(self, hashes: np.ndarray) -> np.ndarray:
        return np.isin(np.array(self.marks, np.uint64), hashes)

    def overlaps(self, hashes: np.ndarray) -> bool:
        """Whether more rows are shared than their own repeats would explain."""
        by_chance = min(3 * (1 - len(np.unique(hashes)) / len(hashes)), 1)
        return bool(binom.sf(self.shared(hashes).sum() - 1, len(self.marks), by_chance) < 1e-4)


@dataclass
class ByTime:
    period: str
    zone: str | None
    # How much of a whole window's time may have no row, at its start and at its end.
    margins: list[float] = field(default_factory=lambda: [1.0, 1.0])
    digests: dict[str, list[int]] = field(default_factory=dict)  # a window's, then its parts'
    imprints: dict[str, Imprint] = field(default_factory=dict)

    def copy(self) -> "ByTime":
        return replace(self, digests=dict(self.digests), imprints=dict(self.imprints))

    def cut(self, arrivals: Arrivals, reference: bool = False) -> Iterator[Piece]:
        assert arrivals.moments is not None
        hashes, moments = arrivals.hashes, arrivals.moments
        windows = list(_groups(window_numbers(moments, self.period), np.arange(len(hashes))))
        idle = [idle_shares(moments[rows], number, self.period) for number, rows in windows]
        if reference:
            self.margins = _usual_margins(np.array(idle))
        for (number, rows), margins in zip(windows, idle, strict=True):
            start = window_start(number, self.period, self.zone)
            opens, completes = np.less_equal(margins, self.margins).tolist()
            piece = Piece(number, start, rows, opens=opens, completes=completes)
            if reference:
                self.digests[f"{number} before"] = [int(hashes[rows].sum())]
                yield piece
            else:
                yield from self._enter(piece, hashes[rows], moments.asi8[rows])

    def _enter(self, piece: Piece, hashes: np.ndarray, moments: np.ndarray) -> Iterator[Piece]:
        key, known = str(piece.number), self.imprints.get(str(piece.number))
        total, *parts = self.digests.get(key, [0])
        if int(hashes.sum()) in (total, *parts, *self.digests.get(f"{key} before", ())):
            yield replace(piece, seen=True)
            return
        if known and len(hashes) > known.rows and known.shared(hashes).all():
            piece, known = replace(piece, replaces=True), None
        elif known and known.overlaps(hashes):
            new = (moments < known.first) | (moments > known.last)
            if not new.all():
                yield replace(piece, rows=piece.rows[~new], seen=True)
            if not new.any():
                return
            piece, hashes, moments = replace(piece, rows=piece.rows[new]), hashes[new], moments[new]
        digest, imprint = int(hashes.sum()), Imprint.of(hashes, moments)
        whole = digest if piece.replaces else (total + digest) % 2**64
        self.digests[key] = list(dict.fromkeys(filter(None, [whole, digest, total, *parts])))
        self.imprints[key] = known + imprint if known else imprint
        self.imprints = dict(list(self.imprints.items())[-2 * RECENT :])
        yield piece


def _usual_margins(idle: np.ndarray) -> list[float]:
    """Nearly every whole window is within these. The first and the last may not be whole."""
    usual, long = np.quantile(idle[1:-1] if len(idle) > 2 else idle, [0.5, 0.9], axis=0)
    return (long + 4 * (long - usual) + GRACE).tolist()


@dataclass
class InOrder:
    """Windows of `size` rows, or one for each file or batch."""

    size: int | str
    runs: list[list[int]] = field(default_factory=list)  # rows, digest, place, and a file's mark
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
            for run, place, seen in self._enter(arrivals, part):
                yield from self._pieces(arrivals, run, place, seen)
        if reference:
            self.runs, self.placed = [[*run[:2], IN_REFERENCE, run[3]] for run in self.runs], 0

    def _enter(
        self, arrivals: Arrivals, rows: np.ndarray
    ) -> Iterator[tuple[np.ndarray, int, bool]]:
        """The runs of rows that have come before, as in a file that has grown; then the rest."""
        sums, done = np.append(np.uint64(0), arrivals.hashes[rows].cumsum()), 0
        file = 0 if arrivals.files is None else crc32(Path(arrivals.files[rows[0]]).name.encode())

        def comes_next(length: int, digest: int, _: int, only_in: int) -> bool:
            fits = done + length <= len(rows) and only_in in (0, file)
            return fits and (int(sums[done + length]) - int(sums[done])) % 2**64 == digest

        while run := next((run for run in self.runs if comes_next(*run)), None):
            yield rows[done : done + run[0]], run[2], True
            done += run[0]
        if len(rest := rows[done:]):
            hashes, place = arrivals.hashes[rest], self.placed
            # A stuck feed repeats itself, and each such batch is new evidence.
            telling = arrivals.moments is not None or len(np.unique(hashes)) >= TELLING
            if telling or file:
                self.runs.append([len(rest), int(hashes.sum()), place, 0 if telling else file])
            self.placed += 1 if self.size == BY_FILE else len(rest)
            yield rest, place, False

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
