"""A Lightning Trainer that is quiet, and minds no job but its own."""

import logging
import os
import signal
import warnings
from collections.abc import Iterator
from contextlib import contextmanager
from copy import deepcopy
from functools import cache
from importlib import import_module
from typing import Any

import pytorch_lightning as pl
import torch
from torch import distributed, nn
from torchmetrics import Metric

from lightning_rdiv.errors import InputError, first_line, require_choice
from lightning_rdiv.runtime.devices import has_bfloat16
from lightning_rdiv.settings import TrainerSettings

PACKAGES = ("pytorch_lightning", "lightning_fabric", "lightning.pytorch", "lightning.fabric")


def lightning_of(module: nn.Module) -> Any:
    """Lightning is published as two packages, and each Trainer takes only its own classes."""
    return pl if isinstance(module, pl.LightningModule) else import_module("lightning.pytorch")


def make_trainer(
    lightning: Any,
    settings: TrainerSettings,
    device: torch.device,
    convolutional: bool,
    callbacks: list[Any],
    logger: pl.loggers.Logger,
    **options: Any,
) -> pl.Trainer:
    precision = settings.precision
    if precision == "auto":
        precision = "bf16-mixed" if convolutional and has_bfloat16(device) else "32-true"
    callbacks = [_as_one_of(lightning.Callback, callback) for callback in callbacks]

    def includes(kind: type) -> bool:
        return any(isinstance(callback, kind) for callback in callbacks)

    try:
        return _trainer_class(lightning.Trainer)(
            accelerator=device.type,
            **_placement(lightning, settings, device),
            precision=precision,
            callbacks=callbacks,
            logger=_as_one_of(lightning.loggers.Logger, logger),
            log_every_n_steps=1,
            # Under Slurm, Lightning would resume from a requeued job's checkpoint in ".".
            default_root_dir="lightning_logs",
            enable_checkpointing=includes(lightning.callbacks.Checkpoint),
            enable_progress_bar=includes(lightning.callbacks.ProgressBar),
            enable_model_summary=False,
            use_distributed_sampler=False,
            num_sanity_val_steps=0,
            **options,
        )
    except (ValueError, lightning.utilities.exceptions.MisconfigurationException) as error:
        raise InputError(f"Lightning refused the trainer settings: {first_line(error)}") from error


def check_processes(settings: TrainerSettings) -> None:
    """Refuse settings under which a fit would run in another number of processes than asked."""
    strategies = ["auto", *pl.strategies.StrategyRegistry.available_strategies()]
    require_choice("trainer.strategy", settings.strategy, strategies)
    if not settings.distributed:
        return
    started = settings.processes
    if distributed.is_initialized():
        started = distributed.get_world_size()
    elif "LOCAL_RANK" in os.environ:
        started = int(os.environ.get("WORLD_SIZE", started))
    if started != settings.processes:
        raise InputError(
            f"trainer.devices and trainer.num_nodes ask for {settings.processes} processes, "
            f"but the job around this one has {started}. Make them agree."
        )
    if settings.strategy.startswith("single"):
        raise InputError(f"trainer.strategy={settings.strategy} runs one process. Use ddp.")


def _placement(lightning: Any, settings: TrainerSettings, device: torch.device) -> dict[str, Any]:
    # With this environment, Lightning does not take us for part of a Slurm or MPI job around us.
    ours = [import_module(f"{lightning.__name__}.plugins.environments").LightningEnvironment()]
    if not settings.distributed:
        return {
            "devices": [device.index] if device.type == "cuda" else 1,
            "strategy": lightning.strategies.SingleDeviceStrategy(device),
            "plugins": ours,
        }
    inside_other_job = "SLURM_NTASKS" in os.environ and not settings.started_by_slurm
    return {
        "devices": settings.devices,
        "num_nodes": settings.num_nodes,
        "strategy": settings.strategy,
        "plugins": ours if inside_other_job else None,
    }


@cache
def _trainer_class(base: Any) -> Any:
    class Trainer(base):
        def _run_stage(self) -> None:
            """Lightning's own saves and restores every generator, which wakes every GPU."""
            self.strategy.barrier("run-stage")
            self.lightning_module.zero_grad()
            self.fit_loop.run()

    return Trainer


def _as_one_of(base: type, instance: Any) -> Any:
    """The instance, or a twin with the same attributes that Lightning's other package accepts."""
    if isinstance(instance, base):
        return instance
    twin: Any = object.__new__(type(type(instance).__name__, (type(instance), base), {}))
    twin.__dict__ = vars(instance)
    return twin


def keep_metrics_local(module: nn.Module) -> None:
    """A torchmetrics Metric would wait for every process of any group that it finds."""
    for part in module.modules():
        if isinstance(part, Metric):
            part.distributed_available_fn = bool  # Gives False, and can be pickled.


@contextmanager
def restoring(callbacks: list[Any]) -> Iterator[None]:
    """So that one fold's best score, say, does not stop the next fold."""
    states = [deepcopy(callback.state_dict()) for callback in callbacks]
    try:
        yield
    finally:
        for callback, state in zip(callbacks, states, strict=True):
            callback.load_state_dict(state)


@contextmanager
def quiet() -> Iterator[None]:
    """Filters and levels are the whole process's: use it while holding the generators' turn."""
    loggers = [logging.getLogger(name) for name in PACKAGES]
    levels = [logger.level for logger in loggers]
    try:
        with warnings.catch_warnings():
            warnings.filterwarnings("ignore", module="|".join(PACKAGES))
            for logger in loggers:
                logger.setLevel(logging.ERROR)
            yield
    finally:
        for logger, level in zip(loggers, levels, strict=True):
            logger.setLevel(level)


@contextmanager
def honest_exits(lightning: Any) -> Iterator[None]:
    """Lightning turns Ctrl-C into an exit, and exits with status 0 on SIGTERM. Undo both."""
    try:
        yield
    except lightning.utilities.exceptions.SIGTERMException:
        raise SystemExit(128 + signal.SIGTERM) from None
    except SystemExit as stop:
        if isinstance(stop.__context__, KeyboardInterrupt):
            raise stop.__context__ from None
        raise
