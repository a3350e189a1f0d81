"""Guesses a column's role. When unsure it uses the column, and says what it took it for."""

import re

import numpy as np

from lightning_rdiv.errors import InputError, listing
from lightning_rdiv.notices import Notice, minor, warning
from lightning_rdiv.schema import identity
from lightning_rdiv.schema.cells import ColumnCells
from lightning_rdiv.schema.converting import not_a_number
from lightning_rdiv.schema.dates import could_be_excel_days, could_be_moments, holds_dates, words_of
from lightning_rdiv.schema.quantities import looks_like_a_number
from lightning_rdiv.schema.roles import Column, Role
from lightning_rdiv.schema.spelling import LEAST_ROWS
from lightning_rdiv.schema.vectors import holds_any_entry, holds_lists

EMPTY = Column(Role.AUTO, "empty")
CODES = Column(Role.CATEGORY, "codes")
FEW_LEVELS = 10  # A scale such as 0, 1, 2, 3+ has no more steps than this.
FEW_UNITS = 5  # With more, the letters beside the numbers are parts of codes, such as seats.
PROBE = 500  # This many distinct cells tell what a column holds.

_POSTCODE_NAME = re.compile(r"\b(zip ?(code)?|post(al)? ?code|postal|plz|pin ?code|fips) ?\d?$")
_VERSION_NAME = re.compile(r"\b((app|os|sdk)?version|(ver|release|firmware))( (no|num|number))?$")
_UNSPACED_SCRIPT = re.compile(
    r"[\u0e00-\u0eff\u1000-\u109f\u1780-\u17ff\u3040-\u30ff\u3400-\u9fff]"
)


def guess(cells: ColumnCells, keep: bool, notices: list[Notice]) -> Column:
    """`keep` says that the column is to be used whatever it looks like."""
    if holds_lists(cells):
        return Column(Role.VECTOR) if holds_any_entry(cells) else EMPTY
    numbers = cells.numbers
    if np.isnan(numbers.values).all() and not numbers.odd.any() and not len(cells.counts):
        return EMPTY
    if _holds_postcodes(cells):
        return CODES
    if not keep and (left_out := identity.reason_to_leave_out(cells)):
        return left_out
    if holds_dates(cells):
        return Column(Role.NUMBER, "dates, as seconds since 1970")
    if identity.named_as_id(cells.name) and not keep and not _has_fractions(cells):
        notices.append(
            minor(
                "id_as_category",
                f"{cells.name!r} is named like an id, but its values repeat, so it was used as "
                f"categories. If it marks rows that belong together, use --group {cells.name!r}.",
            )
        )
        return CODES
    if numbers.boolean or any(part.dtype == "category" for part in cells.parts):
        return Column(Role.CATEGORY)
    if _holds_versions(cells, notices):
        return CODES
    if holds_codes(cells):
        return _words(cells, keep) if identity.hardly_repeats(cells) else CODES
    if not keep and numbers.plain and _could_be_times(numbers.values):
        text = (
            f"{cells.name!r} was taken as amounts, but could be Excel's days or the time since "
            f"1970, in which any two files differ. If so, use --ignore {cells.name!r}; if not, "
            "--keep."
        )
        notices.append(warning("maybe_time", text))
    return _numbers(cells, notices) or _words(cells, keep)


def _could_be_times(values: np.ndarray) -> bool:
    present = values[np.isfinite(values)]
    return could_be_moments(present) or could_be_excel_days(present)


