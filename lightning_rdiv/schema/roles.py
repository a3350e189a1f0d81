"""The schema: what each column was taken for, and why."""

import json
import os
from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field
from enum import StrEnum
from pathlib import Path
from typing import Any

import yaml

from lightning_rdiv.errors import InputError, require_choice, unknown

FORMAT = 1
TASKS = ("classification", "regression")


class Role(StrEnum):
    NUMBER = "number"
    CATEGORY = "category"
    TEXT = "text"
    VECTOR = "vector"
    PICTURE = "picture"
    TARGET = "target"
    GROUP = "group"
    PREDICTION = "prediction"
    ID = "id"
    DATE = "date"
    IGNORE = "ignore"
    AUTO = "auto"  # Not settled: the column was empty, or the user leaves it to be guessed.


INPUTS = (Role.NUMBER, Role.CATEGORY, Role.TEXT, Role.VECTOR, Role.PICTURE)
LEFT_OUT = (Role.ID, Role.DATE, Role.IGNORE, Role.AUTO)
_SYNONYMS = {"numeric": Role.NUMBER, "categorical": Role.CATEGORY, "label": Role.TARGET}


@dataclass(frozen=True)
class Column:
    role: Role
    reason: str = ""  # why it was left out, or what else was noticed
    unit: str = ""


@dataclass(frozen=True, eq=False)
class Schema(Mapping[str, str]):
    """Maps each column to its role. `task` says whether the target holds classes or numbers."""

    columns: dict[str, Column] = field(default_factory=dict)
    task: str | None = None

    def __getitem__(self, name: str) -> str:
        return self.columns[name].role.value

    def __iter__(self) -> Iterator[str]:
        return iter(self.columns)

    def __len__(self) -> int:
        return len(self.columns)

    def named(self, *roles: Role) -> list[str]:
        return [name for name, column in self.columns.items() if column.role in roles]

    @property
    def left_out(self) -> dict[str, str]:
        """The columns that no test looks at, each with the reason."""
        return {name: self.columns[name].reason or "ignored" for name in self.named(*LEFT_OUT)}

    @classmethod
    def of(cls, given: "Mapping[Any, Any] | str | os.PathLike[str] | None") -> "Schema":
        """From a mapping of column to role, the result of `to_dict`, or a YAML file of either."""
        if isinstance(given, Schema):
            return given
        values = _read(Path(given).expanduser()) if isinstance(given, str | os.PathLike) else given
        if not isinstance(values, Mapping | None):
            raise InputError("A schema maps each column to its role, as in `zip: category`.")
        values = dict(values or {})
        if not isinstance(values.get("columns"), Mapping):
            values = {"columns": values}
        for key in values:
            require_choice("key of a schema", key, ("format_version", "columns", "task"))
        if str(values.get("format_version", FORMAT)) != str(FORMAT):
            raise InputError("This schema is from a later release of lightning-rdiv. Upgrade.")
        if task := values.get("task"):
            require_choice("task", task, TASKS)
        return cls({str(name): _column(role) for name, role in values["columns"].items()}, task)

    def to_dict(self) -> dict[str, Any]:
        return {"format_version": FORMAT, "task": self.task, "columns": dict(self)}

    def to_yaml(self) -> str:
        """With a comment beside each guess that is not plain."""
        lines = [f"# Roles: {', '.join(Role)}.", f"format_version: {FORMAT}"]
        lines += [f"task: {self.task}"] if self.task else []
        lines.append("columns:" if self.columns else "columns: {}")
        for name, column in self.columns.items():
            remark = column.reason or (column.unit and f"in {column.unit}")
            comment = f"  # {' '.join(remark.split())}" if remark else ""
            lines.append(f"  {_quoted(name)}: {column.role}{comment}")
        return "\n".join(lines) + "\n"

    def __repr__(self) -> str:
        return f"Schema({dict(self)})"


def _read(path: Path) -> Any:
    try:
        # This loader leaves every name a string, so `no` and `010` are columns like any other.
        return yaml.load(path.read_bytes(), yaml.BaseLoader)
    except (OSError, yaml.YAMLError) as error:
        raise InputError(f"Cannot read the schema {path}: {' '.join(str(error).split())}") from None


def _column(role: Any) -> Column:
    if isinstance(role, Column):
        return role
    name = str(role).strip().lower()
    if name not in (*Role, *_SYNONYMS):
        raise unknown("role", role, Role)
    return Column(Role(_SYNONYMS.get(name, name)))


def _quoted(name: str) -> str:
    plain = name.isidentifier() and yaml.safe_load(name) == name
    return name if plain else json.dumps(name, ensure_ascii=not name.isprintable())
