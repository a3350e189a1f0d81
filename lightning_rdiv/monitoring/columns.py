"""Gives later rows the reference's roles. A column that no longer fits is a flaw, not an error."""

from collections.abc import Iterator
from dataclasses import dataclass, field, replace

import numpy as np
import pandas as pd

from lightning_rdiv.errors import InputError
from lightning_rdiv.readers.images import merge_images
from lightning_rdiv.readers.sample import Sample, name_key
from lightning_rdiv.schema import converting
from lightning_rdiv.schema.cells import Cells
from lightning_rdiv.schema.dates import holds_dates
from lightning_rdiv.schema.labels import as_labels
from lightning_rdiv.schema.merged import Merged
from lightning_rdiv.schema.pictures import take_pictures
from lightning_rdiv.schema.pooling import Pool
from lightning_rdiv.schema.roles import INPUTS, Role, Schema
from lightning_rdiv.schema.vectors import as_vectors
from lightning_rdiv.settings import ReadSettings

LEAST_ROWS = 20  # Fewer could all be blank by chance.


@dataclass
class Batch:
    merged: Merged
    absent: set[str] = field(default_factory=set)
    blank: dict[str, np.ndarray] = field(default_factory=dict)  # masks of rows
    odd: dict[str, np.ndarray] = field(default_factory=dict)  # where cells are of another type
    extra: dict[str, np.ndarray] = field(default_factory=dict)  # where new columns are filled

    def part(self, rows: np.ndarray) -> Merged:
        """Some rows, with their cells as given."""
        whole, sample = self.merged, self.merged.samples[0]
        logged = None if whole.predictions is None else whole.predictions.iloc[rows]
        return Merged(
            [sample.take(rows, sample.name)], **vars(whole.take(rows)), predictions=logged
        )


