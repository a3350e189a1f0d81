"""Monitoring from end to end, for Python and the command line alike."""

import os
import threading
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from copy import copy, deepcopy
from dataclasses import asdict, fields, replace
from pathlib import Path
from typing import Any, Self

import pandas as pd
from filelock import FileLock

from lightning_rdiv.errors import InputError
from lightning_rdiv.jobs.feeding import Feeder
from lightning_rdiv.jobs.options import Column, Columns, settings_from
from lightning_rdiv.monitoring.clock import date_range
from lightning_rdiv.monitoring.state import STORED, State
from lightning_rdiv.monitoring.storing import read_state, write_state
from lightning_rdiv.monitoring.summing_up import timeline_of
from lightning_rdiv.readers.files import find_files
from lightning_rdiv.readers.reading import read_sample
from lightning_rdiv.readers.sample import Sample
from lightning_rdiv.results.timeline import Timeline
from lightning_rdiv.runtime.engine import Engine
from lightning_rdiv.schema.roles import Schema
from lightning_rdiv.settings import ReadSettings, RunSettings
from lightning_rdiv.settings.monitor import MonitorSettings

STATE_FILE, LOCK_FILE = "monitor.npz", "monitor.lock"
GIVEN_AGAIN = "given by the caller"
# These say how a call runs, and not what the monitor is.
OF_A_CALL = ({entry.name for entry in fields(RunSettings)} - {"seed"}) | {"cache", "model_class"}
MOST_NOTICES = 100

Folder = str | os.PathLike[str]


