"""Turns a library call's arguments into settings."""

from collections.abc import Iterable, Mapping
from dataclasses import fields, replace
from typing import Any, TypeVar

from lightning_rdiv import config
from lightning_rdiv.settings import DataSettings, ReadSettings, TrainerSettings

Column = str | int  # An array's columns are numbered.
Columns = Column | Iterable[Column]
S = TypeVar("S", bound=DataSettings)


def settings_from(kind: type[S], arguments: Mapping[str, Any]) -> S:
    """Each argument has the name of its field. `None` leaves the default."""
    values: dict[str, Any] = {}
    for entry in fields(kind):
        value = arguments.get(entry.name)
        if value is None:
            continue
        if entry.type is ReadSettings:
            value = config.structure(ReadSettings, value, "read.")
        elif entry.type is TrainerSettings:
            value = _trainer(dict(value))
        elif entry.metadata.get("flag", {}).get("metavar") == "COL":
            value = _names(value) if entry.type == list[str] else str(value)
        values[entry.name] = value
    return kind(**values)


def _trainer(values: dict[str, Any]) -> TrainerSettings:
    callbacks = list(values.pop("callbacks", ()))  # They may be objects, which a config is not.
    return replace(config.structure(TrainerSettings, values, "trainer."), callbacks=callbacks)


def _names(columns: Columns) -> list[str]:
    several = isinstance(columns, Iterable) and not isinstance(columns, str)
    return [str(name) for name in columns] if several else [str(columns)]  # type: ignore[union-attr]
