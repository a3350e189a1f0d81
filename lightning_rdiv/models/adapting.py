"""Turns whatever the user has into a `Model`."""

from typing import Any

from torch import nn

from lightning_rdiv.errors import InputError
from lightning_rdiv.hypotheses.saving import SavedHypothesis
from lightning_rdiv.models.base import Model
from lightning_rdiv.models.logged import table_outputs
from lightning_rdiv.models.networks import network_model
from lightning_rdiv.models.saved import saved_model
from lightning_rdiv.runtime.engine import Engine

METHODS = ("predict", "predict_proba", "score_samples")


def as_model(given: Any, engine: Engine | None = None) -> Model:
    if isinstance(given, Model):
        return given
    if isinstance(given, SavedHypothesis):
        return saved_model(given, engine or Engine())
    if isinstance(given, nn.Module):
        return network_model(given, engine or Engine())
    if not isinstance(given, type) and any(hasattr(given, name) for name in METHODS):
        return _predictor(given)
    if callable(given) and not isinstance(given, type):
        name = getattr(given, "__name__", type(given).__name__)
        return Model(
            "your function" if name == "<lambda>" else f"your function {name}",
            lambda inputs: table_outputs(given(inputs)),
        )
    raise InputError(
        "A trained model is a function, a torch module, or an object with predict or "
        f"predict_proba, not {type(given).__name__}."
    )


def only_predicts(given: Any) -> bool:
    """Whether it is a model that there is no way to fit here."""
    fittable = hasattr(given, "fit") and hasattr(given, "get_params")
    if fittable or isinstance(given, type | nn.Module):
        return False
    predicts = any(hasattr(given, name) for name in METHODS)
    return predicts or callable(given) or isinstance(given, SavedHypothesis)


def _predictor(given: Any) -> Model:
    # scikit-learn is slow to import, and the other libraries are optional.
    from sklearn.exceptions import NotFittedError

    from lightning_rdiv.models import boosters
    from lightning_rdiv.models.estimators import estimator_model

    given = getattr(given, "best_estimator_", given)
    libraries = {cls.__module__.partition(".")[0] for cls in type(given).__mro__}
    try:
        if "lightgbm" in libraries:
            return boosters.lightgbm_model(given)
        if "xgboost" in libraries:
            return boosters.xgboost_model(given)
    except NotFittedError as error:
        raise InputError(
            f"{type(given).__name__} is not fitted, so it cannot be scored as trained."
        ) from error
    if "mlflow" in libraries:
        return _pyfunc_model(given)
    return estimator_model(given)


def _pyfunc_model(given: Any) -> Model:
    """MLflow's generic model, whose signature may name its columns."""
    if not {"lightgbm", "xgboost", "sklearn"}.isdisjoint(given.metadata.flavors):
        return _predictor(given.get_raw_model())  # It has chances, and knows its categoricals.
    signature = given.metadata.get_input_schema()
    named = signature is not None and signature.has_input_names()
    return Model(
        "your MLflow model",
        lambda inputs: table_outputs(given.predict(inputs)),
        columns=signature.input_names() if named else None,
    )
