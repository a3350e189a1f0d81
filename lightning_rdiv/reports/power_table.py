"""The tables of a power study."""

import math
from dataclasses import replace

import pandas as pd

from lightning_rdiv.reports.formats import CaptionedTable
from lightning_rdiv.results.power import cell_frame, false_alarms, methods_over_alpha
from lightning_rdiv.results.study import Record
from lightning_rdiv.stats.proportions import exact_interval
from lightning_rdiv.stats.sample_size import rows_for_power

MOST_VARIANTS_ACROSS = 6  # More would not fit a page, so the table is turned.
BUDGETS = {"extra": "trained on n further rows a side", "split": "split the n rows to train"}


def power_tables(good: list[Record], config: Record) -> dict[str, CaptionedTable]:
    """For each α, from the cells that did not fail: the power, and the rows that are needed."""
    cells = cell_frame(_in_order(good))
    tables = {}
    for alpha in config["alphas"]:
        marked, footnotes = _marked(cells, alpha)
        own = {"power": _power(marked, alpha, config)}
        if cells["n"].groupby(cells["variant"]).nunique().max() > 1:
            own["rows"] = _rows_needed(marked, alpha, config.get("target_power", 0.8))
        for name, table in own.items():
            tables[f"{name}-{alpha:g}"] = replace(table, caption=table.caption + footnotes)
    if "divergence" in cells:
        tables["divergence"] = _divergence(cells)
    return tables


def _in_order(cells: list[Record]) -> list[Record]:
    """By their values, if the variants are numbers. Joined runs may bring them in any order."""
    variants = [cell["params"]["variant"] for cell in cells]
    numbers = all(type(value) in (int, float) for own in variants for value in own.values())
    if not numbers or len({tuple(own) for own in variants}) > 1:
        return cells
    return sorted(cells, key=lambda cell: [*cell["params"]["variant"].values()])


def _marked(cells: pd.DataFrame, alpha: float) -> tuple[pd.DataFrame, str]:
    """The cells with signs after the names of some methods, and what those signs mean."""
    methods, short = cells["method"], cells["tests"] < cells["tests"].max()
    over, footnotes = methods.isin(methods_over_alpha(cells, alpha)), ""
    if counts := sorted({int(tests) for tests in cells["tests"][short]}):
        methods = methods.mask(short.groupby(methods).transform("any"), methods + " †")
        footnotes += f" † Has cells of only {' or '.join(map(str, counts))} tests."
    if over.any():
        methods = methods.mask(over, methods + " ‡")
        footnotes += " ‡ Rejects far more null twins than α allows, so its power does not count."
    return cells.assign(method=methods, over_alpha=over), footnotes


def _power(cells: pd.DataFrame, alpha: float, config: Record) -> CaptionedTable:
    usual, key = int(cells["tests"].max()), f"power_at_{alpha:g}"
    values, errors = _by_method(cells, key), _by_method(cells, f"{key}_se")
    if (count := values.shape[1]) > 1:  # A method that lacks a cell has no average to compare.
        values["average"] = values.mean(axis=1, skipna=False)
        # Errors on the same draws may all lean one way, so they add up in full.
        independent = cells.groupby(["method", "draws"])[f"{key}_se"].sum()
        errors["average"] = (independent**2).groupby("method").sum() ** 0.5 / count
    table = _with_errors(values, errors, ".2f")
    best = {
        (method, column)
        for column, powers in values.drop(cells["method"][cells["over_alpha"]]).round(2).items()
        for method in powers.index[powers == powers.max()]
        if values[column].count() > 1 and powers.max() > 0
    }
    methods = cells.groupby("method", sort=False)
    table["false alarms (95% interval)"] = methods.apply(_pooled_false_alarms, alpha)
    table["s per test"] = methods["seconds_per_test"].mean().map("{:.3f}".format)
    if cells["variant"].nunique() > MOST_VARIANTS_ACROSS:
        table, best = table.T.rename_axis("data"), {place[::-1] for place in best}

    sizes = f"n = {cells['n'].iloc[0]}" if cells["n"].nunique() == 1 else "n"
    caption = (
        f"Power ± standard error at α = {alpha:g}; {usual} tests a cell, {sizes} rows a side. "
        f"{_budgets(cells, config)}False alarms are pooled over a method's null twins."
    )
    if values.isna().any(axis=None):
        caption += " A blank cell failed, or was not run."
    if cells.duplicated(["method", "draws"]).any():
        caption += " Cells share their random draws, so the average's error is an upper bound."
    bold = {(table.index.get_loc(row), column) for row, column in best}
    return CaptionedTable(caption, table.reset_index(), bold)


