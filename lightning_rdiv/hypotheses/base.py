"""The base class of every hypothesis."""

import math
from dataclasses import dataclass
from typing import Any, Self

import pytorch_lightning as pl
import torch
from torch import Tensor
from torch.utils.data import DataLoader

from lightning_rdiv.data.module import MergedDataModule
from lightning_rdiv.errors import InputError, require_positive
from lightning_rdiv.runtime.engine import Engine

TARGET_STEPS = 300
MAX_FIT_ROWS = 200_000


@dataclass
class Scores:
    """What a fitted hypothesis says about each row."""

    losses: Tensor  # (rows,)
    predictions: Tensor | None = None  # (rows, classes) probabilities, or (rows, 1) values
    targets: Tensor | None = None  # (rows,) what `predictions` aim at: a column's index, or a value

    def residuals(self) -> Tensor | None:
        """The loss's gradient with respect to the model's last layer of outputs."""
        if self.predictions is None or self.targets is None:
            return None
        if self.targets.is_floating_point():
            return (self.predictions - self.targets[:, None]).float()
        hit = torch.zeros_like(self.predictions).scatter_(1, self.targets[:, None], 1)
        return (self.predictions - hit).float()


class Hypothesis(pl.LightningModule):
    """A model with one loss for each row. Subclasses need only define `risk`.

    `epochs` and `batch_size` left as `None` are chosen from the number of rows.
    """

    convolutional = False
    constructor_arguments: tuple[tuple[Any, ...], dict[str, Any]]

    def __new__(cls, *args: Any, **kwargs: Any) -> Self:
        """Remember the constructor's arguments, so that a saved hypothesis can be made again."""
        hypothesis = super().__new__(cls)
        vars(hypothesis)["constructor_arguments"] = args, kwargs
        return hypothesis

    def __init__(
        self, epochs: int | None = None, batch_size: int | None = None, lr: float = 1e-2
    ) -> None:
        super().__init__()
        require_positive(epochs=epochs, batch_size=batch_size, lr=lr)
        self.epochs, self.batch_size, self.lr = epochs, batch_size, lr

    def risk(self, batch: Any) -> Tensor:
        """One loss for each row of `batch`, which is `x`, or `(x, y)` for labelled data."""
        raise InputError(f"{type(self).__name__} must define risk(batch).")

    def build(self, data: MergedDataModule) -> None:
        """Create whatever depends on the data's shape. Called before each fit."""

    def default_folds(self, data: MergedDataModule) -> int:
        """Supervised models can memorise their labels, so they are scored out of fold."""
        return 0 if data.y is None else 3

    def fit(self, data: MergedDataModule, engine: Engine) -> None:
        """Minimise the mean risk with the Trainer. Override it for a fit without gradients."""
        data = data.subset(slice(MAX_FIT_ROWS), "fit")
        self.build(data)
        if not any(parameter.requires_grad for parameter in self.parameters()):
            return
        validation = None
        validates = type(self).validation_step is not Hypothesis.validation_step
        if engine.trainer.validation_share and (validates or engine.watches_validation):
            data, validation = _hold_out(data, engine.trainer.validation_share)
        largest = 128 if data.holds_images else 1024
        data.batch_size = self.batch_size or min(max(len(data) // 10, 32), largest)
        steps = math.ceil(len(data) / data.batch_size)
        epochs = self.epochs or min(max(math.ceil(TARGET_STEPS / steps), 3), 40)
        engine.fit(self, data, epochs, data.seed, self.convolutional, validation=validation)

    def score(self, data: MergedDataModule, engine: Engine, in_sample: bool) -> Scores:
        """Score every row. `in_sample` says that `data` is what the model was fitted on."""
        losses = engine.map_rows(
            lambda rows: self.checked_risk(data.batch(rows)), len(data), scoring_batch(data)
        )
        return Scores(losses)

    def checked_risk(self, batch: Any) -> Tensor:
        rows = len(batch if isinstance(batch, Tensor) else batch[0])
        losses = self.risk(batch)
        if not isinstance(losses, Tensor) or losses.shape not in ((rows,), (rows, 1)):
            got = (
                f"shape {tuple(losses.shape)}"
                if isinstance(losses, Tensor)
                else type(losses).__name__
            )
            raise InputError(
                f"{type(self).__name__}.risk must return one loss for each row, a tensor of shape "
                f"({rows},), but it returned {got}. Use reduction='none'."
            )
        return losses.reshape(rows)

    def training_step(self, batch: Any, batch_index: int) -> Tensor:
        return self.checked_risk(batch).mean()

    def validation_step(self, batch: Any, batch_index: int) -> Any:
        losses = self.checked_risk(batch)
        self.log("val_loss", losses.mean(), batch_size=len(losses))

    def configure_optimizers(self) -> Any:
        return torch.optim.Adam(self.parameters(), self.lr)

    def log(self, *args: Any, **kwargs: Any) -> None:
        """`risk` may log, and it also scores rows after the Trainer has gone."""
        if self._trainer is not None:
            super().log(*args, **kwargs)


def _hold_out(data: MergedDataModule, share: float) -> tuple[MergedDataModule, DataLoader[Any]]:
    """Training rows and validation batches. Under DDP every process validates on them all."""
    training, rows = next(data.folds(round(1 / share)))
    batches: Any = rows.split(scoring_batch(data))
    take: Any = data.batch  # With no batch size, the loader hands it each item as it is.
    return training, DataLoader(batches, batch_size=None, collate_fn=take)


def scoring_batch(data: MergedDataModule) -> int:
    return 256 if data.holds_images else 4096
