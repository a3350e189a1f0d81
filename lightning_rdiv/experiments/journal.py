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

import lightning_rdiv
from lightning_rdiv.errors import InputError
from lightning_rdiv.results.study import Record
from lightning_rdiv.runtime.files import write_atomically

FORMAT = 1
ATTEMPT = "attempt.json"
RESUMED = (
    "Going on with the earlier attempt. Its finished tasks stay as they are, so if you have "
    "changed code that they ran, leave out --resume."
)


def digest(value: Any) -> str:
    return blake2b(json.dumps(value, sort_keys=True).encode(), digest_size=8).hexdigest()


@dataclass
class Journal:
    """One attempt at an experiment: a folder with a file for each finished task."""

    folder: Path
    writes: bool = True  # Under DDP only the first process does.
    notice: str | None = None  # what a resume found

    def get(self, key: str) -> Record | None:
        """A task's record. A damaged file counts as missing, so that its task runs again."""
        stored = _read(self._path(key))
        record = stored.get("record")
        return record if stored.get("checksum") == digest([key, record]) else None

    def put(self, key: str, record: Record) -> None:
        checksum = digest([key, json.loads(json.dumps(record))])
        stored = {"format_version": FORMAT, "key": key, "record": record, "checksum": checksum}
        self.write(self._path(key), json.dumps(stored))

    def locate(self, file: str) -> Path:
        """A file that a record names, though the project may have moved since."""
        _, found, inside = Path(file).as_posix().partition(f"/{self.folder.name}/")
        return self.folder / inside if found else Path(file)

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
    about = {"format_version": FORMAT, "version": lightning_rdiv.__version__}
    about["identity"] = digest(identity)
    mark = digest(about)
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
        journal = Journal(folder)
        if resume:
            journal.notice = RESUMED if earlier else _why_new(root, about)
        journal.write(ATTEMPT, json.dumps(about))
        yield journal
    finally:
        lock.release()


def _why_new(root: Path, about: Record) -> str:
    for folder in sorted(root.glob("*/tasks"), reverse=True):
        # The first release wrote down neither its version nor an identity that we can check.
        other = {"version": "0.1.0", **_read(folder.with_name(ATTEMPT))}
        same_work = other.get("identity", about["identity"]) == about["identity"]
        if same_work and other["version"] != about["version"]:
            return (
                f"The attempt in {folder.parent} was made by version {other['version']} of "
                f"lightning-rdiv, whose numbers may differ from {about['version']}'s, "
                "so a new one starts."
            )
    return "No earlier attempt has this config and this data, so a new one starts."


def _read(path: Path) -> Record:
    try:
        stored = json.loads(path.read_bytes())
    except (FileNotFoundError, ValueError):
        return {}
    return stored if isinstance(stored, dict) else {}


def is_abandoned(folder: Path) -> bool:
    """Whether no process is working on this attempt. A killed process gives up its lock."""
    if not folder.is_dir():
        return False
    try:
        with FileLock(folder / "lock", timeout=0):
            return True
    except Timeout:
        return False
