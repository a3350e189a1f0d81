"""A model's outputs set against the labels: chances by class, decisions and losses."""

from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np
import pandas as pd
import torch
from scipy.special import expit, softmax

from lightning_rdiv.errors import InputError, listing
from lightning_rdiv.hypotheses.base import Scores
from lightning_rdiv.hypotheses.predictor import MIN_PROBABILITY
from lightning_rdiv.models.base import Model, Outputs
from lightning_rdiv.models.classes import distinct_classes, places
from lightning_rdiv.notices import Minor

MOST_CLASSES = 20  # Whole-number labels with more values than this are amounts.
MOST_NAMED_CLASSES = 2000


@dataclass(frozen=True)
class Predictions:
    """For classes, `predicted` and `labels` are places in `classes`. A missing label is NaN."""

    predicted: np.ndarray  # (rows,)
    labels: np.ndarray  # (rows,) floats
    classes: list[Any] | None = None  # `None` for regression
    chances: np.ndarray | None = None  # (rows, classes), if the model gives them
    notices: list[str] = field(default_factory=list)

    def __len__(self) -> int:
        return len(self.labels)

    @property
    def labelled(self) -> np.ndarray:
        return ~np.isnan(self.labels)

    def take(self, rows: np.ndarray | slice) -> "Predictions":
        chances = None if self.chances is None else self.chances[rows]
        return replace(
            self, predicted=self.predicted[rows], labels=self.labels[rows], chances=chances
        )

    def followed_by(self, other: "Predictions") -> "Predictions":
        """Both must have been judged with the same classes."""
        chances = (
            None if self.chances is None else np.vstack([self.chances, np.asarray(other.chances)])
        )
        predicted, labels = (
            np.append(self.predicted, other.predicted),
            np.append(self.labels, other.labels),
        )
        return Predictions(predicted, labels, self.classes, chances)

    @property
    def chances_or_decisions(self) -> np.ndarray:
        """`(rows, classes)`. A model that gives no chances is taken as certain."""
        return (
            np.eye(len(self.classes or ()))[self.predicted]
            if self.chances is None
            else self.chances
        )

    def as_scores(self, loss: str, device: torch.device) -> Scores:
        """What the tests read. Every row must have a label."""
        if self.classes is None:
            parts = self.losses(loss), self.predicted[:, None], self.labels
        else:
            parts = self.losses(loss), self.chances_or_decisions, self.labels.astype(np.int64)
        return Scores(*(torch.tensor(part, device=device) for part in parts))

    def loss_name(self, loss: str = "auto") -> str:
        allowed = ("squared", "absolute") if self.classes is None else ("log", "error")
        if loss not in ("auto", *allowed):
            task = "regression" if self.classes is None else "classification"
            raise InputError(f"For {task} the loss is {allowed[0]} or {allowed[1]}, not {loss}.")
        if loss != "auto":
            return loss
        return "error" if self.classes is not None and self.chances is None else allowed[0]

    def losses(self, loss: str = "auto") -> np.ndarray:
        """One for each row; NaN where it has no label."""
        losses = self.losses_if(np.arange(len(self)), np.nan_to_num(self.labels), loss)
        return np.where(self.labelled, losses, np.nan)

    def losses_if(self, rows: np.ndarray, labels: np.ndarray, loss: str = "auto") -> np.ndarray:
        """The losses of some rows, were these their labels."""
        loss, predicted = self.loss_name(loss), self.predicted[rows]
        if self.classes is None:
            return np.abs(predicted - labels) if loss == "absolute" else (predicted - labels) ** 2
        if loss == "error":
            return (predicted != labels).astype(float)
        hit = (
            predicted == labels if self.chances is None else self.chances[rows, labels.astype(int)]
        )
        return -np.log(np.maximum(hit, MIN_PROBABILITY))


