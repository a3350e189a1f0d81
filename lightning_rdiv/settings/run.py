"""The keys of every command: seed, hardware and tracking."""

from dataclasses import dataclass, field
from numbers import Integral

from lightning_rdiv.errors import InputError, require_positive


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
