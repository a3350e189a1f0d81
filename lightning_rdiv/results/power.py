"""What the tables, the figures and a sweep's ranking all read from a power study's cells."""

from copy import deepcopy

import pandas as pd

from lightning_rdiv.results.study import RECHECK, Record
from lightning_rdiv.stats.proportions import exact_interval

WRONGLY_ACCUSED = 0.001  # of valid methods, so a table of 15 seldom wrongs one
OVER_ALPHA = "methods_over_alpha"  # a headline metric, which is there only if some method is
CELL_KEYS = ("method", "n", "variant", "budget", "learns_from", "fingerprint")
CHOOSE_CELLS = ("methods", "sizes", "variants")


def cell_name(method: str, n: int, variant: Record) -> str:
    return f"{method} n={n} {variant_name(variant, ' ')}".strip()


def variant_name(variant: Record, separator: str = ", ") -> str:
    return separator.join(f"{key}={value}" for key, value in variant.items())


def cell_frame(cells: list[Record]) -> pd.DataFrame:
    """A row for each cell. Cells with one value of `draws` were tested on the same random draws."""
    frame = pd.DataFrame(
        {"draws": cell["name"], **cell["params"], **cell["metrics"]} for cell in cells
    )
    frame["variant"] = frame["variant"].map(variant_name)
    frame["null_tests"] = frame.get("null_tests", frame["tests"]).fillna(frame["tests"])
    return frame


def false_alarms(cells: pd.DataFrame, alpha: float) -> tuple[float, float]:
    """The rate over one method's cells, and how many independent null twins it rests on."""
    alarms = round((cells[f"false_alarms_at_{alpha:g}"] * cells["null_tests"]).sum())
    return alarms / cells["null_tests"].sum(), cells.groupby("draws")["null_tests"].max().sum()


def methods_over_alpha(cells: pd.DataFrame, alpha: float) -> list[str]:
    """Those that reject more null twins than chance explains. Their power means nothing."""
    methods = cells.groupby("method", sort=False)
    return [str(method) for method, own in methods if _is_over_alpha(own, alpha)]


def _is_over_alpha(cells: pd.DataFrame, alpha: float) -> bool:
    """In all, or in one variant, which the others would hide."""
    variants = [own for _, own in cells.groupby("variant")]
    parts = [cells, *variants] if len(variants) > 1 else [cells]
    confidence = 1 - 2 * WRONGLY_ACCUSED / len(parts)  # Only the interval's lower end counts.
    return any(exact_interval(*false_alarms(own, alpha), confidence)[0] > alpha for own in parts)


def as_power_study(results: Record) -> Record:
    """A grid over a power study, as one study whose variants are its points. Others stay as is."""
    config = deepcopy(results["config"])
    grid = config.pop("grid", None)
    if not grid or config["study"] != "power" or "alphas" in grid:
        return results
    swept = [key for key in grid if key not in CHOOSE_CELLS]
    for key in swept:
        _forget(config, key)
    cells = {}
    trials = [trial for trial in results["cells"] if trial["name"] != RECHECK]
    for trial in sorted(trials, key=lambda trial: int(trial["name"].split()[1])):
        point = {key.removeprefix("data."): trial["params"][key] for key in swept}
        for row in trial["table"]:
            params = {key: row[key] for key in CELL_KEYS if key in row}
            draws = f"{row['cell']} {point.get('seed', '')}"
            params |= {"variant": row["variant"] | point, "draws": draws}
            name = cell_name(row["method"], row["n"], params["variant"])
            cells[name] = {
                "name": name,
                "params": params,
                "metrics": {key: row[key] for key in row if key not in ("cell", *CELL_KEYS)},
                "components": trial.get("components", {}).get(row["method"], {}),
                "error": None,
            }
    failed = [trial for trial in trials if trial["error"] is not None]
    return {"study": "power", "config": config, "cells": [*cells.values(), *failed]}


def _forget(values: object, key: str) -> None:
    """A sweep's config has the first value of each swept key, which holds for one trial only."""
    first, _, rest = key.partition(".")
    if isinstance(values, dict) and rest:
        _forget(values.get(first), rest)
    elif isinstance(values, dict):
        values.pop(first, None)
