"""A study as a parent run with a child for each cell, which a resume takes up again."""

import json
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field
from pathlib import Path
from threading import Lock
from typing import Any

import pandas as pd

from lightning_rdiv.errors import InputError
from lightning_rdiv.experiments.journal import Journal, digest, is_abandoned
from lightning_rdiv.reports.spreadsheet import to_csv
from lightning_rdiv.results.study import Cell, CellResult, Curve, Record
from lightning_rdiv.tracking.provenance import git_tags, tags_on_resuming
from lightning_rdiv.tracking.tracker import Tracker

RESULTS = "results.json"


@dataclass
class StudyRun:
    """With `by_values`, as in a sweep, a child is named by its parameters."""

    tracker: Tracker
    journal: Journal
    run_id: str | None
    tags: dict[str, str]
    earlier: dict[str, Any]  # the children of an earlier attempt, by cell
    by_values: bool
    running: dict[str, str | None] = field(default_factory=dict)
    _lock: Lock = field(default_factory=Lock)

    def show(self, cell: Cell, curves: dict[str, Curve]) -> None:
        """Add points to the child of a cell that is still at work. Called from another thread."""
        with self._lock:
            if run_id := self._child(cell):
                self.tracker.log(run_id, {}, {}, curves)

    def log_cell(self, result: CellResult) -> None:
        with self._lock:
            tracker, run_id = self.tracker, self._child(result)
            if run_id is None:
                return
            tracker.log(run_id, result.components, result.metrics, result.curves)
            if result.table:
                tracker.log_text(run_id, "table.csv", to_csv(pd.DataFrame(result.table)))
            tracker.log_files(run_id, [self.journal.locate(file) for file in result.files])
            if result.error is not None:
                tracker.tag(run_id, "error", result.error)
            tracker.end(run_id, "FINISHED" if result.error is None else "FAILED")
            del self.running[_mark(result)]

    def _child(self, cell: Cell | CellResult) -> str | None:
        """The cell's open run; none if it was logged before, or if the store is away."""
        mark = _mark(cell)
        earlier = self.earlier.get(mark)
        if mark not in self.running and (earlier is None or earlier.info.status != "FINISHED"):
            tags = {**self.tags, "rdiv.cell": mark, "mlflow.parentRunId": str(self.run_id)}
            name = _named_by_values(cell) if self.by_values else cell.name
            self.running[mark] = self.tracker.start(name, tags, earlier and earlier.info.run_id)
            _note_new_code(self.tracker, earlier)
            # The UI can filter and plot metrics as numbers, but not parameters.
            numbers = {
                f"param/{key}": value
                for key, value in cell.params.items()
                if type(value) in (int, float)
            }
            self.tracker.log(self.running[mark], cell.params, numbers, {})
        return self.running.get(mark)


def _mark(cell: Cell | CellResult) -> str:
    return digest([cell.name, cell.params])


def _named_by_values(cell: Cell | CellResult) -> str:
    """As in `bandwidth=0.1 seed=2 (trial 3)`. The list of runs has room for little."""
    leaves = [key.rpartition(".")[2] for key in cell.params]
    keys = leaves if len(set(leaves)) == len(leaves) else list(cell.params)
    values = " ".join(
        f"{key}={value:.4g}" if isinstance(value, float) else f"{key}={value}"
        for key, value in zip(keys, cell.params.values(), strict=True)
    )
    return f"{values} ({cell.name})" if cell.name[-1].isdigit() else f"{cell.name}: {values}"


@contextmanager
def study_run(
    tracker: Tracker, name: str, journal: Journal, tags: dict[str, str], by_values: bool = False
) -> Iterator[StudyRun]:
    attempt = {"rdiv.attempt": journal.folder.name, "rdiv.journal": str(journal.folder)}
    _mark_orphans(tracker, journal)
    runs = tracker.find(f"tags.`rdiv.attempt` = '{journal.folder.name}'") or []
    earlier = {run.data.tags.get("rdiv.cell"): run for run in reversed(runs)}
    parent = earlier.pop(None, None)
    with tracker.run(name, attempt | tags, parent and parent.info.run_id) as run_id:
        _note_new_code(tracker, parent)
        run = StudyRun(tracker, journal, run_id, attempt, earlier, by_values)
        try:
            yield run
        finally:
            for child in list(run.running.values()):
                tracker.end(child, "KILLED")


def _note_new_code(tracker: Tracker, resumed: Any) -> None:
    if resumed is not None:
        for key, value in tags_on_resuming(resumed.data.tags, git_tags(Path.cwd())).items():
            tracker.tag(resumed.info.run_id, key, value)


def _mark_orphans(tracker: Tracker, journal: Journal) -> None:
    """A run that was killed outright stays RUNNING."""
    for run in tracker.find("attributes.status = 'RUNNING'") or []:
        if "rdiv.journal" not in run.data.tags:
            continue
        stored = Path(run.data.tags["rdiv.journal"])
        here = journal.folder.parent.parent / stored.parent.name / stored.name  # after a move
        if here == journal.folder or is_abandoned(here if here.is_dir() else stored):
            tracker.end(run.info.run_id, "KILLED")


def finished_runs(tracker: Tracker, preset: str | None) -> list[str]:
    """The ids of the runs that have results, of `preset` if it is given. The latest comes last."""
    runs = tracker.find("tags.`rdiv.results` = 'true'") or []
    runs = [run for run in runs if preset in (None, run.data.tags.get("rdiv.preset"))]
    if not runs:
        raise InputError(
            f"No finished run of {tracker.name!r} is in MLflow. Make one with `rdiv run`, or give "
            "the folder that an untracked run printed."
        )
    return [run.info.run_id for run in sorted(runs, key=lambda run: run.info.end_time or 0)]


def stored_results(tracker: Tracker, run_id: str) -> Record:
    return json.loads(tracker.read_text(run_id, RESULTS))
