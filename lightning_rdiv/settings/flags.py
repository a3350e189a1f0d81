"""Lets a setting declare its command-line flag."""

from collections.abc import Callable
from dataclasses import field, fields
from typing import Any


def flag(metavar: str, text: str, type: Callable[[str], Any] = str, many: bool = False) -> Any:
    """A field that is `None` or empty by default, and has a flag of the same name."""
    metadata = described(metavar, text, type, many)
    return (
        field(default_factory=list, metadata=metadata)
        if many
        else field(default=None, metadata=metadata)
    )


def described(
    metavar: str, text: str, type: Callable[[str], Any] = str, many: bool = False
) -> dict[str, Any]:
    """The metadata that gives a field a flag."""
    action = "append" if many else "store"
    return {"flag": {"metavar": metavar, "help": text, "type": type, "action": action}}


def flags_of(settings: Any) -> dict[str, dict[str, Any]]:
    """For each field that has a flag, what argparse needs to know of it."""
    return {f.name: f.metadata["flag"] for f in fields(settings) if "flag" in f.metadata}
