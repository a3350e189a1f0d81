"""Merges samples: settles each column's role, converts its cells, and refuses what is unusable."""

from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field, replace
from itertools import pairwise
from typing import Any

import numpy as np
import pandas as pd

from lightning_rdiv.errors import InputError
from lightning_rdiv.notices import Minor
from lightning_rdiv.readers.images import merge_images
from lightning_rdiv.readers.sample import Sample
from lightning_rdiv.schema import converting, precision
from lightning_rdiv.schema.cells import Cells
from lightning_rdiv.schema.declared import declared_roles, only_one, spelt_as_in
from lightning_rdiv.schema.guessing import EMPTY, guess, guess_task
from lightning_rdiv.schema.identity import IDENTIFIER, ROW_NUMBER
from lightning_rdiv.schema.labels import as_groups, as_labels
from lightning_rdiv.schema.matching import match_columns
from lightning_rdiv.schema.merged import Merged, Origins
from lightning_rdiv.schema.roles import INPUTS, LEFT_OUT, Column, Role, Schema
from lightning_rdiv.schema.rows import refuse_total_row, without_blank_rows
from lightning_rdiv.schema.vectors import as_vectors
from lightning_rdiv.settings import DataSettings

BESIDE_PICTURES = Column(Role.IGNORE, "beside the pictures")
LISTED_PROBLEMS = 30


def merge(
    samples: list[Sample],
    settings: DataSettings,
    *,
    verbatim: bool = False,
    label_gaps: bool = False,
    label_as_input: bool = False,
    need_inputs: bool = True,
) -> Merged:
    """`verbatim` keeps categories as they are spelt. `label_gaps` lets rows lack a label."""
    samples = [_tidy(sample) for sample in samples]
    if not label_gaps and len({sample.target is None for sample in samples}) > 1:
        raise InputError(f"Only one of {samples[0].name} and {samples[-1].name} has labels.")
    declared = declared_roles(samples, settings)
    optional = declared.named(Role.IGNORE, Role.ID, Role.DATE, *([Role.TARGET] * label_gaps))
    samples = match_columns(samples, optional)
    merger = Merger(samples, settings, verbatim)
    merged = merger.merge(declared, label_as_input)
    if merged.labels is not None and not label_gaps:
        cells = merger.cells(str(merged.labels.name))
        converting.require_complete(merged.labels.isna().to_numpy(), cells, "label")
    for side, sample in enumerate(samples):
        if not sample.from_array and sample.images is None:
            numbers = merged.inputs.iloc[merger.spans[side]][merged.numeric_columns]
            refuse_total_row(sample, numbers.to_numpy(float))
    if need_inputs:
        _require_inputs(merged)
    return merged


