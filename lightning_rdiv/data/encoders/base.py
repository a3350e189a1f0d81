"""What every encoder is."""

from dataclasses import asdict, dataclass
from typing import Any, ClassVar, Self

import numpy as np


@dataclass
class Encoder:
    """Its fields are its fitted state, as plain values, so that it is saved as JSON."""

    kinds: ClassVar[dict[str, type["Encoder"]]] = {}

    def __init_subclass__(cls) -> None:
        Encoder.kinds[cls.__name__] = cls

    def fit(self, values: Any) -> Self:
        raise NotImplementedError

    def transform(self, values: Any) -> np.ndarray:
        """`(rows, width)`, for the rows that it was fitted on or for later ones."""
        raise NotImplementedError

    @property
    def width(self) -> int:
        raise NotImplementedError

    def state(self) -> dict[str, Any]:
        return {"kind": type(self).__name__, **asdict(self)}

    @staticmethod
    def from_state(state: dict[str, Any]) -> Any:
        fields = dict(state)
        return Encoder.kinds[fields.pop("kind")](**fields)
