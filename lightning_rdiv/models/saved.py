"""A hypothesis that an earlier comparison fitted and saved."""

from lightning_rdiv.hypotheses.predictor import Predictor
from lightning_rdiv.hypotheses.saving import SavedHypothesis
from lightning_rdiv.models.base import Model, Outputs
from lightning_rdiv.runtime.engine import Engine


def saved_model(saved: SavedHypothesis, engine: Engine) -> Model:
    name, labels = f"your saved {type(saved.hypothesis).__name__}", saved.label_encoder
    columns = list(saved.roles)
    if labels is None or not isinstance(saved.hypothesis, Predictor):
        # Its loss is all that it gives, so any label is one of its inputs.
        columns += [saved.target] if saved.target else []
        return Model(
            name,
            lambda rows: Outputs(saved.losses(rows, engine)[:, None]),
            "density",
            columns=columns if saved.roles else None,
        )
    return Model(
        name,
        lambda rows: Outputs(saved.predictions(rows, engine)),
        "regression" if labels.classes is None else "classification",
        labels.classes,
        columns or None,
    )