def judge(
    model: Model, outputs: Outputs, labels: pd.Series, task: str = "auto", loss: str = "auto"
) -> Predictions:
    """Raises `InputError` for a class that the model does not know, unless `loss` is `error`."""
    require_finite(model, outputs)
    codes, distinct = pd.factorize(labels)
    values = distinct.tolist()
    task = model.task or (_guess_task(model, outputs, distinct) if task == "auto" else task)
    if task == "regression":
        return Predictions(
            _amounts(model, outputs), _numbers(labels, f"The target {labels.name!r}")
        )
    if len(values) > MOST_NAMED_CLASSES and model.classes is None and outputs.either.shape[1] == 1:
        raise InputError(
            f"The target {labels.name!r} has {len(values):,} values: too many classes."
        )

    notices: list[str] = []
    chances = None if outputs.scores is None else _chances(model, outputs.scores, notices)
    decisions = outputs.decisions
    if chances is None and decisions is None:
        decisions = outputs.either[:, 0]
    if chances is None:
        classes = _decided_classes(model, pd.unique(decisions).tolist(), values, notices)
    else:
        classes = _scored_classes(model, chances.shape[1], outputs.names, values, notices)
        if len(classes) == 2 and model.classes is None and outputs.names:
            ordered = distinct_classes(classes)
            classes, chances = ordered, chances[:, places(ordered, classes)]

    if decisions is None:
        predicted = np.asarray(chances).argmax(1)
    else:
        predicted = _decided(model, decisions, classes)
    if strange := [
        value for value, place in zip(values, places(values, classes), strict=True) if place < 0
    ]:
        sentence = (
            f"{model.subject} knows the classes {listing(classes)}, "
            f"but not {listing(strange)} in {labels.name!r}."
        )
        if len(strange) == len(values):
            raise InputError(f"{sentence} Give the labels as the model does.")
        if loss != "error":
            raise InputError(
                f"{sentence} Mend the labels, or count those rows as mistakes with loss=error."
            )
        notices.append(f"{sentence} Those rows count as mistakes.")
        classes = [*classes, *strange]
        chances = None if chances is None else np.pad(chances, [(0, 0), (0, len(strange))])
    label_places = np.append(places(values, classes), np.nan)[codes]
    return Predictions(predicted, label_places, classes, chances, notices)


def as_predictions(scores: Scores, classes: np.ndarray | None) -> Predictions | None:
    """Those of a hypothesis, if it predicts."""
    if scores.predictions is None or scores.targets is None:
        return None
    outputs, labels = (part.double().cpu().numpy() for part in (scores.predictions, scores.targets))
    if scores.targets.is_floating_point():
        return Predictions(outputs[:, 0], labels)
    names = list(range(outputs.shape[1])) if classes is None else classes.tolist()
    hard = np.isin(outputs, (0, 1)).all()
    return Predictions(outputs.argmax(1), labels, names, None if hard else outputs)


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
    binary = given.isin([0, 1]).all() or (len(labels) == 2 and said.between(0, 1).all())
    mostly_text = given.isna().mean() > 0.5
    three_classes = (
        len(labels) <= MOST_CLASSES and (given % 1 == 0).all() and said.between(0, 1).all()
    )
    return "classification" if binary or mostly_text or three_classes else "regression"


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
    """The class of each column of chances."""
    numbered = list(range(count))
    all_numbered = (places(labels, numbered) >= 0).all()
    if model.classes is not None and len(model.classes) == count:
        # A torch module may name its classes and still be given their numbers.
        by_number = model.logits and all_numbered and (places(labels, model.classes) < 0).all()
        return numbered if by_number else model.classes
    ordered = distinct_classes(labels)
    if names is not None and (places(labels, names) >= 0).any():
        found = places(names, ordered)
        return [
            name if place < 0 else ordered[place] for name, place in zip(names, found, strict=True)
        ]
    if len(ordered) == count and not all_numbered:
        chances = (
            f"that of {str(ordered[1])!r}"
            if count == 2
            else f"those of {listing(ordered)}, in that order"
        )
        notices.append(Minor(f"The chances of {model.name} were taken as {chances}."))
    if len(ordered) == count:
        return ordered
    if (places(labels, numbered) >= 0).any():
        return numbered
    raise InputError(
        f"{model.subject} scores {count} classes, which do not match the labels "
        f"{listing(ordered)}. Give a chance for each class, or number the labels 0 to {count - 1}."
    )


def _decided_classes(
    model: Model, decided: list[Any], labels: list[Any], notices: list[str]
) -> list[Any]:
    """The classes of a model that gives no chances."""
    if model.classes is not None:
        return model.classes
    known = distinct_classes(labels)
    strange = [
        value for value, place in zip(decided, places(decided, known), strict=True) if place < 0
    ]
    classes = distinct_classes([*labels, *strange])
    if strange and labels:
        sentence = (
            f"{model.subject} predicts {listing(strange)}, "
            f"which is not among the labels {listing(known)}."
        )
        binary = (places(classes, [0, 1]) >= 0).all()
        if not binary and (len(known) == 2 or len(strange) == len(decided)):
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
