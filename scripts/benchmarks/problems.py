"""Shifts of the kinds that people bring, each sized so that no test finds it every time."""

from collections.abc import Callable
from functools import cache
from typing import Any

import numpy as np
import pandas as pd
from numpy.random import Generator
from scipy.ndimage import gaussian_filter
from sklearn.datasets import load_breast_cancer, load_digits

Side = Callable[[Generator, int, bool], Any]
"""Draws this many rows, shifted or not."""

PROBLEMS: dict[str, Callable[[Generator], tuple[Any, Any]]] = {}


def problem(n_p: int, n_q: int) -> Callable[[Side], Side]:
    def register(side: Side) -> Side:
        PROBLEMS[side.__name__] = lambda rng: (side(rng, n_p, False), side(rng, n_q, True))
        return side

    return register


def _rotation(d: int) -> np.ndarray:
    return np.linalg.qr(np.random.default_rng(d).normal(size=(d, d)))[0]


@problem(300, 300)
def skewed(rng: Generator, n: int, shifted: bool) -> Any:
    """Two of eight log-normal columns grow."""
    return np.exp(1.2 * rng.normal(size=(n, 8)) + 0.27 * shifted * (np.arange(8) < 2))


@problem(300, 300)
def counts(rng: Generator, n: int, shifted: bool) -> Any:
    """Poisson counts become overdispersed, at the same mean."""
    rates = np.array([0.5, 1, 2, 3, 5, 8]) * (rng.gamma(16, 1 / 16, (n, 6)) if shifted else 1)
    return rng.poisson(rates, (n, 6))


@problem(400, 400)
def binary(rng: Generator, n: int, shifted: bool) -> Any:
    """Three of 30 flags are set more often."""
    return rng.random((n, 30)) < np.linspace(0.05, 0.5, 30) + 0.07 * shifted * (
        np.arange(30) % 10 == 3
    )


@problem(400, 400)
def mixed(rng: Generator, n: int, shifted: bool) -> Any:
    """An amount comes to depend on a category."""
    plan = rng.choice(4, n, p=[0.4, 0.3, 0.2, 0.1])
    effect = 0.3 * shifted * np.array([1, -1, -1, 1])[plan]
    amount = np.exp(rng.normal(size=n) + effect)
    return pd.DataFrame(
        {
            "plan": np.array(list("abcd"))[plan],
            "region": rng.choice(list("uvwxyz"), n),
            "amount": amount,
            "age": rng.integers(18, 80, n),
            "score": np.where(rng.random(n) < 0.1, np.nan, rng.beta(2, 5, n)),
        }
    )


@problem(300, 300)
def collinear(rng: Generator, n: int, shifted: bool) -> Any:
    """Twelve columns follow three factors, and one drifts from them by 1.5% of its spread."""
    x = rng.normal(size=(n, 3)) @ _rotation(12)[:3] * 2 + 0.04 * rng.normal(size=(n, 12))
    return x + 0.015 * shifted * (np.arange(12) == 0)


@problem(300, 300)
def sparse_mean(rng: Generator, n: int, shifted: bool) -> Any:
    """One of 100 columns moves."""
    return rng.normal(size=(n, 100)) + 0.34 * shifted * (np.arange(100) == 7)


@problem(300, 300)
def sparse_spread(rng: Generator, n: int, shifted: bool) -> Any:
    """One of 50 columns widens."""
    return rng.normal(size=(n, 50)) * (1 + 0.27 * shifted * (np.arange(50) == 7))


@problem(200, 200)
def dense_mean(rng: Generator, n: int, shifted: bool) -> Any:
    """All of 30 columns move a little, in mixed directions."""
    return rng.normal(size=(n, 30)) + 0.5 * shifted * _rotation(30)[0]


@problem(400, 400)
def one_correlation(rng: Generator, n: int, shifted: bool) -> Any:
    """Two of 40 skewed columns become correlated; the marginals stay."""
    z = rng.normal(size=(n, 40))
    rho = 0.32 * shifted
    z[:, 1] = rho * z[:, 0] + np.sqrt(1 - rho**2) * z[:, 1]
    return np.exp(z)


@problem(200, 200)
def all_correlations(rng: Generator, n: int, shifted: bool) -> Any:
    """The correlation between all of ten columns rises from 0.3 to 0.42."""
    rho = 0.3 + 0.12 * shifted
    return np.sqrt(rho) * rng.normal(size=(n, 1)) + np.sqrt(1 - rho) * rng.normal(size=(n, 10))


@problem(400, 400)
def curved(rng: Generator, n: int, shifted: bool) -> Any:
    """One of six uniform columns comes to depend on another, with no correlation."""
    x = rng.random((n, 6))
    tied = rng.random(n) < 0.25 * shifted
    x[tied, 1] = (np.abs(2 * x[tied, 0] - 1) + 0.05 * rng.normal(size=tied.sum())) % 1
    return x


