"""Durations and times of day, in the ways that they are written, as seconds."""

import datetime
import re
from collections.abc import Sequence

import pandas as pd

_DAY = 86_400
SECONDS_IN = {
    name: seconds
    for names, seconds in {
        "ns nanosecond": 1e-9,
        "us µs μs microsecond": 1e-6,
        "ms msec millisecond": 1e-3,
        "s sec second": 1,
        "m min minute": 60,
        "h hr hour": 3600,
        "d day": _DAY,
        "w wk week": 7 * _DAY,
        "mo mon month": 365.25 * _DAY / 12,
        "y yr year": 365.25 * _DAY,
    }.items()
    for name in names.split()
}

_AMOUNT = r"\d+(?:[.,]\d+)?"
_TERM = re.compile(rf"(-?{_AMOUNT})\s*([a-zµμ]+)\.?")
_CLOCK = r"([-+]?)(\d+):([0-5]\d)(?::([0-5]\d))?(?:[.,](\d+))?(?: ?([ap])\.?m\.?)?"
_WRITTEN = re.compile(rf"((?:-?{_AMOUNT}\s*[a-zµμ]+\.?(?:[ ,]|and)*)*)(?:{_CLOCK})?")
_ISO = re.compile(rf"p((?:{_AMOUNT}[ymwd])*)(?:t((?:{_AMOUNT}[hms])+))?")
_SHORT_CLOCK = re.compile(r"(\d+):\d\d([.,]\d+)?")
_CLOCK_WITH_SECONDS = re.compile(r"\d+:\d\d:(?!00)\d\d")


def unit_key(unit: str) -> str:
    """`Months.` and `month` are one unit."""
    key = unit.casefold().rstrip(". ")
    return key.removesuffix("s") if len(key) > 2 and "/" not in key else key


def native_seconds(value: object) -> float | None:
    if isinstance(value, datetime.timedelta):
        return value.total_seconds()
    if isinstance(value, datetime.time):
        return 3600 * value.hour + 60 * value.minute + value.second + value.microsecond / 1e6
    if isinstance(value, pd.DateOffset):  # How pandas holds an SQL interval.
        return sum(SECONDS_IN[unit_key(unit)] * count for unit, count in value.kwds.items())
    return None


def short_clocks_are_minutes(texts: Sequence[str]) -> bool:
    """Whether `3:20` means minutes and seconds in this column, rather than hours and minutes."""
    for text in texts:
        short = _SHORT_CLOCK.fullmatch(text)
        if (short and (int(short[1]) >= 24 or short[2])) or _CLOCK_WITH_SECONDS.match(text):
            return True
    return False


def written_seconds(text: str, in_minutes: bool) -> float | None:
    """Reads `1h 30m`, `2 days, 3:04:05`, `PT90S`, `3:20` and `2:15 pm`."""
    text = text.casefold()
    if iso := _ISO.fullmatch(text):
        text = iso[1].replace("m", "mo") + (iso[2] or "")
    match = _WRITTEN.fullmatch(text)
    if not text or not match:
        return None
    terms = [(amount, unit_key(unit)) for amount, unit in _TERM.findall(match[1])]
    if any(unit not in SECONDS_IN for _, unit in terms):
        return None
    total = sum(float(amount.replace(",", ".")) * SECONDS_IN[unit] for amount, unit in terms)
    sign, first, second, third, fraction, half = match.groups()[1:]
    if first is None:
        return total
    hours = int(first) % 12 + 12 * (half == "p") if half else int(first)
    clock: float = 3600 * hours + 60 * int(second) + int(third or 0)
    if third is None and in_minutes and not half:
        clock /= 60
    clock += float(f"0.{fraction or 0}")
    return total - clock if sign == "-" else total + clock
