"""What `compare` and `audit` have in common."""

import json
import os
import re
import sys
from argparse import Namespace
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path
from typing import TYPE_CHECKING, Any, TypeVar

from lightning_rdiv import config
from lightning_rdiv.errors import InputError
from lightning_rdiv.settings import DataSettings

if TYPE_CHECKING:
    from lightning_rdiv.results import Audit, Comparison

S = TypeVar("S", bound=DataSettings)


def read_arguments(arguments: Namespace, schema: type[S]) -> tuple[list[str], S]:
    """The paths, and the settings that the flags and `key=value` words give."""
    words = arguments.words
    overrides = [
        word for word in words if re.match(r"[A-Za-z_][\w.-]*=", word) and not os.path.exists(word)
    ]

    def flags(*names: str) -> dict[str, Any]:
        return {
            name: value for name in names if (value := getattr(arguments, name, None)) is not None
        }

    values = config.overlay({}, flags("method", "hypothesis"))
    settings = config.structure(schema, config.override(values, config.parse_overrides(overrides)))
    # Column names go around OmegaConf, which would read `${...}` in them.
    settings = replace(
        settings, **flags("target", "ignore", "keep", "group", "features", "seed", "tolerance")
    )
    return [word for word in words if word not in overrides], settings


def check_outputs(outputs: Sequence[Path | None], inputs: Sequence[str | None]) -> None:
    """Fail before the work, and never write over an input."""
    taken = {Path(path).expanduser().resolve() for path in inputs if path}
    for path in filter(None, outputs):
        if path.resolve() in taken:
            raise InputError(
                f"{path} is already an input or output of this command. Choose another name."
            )
        if path.is_dir():
            raise InputError(f"{path} is a folder. Name a file.")
        taken.add(path.resolve())
        path.parent.mkdir(parents=True, exist_ok=True)


def show(result: "Audit | Comparison", summary: str, as_json: bool) -> None:
    print(summary, file=sys.stderr if as_json else sys.stdout)
    if as_json:
        print(json.dumps(result.to_dict(), indent=2))
    sys.stdout.flush()


def save(path: Path | None, text: str) -> None:
    if path is not None:
        path.write_text(text, "utf-8")
        print(f"Wrote {path}", file=sys.stderr)
