"""Reads the time column, and tells each moment's window and season."""

import datetime
import re
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd

from lightning_rdiv.errors import InputError
from lightning_rdiv.notices import Minor
from lightning_rdiv.schema.cells import Cells

MONDAY = pd.Timestamp("1970-01-05")
_ZONED = r"\d:\d\d(?::\d\d(?:[.,]\d+)?)?\s*(?:Z|UTC|GMT|[+-]\d\d(?::?\d\d)?)$"
_EPOCH_UNITS = {"s": 1, "ms": 1e3, "us": 1e6, "ns": 1e9}
_DIGIT_FORMATS = {"%Y": 1, "%Y%m": 1e2, "%Y%m%d": 1e4, "%Y%m%d%H%M%S": 1e10}


@dataclass
class Clock:
    """The reference settles the zone and the order of day and month, for all later rows."""

    zone: str | None = None  # `None` for times that name none
    format: str | None = None
    day_first: bool | None = None
    settled: bool = False

    def read(self, cells: Cells, notices: list[str]) -> pd.DatetimeIndex:
        """NaT where a cell is blank."""
        column = cells.parts[0]
        if isinstance(column.dtype, pd.PeriodDtype):
            column = column.dt.start_time
        if column.dtype.kind == "M":
            moments = pd.DatetimeIndex(column)
        else:
            distinct = self._parse(cells, pd.Series(cells.text.categories))
            moments = distinct.take(cells.text.codes, allow_fill=True, fill_value=pd.NaT)
        return self._in_zone(moments, cells.name, notices).as_unit("us")

    def _parse(self, cells: Cells, texts: pd.Series) -> pd.DatetimeIndex:
        def refuse(place: Any, why: str) -> InputError:
            where = cells.locate(int((cells.text.codes == place).argmax()))
            return InputError(f"{where}, column {cells.name!r}: {texts[place]!r} {why}")

        if texts.empty:
            return pd.DatetimeIndex([])
        zoned = texts.str.contains(_ZONED)
        if zoned.any() and not zoned.all():
            raise refuse(zoned.argmin(), "names no time zone, and other rows do.")
        options: dict[str, Any] = {"errors": "coerce", "utc": bool(zoned.any())}
        if self.format is not None:
            moments = pd.to_datetime(texts, format=self.format, **options)
        elif cells.numbers.plain:
            moments = _from_numbers(texts)
        else:
            moments = pd.to_datetime(texts, format="ISO8601", **options)
            if moments.isna().any():
                day_first = self._day_first(texts, refuse)
                written = texts[moments.isna()].where(texts.str.count(r"\d") > 3)
                others = pd.to_datetime(written, format="mixed", dayfirst=day_first, **options)
                moments = moments.fillna(others)
        if moments.isna().any():
            mend = "Say how dates are written, as in --time-format %d/%m/%Y."
            raise refuse(moments.isna().argmax(), f"cannot be read as a date. {mend}")
        return pd.DatetimeIndex(moments)

    def _day_first(self, texts: pd.Series, refuse: Any) -> bool:
        pairs = texts.str.extract(r"^(?:[A-Za-z]+,? )?(\d\d?)[-/.](\d\d?)[-/.]\d").astype(float)
        shown = {order for order, place in ((True, 0), (False, 1)) if (pairs[place] > 12).any()}
        known = shown | ({self.day_first} - {None})
        if len(known) > 1:
            odd = pairs[1 if self.day_first else 0] > 12
            raise refuse(odd.argmax(), "has day and month in another order than other rows.")
        if not known and (ambiguous := (pairs[0] != pairs[1]) & pairs[0].notna()).any():
            raise refuse(
                ambiguous.argmax(),
                "is ambiguous: the day or the month may come first. Say which, with --time-format "
                "%d/%m/%Y or --time-format %m/%d/%Y.",
            )
        self.day_first = known.pop() if known else None
        return bool(self.day_first)

    def _in_zone(
        self, moments: pd.DatetimeIndex, name: str, notices: list[str]
    ) -> pd.DatetimeIndex:
        if not self.settled and self.zone is None and moments.tz is not None:
            self.zone = str(moments.tz)
            notices.append(
                Minor(f"Windows follow the clock of {self.zone}. --timezone names another.")
            )
        self.settled = True
        if moments.tz is not None and self.zone is None:
            notices.append(
                f"{name!r} now names a time zone, and in the reference it does not. The "
                "reference's times were taken as UTC."
            )
        if moments.tz is not None:
            return moments.tz_convert(self.zone)
        if self.zone is not None:
            notices.append(Minor(f"Times that name no zone were taken as {self.zone}."))
        return localized(moments, self.zone)

    def span(self, first: Any, last: Any) -> tuple[pd.Timestamp, pd.Timestamp]:
        """From the start of `first` to the end of `last`: `2024-03` ends with March."""
        try:
            ends = [_period(first).start_time, _period(last).end_time.floor("us")]
        except ValueError:
            raise InputError(
                f"Cannot read the reference {first}..{last} as two dates, as in "
                "2024-01-01..2024-03-31."
            ) from None
        start, end = localized(pd.DatetimeIndex(ends), self.zone)
        return start, end


