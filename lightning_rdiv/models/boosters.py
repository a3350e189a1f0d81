"""LightGBM and XGBoost. Both take categories only as pandas categoricals, which files lose."""

import json
from collections.abc import Callable, Mapping, Sequence
from dataclasses import replace
from typing import Any

import numpy as np
import pandas as pd
from scipy.special import expit, softmax

from lightning_rdiv.errors import InputError
from lightning_rdiv.models.base import Inputs, Model, Outputs
from lightning_rdiv.models.classes import places
from lightning_rdiv.models.estimators import estimator_model, predicted

LIGHTGBM_TASKS = {
    "binary": "classification",
    "multiclass": "classification",
    "multiclassova": "classification",
    "cross_entropy": None,
    "custom": None,
}


def lightgbm_model(model: Any) -> Model:
    booster = model.booster_ if hasattr(model, "fit") else model
    names = booster.feature_name()
    prepare = _preparing(lambda table: _lightgbm_categories(booster, table))
    if booster is model:
        task = LIGHTGBM_TASKS.get(booster.params.get("objective", "custom"), "regression")
        described = Model(
            "your LightGBM model",
            lambda inputs: _shares(booster.predict(prepare(inputs))),
            task,
            logits=True,
        )
    else:
        described = replace(estimator_model(model), predict=lambda x: predicted(model, prepare(x)))
    return replace(described, columns=None if names[0] == "Column_0" else names, width=len(names))


def _lightgbm_categories(booster: Any, table: pd.DataFrame) -> dict[int, Sequence[Any]]:
    """LightGBM stores the categories of its columns in order, but not whose they are."""
    stored = booster.pandas_categorical or []
    parameters = booster.params
    declared = parameters.get("categorical_column") or parameters.get("categorical_feature") or []
    split_as_categories = {place for place in declared if isinstance(place, int)}
    typed = {i for i, dtype in enumerate(table.dtypes) if isinstance(dtype, pd.CategoricalDtype)}
    text = {i for i, dtype in enumerate(table.dtypes) if dtype.kind == "O"}
    for columns in (split_as_categories, typed, text | split_as_categories, text, set()):
        if len(columns) == len(stored):
            return dict(zip(sorted(columns), stored, strict=True))
    raise InputError(
        f"The LightGBM model was trained on {len(stored)} categorical columns, and does not say "
        "which. Give those columns the dtype `category`, in a DataFrame or a Parquet file."
    )


def xgboost_model(model: Any) -> Model:
    booster = model.get_booster() if hasattr(model, "get_booster") else model
    prepare = _preparing(lambda table: _xgboost_categories(booster, table))
    if booster is model:
        objective = json.loads(booster.save_config())["learner"]["objective"]["name"]
        classifies = objective.startswith(("binary:", "multi:"))
        described = Model(
            "your XGBoost model",
            lambda inputs: _xgboost_outputs(booster, objective, prepare(inputs)),
            "classification" if classifies else None if "logistic" in objective else "regression",
        )
    else:
        described = replace(estimator_model(model), predict=lambda x: predicted(model, prepare(x)))
    return replace(described, columns=booster.feature_names, width=booster.num_features())


def _xgboost_outputs(booster: Any, objective: str, inputs: Inputs) -> Outputs:
    # A model that stopped early predicts with its best trees, as XGBClassifier does.
    trees = (0, int(booster.attr("best_iteration") or -1) + 1)
    link = {"multi:softmax": lambda x: softmax(x, 1), "binary:logitraw": expit}.get(objective)
    kind = "value" if link is None else "margin"
    values = booster.inplace_predict(inputs, iteration_range=trees, predict_type=kind)
    return Outputs.of(values if link is None else link(values))


def _xgboost_categories(booster: Any, table: pd.DataFrame) -> dict[int, Sequence[Any]]:
    columns = [place for place, kind in enumerate(booster.feature_types or []) if kind == "c"]
    if not columns or not hasattr(booster, "get_categories"):
        return {}  # Before version 3.1 none are stored, and the data's own codes are used.
    stored = booster.get_categories(export_to_arrow=True)
    if stored.empty():
        return {}
    levels = [values for _, values in stored.to_arrow()]
    return {place: levels[place].to_numpy(zero_copy_only=False) for place in columns}


def _preparing(
    categories: Callable[[pd.DataFrame], Mapping[int, Sequence[Any]]],
) -> Callable[[Inputs], Inputs]:
    def prepare(inputs: Inputs) -> Inputs:
        if isinstance(inputs, np.ndarray):
            return inputs.reshape(len(inputs), -1)
        table = inputs.copy(deep=False)
        for place, levels in categories(table).items():
            table.isetitem(place, _categorical(table.iloc[:, place], pd.Index(levels)))
        return table

    return prepare


def _categorical(column: pd.Series, levels: pd.Index) -> pd.Categorical:
    """A category that the model never met is missing, which is how LightGBM itself treats it."""
    codes, values = pd.factorize(column)
    known = np.append(places(list(values), list(levels), respell=False), -1)
    ordered = isinstance(column.dtype, pd.CategoricalDtype) and column.dtype.ordered
    return pd.Categorical.from_codes(known[codes], levels, ordered=ordered)


def _shares(values: np.ndarray) -> Outputs:
    """One-against-all chances need not add up to one."""
    chances = values.ndim > 1 and values.min() >= 0
    return Outputs.of(values / values.sum(1, keepdims=True) if chances else values)
