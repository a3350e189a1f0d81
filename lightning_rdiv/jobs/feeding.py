"""Takes a monitor's reference, and each later batch, from a sample to its state."""

from collections.abc import Iterator
from copy import copy
from dataclasses import dataclass, field, replace
from hashlib import blake2b
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from lightning_rdiv.data.embedding import embeds_whole_rows
from lightning_rdiv.errors import InputError, first_line, listing
from lightning_rdiv.jobs import scoring
from lightning_rdiv.jobs.inputs import add_embeddings
from lightning_rdiv.models.base import Model
from lightning_rdiv.models.judging import Predictions, judge
from lightning_rdiv.monitoring import reference as learning
from lightning_rdiv.monitoring.clock import Clock
from lightning_rdiv.monitoring.columns import Batch, Columns
from lightning_rdiv.monitoring.grid import source_of
from lightning_rdiv.monitoring.ledger import Arrivals, ByTime, InOrder, Piece
from lightning_rdiv.monitoring.performance import Performance, doubts_on_reference
from lightning_rdiv.monitoring.sketches import Describer
from lightning_rdiv.monitoring.state import DATA, LABELS, Rows, State
from lightning_rdiv.notices import Minor
from lightning_rdiv.readers.sample import Sample, name_key
from lightning_rdiv.runtime.engine import Engine
from lightning_rdiv.runtime.seeding import stream
from lightning_rdiv.schema.merged import Merged
from lightning_rdiv.schema.merging import merge
from lightning_rdiv.schema.pooling import Pool
from lightning_rdiv.schema.roles import Role, Schema
from lightning_rdiv.schema.rows import without_blank_rows
from lightning_rdiv.settings import CompareSettings
from lightning_rdiv.settings.monitor import BY_FILE, MonitorSettings

MODEL = "the model"