@dataclass
class Columns:
    roles: dict[str, str]
    task: str | None
    reasons: dict[str, str]  # why some were left out
    shapes: dict[str, list[int]]  # of a vector, or of a picture
    units: dict[str, str]
    filled: list[str] = field(default_factory=list)  # those that the reference seldom leaves blank
    worded: list[str] = field(default_factory=list)  # categories that are not numbers

    @classmethod
    def of(cls, merged: Merged) -> "Columns":
        schema = merged.schema
        shapes = {name: list(block.shape[1:]) for name, block in merged.all_blocks.items()}
        units = {name: column.unit for name, column in schema.columns.items() if column.unit}
        units |= {n: "dates" for n, c in schema.columns.items() if c.reason.startswith("dates")}
        worded = [
            name
            for name in schema.named(Role.CATEGORY)
            if pd.to_numeric(merged.inputs[name].cat.categories, errors="coerce").isna().all()
            and not merged.inputs[name].cat.categories.isin(["False", "True"]).all()
        ]
        return cls(dict(schema), schema.task, schema.left_out, shapes, units, worded=worded)

    @property
    def schema(self) -> Schema:
        columns = Schema.of({"columns": self.roles}).columns
        for name, reason in self.reasons.items():
            columns[name] = replace(columns[name], reason=reason)
        return Schema(columns, self.task)

    def conform(self, sample: Sample, options: ReadSettings) -> Batch:
        schema = self.schema
        sample = self._renamed(sample)
        if pictures := schema.named(Role.PICTURE):
            declared = Schema({name: schema.columns[name] for name in pictures})
            (sample,), *_ = take_pictures([sample], declared)
        pool, merged = Pool([sample], options), Merged([sample], schema, pd.DataFrame())
        batch, inputs, logged = Batch(merged, set(schema) - {*sample.table, *pictures}), {}, {}
        for name in schema.named(*INPUTS, Role.TARGET, Role.PREDICTION):
            cells = pool.cells(name)
            match schema[name]:
                case Role.NUMBER:
                    values = inputs[name] = self._numbers(cells, batch)
                case Role.CATEGORY:
                    values = inputs[name] = self._categories(cells, batch)
                case Role.TEXT:
                    values = merged.blocks[name] = converting.as_texts(cells)
                case Role.VECTOR:
                    merged.blocks[name] = self._vectors(cells, batch)
                    values = merged.blocks[name][:, 0]
                case Role.PICTURE:
                    merged.images = self._pictures(sample, name, batch)
                    continue
                case Role.PREDICTION:
                    values = logged[name] = as_labels(cells, False, [])
                case _:
                    merged.labels = as_labels(cells, name in options.categorical, [])
                    continue
            batch.blank[name] = np.asarray(pd.isna(values))
        merged.inputs = pd.DataFrame(inputs, pd.RangeIndex(len(sample)))
        merged.predictions = pd.DataFrame(logged) if logged else None
        known = set(schema) - set(schema.named(Role.AUTO))  # Those were empty in the reference.
        for name in sample.table.columns.difference(list(known), sort=False):
            column = sample.table[name]
            batch.extra[name] = (column.notna() & (column.astype(str) != "")).to_numpy(bool)
        return batch

    def flaws(self, batch: Batch, rows: np.ndarray) -> dict[str, str]:
        """For each column that is not as in the reference, a sentence."""
        return dict(self._flaws(batch, rows))

    def _flaws(self, batch: Batch, rows: np.ndarray) -> Iterator[tuple[str, str]]:
        for name, blank in batch.blank.items():
            odd = batch.odd[name][rows] if name in batch.odd else np.zeros(len(rows), bool)
            present = (odd | ~blank[rows]).sum()
            if name in batch.absent:
                yield name, f"The column {name!r} has vanished."
            elif odd.sum() > present / 2 and odd.sum() > 1:
                held = {"number": "numbers", "category": "words"}.get(self.roles[name], "vectors")
                held += f" of {self.shapes[name][0]} numbers" if name in self.shapes else ""
                held += f" in {self.units[name]}" if name in self.units else ""
                yield name, f"The column {name!r} has changed type: it no longer holds {held}."
            elif not present and name in self.filled and len(rows) >= LEAST_ROWS:
                yield name, f"The column {name!r} has vanished: it is blank in every row."
        for name, filled in batch.extra.items():
            if filled[rows].any():
                yield name, f"The column {name!r} has appeared."

    def _renamed(self, sample: Sample) -> Sample:
        """Names match whatever their case and outer spaces."""
        lacking = {name_key(name): name for name in self.roles if name not in sample.table}
        names = [
            name if name in self.roles else lacking.pop(name_key(name), name)
            for name in sample.table.columns
        ]
        return replace(sample, table=sample.table.set_axis(names, axis=1))

    def _numbers(self, cells: Cells, batch: Batch) -> np.ndarray:
        numbers = cells.numbers
        if numbers.odd.any() and self.units.get(cells.name) == "dates" and holds_dates(cells):
            return converting.as_numbers(cells)
        odd = numbers.odd | np.isinf(numbers.values)
        if numbers.named_units - {self.units.get(cells.name)} and not numbers.boolean:
            odd = odd | cells.parts[0].astype(str).str.contains(r"[^-+\d.,eE\s]").to_numpy(bool)
            odd &= cells.text.codes >= 0
        batch.odd[cells.name] = odd
        return np.where(odd, np.nan, numbers.values)

    def _categories(self, cells: Cells, batch: Batch) -> pd.Categorical:
        values = converting.as_categories(cells, [])
        if cells.name in self.worded:
            numeric = pd.to_numeric(values.categories, errors="coerce").notna()
            batch.odd[cells.name] = np.append(numeric, False)[values.codes]
        return values

    def _vectors(self, cells: Cells, batch: Batch) -> np.ndarray:
        width, column = self.shapes[cells.name][0], cells.parts[0]
        vectors = np.full((len(cells), width), np.nan)
        lengths = column.map(lambda cell: np.size(cell) if np.ndim(cell) else 0).to_numpy(int)
        fitting = np.isin(lengths, (0, width))
        try:
            read = as_vectors(replace(cells, parts=[column.where(fitting)]))
        except InputError:
            read = vectors[:, :0]
        if read.shape[1] == width:
            vectors = np.where(np.isinf(read), np.nan, read)
        batch.odd[cells.name] = column.notna().to_numpy() & np.isnan(vectors).all(1)
        return vectors

    def _pictures(self, sample: Sample, name: str, batch: Batch) -> np.ndarray:
        if sample.images is None:
            batch.absent.add(name)
            batch.blank[name] = np.ones(len(sample), bool)
            return np.zeros((len(sample), *self.shapes[name]), np.uint8)
        return merge_images([sample], max(self.shapes[name][1:]))
