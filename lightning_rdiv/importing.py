"""Classes that configs and checkpoints name."""

from importlib import import_module
from typing import Any

from lightning_rdiv.errors import InputError, first_line

# Stored configs name these modules by their released paths.
MOVED = {"lightning_rdiv.data.benchmarks.": "lightning_rdiv.benchmarks."}


def import_object(path: str) -> Any:
    """The object at `package.module.Name`."""
    for old, new in MOVED.items():
        path = path.replace(old, new)
    module, _, name = path.replace(":", ".").rpartition(".")
    try:
        return getattr(import_module(module), name)
    except (ImportError, AttributeError, ValueError) as error:
        raise InputError(
            f"Cannot import {path}: {first_line(error)}. "
            "Install its package, or put its folder on PYTHONPATH."
        ) from error