def date_range(reference: Any) -> tuple[Any, Any] | None:
    """The ends, if the reference is `"FIRST..LAST"`, or a pair or slice of dates."""
    if isinstance(reference, str):
        match = re.fullmatch(r"(\d{4}[-\d :T]*?) *\.\. *(\d{4}[-\d :T]*)", reference)
        return None if match is None else (match[1], match[2])
    ends = (reference.start, reference.stop) if isinstance(reference, slice) else reference
    if isinstance(ends, tuple) and len(ends) == 2:
        dated = (isinstance(end, str | datetime.date | np.datetime64) for end in ends)
        return ends if all(dated) else None
    return None


def localized(wall: pd.DatetimeIndex, zone: Any) -> pd.DatetimeIndex:
    """An hour that the clocks go through twice counts as the first of the two."""
    return wall.tz_localize(zone, ambiguous=np.ones(len(wall), bool), nonexistent="shift_forward")


def window_numbers(moments: pd.DatetimeIndex, period: str) -> np.ndarray:
    """Consecutive windows have consecutive numbers. Weeks begin on Monday."""
    count, unit = _parts(period)
    # Windows within an hour go by UTC, as the clock on the wall repeats an hour each year.
    short = unit != "M" and pd.Timedelta(count, unit) <= pd.Timedelta(1, "h")
    wall = moments.tz_convert(None) if short and moments.tz else moments.tz_localize(None)
    if unit == "M":
        return (wall.year.to_numpy(np.int64) * 12 + wall.month.to_numpy() - 1) // count
    return ((wall - MONDAY) // pd.Timedelta(count, unit)).to_numpy(np.int64)


def window_start(number: int, period: str, zone: Any) -> pd.Timestamp:
    count, unit = _parts(period)
    if unit == "M":
        year, month = divmod(number * count, 12)
        wall = pd.Timestamp(year, month + 1, 1)
    else:
        wall = MONDAY + number * pd.Timedelta(count, unit)
        if zone is not None and pd.Timedelta(count, unit) <= pd.Timedelta(1, "h"):
            return wall.tz_localize("UTC").tz_convert(zone)
    return localized(pd.DatetimeIndex([wall]), zone)[0]


def idle_shares(moments: pd.DatetimeIndex, number: int, period: str) -> tuple[float, float]:
    """The shares of a window's time that lie before its first row, and after its last."""
    start, end = (window_start(each, period, moments.tz) for each in (number, number + 1))
    length = max(end - start, pd.Timedelta(1, "s"))  # The clocks may skip a whole window.
    return (moments.min() - start) / length, (end - moments.max()) / length


def season_of(start: Any, season: str | None) -> str:
    match season:
        case None:
            return ""
        case "weekday":
            return start.day_name()
        case "weekend":
            return "the weekend" if start.weekday() > 4 else "a working day"
        case _:
            return f"{season} {getattr(start, season)}"


def _parts(period: str) -> tuple[int, Any]:
    unit = period.lstrip("0123456789")
    return int(period.removesuffix(unit)), unit


def _period(end: Any) -> pd.Period:
    if isinstance(end, str):
        return pd.Period(end)
    moment = pd.Timestamp(end).tz_localize(None)
    return moment.to_period("D" if moment == moment.normalize() else "us")


def _from_numbers(texts: pd.Series) -> pd.Series:
    """Digits such as 20240131, or the time since 1970."""
    numbers = pd.to_numeric(texts, errors="coerce")
    for written, scale in _DIGIT_FORMATS.items():
        if numbers.between(1900 * scale, 2200 * scale).all():
            return pd.to_datetime(texts, format=written, errors="coerce")
    for unit, scale in _EPOCH_UNITS.items():
        if numbers.between(3e8 * scale, 4.2e9 * scale).all():
            return pd.to_datetime(numbers, unit=unit, utc=True)
    return pd.Series(pd.NaT, texts.index)