def _divergence(cells: pd.DataFrame) -> CaptionedTable:
    cells = cells.dropna(subset="divergence")
    shifted, null = (
        _with_errors(_by_method(cells, key), _by_method(cells, f"{key}_sd"), "#.3g")
        for key in ("divergence", "null_divergence")
    )
    table = pd.concat([shifted, null.rename(index="{}, null twins".format)])
    caption = (
        "The gap between the hypothesis's two risks: mean ± standard deviation over the tests."
    )
    return CaptionedTable(caption, table.reset_index())


def _by_method(cells: pd.DataFrame, key: str) -> pd.DataFrame:
    """Methods by problems, both in the study's order."""
    problems = "n=" + cells["n"].astype(str)
    if cells["variant"].any():
        problems = cells["variant"] + ("" if cells["n"].nunique() == 1 else ", " + problems)
    table = cells.assign(problem=problems).pivot(index="method", columns="problem", values=key)
    order = problems[
        cells.assign(place=cells["variant"].factorize()[0]).sort_values(["place", "n"]).index
    ]
    return table.loc[cells["method"].unique(), order.unique()].rename_axis(columns=None)


def _with_errors(values: pd.DataFrame, errors: pd.DataFrame, digits: str) -> pd.DataFrame:
    text = f"{{:{digits}}}".format
    return (values.map(text) + " ± " + errors.map(text)).where(values.notna(), "")


def _budgets(cells: pd.DataFrame, config: Record) -> str:
    """Names only the methods that got each budget. Results of earlier releases do not say which."""
    learns_from = cells.get("learns_from", pd.Series(None, cells.index))
    sentences = [
        f"{', '.join(cells['method'][learns_from == budget].unique())} {words}. "
        for budget, words in BUDGETS.items()
        if (learns_from == budget).any()
    ]
    unknown = learns_from.isna().any() and config.get("budget")
    return "".join(sentences) + (f"The study's budget was {unknown}. " if unknown else "")


def _pooled_false_alarms(cells: pd.DataFrame, alpha: float) -> str:
    rate, tests = false_alarms(cells, alpha)
    low, high = exact_interval(rate, tests)
    return f"{rate:.3f} ({low:.3f}-{high:.3f})"


def _rows_needed(cells: pd.DataFrame, alpha: float, target: float) -> CaptionedTable:
    rows: dict[str, Record] = {}
    for (method, variant), own in cells.groupby(["method", "variant"], sort=False):
        powers = dict(zip(own["n"], own[f"power_at_{alpha:g}"], strict=True))
        needed = rows_for_power(powers, target, own["tests"].min())
        row = rows.setdefault(method, {"method": method})
        row[variant or "rows a side"] = _in_words(needed, min(powers), max(powers))
    caption = (
        f"The rows a side that reach {target:.0%} power at α = {alpha:g}, "
        "interpolated between the measured sizes."
    )
    return CaptionedTable(caption, pd.DataFrame(rows.values()))


def _in_words(needed: float, smallest: int, largest: int) -> str:
    if needed == math.inf:
        return f"more than {largest:,}"
    return f"about {float(f'{needed:.2g}'):,.0f}" if needed else f"{smallest:,} or fewer"