@dataclass
class Feeder:
    """Holds what a state cannot: the user's model and features, and the device."""

    settings: MonitorSettings
    engine: Engine
    notices: list[str] = field(default_factory=list)  # of the batches that it has fed

    def __post_init__(self) -> None:
        settings = self.settings
        shared = "seed prediction positive ignore schema read task model_class"
        self.scoring = CompareSettings(**{name: getattr(settings, name) for name in shared.split()})
        if isinstance(settings.model, str | Path):
            self.scoring = scoring.with_model_loaded(
                replace(self.scoring, model=str(settings.model))
            )
        elif settings.model is not None:
            self.scoring = replace(self.scoring, hypothesis=settings.model, trained=True)
        self.model: Model | None = scoring.users_model(self.scoring, self.engine)

    def fresh(self) -> "Feeder":
        twin = copy(self)
        twin.notices = []
        return twin

    def begin(self, sample: Sample, dates: tuple[Any, Any] | None) -> State:
        """With `dates`, the reference is the rows of `sample` between them."""
        settings, notices = self.settings, list[str]()
        if settings.time is None and (settings.needs_time or dates is not None):
            raise InputError("Name the column that dates each row, with --time COL.")
        clock = Clock(settings.timezone, settings.time_format)
        sample, moments = self._dated(sample, clock, notices)
        described: dict[str, Any] = {"name": sample.name, "span": None}
        if dates is not None and moments is not None:
            first, last = clock.span(*dates)
            inside = np.flatnonzero((moments >= first) & (moments <= last))
            described = {"name": "{}..{}".format(*dates), "span": [first, last]}
            sample, moments = sample.take(inside, described["name"]), moments[inside]
        fitting = learning.fitting_rows(len(sample), sample.name, settings.seed)

        window = settings.window or learning.default_window(moments)
        columns = self._columns(sample, moments, window, clock, notices)
        batch = self._typed(sample, columns)
        ledger = _ledger(window, clock)
        pieces = list(ledger.cut(_arrivals(batch.merged, moments), reference=True))
        columns.filled = [
            name
            for name, blank in batch.blank.items()
            if blank.mean() < 0.5 and not any(blank[piece.rows].all() for piece in pieces)
        ]
        describer = Describer.fit(batch.part(fitting), stream(settings.seed, "sketches"))
        rows = Rows(describer.table(batch.merged), batch.merged.labels)
        watched = dict.fromkeys(map(source_of, rows.table.columns))
        described |= {"rows": len(sample), "windows": len(pieces), "columns": list(watched)}
        described |= {"window_rows": int(np.median([len(piece.rows) for piece in pieces]))}
        described |= {"time": settings.time and Pool([sample], settings.read).find(settings.time)}
        stored = {"window": window, "season": settings.season}
        state = State(stored, described, clock, columns, describer, ledger, {}, notices)
        self._begin_watches(state, batch, rows, pieces, fitting)
        return state

    def feed(self, sample: Sample, state: State) -> None:
        """Whatever can fail does so before the state is touched."""
        if not len(sample):
            self.notices.append(f"There are no rows in {sample.name}.")
            return
        self.notices += sample.notices
        sample, moments = self._dated(sample, state.clock, self.notices)
        if (span := state.reference["span"]) is not None and moments is not None:
            if early := (moments < span[0]).sum():
                self.notices.append(Minor(f"Passed over {early:,} rows from before the reference."))
            later = np.flatnonzero(moments > span[1])
            sample, moments = sample.take(later, sample.name), moments[later]
        if not len(sample):
            return
        batch = self._typed(sample, state.columns)
        table, seen = state.describer.table(batch.merged), 0
        ledger = state.ledger.copy()
        work = []
        for piece in ledger.cut(_arrivals(batch.merged, moments)):
            seen += len(piece.rows) * piece.seen
            if not piece.seen or state.awaits_labels(piece):
                work.append((piece, self._rows(piece, batch, table, state)))
        state.ledger = ledger
        for piece, rows in work:
            state.take(piece, rows, self.notices)
        if seen:
            again = f"{seen:,} rows of {sample.name} had come before, and count once."
            self.notices.append(again if seen == len(sample) else Minor(again))
        self.notices += [*_notices_on_cells(batch), *state.describer.respellings(batch.merged)]

    def _dated(
        self, sample: Sample, clock: Clock, notices: list[str]
    ) -> tuple[Sample, pd.DatetimeIndex | None]:
        if not sample.from_array and sample.images is None:
            sample = without_blank_rows(sample)
        if self.settings.time is None:
            return sample, None
        pool = Pool([sample], self.settings.read)
        moments = clock.read(pool.cells(pool.find(self.settings.time)), notices)
        if not moments.hasnans:
            return sample, moments
        if moments.isna().all():
            raise InputError(f"{self.settings.time!r} is blank in every row of {sample.name}.")
        notices.append(f"Passed over {moments.isna().sum():,} rows of {sample.name} with no time.")
        return sample.take(np.flatnonzero(moments.notna()), sample.name), moments.dropna()

    def _columns(
        self,
        sample: Sample,
        moments: pd.DatetimeIndex | None,
        window: int | str,
        clock: Clock,
        notices: list[str],
    ) -> Columns:
        settings = self.settings
        declared = Schema.of(settings.schema)
        roles = {**declared, **({} if settings.time is None else {settings.time: Role.DATE})}
        schema = {"columns": roles, "task": declared.task}
        merged = merge([sample], replace(settings, schema=schema), label_gaps=True)
        dates = tuple(f"Left out {name!r}:" for name in merged.schema.named(Role.DATE))
        notices += [Minor(each) if each.startswith(dates) else each for each in merged.notices]
        columns = Columns.of(merged)
        pieces = _ledger(window, clock).cut(_arrivals(merged, moments))
        wanted = {name_key(name) for name in (*settings.keep, *declared)}
        calendar = learning.calendar_columns(merged.inputs, pieces)
        if calendar := [name for name in calendar if name_key(name) not in wanted]:
            columns.roles |= dict.fromkeys(calendar, Role.DATE.value)
            columns.reasons |= dict.fromkeys(calendar, "a part of the date")
            notices.append(
                f"Left out {listing(calendar)}: no more than a window's date. --keep keeps one."
            )
        return columns

    def _typed(self, sample: Sample, columns: Columns) -> Batch:
        batch = columns.conform(sample, self.settings.read)
        if embeds_whole_rows(self.settings.features, batch.merged):
            raise InputError(
                "A monitor's features describe texts, pictures or vectors. For rows of numbers, "
                "apply the function yourself, and monitor what it returns."
            )
        add_embeddings(batch.merged, self.settings, self.engine)
        return batch

    def _begin_watches(
        self, state: State, batch: Batch, rows: Rows, pieces: list[Piece], fitting: np.ndarray
    ) -> None:
        settings, labelled = self.settings, rows.labelled.sum() >= learning.LEAST_ROWS
        if not labelled and (settings.model is not None or settings.metric or settings.target):
            raise InputError(
                f"The reference needs labels (--target) on at least {learning.LEAST_ROWS} rows."
            )
        if (settings.metric or settings.positive) and self.model is None:
            raise InputError("A metric needs a model (--model), or its outputs (--prediction).")
        alpha = settings.alpha / (1 + labelled)
        watch, tallies = learning.begin_watch(rows.table, fitting, pieces, settings, alpha, [])
        state.watches[DATA] = watch
        state.notices += learning.notices_on_unit(watch, tallies, settings)
        state.reference["largest_size"] = max(watch.sizes(tally)[0] for tally in tallies)
        if not labelled:
            return
        labels = rows.labels
        assert labels is not None
        if self.model is not None:
            outputs = scoring.outputs_on(self.model, batch.merged, self.scoring, self.engine)
            choices = replace(self.scoring, metric=settings.metric, tolerance=0.0, trained=True)
            predictions = scoring.score(self.model, outputs, batch.merged, choices).predictions
            if predictions is None:
                raise InputError(f"{self.model.subject} predicts no labels, so it has no metric.")
            state.notices += predictions.notices
            state.notices += doubts_on_reference(rows.table, predictions, self.model, settings)
            rows = replace(rows, predictions=predictions)
            state.performance = Performance.begin(
                rows.table, predictions, settings.metric, settings.alpha, settings.seed
            )
        if state.columns.task == "classification":
            state.classes = [str(label) for label in labels.dropna().unique()]
        state.labelled_share = float(rows.labelled.mean())
        table = rows.outcomes(state.classes)
        about = list(table.columns.difference(rows.table.columns))
        fitting = np.union1d(
            table.index.intersection(fitting), table.index[: learning.LEAST_ROWS // 4]
        )
        state.watches[LABELS] = learning.begin_watch(
            table, fitting, pieces, settings, alpha, about
        )[0]

    def _rows(self, piece: Piece, batch: Batch, table: pd.DataFrame, state: State) -> Rows:
        labels, flaws = batch.merged.labels, state.columns.flaws(batch, piece.rows)
        rows = Rows(table, labels).take(piece.rows)
        if self.model is None or state.performance is None:
            return replace(rows, flaws=flaws)
        try:
            predictions = self._predictions(batch.part(piece.rows), state.performance)
        except InputError as error:
            failure = (
                {} if flaws else {MODEL: f"The model could not be judged. {first_line(error)}"}
            )
            return replace(rows, flaws=flaws | failure)
        return replace(rows, flaws=flaws, predictions=predictions)

    def _predictions(self, part: Merged, performance: Performance) -> Predictions:
        assert self.model is not None
        assert part.labels is not None
        classes = performance.predictions.classes
        task = "regression" if classes is None else "classification"
        model = replace(self.model, classes=classes, task=task)
        outputs = scoring.outputs_on(model, part, self.scoring, self.engine)
        return judge(model, outputs, part.labels, task)


def _ledger(window: int | str, clock: Clock) -> ByTime | InOrder:
    timed = isinstance(window, str) and window != BY_FILE
    return ByTime(str(window), clock.zone) if timed else InOrder(window)


def _arrivals(merged: Merged, moments: pd.DatetimeIndex | None) -> Arrivals:
    """A row is known by its inputs and its time, as its label may come later."""
    parts = merged.inputs.assign(**{"\0time": 0 if moments is None else moments.asi8})
    hashes = pd.util.hash_pandas_object(parts, index=False).to_numpy()
    for block in merged.all_blocks.values():
        hashes = hashes * np.uint64(1_000_003) + np.fromiter(map(_digest, block), np.uint64)
    if merged.predictions is not None and not len(merged.inputs.columns):
        hashes = hashes + pd.util.hash_pandas_object(merged.predictions, index=False).to_numpy()
    sample = merged.samples[0]
    files = np.full(len(sample), sample.name, object) if Path(sample.name).exists() else None
    return Arrivals(hashes, moments, files if sample.files is None else sample.files)


def _digest(cell: np.ndarray | str | None) -> int:
    content = cell.tobytes() if isinstance(cell, np.ndarray) else ascii(cell).encode()
    return int.from_bytes(blake2b(content, digest_size=8).digest())


def _notices_on_cells(batch: Batch) -> Iterator[str]:
    for name, odd in batch.odd.items():
        if odd.any() and batch.merged.schema[name] != Role.CATEGORY:
            yield (
                f"{odd.sum():,} cells of {name!r} are not of its type, and were taken as missing. "
                f"The first is in {batch.merged.locate(int(odd.argmax()))}."
            )
