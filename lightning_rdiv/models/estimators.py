"""scikit-learn estimators and pipelines, and anything else with their methods."""

from functools import partial
from typing import Any

import numpy as np
import pandas as pd
from sklearn.base import BaseEstimator, is_classifier, is_regressor
from sklearn.exceptions import NotFittedError

from lightning_rdiv.errors import InputError
from lightning_rdiv.models.base import Inputs, Model, Outputs


def estimator_model(estimator: Any) -> Model:
    task = task_of(estimator)
    classes = getattr(estimator, "classes_", None)
    names = getattr(estimator, "feature_names_in_", None)
    return Model(
        f"your {type(estimator).__name__}",
        partial(estimator_outputs, estimator),
        task,
        classes=None if classes is None else np.asarray(classes).tolist(),
        columns=None if names is None else [str(name) for name in names],
        width=getattr(estimator, "n_features_in_", None),
    )


def task_of(estimator: Any) -> str | None:
    if not isinstance(estimator, BaseEstimator):
        classifies = hasattr(estimator, "predict_proba") or hasattr(estimator, "classes_")
        return "classification" if classifies else None
    if is_classifier(estimator):
        return "classification"
    if is_regressor(estimator):
        return "regression"
    clusters = hasattr(estimator, "score") and hasattr(estimator, "transform")
    return "density" if clusters or hasattr(estimator, "score_samples") else None


def estimator_outputs(estimator: Any, inputs: Inputs) -> Outputs:
    fitted_on_array = isinstance(estimator, BaseEstimator) and not hasattr(
        estimator, "feature_names_in_"
    )
    if isinstance(inputs, np.ndarray) and isinstance(estimator, BaseEstimator):
        inputs = inputs.reshape(len(inputs), -1)
    elif isinstance(inputs, pd.DataFrame) and fitted_on_array:
        inputs = inputs.to_numpy() if hasattr(estimator, "n_features_in_") else inputs
    try:
        return predicted(estimator, inputs)
    except NotFittedError as error:
        raise InputError(
            f"{type(estimator).__name__} is not fitted, so it cannot be scored as trained."
        ) from error


def predicted(estimator: Any, inputs: Inputs) -> Outputs:
    task = task_of(estimator)
    if task == "density":
        if hasattr(estimator, "score_samples"):
            return Outputs.of(-estimator.score_samples(inputs))
        return Outputs.of(estimator.transform(inputs).min(1) ** 2)
    if task != "classification":
        return Outputs.of(estimator.predict(inputs))
    # Both are asked for, because a tuned threshold makes `predict` differ from the likeliest class.
    scores = decisions = None
    if hasattr(estimator, "predict_proba"):
        scores = np.asarray(estimator.predict_proba(inputs), float).reshape(len(inputs), -1)
    if hasattr(estimator, "predict"):
        decisions = np.asarray(estimator.predict(inputs)).reshape(len(inputs))
    return Outputs(scores, decisions)
