"""Turns whatever the user passes into a `Sample`."""

import os
import zipfile
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
import scipy.sparse
import torch
from PIL import Image
from torch.utils.data import Dataset, IterableDataset

from lightning_rdiv import limits
from lightning_rdiv.errors import InputError, first_line, listing, unknown
from lightning_rdiv.readers import tables
from lightning_rdiv.readers.images import channels_first, lift_image_column, read_image_folder
from lightning_rdiv.readers.sample import LABEL, Sample, name_key
from lightning_rdiv.settings import ReadSettings


def read_sample(source: Any, name: str, options: ReadSettings) -> Sample:
    """Read an array, tensor, DataFrame, path, Dataset, or a pair of one of those and its labels."""
    if isinstance(source, Sample):
        return source
    if isinstance(source, Dataset):
        source = _gather(source, name)
    if isinstance(source, tuple) and len(source) == 2:
        return _with_labels(read_sample(source[0], name, options), source[1])
    if isinstance(source, str | os.PathLike):
        sample = _read_path(Path(source).expanduser(), options)
    elif isinstance(source, pd.DataFrame | pd.Series):
        table = pd.DataFrame(source).reset_index(drop=True)
        sample = Sample(name, table, from_array=isinstance(table.columns, pd.RangeIndex))
    else:
        sample = _from_array(_as_array(source, name), name)
    if not len(sample):
        raise InputError(f"{sample.name} has no rows.")
    limits.require_within(sample.name, sample.table.shape[1], limits.MAX_COLUMNS, "columns")
    limits.require_within(sample.name, sample.table.size, limits.MAX_CELLS, "cells")
    sample.table = sample.table.set_axis([str(column) for column in sample.table.columns], axis=1)
    repeated = sample.table.columns[sample.table.columns.duplicated()]
    if len(repeated):
        raise InputError(f"{sample.name} has more than one column named {listing(repeated)}.")
    if sample.images is None and not sample.from_array:
        lift_image_column(sample)
    return sample


def find_column(table: pd.DataFrame, name: object) -> str | None:
    if str(name) in table.columns:
        return str(name)
    return next((column for column in table.columns if name_key(column) == name_key(name)), None)


def split_sample(sample: Sample, by: str) -> tuple[Sample, Sample]:
    """Two samples from one table. `by` is `column`, or `column=first,second` to pick two values."""
    name, _, picked = (by, "", "") if find_column(sample.table, by) else by.partition("=")
    column = find_column(sample.table, name)
    if column is None:
        raise unknown("column", name, sample.table.columns)
    present = sample.table[column].dropna().drop_duplicates().sort_values()
    values = list(dict.fromkeys(present.astype(str).str.strip()))
    chosen = [value.strip() for value in picked.split(",")] if picked else values
    if len(set(chosen)) != 2 or len(chosen) != 2:
        raise InputError(
            f"Splitting takes two values, and {column!r} has {listing(values)}. "
            f"Pick two with --split-by {column}=FIRST,SECOND."
        )
    text = sample.table[column].astype(str).str.strip()
    sides = []
    for value in chosen:
        if value not in values:
            raise unknown(f"value of {column}", value, values)
        side = sample.take(np.flatnonzero(text == value), f"{sample.name} [{column} = {value}]")
        side.table = side.table.drop(columns=column)
        sides.append(side)
    if blank := int(sample.table[column].isna().sum()):
        sides[0].notices.append(f"Left out {blank:,} rows that have no {column!r}.")
    return sides[0], sides[1]


def dataset_items(dataset: Any) -> Iterator[tuple[Any, ...]]:
    """A Dataset's rows as `(x,)` or `(x, y)`."""
    streamed = isinstance(dataset, IterableDataset)
    for item in dataset if streamed else (dataset[i] for i in range(len(dataset))):
        parts = tuple(item[:2]) if isinstance(item, tuple | list) else (item,)
        if isinstance(parts[0], dict):
            raise InputError("A Dataset must yield x or (x, y), not a dictionary.")
        yield (np.array(parts[0]), *parts[1:]) if isinstance(parts[0], Image.Image) else parts


def _gather(dataset: Dataset[Any], name: str) -> Any:
    rows: list[tuple[np.ndarray, ...]] = []
    for item in dataset_items(dataset):
        rows.append(tuple(_as_array(part, name) for part in item))
        count = len(dataset) if hasattr(dataset, "__len__") else len(rows)
        limit = limits.MAX_PIXEL_VALUES // rows[0][0].itemsize
        limits.require_within(name, count * rows[0][0].size, limit, "values")
    if not rows:
        raise InputError(f"{name} has no rows.")
    columns = tuple(_as_array(column, name) for column in zip(*rows, strict=True))
    return columns if len(columns) == 2 else columns[0]


