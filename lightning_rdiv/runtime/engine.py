"""Runs fits and per-row scoring on the chosen hardware, quietly."""

import logging
import signal
import warnings
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import pytorch_lightning as pl
import torch
from pytorch_lightning.plugins.environments import LightningEnvironment
from pytorch_lightning.utilities.exceptions import MisconfigurationException, SIGTERMException
from torch import Tensor, distributed
from tqdm import tqdm

from lightning_rdiv.errors import InputError, first_line
from lightning_rdiv.runtime.batches import Batches
from lightning_rdiv.runtime.callbacks import LossCurve, Reseed, checkpointing
from lightning_rdiv.runtime.devices import has_bfloat16, pick_device
from lightning_rdiv.runtime.progress import progress_bar
from lightning_rdiv.runtime.seeding import seeded
from lightning_rdiv.settings import RunSettings, TrainerSettings

MAX_CURVES = 10


@dataclass
class Engine:
    """A device, the Trainer's settings, and the training curves of the fits so far."""

    device: torch.device = field(default_factory=lambda: torch.device("cpu"))
    trainer: TrainerSettings = field(default_factory=TrainerSettings)
    progress: bool = False
    curves: dict[str, list[float]] = field(default_factory=dict)

    @classmethod
    def of(cls, settings: RunSettings, progress: bool = False) -> "Engine":
        device = pick_device(settings.device, settings.trainer.distributed)
        return cls(device, settings.trainer, progress)

    def bar(self, description: str, total: int) -> tqdm:
        """A progress bar on standard error that appears only if the work takes a while."""
        return progress_bar(self.progress, desc=description, total=total, delay=2)

    def record(self, curve: list[float]) -> None:
        if curve and len(self.curves) < MAX_CURVES:
            self.curves[f"train_loss/fit_{len(self.curves)}"] = curve

    def fit(
        self,
        module: pl.LightningModule,
        data: pl.LightningDataModule | Batches,
        epochs: int,
        seed: int,
        convolutional: bool = False,
        checkpoint: Path | None = None,
    ) -> list[float]:
        """Train, going on from `checkpoint` if it exists, and return the loss by epoch."""
        with (
            self.bar(f"Fitting {type(module).__name__}", epochs) as bar,
            _quiet(),
            _honest_exits(),
            seeded(seed, self.device),
            torch.enable_grad(),
        ):
            losses = LossCurve(bar)
            callbacks = [Reseed(seed), losses, *([checkpointing(checkpoint)] if checkpoint else [])]
            trainer = self._trainer(epochs, convolutional, callbacks, checkpoint is not None)
            resumed = checkpoint if checkpoint and checkpoint.exists() else None
            trainer.fit(module.train(), data, ckpt_path=resumed, weights_only=True)
        module.trainer = None
        module.to(self.device).eval()
        if self._sharing:
            for buffer in module.buffers():  # Each rank has its own last batch-norm update.
                distributed.broadcast(buffer, 0)
        self.record(losses.curve)
        return losses.curve

    @torch.no_grad()
    def map_rows(self, function: Callable[[slice], Tensor], rows: int, batch_size: int) -> Tensor:
        """Concatenate `function` over slices of the rows.

        Under DDP each process takes a contiguous share, so no row is padded in or left out.
        """
        start, stop = 0, rows
        if self._sharing:
            rank, world = distributed.get_rank(), distributed.get_world_size()
            start, stop = rows * rank // world, rows * (rank + 1) // world
        parts = []
        with self.bar("Scoring", stop - start) as bar:
            for begin in range(start, stop, batch_size):
                parts.append(function(slice(begin, min(begin + batch_size, stop))))
                bar.update(len(parts[-1]))
        if self._sharing:
            shares: list[Any] = [None] * world
            distributed.all_gather_object(shares, [part.cpu() for part in parts])
            parts = [part.to(self.device) for share in shares for part in share]
        return torch.cat(parts)

    @property
    def _sharing(self) -> bool:
        return self.trainer.distributed and distributed.is_initialized()

    def _trainer(
        self, epochs: int, convolutional: bool, callbacks: list[pl.Callback], checkpoints: bool
    ) -> pl.Trainer:
        settings = self.trainer
        precision: Any = settings.precision
        if precision == "auto":
            precision = "bf16-mixed" if convolutional and has_bfloat16(self.device) else "32-true"
        one_gpu = self.device.type == "cuda" and not settings.distributed
        try:
            return pl.Trainer(
                accelerator=self.device.type,
                devices=[self.device.index] if one_gpu else settings.devices,
                num_nodes=settings.num_nodes,
                strategy=settings.strategy,
                precision=precision,
                # A lone process must not take itself for part of the Slurm or MPI job around it.
                plugins=None if settings.distributed else [LightningEnvironment()],
                max_epochs=epochs,
                callbacks=callbacks,
                enable_checkpointing=checkpoints,
                logger=False,
                enable_progress_bar=False,
                enable_model_summary=False,
                use_distributed_sampler=False,
                limit_val_batches=0,
            )
        except (ValueError, MisconfigurationException) as error:
            raise InputError(
                f"Lightning refused the trainer settings: {first_line(error)}"
            ) from error


@contextmanager
def _quiet() -> Iterator[None]:
    loggers = [logging.getLogger(name) for name in ("pytorch_lightning", "lightning_fabric")]
    levels = [logger.level for logger in loggers]
    try:
        with warnings.catch_warnings():
            warnings.filterwarnings("ignore", module="pytorch_lightning|lightning_fabric")
            for logger in loggers:
                logger.setLevel(logging.ERROR)
            yield
    finally:
        for logger, level in zip(loggers, levels, strict=True):
            logger.setLevel(level)


@contextmanager
def _honest_exits() -> Iterator[None]:
    """Lightning turns Ctrl-C into an exit, and exits with status 0 on SIGTERM. Undo both."""
    try:
        yield
    except SIGTERMException:
        raise SystemExit(128 + signal.SIGTERM) from None
    except SystemExit as stop:
        if isinstance(stop.__context__, KeyboardInterrupt):
            raise stop.__context__ from None
        raise
