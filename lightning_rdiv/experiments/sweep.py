"""A grid or an Optuna search over any study's config."""

import math
from collections.abc import Hashable, Iterator
from dataclasses import asdict
from itertools import product
from pathlib import Path
from typing import Any

import pandas as pd

from lightning_rdiv import config
from lightning_rdiv.errors import InputError, unknown
from lightning_rdiv.experiments.journal import digest
from lightning_rdiv.experiments.kinds import make_study
from lightning_rdiv.experiments.runner import Runner
from lightning_rdiv.experiments.study import Study
from lightning_rdiv.reports.spreadsheet import to_csv
from lightning_rdiv.results.power import OVER_ALPHA
from lightning_rdiv.results.study import RECHECK, Cell, CellResult, Curve, Record, Task, curves_over
from lightning_rdiv.runtime.engine import Engine
from lightning_rdiv.runtime.files import write_atomically
from lightning_rdiv.runtime.seeding import derive

MAX_TRIALS = 10_000
ROWS = "rows.csv"


class Sweep:
    """Each trial is one cell, whose metrics are its study's headline."""

    def __init__(self, values: Record, grid: dict[str, list[Any]]) -> None:
        # A sweep's stored config names its grid, so that it can be run again.
        values = dict(values)
        grid = dict(values.pop("grid", None) or {}) | grid
        if odd := [
            key for key, choices in grid.items() if not (isinstance(choices, list) and choices)
        ]:
            raise InputError(f"The grid's {odd[0]} must be a list of values.")
        first = {key: choices[0] for key, choices in grid.items()}
        defaults = make_study(config.override(values, first)).sweep_defaults
        self.values, self.grid = defaults | values, grid
        self.base = self._study(first)
        search = self.base.search
        if not grid and not search.space:
            raise InputError(
                "There is nothing to sweep. Give key=a,b,c, or search.space in the YAML file."
            )
        if math.prod(map(len, grid.values())) > MAX_TRIALS:
            raise InputError(
                f"The grid has more than {MAX_TRIALS:,} trials. Use search.space instead."
            )
        self.metric = search.metric or self.base.headline_keys[0]
        self.minimise = search.minimise
        if self.minimise is None:
            self.minimise = (
                self.metric in ("false_alarms", "seconds_per_test") or self.base.minimise
            )
        self.engine = Engine.of(self.base)

    def identity(self, engine: Engine) -> Record:
        """Checks each point of the grid, or the edges of the search space, before any runs."""
        space = self.base.search.space
        edges = [{key: value} for key, entry in space.items() for value in _edges(key, entry)]
        studies = [self._study(point) for point in (self._grid_points() if self.grid else edges)]
        if self.metric not in self.base.headline_keys:
            raise unknown("search.metric", self.metric, self.base.headline_keys)
        return {
            "trials": [study.identity(engine) for study in studies],
            "search": asdict(self.base.search),
            "data": "",
        }

    def shared_config(self) -> Record:
        swept = {key.partition(".")[0] for key in self.grid or self.base.search.space}
        shared = {key: value for key, value in asdict(self.base).items() if key not in swept}
        return shared | {"grid": self.grid}

    def run(self, runner: Runner) -> Iterator[CellResult]:
        results: list[CellResult] = []
        for batch in [self._grid_points()] if self.grid else self._proposals(results):
            names = (f"trial {number}" for number in range(len(results), len(results) + len(batch)))
            cells = [
                self._cell(name, point, runner.journal.folder)
                for name, point in zip(names, batch, strict=True)
            ]
            for result in runner.run(cells):
                results.append(result)
                yield result
        if ranked := self._ranked(results):
            point = ranked[0].params
            fresh = {**point, "seed": derive(self._study(point).seed, "recheck") % 2**31}
            yield from runner.run([self._cell(RECHECK, fresh, runner.journal.folder)])

    def summary(self, results: list[CellResult]) -> Record:
        ranked = self._ranked(results)
        rest = [result for result in results if result.error is not None or result.name == RECHECK]
        metrics = {
            f"best/{key}": value for result in ranked[:1] for key, value in result.metrics.items()
        }
        fresh = {key: value for result in rest for key, value in result.metrics.items()}
        # The plain names are those that MLflow's list of runs shows.
        metrics |= fresh | {f"fresh/{key}": value for key, value in fresh.items()}
        return {
            "study": "sweep",
            "config": asdict(self.base) | {"grid": self.grid},
            "metric": self.metric,
            "best_config": asdict(self._study(ranked[0].params)) if ranked else None,
            "metrics": metrics,
            "curves": self._curves(ranked),
            "cells": [
                asdict(result)
                for result in (*ranked, *sorted(rest, key=lambda result: result.name))
            ],
        }

    def _curves(self, trials: list[CellResult]) -> dict[str, Curve]:
        """Each method's power and divergence, if one key was swept."""
        keys = list(self.grid or self.base.search.space)
        if len(keys) > 1:
            return {}
        by_size, cells = keys == ["sizes"] and self.base.study == "power", []
        for trial in sorted(trials, key=_number):
            for value, row in product(trial.params.values(), trial.table):
                at = row["n"] if by_size else value if isinstance(value, Hashable) else str(value)
                cells.append((at, CellResult(params=row, metrics=row)))
        return curves_over("n" if by_size else keys[0], cells)

    def _grid_points(self) -> list[Record]:
        return [dict(zip(self.grid, point, strict=True)) for point in product(*self.grid.values())]

    def _proposals(self, results: list[CellResult]) -> Iterator[list[Record]]:
        """Seeded, and told results in trial order, so a resumed search proposes the same points."""
        import optuna  # Slow to import.

        search = self.base.search
        optuna.logging.set_verbosity(optuna.logging.ERROR)
        random_trials = search.random_trials or min(max(search.trials // 4, search.batch), 10)
        sampler = optuna.samplers.TPESampler(
            n_startup_trials=random_trials, seed=self.base.seed % 2**32, constant_liar=True
        )
        study = optuna.create_study(
            direction="minimize" if self.minimise else "maximize", sampler=sampler
        )
        for start in range(0, search.trials, search.batch):
            trials = [study.ask() for _ in range(min(search.batch, search.trials - start))]
            yield [
                {key: _suggest(trial, key, entry) for key, entry in search.space.items()}
                for trial in trials
            ]
            valid = [result for result in results if OVER_ALPHA not in result.metrics]
            scores = {result.name: result.metrics.get(self.metric, math.nan) for result in valid}
            for trial in trials:
                score = scores.get(f"trial {trial.number}", math.nan)
                failed = optuna.trial.TrialState.FAIL if math.isnan(score) else None
                study.tell(trial, None if failed else score, failed)

    def _study(self, point: Record) -> Study:
        return make_study(config.override(self.values, point))

    def _cell(self, name: str, point: Record, folder: Path) -> Cell:
        try:
            study = self._study(point)
            mark = digest(study.identity(self.engine))
            inner = study.cells(folder / mark)
        except InputError as error:
            failure = CellResult(error=str(error))
            return Cell(name, point, [], lambda records: failure)
        tasks = {
            task.key: Task(f"{mark}/{task.key}", task.run, task.key.partition("/")[0])
            for cell in inner
            for task in cell.tasks
        }

        def summarise(records: list[Record]) -> CellResult:
            done = dict(zip(tasks, records, strict=True))
            results = [cell.result([done[task.key] for task in cell.tasks]) for cell in inner]
            table = [{"cell": each.name, **each.params, **each.metrics} for each in results]
            headline = study.headline(results)
            if self.metric not in headline:
                return CellResult(
                    error=f"No cell has {self.metric}, so the trial cannot be ranked."
                )
            return CellResult(
                metrics=headline,
                curves=study.curves(results),
                table=table,
                files=[_saved_rows(results, folder / mark / ROWS)],
                components={
                    each.params["method"]: each.components for each in results if each.components
                },
                notices=[notice for result in results for notice in result.notices],
            )

        return Cell(name, point, list(tasks.values()), summarise)

    def _ranked(self, results: list[CellResult]) -> list[CellResult]:
        sign = 1 if self.minimise else -1
        trials = [result for result in results if result.error is None and result.name != RECHECK]
        return sorted(
            trials,
            key=lambda trial: (
                trial.metrics.get(OVER_ALPHA, 0),
                sign * trial.metrics[self.metric],
                _number(trial),
            ),
        )


def _saved_rows(results: list[CellResult], file: Path) -> str:
    """A trial's own table has a row for each cell. This one has all their tests or fits."""
    rows = [{"cell": result.name, **row} for result in results for row in result.table]
    write_atomically(file, to_csv(pd.DataFrame(rows)))
    return str(file)


def _number(trial: CellResult) -> int:
    return int(trial.name.split()[1])


def _edges(key: str, entry: Any) -> list[Any]:
    if isinstance(entry, list) and entry:
        return entry
    if isinstance(entry, dict) and {"low", "high"} <= set(entry) <= {"low", "high", "log"}:
        low, high = entry["low"], entry["high"]
        numbers = isinstance(low, int | float) and isinstance(high, int | float)
        if numbers and low <= high and (low > 0 or not entry.get("log")):
            return [low, high]
    raise InputError(
        f"search.space.{key} must be a list of choices, "
        "or low ≤ high with log if both are positive."
    )


def _suggest(trial: Any, key: str, entry: Any) -> Any:
    if isinstance(entry, list):
        return entry[trial.suggest_categorical(key, range(len(entry)))]
    whole = isinstance(entry["low"], int) and isinstance(entry["high"], int)
    return (trial.suggest_int if whole else trial.suggest_float)(key, **entry)
