"""The error that bad input raises, and helpers for its messages."""

import re
from collections.abc import Iterable
from difflib import get_close_matches


class InputError(ValueError):
    """The data or the settings cannot be used. The message says why, and what to do."""


class RowError(InputError):
    """Bad input at one of the shuffled rows. The job adds where that row came from."""

    def __init__(self, message: str, row: int) -> None:
        super().__init__(message, row)
        self.message, self.row = message, row

    def __str__(self) -> str:
        return self.message


def listing(values: Iterable[object], most: int = 6) -> str:
    """Quote the first few values: `'a', 'b' and 3 more`."""
    quoted = [repr(str(value)) for value in values]
    rest = f" and {len(quoted) - most} more" if len(quoted) > most else ""
    return ", ".join(quoted[:most]) + rest


def unknown(kind: str, name: object, known: Iterable[object]) -> InputError:
    """An error for a name that does not exist, with the likeliest one meant."""
    choices = [str(choice) for choice in known]
    close = get_close_matches(str(name), choices, n=1)
    hint = f"Did you mean {close[0]!r}?" if close else f"Choose from {listing(choices, 30)}."
    return InputError(f"Unknown {kind} {str(name)!r}. {hint if choices else 'There are none.'}")


def require_choice(kind: str, name: object, known: Iterable[object]) -> None:
    choices = list(known)
    if name not in choices:
        raise unknown(kind, name, choices)


def require_positive(**values: float | None) -> None:
    """Check options that must be above zero. `None` stands for "choose from the data"."""
    for name, value in values.items():
        if value is not None and not value > 0:
            raise InputError(f"{name} must be positive, not {value}.")


def first_line(error: BaseException) -> str:
    return next(iter(str(error).strip().splitlines()), type(error).__name__)


def printable(text: str) -> str:
    """Users' text must not steer the terminal."""
    return re.sub(r"[\x00-\x1f\x7f-\x9f]", " ", text)
