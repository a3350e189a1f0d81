"""A model's outputs set against the labels: chances by class, decisions and losses."""

from typing import Any

import numpy as np
import pandas as pd
from scipy.special import expit, softmax

from lightning_rdiv import limits
from lightning_rdiv.errors import InputError, listing
from lightning_rdiv.models.base import Model, Outputs
from lightning_rdiv.models.classes import in_order, place_of, places, unmatched, zero_or_one
from lightning_rdiv.models.predictions import Predictions
from lightning_rdiv.notices import Minor

MOST_CLASSES = 20  # Whole-number labels with more values than this are amounts.


def judge(
    model: Model,
    outputs: Outputs,
    labels: pd.Series,
    task: str = "auto",
    loss: str = "auto",
    positive: str | None = None,
) -> Predictions:
    """Raises `InputError` for a class that the model does not know, unless `loss` is `error`."""
    require_finite(model, outputs)
    codes, distinct = pd.factorize(labels)
    target = f"The target {labels.name!r}"
    task = model.task or (_guess_task(model, outputs, distinct) if task == "auto" else task)
    if task == "regression":
        return Predictions(_amounts(model, outputs), _numbers(labels, target)).with_positive(
            positive
        )
    limits.require_within(target, len(distinct), limits.MAX_CLASSES, "classes")

    values, notices = distinct.tolist(), list[str]()
    classes, chances, predicted = _classified(model, outputs, values, positive, notices)
    if strange := unmatched(values, classes):
        notices.append(_unknown_classes(model, classes, strange, len(strange) < len(values), loss))
        classes = [*classes, *strange]
        chances = None if chances is None else np.pad(chances, [(0, 0), (0, len(strange))])
    label_places = np.append(places(values, classes), np.nan)[codes]
    return Predictions(predicted, label_places, classes, chances, notices).with_positive(positive)


def _classified(
    model: Model, outputs: Outputs, labels: list[Any], positive: str | None, notices: list[str]
) -> tuple[list[Any], np.ndarray | None, np.ndarray]:
    """The classes, each row's chances of them if there are any, and the place of its decision."""
    chances = None if outputs.scores is None else _chances(model, outputs.scores, notices)
    decisions = outputs.decisions
    if chances is None:
        decisions = outputs.either[:, 0] if decisions is None else decisions
        classes = _decided_classes(model, pd.unique(decisions).tolist(), labels, notices)
        return classes, None, _decided(model, decisions, classes)
    ordered, lone = in_order(labels), outputs.either.shape[1] == 1
    if lone and positive and not zero_or_one(ordered) and place_of(positive, ordered) == 0:
        ordered.reverse()  # A lone score is the chance of the positive class.
    classes = _scored_classes(model, chances.shape[1], outputs.names, ordered, notices)
    if outputs.names:  # The order of the columns must not decide which class is the positive one.
        ordered = in_order(classes)
        classes, chances = ordered, chances[:, places(ordered, classes)]
    predicted = chances.argmax(1) if decisions is None else _decided(model, decisions, classes)
    if lone and decisions is not None:
        _refuse_confidences(model, chances[:, 1], predicted)
    return classes, chances, predicted


def _refuse_confidences(model: Model, scores: np.ndarray, predicted: np.ndarray) -> None:
    """Some logs hold how sure the model was of its decision, whichever that was."""
    first, second = scores[predicted == 0], scores[predicted == 1]
    if len(first) and len(second) and scores.min() >= 0.5 and np.median(first) > second.min():
        raise InputError(
            f"The scores of {model.name} are at least 0.5 for either decision, like a confidence "
            "in it. Give the chance of one class, or the decisions alone."
        )


def _unknown_classes(
    model: Model, classes: list[Any], strange: list[Any], some_known: bool, loss: str
) -> str:
    sentence = (
        f"{model.subject} knows the classes {listing(classes)}, but not {listing(strange)} "
        "among the labels."
    )
    if not some_known:
        raise InputError(f"{sentence} Give the labels as the model does.")
    if loss != "error":
        raise InputError(f"{sentence} Mend them, or count those rows as mistakes with loss=error.")
    return f"{sentence} Those rows count as mistakes."


def require_finite(model: Model, outputs: Outputs) -> None:
    if outputs.scores is None:
        broken = pd.isna(outputs.either[:, 0])
    else:
        # A logit may be infinite, as long as it is not the only output.
        several = outputs.scores.shape[1] > 1
        broken = (np.isnan(outputs.scores) if several else ~np.isfinite(outputs.scores)).any(1)
    if broken.any():
        raise InputError(
            f"{model.subject} gave an output that is NaN or infinite for {broken.sum():,} of "
            f"{len(broken):,} rows. No p-value can be computed from those."
        )


