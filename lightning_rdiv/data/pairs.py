"""Rows that have one id in both samples. A test swaps such a pair's sides, or leaves them."""

from dataclasses import replace

import numpy as np
import pandas as pd

from lightning_rdiv.errors import InputError
from lightning_rdiv.notices import Notice, warning
from lightning_rdiv.schema.ids import id_codes, respelt_ids
from lightning_rdiv.schema.merged import Merged
from lightning_rdiv.settings import CompareSettings


def pair_up(merged: Merged, settings: CompareSettings) -> Merged:
    """Make each pair a group, which is dealt and folded whole. Any other row is its own group."""
    if settings.id is None:
        return merged
    first, second = find_pairs(merged, settings)
    if not len(first):
        _refuse_respelt_ids(merged, settings.id, settings)
        text = f"No value of {settings.id!r} is in both samples, so no rows were paired."
        return replace(merged, notices=[*merged.notices, warning("no_pairs", text)])
    merged = replace(merged, notices=[*merged.notices, *_other_labels(merged, first, second)])
    if merged.groups is None:
        groups = np.arange(len(merged))
        groups[second] = first
        return replace(merged, groups=pd.factorize(groups)[0])
    if (apart := merged.groups[first] != merged.groups[second]).any():
        places = (merged.locate(int(rows[apart][0])) for rows in (first, second))
        raise InputError(
            f"Rows with one id must be in one group, and these are not: {' and '.join(places)}."
        )
    return merged


def find_pairs(merged: Merged, settings: CompareSettings) -> tuple[np.ndarray, np.ndarray]:
    """The places of the pairs' rows in the first sample, and in the second. A blank has no pair."""
    if settings.id is None:
        return np.empty(0, int), np.empty(0, int)
    codes = id_codes(merged.samples, settings.id, settings.read)
    repeated = (codes >= 0) & pd.Index(2 * codes + merged.side).duplicated()
    if repeated.any():
        raise InputError(
            f"{merged.locate(int(repeated.argmax()))} repeats an earlier row's {settings.id!r}, so "
            f"its pair cannot be told. If an id has several rows, use --group {settings.id!r}."
        )
    old, new = (np.flatnonzero((merged.side == side) & (codes >= 0)) for side in (0, 1))
    _, first, second = np.intersect1d(codes[old], codes[new], return_indices=True)
    return old[first], new[second]


def _refuse_respelt_ids(merged: Merged, column: str, settings: CompareSettings) -> None:
    """Unpaired, the same rows would hide nearly any change."""
    if alike := respelt_ids(merged.samples, column, settings.read):
        old, new = alike[-1]
        raise InputError(
            f"No value of {column!r} is in both samples, but {len(alike):,} differ only in case or "
            f"leading zeros, as {old!r} and {new!r} do. Spell them alike, or leave out --id."
        )


def _other_labels(merged: Merged, first: np.ndarray, second: np.ndarray) -> list[Notice]:
    if merged.labels is None:
        return []
    known = merged.labels.notna().to_numpy()
    both = known[first] & known[second]
    old, new = (merged.labels.to_numpy()[rows[both]] for rows in (first, second))
    # A log that went through float32 has other last digits.
    same = np.isclose(old, new, 1e-6, 0) if old.dtype.kind == "f" else old == new
    if same.all():
        return []
    text = (
        f"In {(~same).sum():,} of {len(same):,} pairs the two rows have different labels, so a "
        "change may come from the labels. Check that the ids name the same rows."
    )
    return [warning("pairs_with_other_labels", text)]
