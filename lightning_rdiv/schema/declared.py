"""The roles that the user gave: by options, which come first, and by a schema."""

import pandas as pd

from lightning_rdiv.errors import InputError, listing, unknown
from lightning_rdiv.readers.sample import Sample, name_key
from lightning_rdiv.schema.roles import Column, Role, Schema
from lightning_rdiv.settings import DataSettings


def declared_roles(samples: list[Sample], settings: DataSettings) -> Schema:
    """Under the names as the user typed them."""
    schema = Schema.of(settings.schema)
    target = samples[0].target or settings.target
    options = {
        Role.AUTO: [name for name in settings.keep if schema.get(name) in ("id", "date", "ignore")],
        Role.CATEGORY: settings.read.categorical,
        Role.IGNORE: settings.ignore,
        Role.PREDICTION: settings.prediction,
        Role.GROUP: [] if settings.group is None else [settings.group],
        Role.TARGET: [] if target is None else [target],
    }
    columns = {
        name: Column(Role.AUTO) if column.role in options and _replaced(column, options) else column
        for name, column in schema.columns.items()
    }
    for role, names in options.items():
        for name in names:
            columns.pop(name, None)  # So that it comes last, and wins however it is spelt.
            columns[name] = Column(role)
    return Schema(columns, schema.task)


def spelt_as_in(names: pd.Index, given: list[str]) -> list[str]:
    """Names match whatever their case and outer spaces."""
    known = {name_key(name): name for name in reversed(names)} if given else {}
    for name in given:
        if name not in names and name_key(name) not in known:
            raise unknown("column", name, names)
    return [name if name in names else known[name_key(name)] for name in given]


def only_one(schema: Schema, role: Role) -> str | None:
    names = schema.named(role)
    if len(names) > 1:
        raise InputError(f"Only one column can be the {role}, not {listing(names)}.")
    return names[0] if names else None


def _replaced(column: Column, options: dict[Role, list[str]]) -> bool:
    return column.role in (Role.TARGET, Role.GROUP, Role.PREDICTION) and bool(options[column.role])
