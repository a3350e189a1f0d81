"""What a view is. Views are read a batch of deals at a time, so memory does not grow with them."""

from collections.abc import Callable, Iterable
from dataclasses import dataclass
from typing import Generic, TypeVar

import torch
from torch import Tensor

from lightning_rdiv.stats.deals import Deals

BATCH = 1024  # The default number of deals is one batch.

T = TypeVar("T")
Statistic = Callable[[Deals], Tensor]
"""Values for some of the deals, which run along the last axis. Larger is more extreme."""


@dataclass(frozen=True)
class View:
    statistic: Statistic
    typicality: Callable[[], Tensor]
    """Each row's position along the observed gap: high is typical of q."""


Views = dict[str, View]


class PerBatch(Generic[T]):
    """Keeps a function's result for the latest batch of deals, which several views then read."""

    def __init__(self, compute: Callable[[Deals], T]) -> None:
        self.compute = compute
        self.latest: tuple[Deals, T] | None = None

    def __call__(self, deals: Deals) -> T:
        if self.latest is None or self.latest[0] is not deals:
            self.latest = deals, self.compute(deals)
        return self.latest[1]


def first_batch(deals: Deals) -> Deals:
    """The batch that starts with the observed deal."""
    return next(deals.batches(BATCH))


def read(statistics: Iterable[Statistic], deals: Deals) -> Tensor:
    """`(statistics, deals)`."""
    each = list(statistics)
    batches = deals.batches(BATCH)
    return torch.cat([torch.stack([one(batch) for one in each]) for batch in batches], 1)