@dataclass
class Merger:
    """Goes through the columns, and gathers their values, notices and problems."""

    samples: list[Sample]
    settings: DataSettings
    verbatim: bool
    columns: dict[str, Column] = field(default_factory=dict)
    values: dict[str, Any] = field(default_factory=dict)
    problems: list[str] = field(default_factory=list)

    def __post_init__(self) -> None:
        self.origins = Origins(self.samples)
        self.notices = [notice for sample in self.samples for notice in sample.notices]
        self.names = self.samples[0].table.columns
        for sample in self.samples[1:]:
            self.names = self.names.union(sample.table.columns, sort=False)
        ends = np.cumsum([0, *map(len, self.samples)])
        self.spans = [slice(start, stop) for start, stop in pairwise(ends)]

    def cells(self, name: str) -> Cells:
        parts = [
            sample.table[name] if name in sample.table else pd.Series(np.nan, sample.table.index)
            for sample in self.samples
        ]
        from_text = any(sample.from_text for sample in self.samples)
        return Cells(name, parts, self.settings.read, from_text, self.origins.locate)

    def merge(self, declared: Schema, label_as_input: bool) -> Merged:
        pictures = declared.named(Role.PICTURE) if self.samples[0].images is not None else []
        declared = replace(
            declared, columns={n: c for n, c in declared.columns.items() if n not in pictures}
        )
        spelt = spelt_as_in(self.names, list(declared))
        roles = Schema(dict(zip(spelt, declared.columns.values(), strict=True)), declared.task)
        target, group = only_one(roles, Role.TARGET), only_one(roles, Role.GROUP)
        kept = set(spelt_as_in(self.names, self.settings.keep))
        if label_as_input and target is not None:
            kept.add(target)
            roles.columns.pop(target)
            target = None

        plain = self._array_columns(roles)
        for name in self.names.difference(plain, sort=False):
            with self._noting_problems():
                self._settle(name, roles.columns.get(name), name in kept, roles.task)
        numbers = self._numbers(plain)
        if self.problems:
            raise InputError(_summary(self.problems))

        schema = Schema({name: self.columns[name] for name in self.names})
        categories = {name: self.values[name] for name in schema.named(Role.CATEGORY)}
        inputs = pd.concat([numbers, pd.DataFrame(categories)], axis=1) if categories else numbers
        merged = Merged(self.samples, schema, inputs, notices=self.notices)
        merged.blocks = {name: self.values[name] for name in schema.named(Role.VECTOR, Role.TEXT)}
        if self.samples[0].images is not None:
            merged.images = merge_images(self.samples, self.settings.read.image_size)
        if target is not None:
            merged.labels = self.values[target]
            task = roles.task or guess_task(merged.labels, merged.images is not None)
            merged.schema = replace(schema, task=task)
        if group is not None:
            merged.groups = self.values[group]
        if predictions := roles.named(Role.PREDICTION):
            merged.predictions = pd.DataFrame({name: self.values[name] for name in predictions})
        return merged

    def _array_columns(self, roles: Schema) -> pd.Index:
        """An array's columns are numbers without a guess, and are converted all at once."""
        if not all(sample.from_array for sample in self.samples) or self.settings.read.missing:
            return self.names[:0]
        names = self.names.difference(list(roles), sort=False)
        for sample in self.samples:
            dtypes = sample.table.dtypes.reindex(names)
            names = names[[isinstance(t, np.dtype) and t.kind in "fiub" for t in dtypes]]
        return names

    def _settle(self, name: str, declared: Column | None, keep: bool, task: str | None) -> None:
        cells, column = self.cells(name), declared
        cells.verbatim = self.verbatim and (column is None or column.role != Role.TARGET)
        if column is None or column.role == Role.AUTO:
            column = self._guess(cells, keep)
        self.columns[name] = column
        match column.role:
            case Role.NUMBER:
                self.values[name] = converting.as_numbers(cells)
                unit = next(iter(cells.numbers.named_units), "")
                self.columns[name] = replace(column, unit=unit)
            case Role.CATEGORY:
                self.values[name] = converting.as_categories(cells, self.notices)
            case Role.TEXT:
                self.values[name] = converting.as_texts(cells)
            case Role.VECTOR:
                self.values[name] = vectors = converting.require_finite(as_vectors(cells), cells)
                precision.even_out(vectors, [precision.SINGLE] * vectors.shape[1], self.spans)
            case Role.TARGET | Role.PREDICTION:
                classes = name in spelt_as_in(self.names, self.settings.read.categorical)
                self.values[name] = as_labels(cells, classes, self.notices)
            case Role.GROUP:
                self.values[name] = as_groups(cells)
            case Role.PICTURE:
                raise InputError(f"Column {name!r} does not hold encoded pictures.")

    def _guess(self, cells: Cells, keep: bool) -> Column:
        if self.samples[0].images is not None:
            return BESIDE_PICTURES
        from_array = all(sample.from_array for sample in self.samples)
        column = guess(cells, keep or from_array, self.notices)
        if column.role in LEFT_OUT and column != EMPTY:
            notice = f"Left out {cells.name!r}: it looks like {column.reason}. "
            notice += f"--keep {cells.name!r} keeps it."
            routine = column in (ROW_NUMBER, IDENTIFIER)
            self.notices.append(Minor(notice) if routine else notice)
        return column

    def _numbers(self, plain: pd.Index) -> pd.DataFrame:
        """All columns of numbers as one block, at one precision for all the samples."""
        self.columns |= dict.fromkeys(plain, Column(Role.NUMBER))
        names = pd.Index(
            [n for n in self.names if n in plain or self._converted_number(n)], dtype=str
        )
        block = np.empty((self.spans[-1].stop, len(names)), order="F")
        whole = names.get_indexer(plain) if len(plain) < len(names) else slice(None)
        for sample, span in zip(self.samples, self.spans, strict=True):
            block[span, whole] = sample.table[plain].to_numpy()
        for name in names.difference(plain):
            block[:, names.get_loc(name)] = self.values.pop(name)
        infinite = np.isinf(block)
        for place in np.flatnonzero(infinite.any(0)):
            row = int(infinite[:, place].argmax())
            self.problems.append(str(converting.infinite_value(self.cells(names[place]), row)))
        dtypes = zip(*(s.table.dtypes.reindex(names).dropna() for s in self.samples), strict=False)
        precision.even_out(block, [precision.stored_bits(each) for each in dtypes], self.spans)
        numbers = pd.DataFrame(block, columns=names, copy=False)
        empty = [name for name in names[np.isnan(block).all(0)] if name in plain]
        self.columns |= dict.fromkeys(empty, EMPTY)
        return numbers.drop(columns=empty) if empty else numbers

    def _converted_number(self, name: str) -> bool:
        return name in self.values and self.columns[name].role == Role.NUMBER

    @contextmanager
    def _noting_problems(self) -> Iterator[None]:
        try:
            yield
        except InputError as error:
            self.problems.append(str(error))


def _tidy(sample: Sample) -> Sample:
    if not sample.from_array and sample.images is None:
        sample = without_blank_rows(sample)
    if len(sample) < 2:
        count = "only one row" if len(sample) else "no rows"
        raise InputError(f"{sample.name} has {count}. At least two are needed.")
    return sample


def _summary(problems: list[str]) -> str:
    if len(problems) == 1:
        return problems[0]
    lines = [f"{len(problems)} columns cannot be used as they are:"]
    lines += [f"- {problem}" for problem in problems[:LISTED_PROBLEMS]]
    return "\n".join(lines + ["- and more."] * (len(problems) > LISTED_PROBLEMS))


def _require_inputs(merged: Merged) -> None:
    if merged.images is None and not merged.schema.named(*INPUTS, Role.PREDICTION):
        why = "; ".join(f"{name!r} is {reason}" for name, reason in merged.left_out.items())
        raise InputError(f"There is no usable column{f': {why}. --keep keeps one' if why else ''}.")
