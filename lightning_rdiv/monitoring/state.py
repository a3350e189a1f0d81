"""All that a monitor knows, and what each piece of a window does to it."""

from dataclasses import dataclass, field
from typing import Any

import numpy as np
import pandas as pd

from lightning_rdiv.models.judging import Predictions
from lightning_rdiv.monitoring.clock import Clock, season_of
from lightning_rdiv.monitoring.columns import Columns
from lightning_rdiv.monitoring.history import History
from lightning_rdiv.monitoring.ledger import ByTime, Imprint, InOrder, Piece
from lightning_rdiv.monitoring.levels import Level, Tally
from lightning_rdiv.monitoring.performance import Performance, errors_of, pooled
from lightning_rdiv.monitoring.sketches import Describer, Sketch, coded
from lightning_rdiv.monitoring.watch import Change, Watch
from lightning_rdiv.results.timeline import Episode, Reading, Window, spelt
from lightning_rdiv.stats.cells import Cells
from lightning_rdiv.stats.conditions import Condition

DATA, LABELS = "data", "labels"
ENOUGH_LABELS = 0.9  # of the reference's share. The first labels to come are seldom a fair draw.


@dataclass(frozen=True)
class Rows:
    """A piece's rows, as the watches need them."""

    table: pd.DataFrame
    labels: pd.Series | None = None
    predictions: Predictions | None = None
    flaws: dict[str, str] = field(default_factory=dict)

    @property
    def labelled(self) -> np.ndarray:
        return (
            np.zeros(len(self.table), bool)
            if self.labels is None
            else self.labels.notna().to_numpy()
        )

    def take(self, rows: np.ndarray) -> "Rows":
        labels = None if self.labels is None else self.labels.iloc[rows]
        return Rows(self.table.iloc[rows], labels, self.predictions and self.predictions.take(rows))

    def outcomes(self, classes: list[str] | None) -> pd.DataFrame:
        """The labelled rows, with their labels and the model's errors."""
        assert self.labels is not None
        labels = self.labels.reset_index(drop=True)
        values = coded(labels, classes) if classes else pd.to_numeric(labels, errors="coerce").array
        columns = {str(labels.name): values if classes else np.asarray(values, float)}
        if self.predictions is not None:
            columns |= errors_of(self.predictions)
        return self.table.assign(**columns)[self.labelled]


