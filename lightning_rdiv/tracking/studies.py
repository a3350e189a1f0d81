"""A study as a parent run with a child for each cell, which a resume takes up again."""

import json
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import pandas as pd

from lightning_rdiv.errors import InputError
from lightning_rdiv.experiments.journal import Journal, digest, is_abandoned
from lightning_rdiv.experiments.records import CellResult, Record
from lightning_rdiv.reports.spreadsheet import to_csv
from lightning_rdiv.tracking.tracker import Tracker

RESULTS = "results.json"


@dataclass
class StudyRun:
    tracker: Tracker
    run_id: str | None
    tags: dict[str, str]
    earlier: dict[str, Any]  # the children of an earlier attempt, by cell

    def log_cell(self, result: CellResult) -> None:
        cell = digest([result.name, result.params])
        tracker, earlier = self.tracker, self.earlier.get(cell)
        if earlier is not None and earlier.info.status == "FINISHED":
            return
        tags = {**self.tags, "rdiv.cell": cell, "mlflow.parentRunId": str(self.run_id)}
        # The UI can filter and plot metrics as numbers, but not parameters.
        numbers = {
            f"param/{key}": value
            for key, value in result.params.items()
            if type(value) in (int, float)
        }
        with tracker.run(
            result.name, tags, earlier and earlier.info.run_id, result.error
        ) as run_id:
            tracker.log(run_id, result.params, {**result.metrics, **numbers}, result.curves)
            if result.table:
                tracker.log_text(run_id, "table.csv", to_csv(pd.DataFrame(result.table)))
            tracker.log_files(run_id, [Path(file) for file in result.files])


@contextmanager
def study_run(
    tracker: Tracker, name: str, journal: Journal, tags: dict[str, str]
) -> Iterator[StudyRun]:
    attempt = {"rdiv.attempt": journal.folder.name, "rdiv.journal": str(journal.folder)}
    for run in tracker.find("attributes.status = 'RUNNING'") or []:
        folder = run.data.tags.get("rdiv.journal")
        if folder is not None and (Path(folder) == journal.folder or is_abandoned(Path(folder))):
            tracker.end(run.info.run_id, "KILLED")
    runs = tracker.find(f"tags.`rdiv.attempt` = '{journal.folder.name}'") or []
    earlier = {run.data.tags.get("rdiv.cell"): run for run in reversed(runs)}
    parent = earlier.pop(None, None)
    with tracker.run(name, attempt | tags, parent and parent.info.run_id) as run_id:
        yield StudyRun(tracker, run_id, attempt, earlier)


def stored_results(tracker: Tracker, preset: str | None, run_id: str | None) -> Record:
    """The results of one run: by default the latest that has any, of `preset` if given."""
    if run_id is None:
        runs = tracker.find("tags.`rdiv.results` = 'true'") or []
        runs = [run for run in runs if preset in (None, run.data.tags.get("rdiv.preset"))]
        if not runs:
            raise InputError(
                f"No finished run of {tracker.name!r} is stored. Make one with `rdiv run`."
            )
        run_id = max(runs, key=lambda run: run.info.end_time or 0).info.run_id
    return json.loads(tracker.read_text(run_id, RESULTS))