def _guess_task(model: Model, outputs: Outputs, labels: pd.Index) -> str:
    said = pd.to_numeric(pd.Series(outputs.either[:, 0]), errors="coerce").astype(float)
    given = pd.to_numeric(pd.Series(labels, dtype=object), errors="coerce").astype(float)
    if model.classes or outputs.either.shape[1] > 1 or said.isna().any() or given.isna().all():
        return "classification"
    if model.logits:
        return "classification" if given.isin([0, 1]).all() else "regression"
    if (said % 1 == 0).all():
        few = len(labels) <= MOST_CLASSES and (given.dropna() % 1 == 0).all()
        return "classification" if few else "regression"
    few_whole = len(labels) <= MOST_CLASSES and (given % 1 == 0).all()
    # With more than two classes, one column of chances is a mistake that must not pass as amounts.
    chances = said.between(0, 1).all() and (few_whole or len(labels) == 2)
    classes = chances or given.isin([0, 1]).all() or given.isna().mean() > 0.5
    return "classification" if classes else "regression"


def _amounts(model: Model, outputs: Outputs) -> np.ndarray:
    if outputs.either.shape[1] > 1:
        raise InputError(
            f"For regression a model gives one number a row, and {model.name} gives "
            f"{outputs.either.shape[1]}."
        )
    return _numbers(pd.Series(outputs.either[:, 0]), f"The output of {model.name}")


def _numbers(values: pd.Series, name: str) -> np.ndarray:
    numbers = pd.to_numeric(values, errors="coerce").to_numpy(float, na_value=np.nan)
    if (broken := values.notna().to_numpy() & ~np.isfinite(numbers)).any():
        raise InputError(f"{name} must hold numbers, not {listing(values[broken].unique(), 3)}.")
    return numbers


def _chances(model: Model, scores: np.ndarray, notices: list[str]) -> np.ndarray | None:
    """`(rows, classes)`, or `None` if the scores are decisions that were stored as floats."""
    single = scores.shape[1] == 1
    if single and not model.logits and (scores % 1 == 0).all():
        return None
    if ((scores >= 0) & (scores <= 1)).all():
        if single:
            return np.hstack([1 - scores, scores])
        # Logs round their chances.
        if np.allclose(
            scores.sum(1), 1, atol=1e-3 if model.logits else 0.005 * scores.shape[1] + 0.01
        ):
            return scores
    if not model.logits:
        if scores.min() >= 0:
            problem = f"run up to {scores.max():.4g}" if scores.max() > 1 else "do not add up to 1"
            raise InputError(
                f"The scores of {model.name} {problem}. Give chances, from 0 to 1, for one of two "
                "classes or for every class; or set task=regression."
            )
        notices.append(f"Some scores of {model.name} are negative, so all were taken as logits.")
    return expit(np.hstack([-scores, scores])) if single else softmax(scores, 1)


def _scored_classes(
    model: Model, count: int, names: list[str] | None, labels: list[Any], notices: list[str]
) -> list[Any]:
    """The class of each column of chances. `labels` are in the order to assume."""
    numbered = list(range(count))
    all_numbered = not unmatched(labels, numbered)
    if model.classes is not None and len(model.classes) == count:
        # A torch module may name its classes and still be given their numbers.
        by_number = model.logits and all_numbered and (places(labels, model.classes) < 0).all()
        return numbered if by_number else model.classes
    if names is not None and (places(labels, names) >= 0).any():
        found = places(names, labels)
        return [
            name if place < 0 else labels[place] for name, place in zip(names, found, strict=True)
        ]
    if len(labels) == count and not all_numbered:
        chances = (
            f"that of {str(labels[1])!r}"
            if count == 2
            else f"those of {listing(labels)}, in that order"
        )
        notices.append(Minor(f"The chances of {model.name} were taken as {chances}."))
    if len(labels) == count:
        return labels
    if (places(labels, numbered) >= 0).any():
        return numbered
    raise InputError(
        f"{model.subject} scores {count} classes, which do not match the labels "
        f"{listing(labels)}. Give a chance for each class, or number the labels 0 to {count - 1}."
    )


def _decided_classes(
    model: Model, decided: list[Any], labels: list[Any], notices: list[str]
) -> list[Any]:
    """The classes of a model that gives no chances."""
    if model.classes is not None:
        return model.classes
    known = in_order(labels)
    strange = unmatched(decided, known)
    classes = in_order([*labels, *strange])
    if strange and labels:
        sentence = (
            f"{model.subject} predicts {listing(strange)}, "
            f"which is not among the labels {listing(known)}."
        )
        if not zero_or_one(classes) and (len(known) == 2 or len(strange) == len(decided)):
            raise InputError(f"{sentence} Give both in the same way.")
        notices.append(sentence)
    # A sample may happen to hold one of two classes alone.
    return [0, 1] if len(classes) == 1 and places(classes, [0, 1])[0] >= 0 else classes


def _decided(model: Model, decisions: np.ndarray, classes: list[Any]) -> np.ndarray:
    codes, values = pd.factorize(decisions)
    found = places(values.tolist(), classes)
    if (found < 0).any():
        raise InputError(
            f"{model.subject} predicts {listing(values[found < 0])}, which is not among the "
            f"classes {listing(classes)}. Give both in the same way."
        )
    return found[codes]
