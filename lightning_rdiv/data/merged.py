"""The samples as one checked table, before shuffling and encoding."""

from dataclasses import dataclass, field
from functools import cached_property
from pathlib import Path

import numpy as np
import pandas as pd

from lightning_rdiv.readers.sample import Sample


@dataclass
class Merged:
    """The first sample's rows, then the second's. `inputs` holds numbers and text, by column."""

    samples: list[Sample]
    given: pd.DataFrame  # every column as it was read, for models that do their own encoding
    inputs: pd.DataFrame
    images: np.ndarray | None = None
    labels: pd.Series | None = None
    groups: np.ndarray | None = None
    left_out: dict[str, str] = field(default_factory=dict)
    notices: list[str] = field(default_factory=list)

    def __len__(self) -> int:
        return len(self.given)

    @cached_property
    def side(self) -> np.ndarray:
        """Which sample each row is from."""
        return np.repeat(np.arange(len(self.samples)), [len(sample) for sample in self.samples])

    @cached_property
    def row_numbers(self) -> np.ndarray:
        return np.concatenate([sample.table.index.to_numpy() for sample in self.samples])

    @property
    def from_array(self) -> bool:
        return all(sample.from_array for sample in self.samples)

    @property
    def numeric_columns(self) -> list[str]:
        return [name for name, dtype in self.inputs.dtypes.items() if dtype.kind in "fiu"]

    @property
    def text_columns(self) -> list[str]:
        return [name for name, dtype in self.inputs.dtypes.items() if dtype.kind not in "fiu"]

    @cached_property
    def files(self) -> np.ndarray:
        """The file that holds each row: its own for a picture in a folder."""
        names = np.array([sample.name for sample in self.samples], dtype=object)[self.side]
        for side, sample in enumerate(self.samples):
            if isinstance(sample.images, list) and isinstance(sample.images[0], Path):
                names[self.side == side] = [str(path) for path in sample.images]
        return names

    def locate(self, position: int) -> str:
        return f"{self.files[position]}, row {self.row_numbers[position]}"
