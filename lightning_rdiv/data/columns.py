"""Matching columns between samples, and leaving out those that only identify a row."""

import re
from collections import Counter

import numpy as np
import pandas as pd

from lightning_rdiv.data.cells import holds_dates, is_number
from lightning_rdiv.errors import InputError, listing
from lightning_rdiv.readers.sample import Sample, name_key

ROW_NUMBER, IDENTIFIER, DATE, FREE_TEXT = "a row number", "an id", "a date or time", "free text"
EMPTY = "empty"

_ID_NAME = re.compile(
    r"(?i:(^|[\W_])(id|uuid|guid)$|^id[\W_]|^(index|idx|row|unnamed: \d+)$)|[a-z]I[dD]$"
)
_TIME_NAME = re.compile(r"(?i)(^|[\W_])(timestamp|datetime|date|time|ts|epoch)($|[\W_])|_at$")
_FEW = 20


def match_columns(samples: list[Sample], ignored: set[str]) -> list[pd.DataFrame]:
    """Each sample's table under the first one's column names. Ignored ones need not match."""
    first, *others = samples
    tables = [first.table]
    for other in others:
        if first.table.columns.equals(other.table.columns):
            tables.append(other.table)
            continue
        if first.named != other.named:
            bare, named = (first, other) if other.named else (other, first)
            raise InputError(
                f"{named.name} has a header and {bare.name} seems to have none. Add one, or set "
                "read.header=true or false."
            )
        keys = Counter(name_key(name) for name in first.table.columns)
        spelling = {name_key(n): n for n in first.table.columns if keys[name_key(n)] == 1}
        table = other.table.rename(
            columns=lambda name, known=spelling: known.get(name_key(name), name)
        )
        if table.columns.has_duplicates:
            table = other.table
        for has, lacks, names in (
            (first, other, first.table.columns.difference(table.columns)),
            (other, first, table.columns.difference(first.table.columns)),
        ):
            if extra := [name for name in names if name_key(name) not in ignored]:
                raise InputError(
                    f"{has.name} has the column {listing(extra)} and {lacks.name} does not. "
                    f"Rename it, or leave it out with --ignore {extra[0]!r}."
                )
        tables.append(table)
    return tables


def reason_to_leave_out(column: pd.Series) -> str | None:
    """Judged from the name, the type and the merged values, never from the sides."""
    name = str(column.name)
    if holds_dates(column):
        return DATE
    values = column.dropna()
    if is_number(column):
        numbers = values.to_numpy(float)
        if not len(numbers) or not np.isfinite(numbers).all():
            return None
        if _TIME_NAME.search(name) and _is_calendar_time(numbers):
            return DATE
        if (numbers != numbers.round()).any():
            return None
        distinct, counts = np.unique(numbers, return_counts=True)
        # Two exports may each count from the start, so a row number can occur twice.
        consecutive = (np.diff(distinct) == 1).mean() >= 0.9 if len(distinct) >= _FEW else False
        if consecutive and counts.max() <= 2:
            return ROW_NUMBER
        many = len(distinct) > 50 or counts.max() <= 2
        return IDENTIFIER if _ID_NAME.search(name) and many else None
    counts = values.astype(str).value_counts()
    if _ID_NAME.search(name) and len(counts) and (len(counts) > 50 or counts.max() <= 2):
        return IDENTIFIER
    worded = counts.index.str.contains(r"[^\W\d_]").mean() > 0.5 if len(counts) >= _FEW else False
    return FREE_TEXT if worded and counts[counts <= 2].sum() > 0.9 * len(values) else None


def _is_calendar_time(numbers: np.ndarray) -> bool:
    """Seconds or finer since 1970, or digits such as 20240131."""
    return bool(numbers.min() > 3e8 or (numbers.min() > 1900_00_00 and numbers.max() < 2200_00_00))
