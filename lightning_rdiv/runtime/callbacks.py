"""What every fit does between epochs."""

from pathlib import Path
from typing import Any

import pytorch_lightning as pl
import torch
from torch import Tensor
from tqdm import tqdm

from lightning_rdiv.runtime.seeding import derive, seed_torch


class Reseed(pl.Callback):
    """Seeds dropout and augmentation by epoch and rank, whatever DDP or a resume did before."""

    def __init__(self, seed: int) -> None:
        self.seed = seed

    def on_train_epoch_start(self, trainer: pl.Trainer, module: pl.LightningModule) -> None:
        seed_torch(derive(self.seed, trainer.current_epoch, trainer.global_rank), module.device)


class LossCurve(pl.Callback):
    """Records the mean loss of each epoch. `self.log` would cost more than a small step does."""

    def __init__(self, bar: tqdm) -> None:
        self.bar = bar
        self.curve: list[float] = []
        self._losses: list[Tensor] = []

    def on_train_batch_end(
        self, trainer: pl.Trainer, module: pl.LightningModule, outputs: Any, batch: Any, index: int
    ) -> None:
        if outputs:
            self._losses.append(outputs["loss"].detach())

    def on_train_epoch_end(self, trainer: pl.Trainer, module: pl.LightningModule) -> None:
        if self._losses:
            self.curve.append(float(torch.stack(self._losses).mean()))
            self._losses.clear()
        self.bar.update(trainer.current_epoch + 1 - self.bar.n)

    def state_dict(self) -> dict[str, Any]:
        return {"curve": self.curve}

    def load_state_dict(self, state: dict[str, Any]) -> None:
        self.curve = state["curve"]


def checkpointing(path: Path) -> pl.Callback:
    """Keeps the latest epoch at `path`. Lightning writes it atomically."""
    return pl.callbacks.ModelCheckpoint(
        path.parent, path.stem, save_on_train_epoch_end=True, enable_version_counter=False
    )
