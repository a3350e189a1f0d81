"""The units of an experiment: tasks that compute, and cells that summarise them."""

from collections.abc import Callable
from dataclasses import dataclass, field
from statistics import fmean
from typing import Any

from lightning_rdiv.notices import Notice

RESULTS_FORMAT = 1
FAILURE = "_failure_"  # The only key in the record of a task that failed.
RECHECK = "winner on fresh seeds"  # the name of a sweep's last cell
DRAWN = ("power", "false_alarms", "divergence", "null_divergence")

Record = dict[str, Any]
Curve = list[tuple[int, float]]


@dataclass(frozen=True)
class Task:
    """Work for one worker. `run` returns plain values, and depends on nothing but its arguments."""

    key: str
    run: Callable[[], Record]
    part: str = ""  # of its cell, if that has several: a failure names it


@dataclass
class CellResult:
    """What becomes one child run."""

    name: str = ""
    params: Record = field(default_factory=dict)
    metrics: dict[str, float] = field(default_factory=dict)
    curves: dict[str, Curve] = field(default_factory=dict)
    table: list[Record] = field(default_factory=list)
    files: list[str] = field(default_factory=list)
    error: str | None = None
    notices: list[Notice] = field(default_factory=list)
    components: Record = field(default_factory=dict)  # the options that were settled as it ran

    @property
    def by_method(self) -> dict[str, float]:
        """What a parent run draws of a method's cell, by the curve's name."""
        drawn = [key for key in DRAWN if key in self.metrics and "method" in self.params]
        return {f"{key}/{self.params['method']}": self.metrics[key] for key in drawn}


@dataclass
class Cell:
    """One line of an experiment's table. Cells may share tasks."""

    name: str
    params: Record
    tasks: list[Task]
    summarise: Callable[[list[Record]], CellResult]

    def result(self, records: list[Record]) -> CellResult:
        errors = [
            f"{record[FAILURE]}{f' (in {task.part})' if task.part else ''}"
            for task, record in zip(self.tasks, records, strict=True)
            if FAILURE in record
        ]
        result = CellResult(error=errors[0]) if errors else self.summarise(records)
        result.name, result.params = self.name, self.params
        return result


def curves_over(key: str, cells: list[tuple[Any, CellResult]]) -> dict[str, Curve]:
    """Each method's curves over the values of a swept key. Cells with one value are averaged.

    MLflow's steps are whole numbers. So other values are numbered in order, and numbers are also
    drawn as the curve `x/KEY`, which its charts can take for their axis.
    """
    values = list(dict.fromkeys(value for value, _ in cells))
    numbers = all(type(value) in (int, float) for value in values)
    values = sorted(values) if numbers else values
    whole = all(type(value) is int for value in values)
    steps = {value: value if whole else place for place, value in enumerate(values)}
    points: dict[str, dict[int, list[float]]] = {}
    for value, cell in cells:
        for name, metric in cell.by_method.items():
            points.setdefault(name, {}).setdefault(steps[value], []).append(metric)
    curves = {
        name: sorted((at, fmean(own)) for at, own in line.items()) for name, line in points.items()
    }
    if numbers and curves:
        curves[f"x/{key}"] = [(step, value) for value, step in steps.items()]
    return curves | side_by_side(key, curves)


def side_by_side(key: str, curves: dict[str, Curve]) -> dict[str, Curve]:
    """Each divergence and its power once more, under names that MLflow draws next to each other.

    It puts charts in sections by what stands before the last slash, in the alphabet's order.
    """
    fitted = [name.partition("/")[2] for name in curves if name.startswith("divergence/")]
    return {
        f"across {key}/{method}/{measure}": curves[f"{measure}/{method}"]
        for method in fitted
        for measure in ("divergence", "power")
        if len(curves[f"divergence/{method}"]) > 1
    }
