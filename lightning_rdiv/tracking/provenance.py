"""Which code launched a run."""

import subprocess
import sys
from contextlib import suppress
from functools import cache
from pathlib import Path

COMMIT, CHANGED, RESUMED_AT = "mlflow.source.git.commit", "rdiv.git.changed", "rdiv.git.resumed_at"


@cache
def git_tags(folder: Path) -> dict[str, str]:
    """The commit of the repository around `folder`, or else around the script that was run."""
    for place in (folder, Path(sys.argv[0]).absolute().parent):
        with suppress(OSError, subprocess.SubprocessError):
            commit = _git(place, "rev-parse", "HEAD")
            changed = _git(place, "status", "--porcelain", "--untracked-files=no")
            return {COMMIT: commit, CHANGED: str(bool(changed)).lower()}
    return {}


def tags_on_resuming(first: dict[str, str], now: dict[str, str]) -> dict[str, str]:
    """A run that goes on with other code is no longer the work of its first commit alone."""
    if now.get(COMMIT, first.get(COMMIT)) != first.get(COMMIT):
        return {CHANGED: "true", RESUMED_AT: now[COMMIT]}
    return {CHANGED: "true"} if now.get(CHANGED) == "true" else {}


def _git(folder: Path, *words: str) -> str:
    command = ["git", "--no-optional-locks", "-C", str(folder), *words]
    return (
        subprocess.run(command, capture_output=True, check=True, timeout=10).stdout.decode().strip()
    )
