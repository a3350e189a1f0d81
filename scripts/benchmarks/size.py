"""How near the size and its bound come to distances that are known."""

from collections.abc import Callable, Iterator
from typing import Any

import numpy as np
import pandas as pd
from numpy.random import Generator
from scipy.stats import multivariate_normal, norm

from lightning_rdiv import compare

Row = dict[str, Any]
Draw = Callable[[Generator, int], np.ndarray]

COLUMNS = 10
CLUSTER = 0.06
GROUP_ROWS = 20


def _normal(mean: Any = 0.0, covariance: Any = None) -> tuple[Draw, float]:
    """A Gaussian, and its total variation distance from the standard one."""
    shifted = multivariate_normal(
        np.broadcast_to(mean, COLUMNS), 1 if covariance is None else covariance
    )
    standard = multivariate_normal(np.zeros(COLUMNS))
    x = standard.rvs(500_000, random_state=0)
    distance = np.maximum(0, 1 - np.exp(shifted.logpdf(x) - standard.logpdf(x))).mean()
    return lambda rng, n: shifted.rvs(n, random_state=rng), float(distance)


def _with_cluster(rng: Generator, n: int) -> np.ndarray:
    x, new = rng.normal(size=(n, COLUMNS)), rng.random(n) < CLUSTER
    x[new] = 1 + 0.3 * x[new]
    return x


def _bounds(
    draw: Callable[[Generator], tuple[Any, Any]], distance: float, trials: int, **roles: Any
) -> Row:
    results = [
        compare(
            *draw(np.random.default_rng([7, trial])), "rdiv", permutations=19, seed=trial, **roles
        )
        for trial in range(trials)
    ]
    lower = np.array([result.size_lower for result in results])
    return {
        "true distance": distance,
        "size": np.mean([result.size for result in results]),
        "size_lower": lower.mean(),
        "share reached": lower.mean() / distance if distance else None,
        "bounds too high": f"{(lower > distance).sum()} of {trials}",
    }


def size(options: Row) -> Iterator[Row]:
    """Ten standard normal columns against a changed copy."""
    rows, trials, first = options.get("rows", 5000), options.get("trials", 20), np.eye(COLUMNS)[0]
    correlated = np.eye(COLUMNS)
    correlated[0, 1] = correlated[1, 0] = 0.5
    problems = {
        "one mean + 0.5": _normal(0.5 * first),
        "one mean + 0.25": _normal(0.25 * first),
        "all means + 0.15": _normal(0.15),
        "one spread × 1.5": _normal(covariance=1 + 1.25 * first),
        "all variances × 1.25": _normal(covariance=1.25),
        "one correlation of 0.5": _normal(covariance=correlated),
        "a new cluster of 6%": (_with_cluster, CLUSTER),
    }
    for name, (changed, distance) in problems.items():

        def draw(rng: Generator, changed: Draw = changed) -> tuple[Any, Any]:
            return rng.normal(size=(rows, COLUMNS)), changed(rng, rows)

        yield {"change": name, **_bounds(draw, distance, trials)}


def size_level(options: Row) -> Iterator[Row]:
    """800 rows a side of three columns. Half of the variance is between groups."""

    def side(rng: Generator, shift: float, rows_each: int, first: int) -> pd.DataFrame:
        group = np.arange(800) // rows_each
        x = (rng.normal(size=(group[-1] + 1, 3))[group] + rng.normal(size=(800, 3))) / 2**0.5
        x[:, 0] += shift
        return pd.DataFrame(x, columns=list("abc")).assign(group=first + group)

    for rows_each in (1, GROUP_ROWS):
        for shift in (0, 1):

            def draw(rng: Generator, shift: float = shift, n: int = rows_each) -> tuple[Any, Any]:
                return side(rng, 0, n, 0), side(rng, shift, n, 1000)

            roles = {"group" if rows_each > 1 else "ignore": "group"}
            measured = _bounds(
                draw, 2 * norm.cdf(shift / 2) - 1, options.get("trials", 100), **roles
            )
            yield {"rows a group": rows_each, **measured}


ACCURACY = {"size": size, "size-level": size_level}
