"""Columns of dates and periods."""

import datetime
import re

import numpy as np
import pandas as pd

from lightning_rdiv.errors import InputError
from lightning_rdiv.schema.cells import Cells

PROBE = 500

_MONTH = r"(?:jan|feb|mar|apr|may|jun|jul|aug|sep|oct|nov|dec)[a-z]{0,6}\.?"
_YEAR = r"(?:1[89]|2[01])\d\d"
_DATE = re.compile(
    rf"(?i)(?:(?:mon|tue|wed|thu|fri|sat|sun)[a-z]*,? )?"
    rf"(?:{_YEAR}[-/.年]\d\d?[-/.月]\d\d?日?|\d\d?[-/.]\d\d?[-/.]{_YEAR}|\d\d?/\d\d?/\d\d"
    rf"|[0-3]\d[-.][0-3]\d[-.]\d\d|\d\d?[- /]?{_MONTH}[-/ ,]*\d{{2,4}}|{_MONTH} +\d\d?,? {_YEAR}"
    rf"|{_MONTH} +\d\d? (?=\d\d:).*|{_YEAR}\d{{4}}(?=T))(?:[T ,_].*)?"
)
_PERIOD = re.compile(
    rf"(?i){_YEAR}[-/M](?:0\d|1[012])|(?:0?\d|1[012])[-/]{_YEAR}|{_MONTH}[- /']*(?:{_YEAR}|\d\d)"
    rf"|(?:FY ?)?{_YEAR}[- /]?(?:[QH][1-4]|W\d\d?|{_MONTH})|[QH][1-4][- /']*(?:FY ?)?\d{{2,4}}"
    r"|FY ?\d{2,4}"
)
_MOMENT_NAME = re.compile(r"\b(timestamp|datetime|date|ts|epoch|unix(time)?)\b|\bat$")
_TIME_NAME = re.compile(r"\b(time|created|updated|modified|day|month|period)\b")
_DURATION_NAME = re.compile(
    r"\b(latency|duration|elapsed|response|wait|cpu|total|run|delay|ns|us|ms|nanos|per)\b"
)


def words_of(name: str) -> str:
    """`PickupZoneID` and `pickup_zone_id` are both `pickup zone id`."""
    spaced = re.sub(r"(?<=[a-z\d])(?=[A-Z])|(?<=[A-Z])(?=[A-Z][a-z]{2})", " ", name)
    return " ".join(re.findall(r"[^\W_]+", spaced)).casefold()


def holds_dates(cells: Cells) -> bool:
    if any(isinstance(example, datetime.date | pd.Period) for example in cells.examples):
        return True
    if not any(isinstance(example, str) for example in cells.examples) or cells.numbers.plain:
        return False
    # One sample is enough: a spreadsheet may have turned the other's dates into numbers.
    return any(_mostly_dates(cells.text[span].dropna().unique()) for span in cells.spans)


def _mostly_dates(names: pd.Categorical) -> bool:
    probe = [name.strip() for name in names[:: len(names) // PROBE + 1]]
    dated = sum(bool(_DATE.fullmatch(name) or _PERIOD.fullmatch(name)) for name in probe)
    return dated > 0.7 * len(probe)


def counts_time(name: str, values: np.ndarray) -> bool:
    """Whether numbers are moments: seconds or finer since 1970, 20240131, or Excel's days."""
    words = words_of(name)
    surely = bool(_MOMENT_NAME.search(words))
    if not surely and (not _TIME_NAME.search(words) or _DURATION_NAME.search(words)):
        return False
    low, high = values.min(), values.max()
    first, last = (3e8, 4.2e9) if surely else (1e9, 2.2e9)
    ranges = [(first * unit, last * unit) for unit in (1, 1e3, 1e6, 1e9)]
    ranges += [(1990 * digits, 2100 * digits) for digits in (1e2, 1e4, 1e10)]
    ranges += [(30_000, 60_000)] if surely else []
    return any(start < low and high < end for start, end in ranges)


def is_part_of_a_date(cells: Cells, values: np.ndarray) -> bool:
    """A `month` or `day` beside a `year`, or a `year` with too few values to be anything's age."""
    words = words_of(cells.name)
    if words not in ("year", "month", "day"):
        return False
    if {"year", "month"} <= set(map(words_of, cells.beside)):
        return True
    return words == "year" and 1990 < values.min() < values.max() < min(values.min() + 5, 2100)


def as_seconds(cells: Cells) -> np.ndarray:
    """Since 1970. Day and month are read in one order throughout the column."""
    names = pd.Series(cells.text.categories).str.strip()
    leading = pd.to_numeric(names.str.extract(r"^(\d\d?)[-/.]\d", expand=False))
    moments = pd.to_datetime(
        names, errors="coerce", utc=True, format="mixed", dayfirst=bool((leading > 12).any())
    )
    if moments.isna().any():
        odd = int(moments.isna().argmax())
        raise InputError(
            f"{cells.locate(int((cells.text.codes == odd).argmax()))}, column {cells.name!r}: "
            f"{names[odd]!r} cannot be read as a date. Give the column the role category."
        )
    seconds = (moments - pd.Timestamp(0, tz="UTC")).dt.total_seconds()
    return np.append(seconds, np.nan)[cells.text.codes]
