"""What a model said about some rows, beside their labels, and the losses that follow."""

from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np
import torch

from lightning_rdiv.errors import InputError, listing
from lightning_rdiv.hypotheses.base import Scores
from lightning_rdiv.hypotheses.predictor import MIN_PROBABILITY
from lightning_rdiv.models.classes import place_of


@dataclass(frozen=True)
class Predictions:
    """For classes, `predicted` and `labels` are places in `classes`. A missing label is NaN."""

    predicted: np.ndarray  # (rows,)
    labels: np.ndarray  # (rows,) floats
    classes: list[Any] | None = None  # `None` for regression
    chances: np.ndarray | None = None  # (rows, classes), if the model gives them
    notices: list[str] = field(default_factory=list)
    named_positive: int | None = None  # the place of the class that the user called positive

    def __len__(self) -> int:
        return len(self.labels)

    @property
    def labelled(self) -> np.ndarray:
        return ~np.isnan(self.labels)

    @property
    def positive(self) -> int | None:
        """The class that precision, recall and F1 are about. `None` averages them over all."""
        by_default = 1 if len(self.classes or ()) == 2 else None
        return by_default if self.named_positive is None else self.named_positive

    def with_positive(self, name: str | None) -> "Predictions":
        if name is None:
            return self
        if self.classes is None:
            raise InputError("positive names a class, and this model predicts numbers.")
        if (place := place_of(name, self.classes)) < 0:
            raise InputError(
                f"The positive class {name!r} is not among the classes {listing(self.classes)}."
            )
        return replace(self, named_positive=place)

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
        return replace(self, predicted=predicted, labels=labels, chances=chances)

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


def as_predictions(scores: Scores, classes: np.ndarray | None) -> Predictions | None:
    """Those of a hypothesis, if it predicts."""
    if scores.predictions is None or scores.targets is None:
        return None
    outputs, labels = (part.double().cpu().numpy() for part in (scores.predictions, scores.targets))
    if scores.targets.is_floating_point():
        return Predictions(outputs[:, 0], labels)
    names = list(range(outputs.shape[1])) if classes is None else classes.tolist()
    hard = np.isin(outputs, (0, 1)).all() and np.isin(scores.losses.cpu(), (0, 1)).all()
    return Predictions(outputs.argmax(1), labels, names, None if hard else outputs)