class Monitor:
    """Watches windows of data against a reference, one batch at a time.

    Args:
        reference: Data as `compare` takes it. Or dates such as `"2024-01-01..2024-03-31"`, which
            pick the reference from the first batch.
        time: The column that dates each row.
        window: `"1h"`, `"1D"`, `"1W"`, `"1M"` or a multiple; a number of rows; or `"file"`, for
            each file or batch. By default a day if there is a `time`, and else `"file"`.
        alpha: Without a change, the chance of any alarm within `horizon` windows is at most this.
        season: `hour`, `weekday`, `weekend`, `month` or `quarter`: like is judged against like.
        min_size: Alarm only if more than this share of the rows surely differs.
        unit: `rows` or `windows`, whichever are independent. By default the reference tells.
        model: A trained model, or its file, whose `metric` is followed. So is that of the outputs
            in the columns `prediction`. Both need the labels `target` in the reference.
        timezone: Where days begin, as in `Europe/Paris`.
        time_format: How dates are written, as in `%d/%m/%Y`.

    The other arguments are those of `compare`.
    """

    def __init__(
        self,
        reference: Any,
        *,
        time: Column | None = None,
        window: int | str | None = None,
        alpha: float = MonitorSettings.alpha,
        horizon: int = MonitorSettings.horizon,
        season: str | None = None,
        min_size: float | None = None,
        unit: str | None = None,
        target: Column | None = None,
        prediction: Columns | None = None,
        model: Any = None,
        metric: str | None = None,
        positive: Any = None,
        task: str = MonitorSettings.task,
        timezone: str | None = None,
        time_format: str | None = None,
        ignore: Columns = (),
        keep: Columns = (),
        group: Column | None = None,
        schema: Any = None,
        features: Any = MonitorSettings.features,
        seed: int = MonitorSettings.seed,
        device: str = MonitorSettings.device,
        read: Mapping[str, Any] | None = None,
    ) -> None:
        self._set_up(settings_from(MonitorSettings, locals()), reference)

    @classmethod
    def of(
        cls, settings: MonitorSettings, reference: Any = None, state: State | None = None
    ) -> Self:
        watch = cls.__new__(cls)
        watch._set_up(settings, reference, state)
        return watch

    def _set_up(
        self, settings: MonitorSettings, reference: Any, state: State | None = None
    ) -> None:
        self._feeder = Feeder(settings, Engine.of(settings))
        self._lock, self._state = threading.RLock(), state
        self._dates, self._known = (
            date_range(reference),
            len(state.history.episodes) if state else 0,
        )
        if state is None and self._dates is None:
            self._begin(read_sample(reference, "the reference", settings.read, seed=settings.seed))

    def _begin(self, sample: Sample) -> None:
        self._state = self._feeder.begin(sample, self._dates)
        self._state.settings = _storable(self._feeder.settings) | self._state.settings
        self._state.reference["fingerprint"] = None if self._dates else _fingerprint(sample)

    @property
    def state(self) -> State:
        if self._state is None:
            raise InputError("A reference given as dates is picked from the first batch. Give one.")
        return self._state

    @property
    def timeline(self) -> Timeline:
        """All the windows so far."""
        with self._lock:
            return timeline_of(self.state, self._known, self._feeder.notices)

    def update(self, batch: Any) -> Timeline:
        """Judge more rows: a frame, an array or a path, or a list of frames or paths.

        Rows that have come before count once, so give them again when their labels come. The
        result's `new_alarms` are those that this call raised.
        """
        with self._lock:
            self._known = len(self._state.history.episodes) if self._state else 0
            of_texts = self._state is not None and [*self.state.columns.roles.values()] == ["text"]
            for sample in _samples(batch, self._feeder.settings, of_texts):
                if self._state is None:
                    self._begin(sample)
                self._feeder.feed(sample, self.state)
            self._feeder.notices = list(dict.fromkeys(self._feeder.notices))[-MOST_NOTICES:]
            return self.timeline

    def accept(self) -> None:
        """Take the changes that still last as the new normal."""
        with self._lock:
            if not self.state.history.lasting:
                self._feeder.notices.append("No change was open, so there was none to accept.")
            self.state.accept()

    def copy(self) -> Self:
        """A monitor that goes on from here by itself."""
        with self._lock:
            twin = copy(self)
            twin._lock, twin._state = threading.RLock(), deepcopy(self._state)
            twin._feeder = self._feeder.fresh()
            return twin

    def save(self, folder: Folder) -> None:
        """Write the state whole or not at all. It holds no model and no function."""
        with self._lock:
            write_state(Path(folder).expanduser() / STATE_FILE, self.state)

    @classmethod
    def load(cls, folder: Folder, **options: Any) -> Self:
        """A `model`, and `features` that are no name, must be given again."""
        return cls.resume(Path(folder).expanduser(), _settings(options))

    @classmethod
    def resume(cls, folder: Path, given: MonitorSettings) -> Self:
        if not (folder / STATE_FILE).is_file():
            raise InputError(f"{folder} holds no monitor: there is no {STATE_FILE} in it.")
        state = read_state(folder / STATE_FILE, STORED)
        return cls.of(_resumed(state.settings, given, folder), state=state)

    def __repr__(self) -> str:
        return f"<Monitor: {self.timeline.verdict if self._state else 'No reference yet.'}>"


def monitor(
    reference: Any, current: Any, *, state: Folder | None = None, **options: Any
) -> Timeline:
    """Judge each window of `current` against `reference`. The options are those of `Monitor`.

    With `state`, a folder, the call goes on from the last one, and is safe beside others.
    """
    folder = None if state is None else Path(state).expanduser()
    with opened(reference, _settings(options), folder) as watch:
        timeline = watch.update(current)
        if folder is not None:
            watch.save(folder)
        return timeline


@contextmanager
def opened(reference: Any, settings: MonitorSettings, folder: Path | None) -> Iterator[Monitor]:
    """The monitor in `folder`, or a new one. Other processes wait until the block ends."""
    if folder is None:
        yield Monitor.of(settings, reference)
        return
    folder.mkdir(parents=True, exist_ok=True)
    with FileLock(folder / LOCK_FILE):
        if not (folder / STATE_FILE).exists():
            yield Monitor.of(settings, reference)
            return
        watch = Monitor.resume(folder, settings)
        _require_same_reference(reference, watch, folder)
        yield watch


