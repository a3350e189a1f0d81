"""Merges samples: settles each column's role and type, and refuses what cannot be used."""

from dataclasses import replace

import numpy as np
import pandas as pd

from lightning_rdiv.data import cells
from lightning_rdiv.data.columns import EMPTY, match_columns, reason_to_leave_out
from lightning_rdiv.data.merged import Merged
from lightning_rdiv.data.spelling import one_spelling
from lightning_rdiv.errors import InputError, unknown
from lightning_rdiv.readers.images import merge_images
from lightning_rdiv.readers.reading import find_column
from lightning_rdiv.readers.sample import Sample, name_key
from lightning_rdiv.settings import DataSettings, ReadSettings


def merge(samples: list[Sample], settings: DataSettings) -> Merged:
    samples = [_tidy(sample) for sample in samples]
    _require_alike(samples)
    tables = match_columns(samples, {name_key(name) for name in settings.ignore})
    given = pd.concat(tables, ignore_index=True)
    notices = list(dict.fromkeys(notice for sample in samples for notice in sample.notices))
    merged = Merged(samples, given, given.iloc[:, :0], notices=notices)

    def column(name: object) -> str:
        found = find_column(given, name)
        if found is None:
            raise unknown("column", name, given.columns)
        return found

    target = samples[0].target or (None if settings.target is None else column(settings.target))
    group = None if settings.group is None else column(settings.group)
    if target is not None:
        merged.labels = _labels(merged, given[target], settings.read)
    if group is not None:
        names = _complete(merged, cells.as_text(given[group], settings.read), "group")
        merged.groups = pd.factorize(names, sort=True)[0]
    merged.left_out = {column(name): "ignored" for name in settings.ignore}
    names = [name for name in given.columns if name not in {target, group, *merged.left_out}]

    if samples[0].images is not None:
        merged.images = merge_images(samples, settings.read.image_size)
        merged.left_out |= dict.fromkeys(names, "beside the pictures")
        return merged
    categorical = {column(name) for name in settings.read.categorical}
    kept = {column(name) for name in settings.keep}
    for name in () if merged.from_array else set(names) - kept - categorical:
        if reason := reason_to_leave_out(given[name]):
            merged.left_out[name] = reason
    merged.inputs = given[[name for name in names if name not in merged.left_out]]
    _type_inputs(merged, categorical, settings.read)

    merged.left_out = {name: merged.left_out[name] for name in given if name in merged.left_out}
    for name, reason in merged.left_out.items():
        if reason not in ("ignored", EMPTY):
            merged.notices.append(
                f"Left out {name!r}: it looks like {reason}. --keep {name!r} keeps it."
            )
    if not merged.inputs.shape[1]:
        why = "; ".join(f"{name!r} is {reason}" for name, reason in merged.left_out.items())
        raise InputError(f"There is no usable column{f': {why}. --keep keeps one' if why else ''}.")
    return merged


def _tidy(sample: Sample) -> Sample:
    if not sample.from_array and sample.images is None:
        sample = replace(sample, table=cells.without_blank_rows(sample.table))
        cells.refuse_total_row(sample.table, sample.name)
    if len(sample) < 2:
        count = "only one row" if len(sample) else "no rows"
        raise InputError(f"{sample.name} has {count}. At least two are needed.")
    return sample


def _require_alike(samples: list[Sample]) -> None:
    first, last = samples[0], samples[-1]
    if (first.images is None) != (last.images is None):
        raise InputError(f"Only one of {first.name} and {last.name} holds pictures.")
    if (first.target is None) != (last.target is None):
        raise InputError(f"Only one of {first.name} and {last.name} has labels.")
    if first.images is not None:  # Columns beside the pictures matter only if both sides have them.
        shared = first.table.columns.intersection(last.table.columns)
        samples[:] = [replace(sample, table=sample.table[shared]) for sample in samples]
    elif first.from_array and last.from_array and first.table.shape[1] != last.table.shape[1]:
        widths = [sample.table.shape[1] - (sample.target is not None) for sample in samples]
        raise InputError(f"{first.name} has {widths[0]} columns and {last.name} has {widths[-1]}.")


def _type_inputs(merged: Merged, categorical: set[str], options: ReadSettings) -> None:
    """Make every input column plain numbers or trimmed text."""
    inputs, typed = merged.inputs, {}
    for name, dtype in inputs.dtypes.items():
        if name in categorical:
            typed[name] = cells.as_text(inputs[name], options)
        elif dtype.kind in "fiu":
            if not isinstance(dtype, np.dtype):
                typed[name] = inputs[name].astype(float)
        elif cells.holds_dates(inputs[name]):
            dates = pd.to_datetime(inputs[name], errors="coerce", utc=True, format="mixed")
            typed[name] = (dates - pd.Timestamp(0, tz="UTC")).dt.total_seconds()
        else:
            typed[name] = cells.interpret(inputs[name], options, merged.locate)
        if name in typed and typed[name].dtype == object:
            typed[name] = one_spelling(merged, typed[name])
    merged.inputs = inputs = inputs.assign(**typed) if typed else inputs

    numeric = merged.numeric_columns
    infinite = np.isinf(inputs[numeric].to_numpy())
    if infinite.any():
        row, position = np.argwhere(infinite)[0]
        raise InputError(
            f"{merged.locate(row)}, column {numeric[position]!r}: the value is infinite. "
            "Replace it with a number, or leave the cell blank."
        )
    empty = inputs.columns[inputs.isna().to_numpy().all(0)]
    if len(empty):
        merged.left_out |= dict.fromkeys(empty, EMPTY)
        merged.inputs = inputs.drop(columns=empty)


def _labels(merged: Merged, column: pd.Series, options: ReadSettings) -> pd.Series:
    """Labels stay as given, but for outer spaces, and numbers that a file left as text."""
    if column.dtype.kind == "b" and not column.hasnans:
        return column.astype(bool)
    if cells.is_number(column):
        _complete(merged, column.where(np.isfinite(column.astype(float))), "label")
        return column.astype(getattr(column.dtype, "numpy_dtype", column.dtype))
    text = _complete(merged, cells.as_text(column, options), "label")
    named = name_key(column.name) in map(name_key, options.categorical)
    measured = text.nunique() > 20 and merged.images is None and not (named or merged.from_array)
    if measured and cells.is_number(numbers := cells.interpret(text, options, merged.locate)):
        return numbers
    plain = column.astype(object).infer_objects()
    return plain if cells.is_number(plain) else one_spelling(merged, text)


def _complete(merged: Merged, column: pd.Series, role: str) -> pd.Series:
    gaps = np.flatnonzero(column.isna())
    if len(gaps):
        raise InputError(
            f"{merged.locate(gaps[0])}, column {column.name!r}: the {role} is missing or infinite "
            f"({len(gaps):,} in all). Fill in or remove those rows."
        )
    return column
