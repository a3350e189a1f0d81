"""Where benchmark data lives, and where what is derived from it is cached."""

import os
from collections.abc import Callable
from pathlib import Path

import numpy as np
from filelock import FileLock

from lightning_rdiv.errors import InputError


def data_dir() -> Path:
    return Path(os.environ.get("RDIV_DATA_DIR") or "data").expanduser().absolute()


def missing(name: str, layouts: str) -> InputError:
    return InputError(f"{name} is not in {data_dir()}. Put {layouts} there, or set RDIV_DATA_DIR.")


def cached_array(name: str, make: Callable[[], np.ndarray]) -> np.ndarray:
    """`name` must change whenever the array would."""
    folder = Path(os.environ.get("RDIV_CACHE_DIR") or "~/.cache/lightning-rdiv").expanduser()
    path = folder / f"{name}.npy"
    if not path.exists():
        folder.mkdir(parents=True, exist_ok=True)
        with FileLock(path.with_suffix(".lock")):
            if not path.exists():
                np.save(path.with_suffix(".partial.npy"), make())
                path.with_suffix(".partial.npy").replace(path)
    return np.load(path)
