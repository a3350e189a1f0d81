"""Many small networks, trained as one. A step of one costs little more than the Trainer's own."""

from collections.abc import Callable, Iterator, Sequence
from copy import deepcopy
from itertools import chain
from typing import Any

import pytorch_lightning as pl
import torch
from torch import Tensor, nn
from torch.func import functional_call, vmap

STACK_CELLS = 2**20  # Values in one layer of a stack, to stay in a CPU's cache.


class Stack(pl.LightningModule):
    """Modules that differ in their tensors alone, which gain a leading axis here, as batches do.

    Each member learns what it would alone, if its optimizer treats every weight separately.
    """

    def __init__(self, members: Sequence[pl.LightningModule]) -> None:
        super().__init__()
        self.model = deepcopy(members[0])
        for stacked, *own in zip(_tensors(self.model), *map(_tensors, members), strict=True):
            stacked.data = torch.stack([tensor.detach() for tensor in own])

    def forward(self, function: Callable[..., Tensor], batch: Any) -> Tensor:
        return function(self.model, batch)

    def each(self, function: Callable[..., Tensor], batch: Any, shared: bool = False) -> Tensor:
        """`function(member, batch)` for all members. A `shared` batch has no leading axis."""

        def one(state: dict[str, Tensor], own: Any) -> Tensor:
            return functional_call(self, state, (function, own), tie_weights=False)

        # With the same random draws for all, a member's fit does not depend on its place.
        return vmap(one, (0, None if shared else 0), randomness="same")(self._state, batch)

    @property
    def _state(self) -> dict[str, Tensor]:
        return dict(chain(self.named_parameters(), self.named_buffers()))

    def training_step(self, batch: Any, batch_index: int) -> Tensor:
        return self.each(lambda model, own: model.training_step(own, batch_index), batch).sum()

    def on_fit_start(self) -> None:
        # Once glibc has freed one large block, it stops returning each step's memory to the system.
        torch.empty(4 * STACK_CELLS)

    def configure_optimizers(self) -> Any:
        return self.model.configure_optimizers()

    @torch.no_grad()
    def copy_to(self, members: Sequence[nn.Module]) -> None:
        for place, member in enumerate(members):
            for own, stacked in zip(_tensors(member), _tensors(self.model), strict=True):
                own.copy_(stacked[place])
            member.eval()


class PerceptronStack(Stack):
    """Spares vmap's cost, where the members' weights are all in linear layers.

    Their `training_step` must take leading axes, and sum its loss over them.
    """

    def __init__(self, members: Sequence[pl.LightningModule]) -> None:
        super().__init__(members)
        for parent in list(self.modules()):
            for name, layer in list(parent.named_children()):
                if isinstance(layer, nn.Linear):
                    parent.add_module(name, _StackedLinear(layer))

    def training_step(self, batch: Any, batch_index: int) -> Any:
        return self.model.training_step(batch, batch_index)


class _StackedLinear(nn.Module):
    def __init__(self, stacked: nn.Linear) -> None:
        super().__init__()
        self.weight, self.bias = stacked.weight, stacked.bias
        # Stored as the product reads it, or each gradient would have to be transposed.
        self.weight.data = self.weight.data.mT.contiguous().mT

    def forward(self, x: Tensor) -> Tensor:
        return torch.baddbmm(self.bias[:, None], x, self.weight.mT)


def _tensors(module: nn.Module) -> Iterator[Tensor]:
    return chain(module.parameters(), module.buffers())


def stack_size(cells: int, device: torch.device) -> int:
    """How many members to stack, if each has `cells` values in its widest layer."""
    return max(1, STACK_CELLS * (1 if device.type == "cpu" else 64) // cells)