@problem(300, 300)
def rotated_spread(rng: Generator, n: int, shifted: bool) -> Any:
    """Ten columns widen along one oblique direction."""
    return rng.normal(size=(n, 10)) * (1 + 0.33 * shifted * (np.arange(10) == 0)) @ _rotation(10)


@problem(3000, 40)
def lopsided(rng: Generator, n: int, shifted: bool) -> Any:
    """Forty rows against 3,000; three of eight gamma columns grow."""
    return rng.gamma(2, 1 + 0.27 * shifted * (np.arange(8) < 3), (n, 8))


@problem(25, 25)
def tiny(rng: Generator, n: int, shifted: bool) -> Any:
    """Twenty-five rows a side; one of four columns moves."""
    return rng.normal(size=(n, 4)) + 1.0 * shifted * (np.arange(4) == 0)


@problem(500, 500)
def new_cluster(rng: Generator, n: int, shifted: bool) -> Any:
    """Three per cent of the rows form a tight cluster at the edge."""
    x = rng.normal(size=(n, 8))
    inside = rng.random(n) < 0.03 * shifted
    x[inside] = 0.3 * x[inside] + 3 * _rotation(8)[0]
    return x


@problem(500, 500)
def outliers(rng: Generator, n: int, shifted: bool) -> Any:
    """Three per cent of the rows are three times as far out."""
    return rng.normal(size=(n, 6)) * np.where(rng.random((n, 1)) < 0.03 * shifted, 3, 1)


@problem(300, 300)
def default_value(rng: Generator, n: int, shifted: bool) -> Any:
    """In one of ten columns, 6% of the cells are filled in with the mean."""
    x = rng.normal(size=(n, 10))
    x[rng.random(n) < 0.06 * shifted, 0] = 0
    return x


@problem(300, 300)
def two_peaks(rng: Generator, n: int, shifted: bool) -> Any:
    """One of five columns splits in two, at the same mean and variance."""
    x = rng.normal(size=(n, 5))
    if shifted:
        x[:, 0] = 0.85 * rng.choice([-1, 1], n) + np.sqrt(1 - 0.85**2) * x[:, 0]
    return x


@problem(300, 300)
def heavy_tailed(rng: Generator, n: int, shifted: bool) -> Any:
    """Two of six Cauchy columns move."""
    return rng.standard_cauchy((n, 6)) + 0.45 * shifted * (np.arange(6) < 2)


@problem(400, 400)
def cluster_moves(rng: Generator, n: int, shifted: bool) -> Any:
    """One of five clusters moves a little."""
    mode = rng.integers(5, size=n)
    return (
        6 * _rotation(6)[mode]
        + rng.normal(size=(n, 6))
        + 0.8 * shifted * np.outer(mode == 0, _rotation(6)[1])
    )


@problem(300, 300)
def ring(rng: Generator, n: int, shifted: bool) -> Any:
    """A ring grows by 2.5%."""
    angle, radius = rng.uniform(0, 2 * np.pi, n), 1 + 0.025 * shifted + 0.1 * rng.normal(size=n)
    return np.column_stack([radius * np.cos(angle), radius * np.sin(angle), rng.normal(size=n)])


@problem(250, 250)
def embedding(rng: Generator, n: int, shifted: bool) -> Any:
    """In 256 correlated columns, a minor direction moves."""
    spreads = np.arange(1, 257) ** -0.5
    return (
        (rng.normal(size=(n, 256)) + 0.65 * shifted * (np.arange(256) == 11))
        * spreads
        @ _rotation(256)
    )


@cache
def _digits() -> Any:
    return load_digits()


def _halves(rng: Generator, rows: np.ndarray, n: int) -> list[np.ndarray]:
    return np.split(rng.permutation(rows)[: 2 * n], 2)


def fewer_threes(rng: Generator) -> tuple[Any, Any]:
    """Digits, of which 80% of the threes go missing."""
    order = rng.permutation(len(_digits().data))
    rest = order[300:]
    rest = rest[(_digits().target[rest] != 3) | (rng.random(len(rest)) > 0.8)]
    return _digits().data[order[:300]], _digits().data[rest[:300]]


def blurred_digits(rng: Generator) -> tuple[Any, Any]:
    """Pictures of digits, a fifth of them blurred slightly."""
    p, q = _halves(rng, _digits().images / 16, 100)
    q[:20] = gaussian_filter(q[:20], (0, 0.5, 0.5))
    return p, q


def broken_join(rng: Generator) -> tuple[Any, Any]:
    """Breast cancer measurements; one column is shuffled among a fifth of the rows."""
    p, q = _halves(rng, _cancer(), 150)
    q[:30, 5] = rng.permutation(q[:30, 5])
    return p, q


@cache
def _cancer() -> np.ndarray:
    return load_breast_cancer().data


PROBLEMS |= {draw.__name__: draw for draw in (fewer_threes, blurred_digits, broken_join)}
