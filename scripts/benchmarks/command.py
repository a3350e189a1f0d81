"""What a user waits for: whole commands in fresh processes, and the memory of awkward inputs."""

import os
import subprocess
import sys
import time
from collections.abc import Iterator
from statistics import median
from tempfile import TemporaryDirectory
from typing import Any

from lightning_rdiv.benchmarks.storage import data_dir

Row = dict[str, Any]

PEAK = """
import numpy, lightning_rdiv
rng = numpy.random.default_rng(0)
p, q = rng.normal(size=({p}, {columns})), rng.normal(size=({q}, {columns}))
lightning_rdiv.compare(p, q, permutations={permutations})
print(open("/proc/self/status").read().split("VmHWM:")[1].split()[0])
"""


def _seconds(words: list[str], folder: str) -> tuple[float, float]:
    """Until the first line of output, and until the end."""
    start = time.perf_counter()
    pipes: Row = {"stdout": subprocess.PIPE, "stderr": subprocess.DEVNULL}
    with subprocess.Popen([sys.executable, *words], cwd=folder, **pipes) as process:
        assert process.stdout is not None
        process.stdout.readline()
        first = time.perf_counter() - start
        process.stdout.read()
    assert process.returncode == 0, words
    return first, time.perf_counter() - start


def command(options: Row) -> Iterator[Row]:
    """Red against white wine. The first round, which creates the MLflow store, is not counted."""
    wines = sorted(map(os.path.abspath, (data_dir() / "tabular/wine_quality").glob("*.csv")))
    compare = ["-m", "lightning_rdiv", "compare", *wines, "--report", "wine.html"]
    commands = {
        "import pytorch_lightning": ["-c", "import pytorch_lightning; print(flush=True)"],
        "compare --report": compare,
        "the same, not tracked": [*compare, "tracking.enabled=false"],
    }
    with TemporaryDirectory() as folder:
        rounds = [
            [_seconds(words, folder) for words in commands.values()]
            for _ in range(1 + options.get("repeats", 5))
        ]
    medians = [[*map(median, zip(*times, strict=True))] for times in zip(*rounds[1:], strict=True)]
    for name, (first, whole) in zip(commands, medians, strict=True):
        ratio = whole / medians[0][1]
        yield {"command": name, "s to the verdict": first, "s": whole, "times the import": ratio}


def memory(options: Row) -> Iterator[Row]:
    """The peak of a fresh process, its imports and its samples included. Linux only."""
    cases = [(100_075, 100_075, 100, 999), (200_000, 150, 100, 999), (500, 500, 10, 100_000)]
    for p, q, columns, permutations in cases:
        sizes = {"p": p, "q": q, "columns": columns, "permutations": permutations}
        done = subprocess.run(
            [sys.executable, "-c", PEAK.format(**sizes)], capture_output=True, check=True
        )
        yield {**sizes, "peak GB": int(done.stdout) * 1024 / 1e9}


SPEED = {"command": command, "memory": memory}
