#!/usr/bin/env python
"""Measures speed, memory, power and label detection. Needs the [bench] extra.

scripts/benchmark.py                      every speed benchmark; run it on an idle machine
scripts/benchmark.py kde gmm              some of them
scripts/benchmark.py scale device=cuda    with options
"""

import argparse
from collections.abc import Callable, Iterator
from importlib import import_module
from pkgutil import iter_modules
from typing import Any

import benchmarks
import pandas as pd

from lightning_rdiv import config
from lightning_rdiv.reports.formats import to_markdown

Benchmark = Callable[[dict[str, Any]], Iterator[dict[str, Any]]]


def listed(table: str) -> dict[str, Benchmark]:
    """Each module of `benchmarks` names its own in `SPEED` and `ACCURACY`."""
    modules = (import_module(f"benchmarks.{m.name}") for m in iter_modules(benchmarks.__path__))
    return {name: run for module in modules for name, run in getattr(module, table, {}).items()}


def main() -> None:
    known = listed("SPEED") | listed("ACCURACY")
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawTextHelpFormatter
    )
    parser.add_argument("words", nargs="*", help=f"{', '.join(known)}; or key=value")
    words = parser.parse_args().words
    names = [word for word in words if "=" not in word] or list(listed("SPEED"))
    if strange := set(names) - set(known):
        parser.error(f"unknown benchmark {', '.join(strange)}")
    options = config.parse_overrides(word for word in words if "=" in word)
    for name in names:
        table = pd.DataFrame(known[name](options))
        cells = table.map(
            lambda value: f"{value:.3f}" if isinstance(value, float) else value, na_action="ignore"
        )
        print(f"## {name}\n\n{to_markdown(cells)}", flush=True)


if __name__ == "__main__":
    main()