def holds_codes(cells: ColumnCells) -> bool:
    """Digits that would not survive as numbers: with leading zeros, or too many of them.

    One such cell among many is a slip.
    """
    values = cells.numbers.values
    if cells.typed_as_numbers or not cells.numbers.plain or _has_fractions(cells):
        return False
    texts = (part.dropna().iloc[:: len(values) // 20_000 + 1].astype(str) for part in cells.parts)
    coded = np.concatenate([text.str.fullmatch(r"\s*(0\d{2,}|\d{17,})\s*") for text in texts])
    return bool(coded.sum() > 1 or 0 < len(coded) <= identity.FEW * coded.sum())


def _holds_postcodes(cells: ColumnCells) -> bool:
    """By the column's name, or by some ZIP+4 codes such as `94103-2585` among five digits."""
    if _POSTCODE_NAME.search(words_of(cells.name)):
        return not _has_fractions(cells)
    if not cells.numbers.odd.any():
        return False
    names = cells.text.categories[:: len(cells.counts) // PROBE + 1]
    if names.str.fullmatch(r"\d{3,5}([- ]\d{4})?").mean() < 0.9:
        return False
    return bool(cells.text.categories.str.fullmatch(r"\d{5}[- ]\d{4}").any())


def _holds_versions(cells: ColumnCells, notices: list[Notice]) -> bool:
    """As a number, version 1.10 would be 1.1. The name tells, or the two standing side by side."""
    if cells.typed_as_numbers or not cells.numbers.plain or not _has_fractions(cells):
        return False
    if _VERSION_NAME.search(words_of(cells.name)):
        return True
    first = cells.parts[0].iloc[:: len(cells.parts[0]) // (10 * PROBE) + 1].value_counts()
    common = set(first.index[first >= LEAST_ROWS].astype(str))
    twins = sorted(
        name for name in common if re.fullmatch(r"\d+\.[1-9]", name) and f"{name}0" in common
    )
    if not twins or len(first) > identity.FEW:
        return False
    text = (
        f"{cells.name!r} has both {twins[0]} and {twins[0]}0, as versions do, so it was taken as "
        "categories. If it holds amounts, give it the role number with --schema."
    )
    notices.append(warning("numbers_as_categories", text))
    return True


def _has_fractions(cells: ColumnCells) -> bool:
    return bool((np.nan_to_num(cells.numbers.values) % 1).any())


def _numbers(cells: ColumnCells, notices: list[Notice]) -> Column | None:
    """Numbers, categories that only look like numbers, an error, or `None` for words."""
    numbers = cells.numbers
    readable = ~np.isnan(numbers.values)
    if not numbers.odd.any():
        return _in_one_unit(cells, notices) if readable.any() else None
    codes = np.unique(cells.text.codes[numbers.odd])
    odd = cells.text.categories[codes[:: len(codes) // PROBE + 1]].str.strip()
    if readable.sum() < numbers.odd.sum() and not odd.str.contains(r"\d").any():
        # Mostly words. Many distinct numbers beside a word or two are still numbers.
        if len(odd) > 3 or len(cells.counts) <= identity.FEW:
            return None
    elif np.mean([looks_like_a_number(text) and "," in text for text in odd]) > 0.5:
        raise not_a_number(cells)
    elif readable.sum() < 0.3 * numbers.odd.sum() and not odd.map(looks_like_a_number).all():
        return None
    if len(numbers.named_units) > FEW_UNITS:
        return None
    levels = len(cells.counts) <= FEW_LEVELS and not odd.str.startswith("#").any()
    coded = odd.str.contains(r"\d").mean() > 0.5 and numbers.odd.mean() >= 0.05
    separated = odd.map(looks_like_a_number).all()
    if separated or (_has_fractions(cells) and len(odd) <= identity.FEW) or not (levels or coded):
        raise not_a_number(cells)
    text = (
        f"{cells.name!r} mixes numbers with {listing(odd, 3)}, so it was taken as categories. If "
        "those mark missing values, list them in read.missing."
    )
    notices.append(warning("numbers_as_categories", text))
    return CODES


def _in_one_unit(cells: ColumnCells, notices: list[Notice]) -> Column | None:
    numbers = cells.numbers
    units = numbers.named_units
    if not units:
        return Column(Role.NUMBER)
    unit = min(units)
    bare = [own for own in numbers.units if "" in own]
    scales = unit in ("k", "m", "b", "bn") and any(len(own) > 1 for own in bare)  # 950 and 1.2k
    if len(units) == 1 and not scales:
        if bare:
            text = (
                f"Only some cells of {cells.name!r} name the unit {unit!r}. The bare numbers were "
                "taken to be in it too."
            )
            notices.append(warning("unit_assumed", text))
        return Column(Role.NUMBER, unit=unit)
    spaced = cells.text.categories.str.contains(r"\d\s+\D|^\D").mean() > 0.5
    measured = _has_fractions(cells) or spaced or bool(bare)
    if measured and len(units) <= FEW_UNITS and len(cells.counts) > identity.FEW:
        raise InputError(
            f"Column {cells.name!r} holds numbers in different units: {listing(sorted(units))}. "
            f"Convert them to one. If they are codes, set read.categorical=[{cells.name!r}]."
        )
    text = (
        f"The numbers in {cells.name!r} come with {listing(sorted(units), 4)}, so they were not "
        "taken as amounts. If they are, convert them to one unit."
    )
    notices.append(warning("mixed_units", text))
    return None


def _words(cells: ColumnCells, keep: bool) -> Column:
    names = cells.text.categories
    if len(names) < identity.FEW or not identity.hardly_repeats(cells, 0.3):
        return Column(Role.CATEGORY)
    probe = names[:: len(names) // PROBE + 1].tolist()
    if (
        np.mean([len(name.split()) + len(_UNSPACED_SCRIPT.findall(name)) / 2 for name in probe])
        > 2.5
    ):
        return Column(Role.TEXT)
    if not identity.hardly_repeats(cells):
        return Column(Role.CATEGORY)
    tokens = np.mean([bool(re.fullmatch(r"\S*[\d@]\S*", name.strip())) for name in probe]) > 0.9
    if not tokens:
        return Column(Role.TEXT)
    # In a short table, codes that repeat now and then may be a long tail of categories.
    unique = identity.never_repeats(cells)
    return identity.IDENTIFIER if not keep and (unique or len(cells) > 2000) else CODES
