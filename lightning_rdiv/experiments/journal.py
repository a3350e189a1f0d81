"""Finished work on disk, so that a crash or a lost tracking server costs nothing."""

import json
import secrets
import time
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from hashlib import blake2b
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

from filelock import FileLock, Timeout

from lightning_rdiv.errors import InputError
from lightning_rdiv.experiments.records import Record
from lightning_rdiv.runtime.files import write_atomically

FORMAT = 1


def digest(value: Any) -> str:
    return blake2b(json.dumps(value, sort_keys=True).encode(), digest_size=8).hexdigest()


@dataclass
class Journal:
    """One attempt at an experiment: a folder with a file for each finished task."""

    folder: Path
    resumed: bool = False
    writes: bool = True  # Under DDP only the first process does.

    def get(self, key: str) -> Record | None:
        path = self._path(key)
        return json.loads(path.read_text("utf-8"))["record"] if path.exists() else None

    def put(self, key: str, record: Record) -> None:
        self.write(
            self._path(key), json.dumps({"format_version": FORMAT, "key": key, "record": record})
        )

    def write(self, name: str | Path, text: str) -> Path:
        path = self.folder / name
        if self.writes:
            write_atomically(path, text)
        return path

    def _path(self, key: str) -> Path:
        return self.folder / "tasks" / f"{digest(key)}.json"


@contextmanager
def open_journal(root: Path, identity: Any, resume: bool, writes: bool = True) -> Iterator[Journal]:
    """A new attempt, or with `resume` the latest one that has this very `identity`."""
    mark = digest([FORMAT, identity])
    earlier = sorted(root.absolute().glob(f"*-{mark}-*")) if resume else []
    if not writes:
        with TemporaryDirectory() as scratch:
            yield Journal(earlier[-1] if earlier else Path(scratch), writes=False)
        return
    stamp = time.strftime("%Y%m%d-%H%M%S", time.gmtime())
    folder = earlier[-1] if earlier else root.absolute() / f"{stamp}-{mark}-{secrets.token_hex(3)}"
    folder.mkdir(parents=True, exist_ok=True)
    lock = FileLock(folder / "lock")
    try:
        lock.acquire(timeout=1)
    except Timeout:
        raise InputError(
            f"This experiment is still running in another process ({folder})."
        ) from None
    try:
        yield Journal(folder, resumed=bool(earlier))
    finally:
        lock.release()


def is_abandoned(folder: Path) -> bool:
    """Whether no process is working on this attempt. A killed process gives up its lock."""
    if not folder.is_dir():
        return False
    try:
        with FileLock(folder / "lock", timeout=0):
            return True
    except Timeout:
        return False
