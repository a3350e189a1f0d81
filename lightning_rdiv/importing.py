"""Classes that configs and checkpoints name."""

from importlib import import_module
from typing import Any

from lightning_rdiv.errors import InputError, first_line


def import_object(path: str) -> Any:
    """The object at `package.module.Name`."""
    module, _, name = path.replace(":", ".").rpartition(".")
    try:
        return getattr(import_module(module), name)
    except (ImportError, AttributeError, ValueError) as error:
        raise InputError(
            f"Cannot import {path}: {first_line(error)}. "
            "Install its package, or put its folder on PYTHONPATH."
        ) from error
