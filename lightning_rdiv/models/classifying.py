"""The steps by which `Predictions.from_outputs` reads a classifier's scores and decisions."""

from dataclasses import dataclass, field
from typing import Any

import numpy as np
import pandas as pd

from lightning_rdiv.errors import InputError, RowError, listing
from lightning_rdiv.models import matching, scales
from lightning_rdiv.models.base import Model, Outputs
from lightning_rdiv.models.classes import (
    in_order,
    label_places,
    require_class,
    unmatched,
    zero_or_one,
)
from lightning_rdiv.notices import Notice, warning
from lightning_rdiv.schema.spelling import places

NEARLY_ALL = 0.9  # If this share of the outputs are whole numbers, the others are slips.


@dataclass
class ClassReader:
    """Guesses are made on the `reference` rows, and checked against their labels.

    Later rows may come from a broken model. That is for the comparison to find, so they have no
    say in how anything is read.
    """

    model: Model
    outputs: Outputs
    labels: pd.Series
    reference: slice | np.ndarray
    positive: str | None
    scale: str | None  # `None` until it is known
    known: list[Any] | None = None  # the classes, if earlier rows have settled them
    notices: list[Notice] = field(default_factory=list)

    def read(self) -> tuple[list[Any], np.ndarray | None, np.ndarray]:
        """The classes, each row's chances of them if there are any, and its decision's place."""
        scores, decisions = self.outputs.scores, self.outputs.decisions
        if scores is None or self._scores_are_decisions(scores):
            self.scale = scales.DECISIONS
            return self._decided(self.outputs.either[:, 0] if decisions is None else decisions)
        classes, chances = self._scored(scores)
        if decisions is None:
            return classes, chances, chances.argmax(1)
        predicted = self._places(decisions, classes)
        if scores.shape[1] == 1:
            self._refuse_confidences(chances[self.reference, 1], predicted[self.reference])
        return classes, chances, predicted

    @property
    def _classes_of_labels(self) -> list[Any]:
        return self.known or in_order(self.labels.dropna().unique().tolist())

    def _checkable(self, classes: list[Any]) -> tuple[np.ndarray, np.ndarray]:
        """The reference rows that have a known label, and those labels."""
        labels = label_places(self.labels, classes)
        rows = np.arange(len(labels))[self.reference]
        rows = rows[labels[rows] >= 0]
        return rows, labels[rows].astype(int)

    def _scores_are_decisions(self, scores: np.ndarray) -> bool:
        if scores.shape[1] > 1 or self.model.logits or self.scale or self.known:
            return self.scale == scales.DECISIONS
        scores = scores[self.reference]
        whole, sure = float(np.mean(scores % 1 == 0)), float(np.mean(np.isin(scores, (0, 1))))
        return whole == 1 or whole >= NEARLY_ALL > sure

    def _scored(self, scores: np.ndarray) -> tuple[list[Any], np.ndarray]:
        model, names, lone = self.model, self.outputs.names, scores.shape[1] == 1
        guessed = self.scale is None and not model.logits
        self.scale = self.scale or scales.scale_of(scores[self.reference], model)
        chances = scales.as_chances(scores, self.scale, model)
        labels, notices = self._classes_of_labels, [] if self.known else self.notices
        if lone:
            name = names[0] if names else None
            classes = matching.classes_of_lone_score(model, name, labels, self.positive, notices)
        else:
            classes = matching.classes_of_scores(model, scores.shape[1], names, labels, notices)

        if self.positive is not None:
            require_class(self.positive, [*classes, *labels])
        if self.known is None and model.classes is None:
            rows, given = self._checkable(classes)
            notices += matching.check_order_of_columns(chances[rows], given, classes, model, lone)
            if guessed and self.scale == scales.LOGITS:
                if lone and len(rows):
                    scales.require_fitting_logits(scores[rows, 0], given, model)
                text = f"The scores of {model.name} go below zero, and were taken as logits."
                notices.append(warning("taken_as_logits", text))
        # The order of the columns must not decide which class is the positive one.
        as_scored = not zero_or_one(classes) if lone else names is None
        order = self.known or (classes if as_scored else in_order(classes))
        if len(order) < len(classes) or (places(classes, order) < 0).any():
            raise InputError(
                f"{model.subject} scores the classes {listing(classes)}, and scored "
                f"{listing(order)} before."
            )
        padded = np.pad(chances, [(0, 0), (0, 1)])  # A class with no column has no chance.
        return order, chances if order == classes else padded[:, places(order, classes)]

    def _decided(self, decisions: np.ndarray) -> tuple[list[Any], None, np.ndarray]:
        if classes := self.known or self.model.classes:
            return classes, None, self._places(decisions, classes)
        labels, decided = self._classes_of_labels, pd.unique(decisions).tolist()
        strange = unmatched(decided, labels)
        classes = in_order([*labels, *strange])
        if strange and labels:
            if not zero_or_one(classes) and (len(labels) == 2 or len(strange) == len(decided)):
                self._places(decisions, labels)
            text = (
                f"{self.model.subject} predicts {listing(strange)}, which is not among the labels "
                f"{listing(labels)}."
            )
            self.notices.append(warning("decision_without_label", text))
        if len(classes) == 1 and places(classes, [0, 1])[0] >= 0:
            classes = [0, 1]  # A sample may happen to hold one of two classes alone.
        predicted = self._places(decisions, classes)
        rows, given = self._checkable(classes)
        matching.require_fitting_decisions(predicted[rows], given, classes, self.model)
        return classes, None, predicted

    def _places(self, decisions: np.ndarray, classes: list[Any]) -> np.ndarray:
        codes, values = pd.factorize(decisions)
        found = places(values.tolist(), classes)
        if (found < 0).any():
            raise RowError(
                f"{self.model.subject} predicts {listing(values[found < 0])}, which is not among "
                f"the classes {listing(classes)}. Give both in the same way.",
                int((found[codes] < 0).argmax()),
            )
        return found[codes]

    def _refuse_confidences(self, scores: np.ndarray, predicted: np.ndarray) -> None:
        """Some logs hold how sure the model was of its decision, whichever that was."""
        first, second = scores[predicted == 0], scores[predicted == 1]
        if len(first) and len(second) and np.quantile(scores, 0.01) >= 0.5:
            if np.median(first) <= second.min():  # A high threshold, and no confidence.
                return
            raise InputError(
                f"The scores of {self.model.name} are at least 0.5 for either decision, like a "
                "confidence in it. Give the chance of one class, or the decisions alone."
            )