def _as_array(values: Any, name: str) -> np.ndarray:
    if isinstance(values, torch.Tensor):
        values = values.detach().cpu()
        return (values.float() if values.dtype == torch.bfloat16 else values).numpy()
    if scipy.sparse.issparse(values):
        limits.require_within(name, values.shape[0] * values.shape[1], limits.MAX_CELLS, "cells")
        return values.toarray()
    if isinstance(values, np.ma.MaskedArray):
        return np.ma.filled(values.astype(float), np.nan)
    try:
        return np.asarray(values)
    except ValueError as error:
        raise InputError(f"The rows of {name} differ in shape.") from error


def _from_array(values: np.ndarray, name: str) -> Sample:
    if values.ndim not in (1, 2, 3, 4) or values.dtype.kind == "c":
        raise InputError(
            f"{name} must be a table or pictures of real numbers, with one row each along the "
            f"first axis. It has shape {values.shape} and type {values.dtype}."
        )
    if values.ndim <= 2:
        return Sample(name, pd.DataFrame(values, copy=False), from_array=values.dtype.names is None)
    limits.require_within(name, values.size, limits.MAX_PIXEL_VALUES, "pixel values")
    table = pd.DataFrame(index=pd.RangeIndex(len(values)))
    return Sample(name, table, channels_first(values, name), from_array=True)


def _with_labels(sample: Sample, labels: Any) -> Sample:
    values = _as_array(labels, f"the labels of {sample.name}")
    values = values[:, 0] if values.ndim == 2 and values.shape[1] == 1 else values
    if values.shape != (len(sample),):
        raise InputError(
            f"{sample.name} has {len(sample):,} rows, so it needs that many labels, one each. "
            f"The labels have shape {values.shape}."
        )
    target = LABEL
    while find_column(sample.table, target):
        target += "_"
    sample.table, sample.target = sample.table.assign(**{target: values}), target
    return sample


def _read_arrays(path: Path, options: ReadSettings) -> Sample:
    loaded = np.load(path, mmap_mode="r", allow_pickle=False)
    if isinstance(loaded, np.ndarray):
        return _from_array(loaded, str(path))
    with loaded:
        size = sum(entry.file_size for entry in loaded.zip.infolist())
        limits.require_within(str(path), size, limits.MAX_FILE_BYTES, "bytes unpacked")
        keys = {key.lower(): key for key in loaded.files}
        if len(keys) != 1 and "x" not in keys:
            raise InputError(
                f"{path} holds {listing(loaded.files)}. Name the inputs x, any labels y."
            )
        pair = "x" in keys and "y" in keys
        x = loaded[keys.get("x", loaded.files[0])]
        return read_sample((x, loaded[keys["y"]]) if pair else x, str(path), options)


_READERS = {
    ".json": tables.read_json_lines,
    ".jsonl": tables.read_json_lines,
    ".ndjson": tables.read_json_lines,
    ".npy": _read_arrays,
    ".npz": _read_arrays,
    ".parquet": tables.read_parquet,
    ".pq": tables.read_parquet,
    ".xlsm": tables.read_workbook,
    ".xlsx": tables.read_workbook,
}
_UNSUPPORTED = {".bz2", ".feather", ".h5", ".ods", ".pickle", ".pkl", ".pt", ".xls", ".xz", ".zip"}


def _read_path(path: Path, options: ReadSettings) -> Sample:
    if path.is_dir():
        return read_image_folder(path)
    if not path.is_file():
        raise InputError(f"There is no file or folder {path}.")
    if not path.stat().st_size:
        raise InputError(f"{path} is empty: it has no rows.")
    limits.require_within(str(path), path.stat().st_size, limits.MAX_FILE_BYTES, "bytes")
    suffix = Path(path.name.lower().removesuffix(".gz")).suffix
    if suffix in _UNSUPPORTED:
        raise InputError(f"{path}: {suffix} files are not read. Save it as CSV, Parquet or .xlsx.")
    try:
        sample = _READERS.get(suffix, tables.read_delimited)(path, options)
    except InputError:
        raise
    except (OSError, ValueError, KeyError, EOFError, zipfile.BadZipFile) as error:
        raise InputError(f"Cannot read {path}: {first_line(error)}") from error
    if options.footer and sample.images is None:
        sample.table = sample.table.iloc[: -options.footer]
    return sample
