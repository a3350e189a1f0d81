"""The keys of the commands on users' own data."""

from dataclasses import dataclass, field
from typing import Any

from lightning_rdiv.errors import InputError, require_choice
from lightning_rdiv.settings.reading import ReadSettings
from lightning_rdiv.settings.run import RunSettings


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