@dataclass
class State:
    settings: dict[str, Any]
    reference: dict[str, Any]
    clock: Clock
    columns: Columns
    describer: Describer
    ledger: ByTime | InOrder
    watches: dict[str, Watch]
    notices: list[str]  # about the reference
    performance: Performance | None = None
    classes: list[str] | None = None  # of the labels
    labelled_share: float = 0.0
    history: History = field(default_factory=History)
    latest: int = 0  # the highest number of a window
    begun_late: str | None = None  # the first window, if it lacks its beginning
    filling: dict[str, Tally] = field(default_factory=dict)  # the latest, while it is not whole
    checked: list[str] = field(default_factory=list)  # windows whose labels have been tested

    def awaits_labels(self, piece: Piece) -> bool:
        """Whether rows that have come before could bring something new."""
        window = self.history.windows.get(str(piece.number))
        if window is None or LABELS not in self.watches:
            return False
        estimated = window.reading is not None and window.reading.estimated
        return estimated or str(piece.number) not in self.checked

    def take(self, piece: Piece, rows: Rows, notices: list[str]) -> None:
        key = str(piece.number)
        if not self.history.windows:
            self.latest, self.begun_late = piece.number, key
        if piece.number > self.latest:
            self._stop_waiting(notices)
            self.latest = piece.number
        if key == self.begun_late and piece.opens:
            self.begun_late = None
        window = self.history.open_window(key, piece.start, isinstance(self.ledger, InOrder))
        if not piece.seen:
            self._count(key, piece, rows, notices)
        if self.performance is not None and rows.predictions is not None:
            self._read_metric(key, piece, rows, notices)
        enough = rows.labelled.mean() >= ENOUGH_LABELS * self.labelled_share
        if LABELS in self.watches and enough and (self.performance is None or rows.predictions):
            if piece.seen and (key in self.checked or not window.judged):
                return
            self._gather(LABELS, piece, rows.outcomes(self.classes), rows.flaws, notices)

    def accept(self) -> None:
        for watch in self.watches.values():
            watch.accept()
        self.history.accept()

    def _count(self, key: str, piece: Piece, rows: Rows, notices: list[str]) -> None:
        window, late = self.history.windows[key], piece.number < self.latest
        added = len(piece.rows) - (window.rows if piece.replaces else 0)
        columns = window.columns | dict.fromkeys(rows.flaws, 1.0)
        counts = {"rows": window.rows + added, "late": window.late + added * late}
        self.history.change(key, columns=columns, **counts)
        if not late or not window.rows:
            self.history.enter_flaws(key, rows.flaws)
        elif rows.flaws:
            notices += [f"In late rows for {spelt(window.start)}: {t}" for t in rows.flaws.values()]
        self._gather(DATA, piece, rows.table, rows.flaws, notices)

    def _gather(
        self,
        about: str,
        piece: Piece,
        table: pd.DataFrame,
        flaws: dict[str, str],
        notices: list[str],
    ) -> None:
        """A part of a window waits for the rest: a morning is no fair sample of a day."""
        key = str(piece.number)
        season = season_of(self.history.windows[key].start, self.settings["season"])
        tally = self.watches[about].tally(key, season, table, flaws)
        if about in self.filling and self.filling[about].key == key:
            waiting = self.filling.pop(about)
            tally = tally if piece.replaces else waiting + tally
        whole = (piece.completes or piece.number < self.latest) and key != self.begun_late
        if whole or self._tested(about, key):
            self._judge(about, tally, piece.replaces, notices)
        elif piece.number == self.latest:
            self.filling[about] = tally

    def _stop_waiting(self, notices: list[str]) -> None:
        waiting, self.filling = self.filling, {}
        for about, tally in waiting.items():
            if tally.key != self.begun_late:
                self._judge(about, tally, False, notices)

    def _tested(self, about: str, key: str) -> bool:
        return self.history.windows[key].judged if about == DATA else key in self.checked

    def _judge(self, about: str, tally: Tally, replaces: bool, notices: list[str]) -> None:
        watch, key, again = self.watches[about], tally.key, self._tested(about, tally.key)
        if about == DATA and tally.season not in watch.normal.totals:
            notices.append(
                f"The reference lacks {tally.season}, so its first window was not judged."
            )
        verdict = watch.amend(tally, replaces) if again else watch.observe(tally)
        if verdict is None:
            notices.append("Some late rows were not tested: their windows are too long past.")
            return
        if verdict.too_small:
            least = f"{100 * watch.min_size:.3g}%"
            notices.append(
                f"Some windows differ, but not surely in more than {least} of their rows."
            )
        self.history.enter(about, key, verdict)
        if about == LABELS:
            self.checked += [] if again else [key]
            return
        window = self.history.windows[key]
        size, columns = watch.sizes(watch.level.recent(key) or tally)
        columns = {name: round(share, 4) for name, share in columns.items() if share > 0}
        columns |= {name: share for name, share in window.columns.items() if share == 1}  # flaws
        p_value = window.p_value if verdict.p_value is None else verdict.p_value
        self.history.change(key, judged=True, p_value=p_value, size=size, columns=columns)

    def _read_metric(self, key: str, piece: Piece, rows: Rows, notices: list[str]) -> None:
        assert self.performance is not None
        assert rows.predictions is not None
        known = self.history.windows[key].reading
        if piece.seen and known is not None and rows.labelled.sum() <= known.labelled:
            return
        reading = self.performance.read(rows.table, rows.predictions, notices)
        anew = piece.seen or piece.replaces
        self.history.change(key, reading=(reading or known) if anew else pooled(known, reading))


STORED = (
    *(State, Clock, Columns, Describer, Sketch, ByTime, Imprint, InOrder, Performance, Predictions),
    *(Watch, Change, Level, Tally, Cells, Condition, History, Window, Episode, Reading),
)
