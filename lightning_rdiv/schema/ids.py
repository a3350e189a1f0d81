"""Ids in one spelling, so that a row is found again whatever file or type it comes in."""

import re
import unicodedata
from decimal import Decimal
from uuid import UUID

import numpy as np
import pandas as pd

from lightning_rdiv.errors import InputError
from lightning_rdiv.readers.header import BLANKS
from lightning_rdiv.readers.sample import Sample
from lightning_rdiv.schema.cells import factorized, spelt
from lightning_rdiv.schema.pooling import Pool
from lightning_rdiv.settings import ReadSettings

_UUID = re.compile(r"(?i)\{?[\da-f]{8}(-[\da-f]{4}){3}-[\da-f]{12}\}?")
_WHOLE = re.compile(r"(-?(?:0|[1-9]\d*))\.0+")
_SHORTENED = re.compile(r"\d\.\d+[eE]\+\d\d")


def canonical_ids(sample: Sample, column: str, read: ReadSettings) -> np.ndarray:
    """Each row's id as a string, or `None` where it is blank.

    `7`, `7.0` and `"7"` are one id, and `"007"` is another. No cell depends on the others.
    """
    pool = Pool([sample], read)
    name = pool.find(column)
    codes, distinct = factorized(sample.table[name])
    marks = {"", *read.missing, *(BLANKS if sample.from_text else ())} - set(read.values)
    exact_below = 2**24 if distinct.dtype.kind == "f" and distinct.dtype.itemsize < 8 else 2**53
    ids = []
    for place, cell in enumerate(distinct.tolist()):
        if _has_lost_digits(cell, exact_below):
            raise InputError(
                f"{pool.locate(int((codes == place).argmax()))}, column {name!r}: the id {cell} "
                "has lost digits as a floating-point number. Store ids as text or as integers."
            )
        text = _canonical(cell)
        ids.append(None if text in marks else text)
    return np.array([*ids, None], object)[codes]


def id_codes(samples: list[Sample], column: str, read: ReadSettings) -> np.ndarray:
    """A number for each merged row, the same for rows with one id, and -1 where it is blank."""
    ids = np.concatenate([canonical_ids(sample, column, read) for sample in samples])
    return pd.factorize(ids)[0]


def respelt_ids(samples: list[Sample], column: str, read: ReadSettings) -> list[tuple[str, str]]:
    """The ids of two samples that match once case and leading zeros are set aside."""
    old, new = (
        {cell.casefold().lstrip("0"): cell for cell in ids if cell is not None}
        for ids in (canonical_ids(sample, column, read) for sample in samples)
    )
    return [(old[key], new[key]) for key in sorted(old.keys() & new.keys())]


def _canonical(cell: object) -> str:
    if isinstance(cell, bytes) and len(cell) == 16:
        cell = UUID(bytes=cell)
    text = f"{cell:f}" if isinstance(cell, Decimal) else spelt(cell).strip()
    if _UUID.fullmatch(text):
        return text.strip("{}").lower()
    whole = _WHOLE.fullmatch(text)
    return whole[1] if whole else unicodedata.normalize("NFC", text)


def _has_lost_digits(cell: object, exact_below: int) -> bool:
    """A spreadsheet writes a long id as `1.23457E+17`."""
    if isinstance(cell, float):
        return abs(cell) > exact_below
    return isinstance(cell, str) and bool(_SHORTENED.fullmatch(cell.strip()))
