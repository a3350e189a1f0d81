#!/usr/bin/env python
"""Measures speed, memory, power and label detection. Needs the [bench] extra.

scripts/benchmark.py                      every speed benchmark; run it on an idle machine
scripts/benchmark.py kde gmm              some of them
scripts/benchmark.py scale device=cuda    with options
"""

import argparse
from collections.abc import Callable, Iterator
from typing import Any

import pandas as pd
from benchmarks import labels, power, speed, validity

from lightning_rdiv import config
from lightning_rdiv.reports.formats import to_markdown

Benchmark = Callable[[dict[str, Any]], Iterator[dict[str, Any]]]

SPEED: dict[str, Benchmark] = {
    "kde": speed.kde,
    "gmm": speed.gmm,
    "kernels": speed.kernels,
    "refits": speed.refits,
    "fuse": speed.fuse,
    "scale": speed.scale,
    "workers": speed.workers,
    "audit-time": labels.timing,
}
ACCURACY: dict[str, Benchmark] = {
    "level": validity.level,
    "groups": validity.groups,
    "baselines": power.baselines,
    "problems": power.problems,
    "model": power.model,
    "where": power.where,
    "labels-digits": labels.digits,
    "labels-cifar": labels.cifar,
    "labels-cifar-clean": labels.cifar_clean,
    "labels-cifar-all": labels.cifar_all,
}


def main() -> None:
    known = SPEED | ACCURACY
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawTextHelpFormatter
    )
    parser.add_argument("words", nargs="*", help=f"{', '.join(known)}; or key=value")
    words = parser.parse_args().words
    names = [word for word in words if "=" not in word] or list(SPEED)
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
