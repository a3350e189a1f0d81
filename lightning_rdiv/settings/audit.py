"""The keys of a label audit."""

from dataclasses import dataclass

from lightning_rdiv.errors import InputError
from lightning_rdiv.settings.data import DataSettings


@dataclass
class AuditSettings(DataSettings):
    def __post_init__(self) -> None:
        super().__post_init__()
        if self.folds == 0:
            raise InputError("An audit needs out-of-fold scores, so folds must be at least 2.")
