"""Pipeline faults in one segment of a real table: is each found, and is its column named?"""

import time
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from functools import cache
from typing import Any

import numpy as np
import pandas as pd
from numpy.random import Generator
from scipy.stats import chi2_contingency, ks_2samp

from lightning_rdiv import compare
from lightning_rdiv.benchmarks.storage import data_dir
from lightning_rdiv.stats.conditions import Condition, is_number, select

Row = dict[str, Any]
ALPHA, PERMUTATIONS, ROWS = 0.05, 199, 2000
SEGMENT_SHARES = 0.03, 0.08
MIN_CHANGED = 0.3  # of the segment's values


def _census() -> pd.DataFrame:
    people = pd.read_parquet(data_dir() / "census/employment_ma.parquet")
    answers = people.columns[people.columns.str.isupper()].drop("AGEP")
    coded = "code " + people[[*answers, "employed"]].astype(str)
    return coded.assign(age=people.AGEP)


def _flights() -> pd.DataFrame:
    flights = pd.read_parquet(data_dir() / "flights/flights_2013.parquet")
    route = ["carrier", "origin", "dest", "distance", "air_time"]
    return flights[[*route, "month", "sched_dep_time", "dep_delay", "arr_delay"]]


def _adult() -> pd.DataFrame:
    path = data_dir() / "tabular/adult/adult.data"
    return pd.read_csv(path, header=None, sep=", ", engine="python", na_values="?").add_prefix("a")


def _bikes() -> pd.DataFrame:
    return pd.read_csv(data_dir() / "tabular/bike_sharing/hour.csv").loc[:, "season":]


TABLES = {"census": _census, "flights": _flights, "adult": _adult, "bikes": _bikes}


@cache
def real_table(name: str) -> pd.DataFrame:
    return TABLES[name]()


def raised(rng: Generator, column: pd.Series) -> pd.Series:
    """Every number moves up by a quarter of the ranks, but to no new extreme."""
    known = column.dropna()
    levels = (known.rank(method="min", pct=True) + 0.25).clip(upper=0.98)
    higher = np.quantile(known, levels, method="lower")
    return known.clip(lower=higher).reindex(column.index)


def defaulted(rng: Generator, column: pd.Series) -> pd.Series:
    """Half of the cells are filled in with the commonest value."""
    return column.mask(rng.random(len(column)) < 0.5, column.value_counts().idxmax())


def detached(rng: Generator, column: pd.Series) -> pd.Series:
    """Every cell comes from another row, as after a broken join."""
    return column.sample(frac=1, random_state=rng).set_axis(column.index)


EDITS: dict[str, Callable[[Generator, pd.Series], pd.Series]] = {
    edit.__name__: edit for edit in (raised, defaulted, detached)
}
ODDS = {"surge": 1.7, "dropout": 0.5}  # A row of the segment is this many times as likely in q.
FAULTS = [*ODDS, *EDITS]


@dataclass
class Fault:
    rows: pd.DataFrame
    culprits: set[str]  # the edited column, or else those that define the segment


def _segments(rng: Generator, table: pd.DataFrame) -> Iterator[list[Condition]]:
    """Small segments, each of two conditions that some row meets and that both narrow it."""
    while True:
        row = table.iloc[rng.integers(len(table))].dropna()
        conditions = [
            Condition(name, ("over", "at most")[rng.integers(2)], float(row[name]))
            if is_number(table[name])
            else Condition(name, "is", str(row[name]))
            for name in map(str, rng.choice(row.index, 2, replace=False))
        ]
        share = select(table, conditions).mean()
        narrowed = all(each.holds(table).mean() >= 2 * share for each in conditions)
        if narrowed and SEGMENT_SHARES[0] <= share <= SEGMENT_SHARES[1]:
            yield conditions


def fault_in(rng: Generator, rows: pd.DataFrame, fault: str) -> Fault:
    """A change in a segment's share leaves fewer rows."""
    segments = _segments(rng, rows)
    while True:
        segment = next(segments)
        inside, defining = select(rows, segment), {each.column for each in segment}
        if fault in ODDS:
            odds = np.where(inside, ODDS[fault], 1)
            return Fault(rows[rng.random(len(odds)) * odds.max() < odds], defining)
        column = rows[rng.choice(rows.columns.drop(list(defining)))]
        if fault == "raised" and not is_number(column):
            continue
        edited = column.mask(inside, EDITS[fault](rng, column))
        if len(column.compare(edited)) >= MIN_CHANGED * inside.sum():
            return Fault(rows.assign(**{str(column.name): edited}), {str(column.name)})


def by_column(p: pd.DataFrame, q: pd.DataFrame) -> bool:
    """Kolmogorov-Smirnov for numbers and χ² for categories, with Bonferroni's correction."""
    p_values = []
    for name in p:
        if is_number(p[name]):
            p_values.append(ks_2samp(p[name].dropna(), q[name].dropna(), method="asymp").pvalue)
        else:
            counts = pd.concat([side[name].value_counts(dropna=False) for side in (p, q)], axis=1)
            p_values.append(chi2_contingency(counts.fillna(0)).pvalue)
    return bool(min(p_values) * len(p_values) <= ALPHA)


def trial(table: str, fault: str | None, number: int, seed: int) -> Row:
    rng = np.random.default_rng([seed, number, *f"{table} {fault}".encode()])
    rows = real_table(table).sample(4 * ROWS, random_state=rng, ignore_index=True)
    incident = fault_in(rng, rows[ROWS:], fault) if fault else Fault(rows[ROWS:], set())
    p, q, start = rows[:ROWS], incident.rows[:ROWS], time.process_time()
    result = compare(p, q, permutations=PERMUTATIONS, seed=number)
    seconds = time.process_time() - start
    named = np.nan
    if fault and result.reject:
        named = float(bool(incident.culprits & set(result.findings[0]["columns"])))
    return {
        "rdiv-fuse": result.reject,
        "named first": named,
        "by column": by_column(p, q),
        "boosted trees": compare(p, q, "trees", permutations=PERMUTATIONS, seed=number).reject,
        "CPU s": seconds,
    }


def incidents(options: Row) -> Iterator[Row]:
    """`tests` of each fault on each table, and twice as many with no fault."""
    tests, seed = options.get("tests", 20), options.get("seed", 0)
    trials = pd.DataFrame(
        {"table": table, "fault": fault, **trial(table, fault, number, seed)}
        for table in TABLES
        for fault in [*FAULTS, None]
        for number in range(tests if fault else 2 * tests)
    )
    planted = trials[trials.fault.notna()]
    parts = [*planted.groupby("fault", sort=False), *planted.groupby("table", sort=False)]
    for name, part in [*parts, ("all faults", planted), ("no fault", trials[trials.fault.isna()])]:
        yield {"": name, "tests": len(part), **part.mean(numeric_only=True)}


ACCURACY = {"incidents": incidents}
