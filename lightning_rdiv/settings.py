"""The settings of a comparison and of an audit. Their fields are the config keys."""

import math
from dataclasses import dataclass, field
from numbers import Integral
from typing import Any

from lightning_rdiv.errors import InputError, require_choice, require_positive

MAX_PERMUTATIONS = 100_000


@dataclass
class ReadSettings:
    """How files are read. `None` leaves the choice to the reader."""

    delimiter: str | None = None
    header: bool | None = None
    skip: int | None = None
    footer: int = 0
    decimal: str = "."
    thousands: str | None = None
    encoding: str = "utf-8"
    sheet: str | None = None
    missing: list[str] = field(default_factory=list)
    categorical: list[str] = field(default_factory=list)
    image_size: int | None = None

    def __post_init__(self) -> None:
        require_choice("read.decimal", self.decimal, (".", ","))
        require_positive(image_size=self.image_size)
        if self.footer < 0 or (self.skip or 0) < 0:
            raise InputError("read.skip and read.footer count rows, so they cannot be negative.")


@dataclass
class TrainerSettings:
    """What the Lightning Trainer is told about the hardware."""

    devices: int = 1
    num_nodes: int = 1
    strategy: str = "auto"
    precision: str = "auto"

    def __post_init__(self) -> None:
        require_positive(devices=self.devices, num_nodes=self.num_nodes)

    @property
    def distributed(self) -> bool:
        return self.devices * self.num_nodes > 1


@dataclass
class TrackingSettings:
    enabled: bool = True
    experiment: str | None = None


@dataclass
class RunSettings:
    """What every command has."""

    seed: int = 0
    device: str = "auto"
    trainer: TrainerSettings = field(default_factory=TrainerSettings)
    tracking: TrackingSettings = field(default_factory=TrackingSettings)

    def __post_init__(self) -> None:
        if not isinstance(self.seed, Integral) or self.seed < 0:
            raise InputError(f"seed must be a whole number, 0 or more, not {self.seed!r}.")


@dataclass
class DataSettings(RunSettings):
    """What the commands on users' own data share."""

    hypothesis: Any = None
    target: str | None = None
    ignore: list[str] = field(default_factory=list)
    keep: list[str] = field(default_factory=list)
    group: str | None = None
    features: str = "pixels"
    folds: int | None = None
    read: ReadSettings = field(default_factory=ReadSettings)

    def __post_init__(self) -> None:
        super().__post_init__()
        require_choice("features", self.features, ("pixels", "resnet18"))
        if self.folds is not None and (self.folds < 0 or self.folds == 1):
            raise InputError(f"folds must be 0 (in-sample) or at least 2, not {self.folds}.")


@dataclass
class CompareSettings(DataSettings):
    method: Any = "rdiv-fuse"
    alpha: float = 0.05
    permutations: int = 999
    refit: bool = False
    trained: bool = False
    tolerance: float | None = None
    task: str = "auto"
    loss: str = "auto"
    model_class: str | None = None

    def __post_init__(self) -> None:
        super().__post_init__()
        check_level(self.alpha, self.permutations)
        require_choice("task", self.task, ("auto", "classification", "regression"))
        require_choice("loss", self.loss, ("auto", "log", "error", "squared", "absolute"))
        if self.tolerance is not None and not 0 <= self.tolerance < math.inf:
            raise InputError(f"tolerance must be a number, 0 or more, not {self.tolerance}.")
        if self.trained and (self.refit or self.folds or self.features != "pixels"):
            raise InputError(
                "A trained model is scored as it is: leave out refit, folds and features."
            )
        if self.refit and self.tolerance is not None:
            raise InputError("tolerance takes the fitted model as fixed: leave out refit.")


def check_level(alpha: float, permutations: int) -> None:
    """Refuse a test that could never reject."""
    if not 0 < alpha < 1:
        raise InputError(f"alpha must lie between 0 and 1, not {alpha}.")
    if not isinstance(permutations, Integral) or permutations > MAX_PERMUTATIONS:
        raise InputError(f"permutations must be a whole number up to {MAX_PERMUTATIONS:,}.")
    least = math.ceil(round(1 / alpha, 9)) - 1
    if permutations < least:
        raise InputError(
            f"With {permutations} permutations no p-value can reach alpha = {alpha}. "
            f"Use at least {least}."
        )
