"""The DataModule of merged rows, their folds, and their permuted pairs."""

from collections.abc import Iterator
from copy import copy
from typing import Any

import numpy as np
import pandas as pd
import pytorch_lightning as pl
import torch
from torch import Tensor

from lightning_rdiv.data.encoding import Layout, encode_labels, encode_table
from lightning_rdiv.data.merged import Merged
from lightning_rdiv.errors import InputError
from lightning_rdiv.runtime.batches import Batches
from lightning_rdiv.runtime.seeding import derive, stream
from lightning_rdiv.stats.deals import Deals

Rows = Tensor | slice


class MergedDataModule(pl.LightningDataModule):
    """Shuffled, encoded rows, kept on the device. A batch is `x`, or `(x, y)` with labels.

    It has no column for the side of a row, so that a fit cannot come to depend on it.
    """

    def __init__(
        self,
        x: Tensor,
        y: Tensor | None = None,
        classes: np.ndarray | None = None,
        layout: Layout | None = None,
        seed: int = 0,
    ) -> None:
        super().__init__()
        self.x, self.y, self.classes, self.seed = x, y, classes, seed
        self.layout = layout or Layout.plain(x.shape[1])
        self.batch_size = 128
        self.groups: Tensor | None = None
        self.source: Merged | None = None
        self.row_ids = torch.arange(len(x), device=x.device)  # a subset's places in the whole
        self.target: str | None = None  # the name of the labels
        self.table: pd.DataFrame | None = None  # the columns in their own units and categories
        self.positions = torch.arange(len(x), device=x.device)  # of each row in `source`

    @classmethod
    def encode(
        cls, merged: Merged, seed: int, device: torch.device, classify: bool, scale: bool = True
    ) -> "MergedDataModule":
        """Shuffle, then encode. With `scale` off, numbers stay as they were given."""
        order = stream(seed, "shuffle").permutation(len(merged))
        if merged.images is None:
            x, layout = encode_table(merged, order, scale)
        else:
            x, layout = torch.from_numpy(merged.images[order]), None
        y = classes = None
        if merged.labels is not None:
            y, classes = encode_labels(merged.labels, order, classify, centre=scale)
        data = cls(x.to(device), y if y is None else y.to(device), classes, layout, seed)
        data.source, data.positions = merged, torch.as_tensor(order, device=device)
        data.target = None if merged.labels is None else str(merged.labels.name)
        if merged.images is None:
            kinds = dict.fromkeys(merged.text_columns, "category")
            data.table = merged.inputs.iloc[order].reset_index(drop=True).astype(kinds)
        if merged.groups is not None:
            data.groups = torch.as_tensor(merged.groups[order], device=device)
        return data

    def __len__(self) -> int:
        return len(self.x)

    @property
    def holds_images(self) -> bool:
        return self.x.ndim == 4

    def inputs(self, rows: Rows = slice(None)) -> Tensor:
        """Float inputs. Pictures are stored as uint8 where they came so, and scaled to 0-1 here."""
        x = self.x[rows]
        return x / 255 if x.dtype == torch.uint8 else x

    def batch(self, rows: Rows) -> Any:
        return self.inputs(rows) if self.y is None else (self.inputs(rows), self.y[rows])

    def train_dataloader(self) -> Batches:
        return Batches(self.batch, len(self), self.batch_size, self.seed)

    def subset(self, rows: Rows, *purpose: object) -> "MergedDataModule":
        """Some of the rows, with a seed of their own for `purpose`."""
        part = copy(self)
        part.x, part.positions, part.seed = (
            self.x[rows],
            self.positions[rows],
            derive(self.seed, *purpose),
        )
        part.row_ids = self.row_ids[rows]
        part.y = None if self.y is None else self.y[rows]
        part.groups = None if self.groups is None else self.groups[rows]
        return part

    def with_inputs(self, x: Tensor) -> "MergedDataModule":
        """The same rows, described by other features."""
        other = copy(self)
        other.x, other.layout = x, Layout.plain(x.shape[1])
        return other

    def as_given(self) -> "MergedDataModule":
        """The same rows with numbers, labels included, as the user gave them."""
        other, order = copy(self), self.positions.cpu().numpy()
        if self.source is not None and not self.holds_images:
            other.x = encode_table(self.source, order, scale=False)[0].to(self.x.device)
        labels = None if self.source is None else self.source.labels
        if labels is not None and labels.dtype.kind in "fiu":
            y = torch.as_tensor(labels.to_numpy(np.float64)[order], device=self.x.device)
            other.y, other.classes = y.float() if self.classes is None else y.long(), None
        return other

    def folds(self, count: int) -> Iterator[tuple["MergedDataModule", Tensor]]:
        """Each fold's training data, and the rows held out from it. Groups stay whole."""
        if self.groups is None:
            rank = torch.arange(len(self), device=self.x.device)
            if self.classes is not None and self.y is not None:  # Spread each class evenly.
                rank = self.y.argsort(stable=True).argsort()
        else:
            distinct, group = self.groups.unique(return_inverse=True)
            rank = torch.as_tensor(stream(self.seed, "folds").permutation(len(distinct))).to(group)[
                group
            ]
        count = min(count, int(rank.max()) + 1)
        if count < 2:
            raise InputError("Out-of-fold scoring needs at least two groups.")
        for fold in range(count):
            held_out = rank % count == fold
            yield self.subset(~held_out, "fold", fold), held_out.nonzero()[:, 0]

    def permuted_pairs(self, deals: Deals) -> Iterator[tuple[Tensor, Tensor]]:
        """The rows of p and of q for each deal, the observed pair first."""
        for index in range(len(deals)):
            in_q = deals.masks(slice(index, index + 1))[0]
            yield (~in_q).nonzero()[:, 0], in_q.nonzero()[:, 0]
