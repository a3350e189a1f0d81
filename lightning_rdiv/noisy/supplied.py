"""The user's own out-of-fold predictions, checked and matched to the classes."""

from typing import Any

import numpy as np
import pandas as pd
from scipy.optimize import linear_sum_assignment

from lightning_rdiv.errors import InputError, first_line, listing
from lightning_rdiv.models.base import Outputs
from lightning_rdiv.models.classes import places
from lightning_rdiv.models.logged import table_outputs
from lightning_rdiv.noisy.transitions import one_hot
from lightning_rdiv.notices import Minor

ROUNDING = 0.02


def read_outputs(given: Any, rows: int) -> Outputs:
    try:
        outputs = table_outputs(given)
    except InputError:
        raise
    except (TypeError, ValueError) as error:
        raise InputError(f"The predictions are no table of numbers: {first_line(error)}") from error
    if len(outputs.either) != rows:
        raise InputError(f"There are {len(outputs.either):,} predictions for {rows:,} labels.")
    if outputs.scores is not None and not (finite := np.isfinite(outputs.scores).all(1)).all():
        raise InputError(f"The prediction for row {finite.argmin()} is missing or infinite.")
    return outputs


def as_values(outputs: Outputs) -> np.ndarray:
    values = outputs.either
    if values.shape[1] > 1 or values.dtype.kind not in "fiu":
        raise InputError("The target holds amounts, so give one predicted number for each row.")
    return values[:, 0].astype(float)


def as_probabilities(
    outputs: Outputs, labels: pd.Series, notices: list[str]
) -> tuple[np.ndarray, np.ndarray]:
    """The probabilities, and the class of each of their columns."""
    scores, classes = outputs.scores, pd.Index(labels.unique()).sort_values()
    if scores is None or np.isin(scores, (0, 1)).all():
        raise InputError(
            "The predictions are classes, and an audit needs the probability of each class."
        )
    if scores.shape[1] == 1 and len(classes) == 2:
        scores = np.column_stack([1 - scores, scores])
    else:
        classes = _classes_of_columns(scores.shape[1], outputs.names, classes, notices)
    rounding = max(ROUNDING, scores.shape[1] * 5e-4)
    if (bad := (scores < 0).any(1) | (np.abs(scores.sum(1) - 1) > rounding)).any():
        raise InputError(
            f"Probabilities must lie in 0 to 1 and add up to 1, and those of row {bad.argmax()} do "
            "not. If they are logits, apply a softmax first."
        )
    _check_agreement(scores.argmax(1), classes.get_indexer(labels), classes, notices)
    return scores, classes.to_numpy()


def _classes_of_columns(
    width: int, names: list[str] | None, classes: pd.Index, notices: list[str]
) -> pd.Index:
    """By name, or else in sorted order. The model may know classes that no row was given."""
    if names is not None and ((found := places(classes.tolist(), names)) >= 0).all():
        known = dict(zip(found.tolist(), classes, strict=True))
        return pd.Index([known.get(place, name) for place, name in enumerate(names)])
    if width == len(classes):
        if names is not None:
            notices.append(Minor(f"Took {listing(names)} for the classes {listing(classes)}."))
        return classes
    if classes.dtype.kind in "iu" and classes.min() >= 0 and classes.max() < width:
        return pd.RangeIndex(width)
    raise InputError(
        f"The probabilities have {width} column(s), and the labels {len(classes)} classes: "
        f"{listing(classes)}. Give a column for each class, in sorted order or named after it."
    )


def _check_agreement(
    predicted: np.ndarray, labels: np.ndarray, classes: pd.Index, notices: list[str]
) -> None:
    """Catch columns in another order, and a model that was trained on these very rows."""
    counts = (one_hot(labels, len(classes)).T @ one_hot(predicted, len(classes))).toarray()
    rows, columns = linear_sum_assignment(counts, maximize=True)
    gains = counts[rows, columns] - counts.diagonal()
    if gains.sum() > max(0.1 * len(labels), 3 * np.sqrt(len(labels))):
        label = gains.argmax()
        raise InputError(
            f"The probabilities' columns seem to be in another order: rows labelled "
            f"{str(classes[label])!r} get their probability in the column of "
            f"{str(classes[columns[label]])!r}. Put them in the classes' sorted order. A lone "
            "score is the probability of the later class."
        )
    if (predicted == labels).all():
        notices.append(
            "The probabilities agree with every label. If the model was trained on these rows, "
            "they cannot show a wrong one: give out-of-fold probabilities."
        )
