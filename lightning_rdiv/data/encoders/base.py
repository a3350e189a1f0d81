"""What every encoder is."""

from dataclasses import dataclass, fields
from typing import Any, ClassVar, Self

import numpy as np


@dataclass
class Encoder:
    """Its fields are its fitted state: plain values and other encoders, which are saved as JSON."""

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

    @property
    def style_width(self) -> int:
        """How many of the last features say how a text or picture looks, not what it is about."""
        return 0

    def state(self) -> dict[str, Any]:
        state: dict[str, Any] = {"kind": type(self).__name__}
        for entry in fields(self):
            value = getattr(self, entry.name)
            state[entry.name] = value.state() if isinstance(value, Encoder) else value
        return state

    @staticmethod
    def from_state(state: dict[str, Any]) -> Any:
        values = {
            name: Encoder.from_state(value) if isinstance(value, dict) else value
            for name, value in state.items()
        }
        return Encoder.kinds[values.pop("kind")](**values)