def _settings(options: Mapping[str, Any]) -> MonitorSettings:
    if strange := options.keys() - (Monitor.__init__.__kwdefaults__ or {}).keys():
        raise TypeError(f"A monitor takes no argument {min(strange)!r}.")
    return settings_from(MonitorSettings, options)


def _samples(batch: Any, settings: MonitorSettings, of_texts: bool) -> Iterator[Sample]:
    """For a monitor of texts, a list of strings that name no file is the texts themselves."""

    def read(source: Any) -> Sample:
        return read_sample(source, "the batch", settings.read, seed=settings.seed)

    whole = (str, os.PathLike, pd.DataFrame)
    listed = isinstance(batch, list) and all(isinstance(each, whole) for each in batch)
    if listed and of_texts:
        listed = any(not isinstance(each, str) or os.path.exists(each) for each in batch)
    for source in batch if listed else [batch]:
        if isinstance(source, pd.DataFrame) and source.empty:
            continue
        try:
            sample = read(source)
        except InputError:
            if not isinstance(source, str | os.PathLike):
                raise
            paths = find_files(Path(source).expanduser(), settings.read).paths
            if len(paths) == 1:
                raise
            # Files whose columns differ are no one table, and that is for an alarm to say.
            yield from map(read, paths)
        else:
            yield sample


def _storable(settings: MonitorSettings) -> dict[str, Any]:
    """Only the user may name a model to load, so even the name of its file is not stored."""
    values = {
        f.name: getattr(settings, f.name) for f in fields(settings) if f.name not in OF_A_CALL
    }
    schema = None if settings.schema is None else Schema.of(settings.schema).to_dict()
    features = settings.features
    names = features.values() if isinstance(features, Mapping) else [features]
    return values | {
        "read": asdict(settings.read),
        "schema": schema,
        "model": None if settings.model is None else GIVEN_AGAIN,
        "features": features if all(isinstance(name, str) for name in names) else GIVEN_AGAIN,
    }


def _resumed(stored: dict[str, Any], given: MonitorSettings, folder: Path) -> MonitorSettings:
    """What is left at its default is as it was. Anything else must be the same."""
    defaults = _storable(MonitorSettings())
    values: dict[str, Any] = {}
    for name, value in _storable(given).items():
        was = stored.get(name, defaults[name])
        if was == GIVEN_AGAIN and value == defaults[name]:
            raise InputError(f"The monitor in {folder} does not store its {name}. Give it again.")
        if value not in (was, defaults[name]) and name != "read":
            raise InputError(
                f"The monitor in {folder} has {name}={was!r}, not {value!r}. Use a new folder."
            )
        if value == defaults[name]:
            values[name] = ReadSettings(**was) if name == "read" else was
    return replace(given, **values)


def _fingerprint(sample: Sample) -> str:
    some = sample.table.iloc[:: len(sample) // 100 + 1, :100].astype(str)
    return f"{len(sample)} {pd.util.hash_pandas_object(some).sum() if some.size else 0}"


def _require_same_reference(reference: Any, watch: Monitor, folder: Path) -> None:
    stored, settings = watch.state.reference, watch._feeder.settings
    if reference is None:
        return
    if (dates := date_range(reference)) is not None:
        same = "{}..{}".format(*dates) == stored["name"]
    elif str(reference) == stored["name"] and not os.path.exists(stored["name"]):
        same = True  # The state has all that it needs of a file that has since gone.
    else:
        sample = read_sample(reference, "the reference", settings.read, seed=settings.seed)
        same = _fingerprint(sample) == stored["fingerprint"]
    if not same:
        raise InputError(
            f"The monitor in {folder} began with another reference ({stored['name']}, "
            f"{stored['rows']:,} rows). Use a new folder, or accept a change with --accept."
        )
