"""Encodes all the columns of a table, each by its role."""

import json
import os
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, Self

import numpy as np

from lightning_rdiv import limits
from lightning_rdiv.data.encoders.base import Encoder
from lightning_rdiv.data.encoders.categories import CategoryEncoder
from lightning_rdiv.data.encoders.numbers import NumberEncoder, VectorEncoder
from lightning_rdiv.data.encoders.text import TextEncoder
from lightning_rdiv.errors import InputError, listing
from lightning_rdiv.runtime.files import write_atomically
from lightning_rdiv.schema.merged import TypedRows
from lightning_rdiv.schema.roles import Role

FORMAT = 1
BLOCK_ENCODERS: dict[Role, type[Encoder]] = {Role.VECTOR: VectorEncoder, Role.TEXT: TextEncoder}


@dataclass(frozen=True)
class Layout:
    """What the features are: `n_numeric` numbers, then 0/1 indicators of gaps and categories."""

    columns: list[str]
    column_of: list[int]  # for each feature, its place in `columns`
    levels: list[str]  # for each indicator, what it indicates
    n_numeric: int

    @classmethod
    def plain(cls, width: int) -> "Layout":
        return cls([str(i) for i in range(width)], list(range(width)), [], width)


@dataclass
class TableEncoder:
    """Features come in the order of the fields: numbers, blocks, gaps, categories."""

    numeric: list[str] = field(default_factory=list)
    numbers: NumberEncoder = field(default_factory=NumberEncoder)
    blocks: dict[str, Encoder] = field(default_factory=dict)  # vectors and texts
    with_gaps: list[int] = field(default_factory=list)  # places in `numeric`
    categories: dict[str, CategoryEncoder] = field(default_factory=dict)

    def fit(self, rows: TypedRows) -> Self:
        self.numeric = rows.numeric_columns
        values = rows.inputs[self.numeric].to_numpy(float)
        self.numbers = NumberEncoder().fit(values)
        self.with_gaps = np.flatnonzero(np.isnan(values).any(0)).tolist()
        self.blocks = {
            name: BLOCK_ENCODERS[rows.schema.columns[name].role]().fit(block)
            for name, block in rows.blocks.items()
        }
        self.categories = {
            name: CategoryEncoder().fit(rows.inputs[name].array)
            for name in rows.categorical_columns
        }
        return self

    def transform(self, rows: TypedRows) -> np.ndarray:
        layout = self.layout
        if lacking := set(layout.columns) - {*rows.inputs.columns, *rows.blocks}:
            raise InputError(f"These rows lack the column {listing(sorted(lacking))}.")
        cells = len(rows) * len(layout.column_of)
        limits.require_within("Encoded, the table", cells, limits.MAX_CELLS, "cells")
        values = rows.inputs[self.numeric].to_numpy(float)
        parts = [
            self.numbers.transform(values),
            *(encoder.transform(rows.blocks[name]) for name, encoder in self.blocks.items()),
            np.isnan(values[:, self.with_gaps]),
            *(coder.transform(rows.inputs[name].array) for name, coder in self.categories.items()),
        ]
        if parts[0].size == cells:
            return parts[0]
        return np.ascontiguousarray(np.concatenate(parts, axis=1, dtype=np.float32))

    @property
    def layout(self) -> Layout:
        column_of = list(range(len(self.numeric)))
        for place, block in enumerate(self.blocks.values(), len(self.numeric)):
            column_of += [place] * block.width
        n_numeric, levels = len(column_of), ["missing"] * len(self.with_gaps)
        column_of += self.with_gaps
        first = len(self.numeric) + len(self.blocks)
        for place, encoder in enumerate(self.categories.values(), first):
            column_of += [place] * encoder.width
            levels += encoder.levels
        return Layout([*self.numeric, *self.blocks, *self.categories], column_of, levels, n_numeric)

    def state(self) -> dict[str, Any]:
        """Plain values, ready for JSON."""
        return {
            "format_version": FORMAT,
            "numeric": self.numeric,
            "numbers": self.numbers.state(),
            "blocks": {name: encoder.state() for name, encoder in self.blocks.items()},
            "with_gaps": self.with_gaps,
            "categories": {name: encoder.state() for name, encoder in self.categories.items()},
        }

    @classmethod
    def from_state(cls, state: dict[str, Any]) -> Self:
        if state["format_version"] > FORMAT:
            raise InputError("These encoders are from a later release of lightning-rdiv. Upgrade.")
        return cls(
            state["numeric"],
            Encoder.from_state(state["numbers"]),
            {name: Encoder.from_state(own) for name, own in state["blocks"].items()},
            state["with_gaps"],
            {name: Encoder.from_state(own) for name, own in state["categories"].items()},
        )

    def save(self, path: str | os.PathLike[str]) -> None:
        write_atomically(Path(path), json.dumps(self.state()))

    @classmethod
    def load(cls, path: str | os.PathLike[str]) -> Self:
        return cls.from_state(json.loads(Path(path).read_bytes()))


def unscaled(rows: TypedRows) -> tuple[np.ndarray, Layout]:
    """Numbers and vectors as they are, for a network that does its own scaling."""
    if words := rows.schema.named(Role.CATEGORY, Role.TEXT):
        raise InputError(
            f"A trained torch model takes numbers, and {listing(words)} holds text. Encode it as "
            "the model expects, or leave it out with --ignore."
        )
    parts = [rows.inputs.to_numpy(float), *rows.blocks.values()]
    widths = [*[1] * rows.inputs.shape[1], *(block.shape[1] for block in rows.blocks.values())]
    column_of = np.repeat(np.arange(len(widths)), widths).tolist()
    layout = Layout([*rows.inputs.columns, *rows.blocks], column_of, [], len(column_of))
    return np.ascontiguousarray(np.concatenate(parts, axis=1, dtype=np.float32)), layout
