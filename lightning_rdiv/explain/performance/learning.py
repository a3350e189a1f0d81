"""Boosted trees that are fitted in two halves, so that every row has a prediction out of fold."""

from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd
from scipy.special import expit
from sklearn.ensemble import HistGradientBoostingClassifier, HistGradientBoostingRegressor
from sklearn.linear_model import LogisticRegression

from lightning_rdiv.stats.conditions import is_number

MOST_LEVELS = 100  # A column's rarer categories count as one.
MOST_FIT_ROWS = 50_000  # in each half
LEAST_OF_A_KIND = 5  # Trees learn nothing from fewer rows of a class.


@dataclass(frozen=True)
class Coding:
    """A table as numbers for trees. Categories are numbered, the commonest first."""

    levels: dict[str, pd.Index | None]  # `None` for a column of numbers

    @classmethod
    def fit(cls, table: pd.DataFrame) -> "Coding":
        def common(column: pd.Series) -> pd.Index:
            counts = column.value_counts()
            return pd.Index(counts.index[counts > 0][:MOST_LEVELS].tolist(), dtype=object)

        return cls({str(n): None if is_number(c) else common(c) for n, c in table.items()})

    def transform(self, table: pd.DataFrame) -> np.ndarray:
        x = np.empty((len(table), len(self.levels)), order="F")
        for place, (name, levels) in enumerate(self.levels.items()):
            if levels is None:
                x[:, place] = table[name].to_numpy(float, na_value=np.nan)
                continue
            codes, values = pd.factorize(table[name])
            found = levels.get_indexer(pd.Index(values.tolist(), dtype=object))
            x[:, place] = np.append(np.where(found < 0, len(levels), found), np.nan)[codes]
        return x

    @property
    def categorical(self) -> list[int]:
        return [place for place, levels in enumerate(self.levels.values()) if levels is not None]


def halves(rows: int, groups: np.ndarray | None, rng: np.random.Generator) -> np.ndarray:
    """A random half of the rows, as a mask. Groups stay whole."""
    units = np.arange(rows) if groups is None else np.unique(groups, return_inverse=True)[1]
    return (rng.permutation(units.max() + 1) % 2 == 0)[units]


@dataclass(frozen=True)
class Chances:
    """The chance of an event. The trees are trusted as far as they hold up out of fold."""

    trees: list[Any]
    blend: np.ndarray  # an intercept, then weights for the trees' logit and for a hint
    held_out: np.ndarray  # the chances of the rows that it was fitted on

    @classmethod
    def fit(
        cls,
        x: np.ndarray,
        happened: np.ndarray,
        half: np.ndarray,
        categorical: list[int],
        rng: np.random.Generator,
        hint: np.ndarray | None = None,
        **options: Any,
    ) -> "Chances":
        """`hint` is a logit that is already near the truth."""
        trees, logits = [], np.zeros(len(x))
        kinds = np.bincount(2 * half + happened, minlength=4)
        for fitting in (half, ~half) if kinds.min() >= LEAST_OF_A_KIND else ():
            rows = _some(fitting, rng)
            learner = HistGradientBoostingClassifier(**_options(rows, categorical, rng) | options)
            trees.append(learner.fit(_filled(x[rows]), happened[rows]))
            logits[~fitting] = learner.decision_function(x[~fitting])
        features = _features(logits, hint)
        blend = _logistic(features, happened)
        return cls(trees, blend, expit(features @ blend))

    def predict(self, x: np.ndarray, hint: np.ndarray | None = None) -> np.ndarray:
        logits = sum((trees.decision_function(x) / 2 for trees in self.trees), np.zeros(len(x)))
        return expit(_features(logits, hint) @ self.blend)


@dataclass(frozen=True)
class Amounts:
    """The mean of an amount that is never negative."""

    trees: list[Any]
    mean: float
    trust: float  # the weight of the trees, against that of the plain mean
    held_out: np.ndarray

    @classmethod
    def fit(
        cls,
        x: np.ndarray,
        amounts: np.ndarray,
        half: np.ndarray,
        categorical: list[int],
        rng: np.random.Generator,
    ) -> "Amounts":
        mean = float(amounts.mean())
        trees, guesses = [], np.full(len(x), mean)
        enough = np.bincount(half[amounts > 0], minlength=2).min() >= 4 * LEAST_OF_A_KIND
        for fitting in (half, ~half) if enough else ():
            rows = _some(fitting, rng)
            learner = HistGradientBoostingRegressor("poisson", **_options(rows, categorical, rng))
            trees.append(learner.fit(_filled(x[rows]), amounts[rows] / mean))
            guesses[~fitting] = learner.predict(x[~fitting]) * mean
        moves = guesses - mean
        trust = float(np.clip(moves @ (amounts - mean) / (moves @ moves or 1), 0, 1))
        return cls(trees, mean, trust, mean + trust * moves)

    def predict(self, x: np.ndarray) -> np.ndarray:
        moves = sum((trees.predict(x) - 1 for trees in self.trees), np.zeros(len(x))) / 2
        return self.mean * (1 + self.trust * moves)


def _some(mask: np.ndarray, rng: np.random.Generator) -> np.ndarray:
    return rng.permutation(np.flatnonzero(mask))[:MOST_FIT_ROWS]


def _filled(x: np.ndarray) -> np.ndarray:
    """The trees refuse a column that is missing throughout."""
    return np.where(np.isnan(x).all(0), 0, x)


def _options(rows: np.ndarray, categorical: list[int], rng: np.random.Generator) -> dict[str, Any]:
    return {
        "max_iter": 50,
        "learning_rate": 0.15,
        "max_leaf_nodes": int(np.clip(len(rows) // 400, 4, 24)),
        "l2_regularization": 5.0,
        "categorical_features": categorical or None,
        "early_stopping": False,
        "random_state": int(rng.integers(2**31)),
    }


def _features(logits: np.ndarray, hint: np.ndarray | None) -> np.ndarray:
    return np.column_stack([np.ones(len(logits)), logits, *([] if hint is None else [hint])])


def _logistic(features: np.ndarray, happened: np.ndarray) -> np.ndarray:
    # Half a row of each kind keeps the fit finite when one kind never occurs.
    x = np.vstack([features[:, 1:], np.tile(features[:, 1:].mean(0), (2, 1))])
    weights = np.append(np.ones(len(happened)), [0.5, 0.5])
    fit = LogisticRegression(solver="newton-cholesky").fit(x, np.append(happened, [0, 1]), weights)
    return np.append(fit.intercept_, fit.coef_[0])
