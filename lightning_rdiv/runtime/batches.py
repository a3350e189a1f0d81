"""A loader for data in memory that slices a whole batch at a time."""

import math
from collections.abc import Callable, Iterator
from typing import Any

import torch
from torch import Tensor

from lightning_rdiv.runtime.seeding import derive


class Batches:
    """Shuffled batches of near-equal size, each shared out among the DDP processes.

    The order depends on the seed and the epoch alone, so a resumed fit repeats it exactly.
    """

    def __init__(
        self, take: Callable[[Tensor], Any], rows: int, batch_size: int, seed: int
    ) -> None:
        self.take, self.rows, self.batch_size, self.seed = take, rows, batch_size, seed
        self.epoch = 0
        self.rank, self.processes = 0, 1  # The engine sets these for a DDP fit.

    @property
    def sampler(self) -> "Batches":
        """Where Lightning looks for `set_epoch`."""
        return self

    def set_epoch(self, epoch: int) -> None:
        self.epoch = epoch

    def __len__(self) -> int:
        return math.ceil(self.rows / self.batch_size)

    def __iter__(self) -> Iterator[Any]:
        generator = torch.Generator().manual_seed(derive(self.seed, "order", self.epoch))
        for rows in torch.randperm(self.rows, generator=generator).tensor_split(len(self)):
            if len(rows) >= 2 * self.processes:
                rows = rows[self.rank :: self.processes]
            yield self.take(rows)
