"""What `compare`, `audit` and `monitor` have in common."""

import errno
import gc
import glob
import json
import os
import re
import sys
from argparse import Namespace
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import replace
from pathlib import Path
from tempfile import TemporaryFile
from typing import Any, TypeVar

from lightning_rdiv import config
from lightning_rdiv.errors import InputError, printable
from lightning_rdiv.runtime.files import write_atomically
from lightning_rdiv.settings import DataSettings
from lightning_rdiv.settings.flags import flags_of

SHIFT_FOUND = 3
# In YAML or OmegaConf, signs in these values would mean something else.
VERBATIM = ("read.query", "read.sheet", "read.thousands")

S = TypeVar("S", bound=DataSettings)


def read_arguments(arguments: Namespace, schema: type[S]) -> tuple[list[str], S]:
    """The paths, and the settings that the flags and `key=value` words give."""
    words = arguments.words
    overrides = [
        word for word in words if re.match(r"[A-Za-z_][\w.-]*=", word) and not os.path.exists(word)
    ]

    pairs = dict(map(config.split_override, overrides))
    verbatim: dict[str, Any] = {
        key.removeprefix("read."): pairs.pop(key) for key in VERBATIM if key in pairs
    }
    parsed = (f"{key}={value}" for key, value in pairs.items())

    flags = {name: getattr(arguments, name) for name in flags_of(schema)}
    flags = {name: value for name, value in flags.items() if value is not None}
    components = {name: flags.pop(name) for name in config.COMPONENT_GROUPS if name in flags}
    values = config.override(
        config.overlay({"cache": True}, components), config.parse_overrides(parsed)
    )
    # The other flags go around OmegaConf, which would read `${...}` in a column's name.
    settings = config.structure(schema, values)
    settings = replace(settings, **flags, read=replace(settings.read, **verbatim))
    return [word for word in words if word not in overrides], settings


def check_outputs(outputs: Sequence[Path | None], inputs: Sequence[object]) -> None:
    """Fail before the work, and never write over an input, under any of its names."""
    taken = [file for given in inputs if isinstance(given, str) for file in _files_of(given)]
    for path in filter(None, outputs):
        if any(_same_file(path, other) for other in taken):
            raise InputError(
                f"{path} is already an input or output of this command. Choose another name."
            )
        if path.is_dir():
            raise InputError(f"{path} is a folder. Name a file.")
        _require_writable(path)
        taken.append(path)


def _files_of(given: str) -> list[Path]:
    path = Path(given).expanduser()
    if path.is_dir():
        return [file for file in path.rglob("*") if file.suffix != ".html"]
    return [path, *map(Path, glob.glob(str(path), recursive=True))]


def _same_file(path: Path, other: Path) -> bool:
    both = path.exists() and other.exists()
    return path.samefile(other) if both else path.resolve() == other.resolve()


def _require_writable(path: Path) -> None:
    try:
        if path.exists() and not os.access(path, os.W_OK):
            raise PermissionError(errno.EACCES, "Permission denied")
        if path.is_file() or not path.exists():
            path.resolve().parent.mkdir(parents=True, exist_ok=True)
            TemporaryFile(dir=path.resolve().parent).close()
    except OSError as error:
        raise InputError(f"Cannot write {path}: {error.strerror}.") from error


@contextmanager
def loading_torch() -> Iterator[None]:
    """For the imports that wait until the cheap checks have passed.

    Searching their objects for garbage, as they load and again at exit, would take seconds.
    """
    if "torch" in sys.modules:  # The process is a caller's, and so is its collector.
        yield
        return
    gc.disable()
    try:
        yield
    finally:
        gc.freeze()
        gc.enable()


def show(result: Any, summary: str | Callable[[Any], str], as_json: bool) -> None:
    """The verdict comes at once. Working out the rest of the summary may take a moment."""
    stream = sys.stderr if as_json else sys.stdout
    print(printable(result.verdict), file=stream, flush=True)
    text = summary(result) if callable(summary) else summary
    print(text.partition("\n")[2], file=stream)
    if as_json:
        print(json.dumps(result.to_dict(), indent=2))
    sys.stdout.flush()


def save(path: Path | None, text: str | bytes) -> None:
    if path is not None:
        write_atomically(path, text)
        print(f"Wrote {path}", file=sys.stderr)
