"""Out-of-fold class probabilities for a table, from whichever models suit it."""

from typing import Any

import numpy as np
from sklearn.ensemble import ExtraTreesClassifier, HistGradientBoostingClassifier
from sklearn.linear_model import LogisticRegression
from sklearn.neighbors import KNeighborsClassifier

from lightning_rdiv.data.module import MergedDataModule
from lightning_rdiv.hypotheses.estimator import Estimator
from lightning_rdiv.hypotheses.fitting import fit_and_score
from lightning_rdiv.runtime.engine import Engine

SMALL_TABLE = 10_000


def ensemble_probabilities(data: MergedDataModule, engine: Engine, folds: int | None) -> np.ndarray:
    """Members are weighted by how well they predict the held-out labels."""
    assert data.y is not None
    rows, labels, small = len(data), data.y.cpu().numpy(), len(data) <= SMALL_TABLE
    members: list[Any] = [LogisticRegression(max_iter=200)]
    if small:
        neighbours = min(10, max(1, rows // 4))
        members += [
            ExtraTreesClassifier(100, min_samples_leaf=2),
            KNeighborsClassifier(neighbours, weights="distance"),
        ]
    else:
        members += [
            HistGradientBoostingClassifier(max_iter=60, early_stopping=False, l2_regularization=10)
        ]
    predictions = []
    with engine.bar("Fitting models", len(members)) as bar:
        for member in members:
            scores = fit_and_score(
                Estimator(member), data, engine, folds or (5 if small else 3)
            ).scores
            assert scores.predictions is not None
            predictions.append(scores.predictions.cpu().numpy())
            bar.update()
    return _blend(np.stack(predictions), labels)


def _blend(predictions: np.ndarray, labels: np.ndarray) -> np.ndarray:
    own = predictions[:, np.arange(len(labels)), labels] + 1e-3
    weights = np.full(len(own), 1 / len(own))
    for _ in range(50):
        weights = weights * (own / (weights @ own)).mean(1)
    return np.tensordot(weights, predictions, 1)
