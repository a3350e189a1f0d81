"""The keys of a comparison."""

import math
from dataclasses import dataclass
from numbers import Integral
from typing import Any

from lightning_rdiv.errors import InputError, require_choice
from lightning_rdiv.settings.data import DataSettings

MAX_PERMUTATIONS = 100_000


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
