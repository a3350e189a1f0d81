"""What the cells of a table mean: missing, a number, a category, or a sign of a misread file."""

from collections.abc import Callable

import numpy as np
import pandas as pd
from pandas.api import types

from lightning_rdiv.errors import InputError
from lightning_rdiv.settings import ReadSettings

MISSING = ("", "?", "NA", "N/A", "n/a", "#N/A", "NaN", "nan", "NULL", "null")

_DRESSED_NUMBER = r"[-+−(]?\s*[$€£¥]?\s*[-+]?\d[\d.,'’\s\u00a0\u202f]*\s*[%$€£¥)]?-?"  # noqa: RUF001
_DATE = (
    r"(?:\d{4}[-/.]\d{1,2}[-/.]\d{1,2}|\d{1,2}[-/.]\d{1,2}[-/.]\d{2}(?:\d\d)?|\d{4}-(?:0\d|1[012])"
    r"|\d{1,2}[- ][A-Za-z]{3,9}[- ,]+\d{2,4}|[A-Za-z]{3,9}\.? \d{1,2},? \d{4})(?:[T ,].*)?"
    r"|\d{1,2}:\d\d(?::\d\d(?:\.\d+)?)?(?: ?[AaPp][Mm])?"
)
_TOTAL = r"(?i)(?:grand |sub)?(?:totals?|sum|summe|gesamt|average|mean):?"

Locate = Callable[[int], str]
"""Says where a merged row came from, for messages."""


def is_number(column: pd.Series) -> bool:
    return types.is_numeric_dtype(column) and not types.is_bool_dtype(column)


def as_text(column: pd.Series, options: ReadSettings) -> pd.Series:
    """Trimmed text, with missing values as NaN. 3 and 3.0 are spelt alike."""
    try:
        codes, values = pd.factorize(column)
    except TypeError:
        raise InputError(
            f"Column {column.name!r} holds lists or records. Flatten it, or use --ignore."
        ) from None
    missing = {*MISSING, *options.missing}
    spelt = [str(int(v) if isinstance(v, float) and v.is_integer() else v).strip() for v in values]
    lookup = np.array([*(None if text in missing else text for text in spelt), None], dtype=object)
    return pd.Series(lookup[codes], index=column.index, name=column.name, dtype=object)


def holds_dates(column: pd.Series) -> bool:
    if types.is_datetime64_any_dtype(column):
        return True
    if types.is_numeric_dtype(column):
        return False
    values = pd.Series(column.dropna().astype(str).unique()).str.strip()
    values = values[~values.isin(MISSING)]
    return len(values) > 0 and values.str.fullmatch(_DATE).mean() > 0.9


def interpret(column: pd.Series, options: ReadSettings, locate: Locate) -> pd.Series:
    """A column that did not arrive as numbers, as either numbers or categories.

    Mostly numbers with some text is an error: as categories it would give a wrong answer silently.
    """
    if types.is_timedelta64_dtype(column):
        return column.dt.total_seconds()
    text = as_text(column, options)
    if isinstance(column.dtype, pd.CategoricalDtype) or text.isna().all():
        return text
    codes, values = pd.factorize(text)
    spelt = pd.Series(values, dtype=str)
    plain = spelt.str.replace(options.thousands, "") if options.thousands else spelt
    numbers = pd.to_numeric(plain.str.replace(options.decimal, "."), errors="coerce")
    numeric = numbers.notna().to_numpy()
    if numeric.all():
        return pd.Series(np.append(numbers, np.nan)[codes], index=column.index, name=column.name)

    dressed = spelt.str.fullmatch(_DRESSED_NUMBER).to_numpy()
    rows = np.bincount(codes[codes >= 0])
    if rows[numeric | dressed].sum() <= rows.sum() / 2 and (numeric | dressed).mean() < 0.8:
        return text
    odd = int(np.argmin(numeric))
    value, name = spelt[odd], column.name
    if dressed[odd]:
        mend = (
            "For decimal commas set read.decimal=, and for thousands separators read.thousands=, "
            "(or . or '). Remove currency and per cent signs."
        )
    else:
        mend = (
            f"If it marks a missing value, set read.missing=[{value!r}]. If it is in a title, "
            "units or total row, remove the row (read.skip=N and read.footer=N drop outer rows)."
        )
    raise InputError(
        f"{locate(int(np.argmax(codes == odd)))}, column {name!r}: {value!r} is not a plain "
        f"number, in a column of numbers. {mend} If the column holds codes, set "
        f"read.categorical=[{name!r}]."
    )


def without_blank_rows(table: pd.DataFrame) -> pd.DataFrame:
    """In a table of one column a blank row is a missing value, so it stays."""
    if table.shape[1] < 2:
        return table
    first = table.iloc[:, 0]
    maybe = table[(first.isna() | first.isin([""])).to_numpy()]
    return table.drop(index=maybe.index[(maybe.isna() | maybe.isin([""])).all(axis=1)])


def refuse_total_row(table: pd.DataFrame, name: str) -> None:
    """A last row that sums the others would pass for an extreme observation."""
    if len(table) < 5:
        return
    last = table.iloc[-1]
    numbers = table.select_dtypes("number")
    values = numbers.to_numpy(float, na_value=np.nan)
    with np.errstate(invalid="ignore"):
        above = np.nansum(values[:-1], axis=0)
        sums = (
            np.isclose(values[-1], above, rtol=1e-4)
            & ((values[:-1] != 0).sum(0) > 3)
            & (above != 0)
        )
    words = last.drop(numbers.columns).dropna().astype(str).str.strip()
    words = words[words.str.fullmatch(_TOTAL)]
    titled = any((table[column] == last[column]).sum() == 1 for column in words.index)
    if titled or 2 * sums.sum() > np.isfinite(values[-1]).sum():
        raise InputError(f"The last row of {name} is a total. Remove it, or set read.footer=1.")
