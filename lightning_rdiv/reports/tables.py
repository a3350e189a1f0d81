"""The tables of a study, from its stored results."""

from collections.abc import Callable

import pandas as pd

from lightning_rdiv.experiments.records import Record
from lightning_rdiv.stats.proportions import exact_interval

Tables = dict[str, tuple[str, pd.DataFrame]]
"""By file name: a caption and cells of text."""


def study_tables(results: Record) -> Tables:
    return _TABLES[results["study"]](results) if good_cells(results) else {}


def good_cells(results: Record) -> list[Record]:
    return [cell for cell in results["cells"] if cell["error"] is None]


def variant_name(variant: Record) -> str:
    return ", ".join(f"{key}={value}" for key, value in variant.items())


def _power(results: Record) -> Tables:
    config, cells = results["config"], good_cells(results)
    usual = config["repeats"] * config["tests"]
    tables = {}
    for alpha in config["alphas"]:
        rows: dict[str, Record] = {}
        for cell in cells:
            params, metrics = cell["params"], cell["metrics"]
            size = f"n={params['n']}" if len(config["sizes"]) > 1 or not params["variant"] else ""
            column = ", ".join(filter(None, [variant_name(params["variant"]), size]))
            power = (
                f"{metrics[f'power_at_{alpha:g}']:.2f} ± {metrics[f'power_at_{alpha:g}_se']:.2f}"
            )
            mark = " †" if metrics["tests"] < usual else ""
            rows.setdefault(params["method"], {"method": params["method"] + mark})[column] = power
        for method, row in rows.items():
            own = pd.DataFrame(
                cell["metrics"] for cell in cells if cell["params"]["method"] == method
            )
            tests = own["tests"].sum()
            alarms = round((own[f"false_alarms_at_{alpha:g}"] * own["tests"]).sum())
            low, high = exact_interval(alarms / tests, tests)
            row["false alarms (95% interval)"] = f"{alarms / tests:.3f} ({low:.3f}-{high:.3f})"
            row["s per test"] = f"{own['seconds_per_test'].mean():.3f}"
        fewer = sorted({int(cell["metrics"]["tests"]) for cell in cells} & set(range(usual)))
        sizes = f"n = {config['sizes'][0]}" if len(config["sizes"]) == 1 else "n"
        caption = (
            f"Power ± standard error at α = {alpha:g}; {usual} tests a cell, "
            f"{sizes} rows a side, budget `{config['budget']}`. "
            "False alarms are pooled over the null twins of a row's cells."
        )
        caption += f" † Only {' or '.join(map(str, fewer))} tests a cell." if fewer else ""
        tables[f"power-{alpha:g}"] = caption, pd.DataFrame(rows.values())
    return tables


def _plain(cells: list[Record], keys: list[str], digits: str) -> pd.DataFrame:
    rows = [
        {
            **{key: str(value) for key, value in cell["params"].items()},
            **{key: format(cell["metrics"][key], digits) for key in keys if key in cell["metrics"]},
        }
        for cell in cells
    ]
    table = pd.DataFrame(rows)
    return table[
        [name for name in table if name not in keys] + [key for key in keys if key in table]
    ]


def _convergence(results: Record) -> Tables:
    keys = [
        "divergence",
        "estimate",
        "error",
        "error_quantile",
        "error_bound",
        "spread",
        "spread_bound",
    ]
    caption = f"Means over {results['config']['repeats']} repeats; n rows a side."
    return {"convergence": (caption, _plain(good_cells(results), keys, ".3g"))}


def _noisy(results: Record) -> Tables:
    keys = [
        "accuracy",
        "f1",
        "noisy_precision",
        "noisy_recall",
        "estimated_rate",
        "true_rate",
        "divergence",
    ]
    trials = results["config"]["trials"]
    caption = f"Test accuracy and detection of the wrong labels; means of {trials} trial(s)."
    return {"noisy": (caption, _plain(good_cells(results), keys, ".3f"))}


def _sweep(results: Record) -> Tables:
    cells = good_cells(results)
    table = _plain(cells, list(cells[0]["metrics"]), ".3g")
    table.insert(0, "trial", [cell["name"] for cell in cells])
    caption = (
        f"Ranked by {results['metric']}. The best of many is biased: quote the fresh seeds' row."
    )
    return {"ranking": (caption, table)}


_TABLES: dict[str, Callable[[Record], Tables]] = {
    "power": _power,
    "convergence": _convergence,
    "noisy": _noisy,
    "sweep": _sweep,
}
