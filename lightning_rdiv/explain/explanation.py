"""Works out the costly parts of a comparison, each when it is first read."""

from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np

from lightning_rdiv.explain.slices import gaps_by_class, gaps_by_slice
from lightning_rdiv.methods.base import Outcome, Question
from lightning_rdiv.methods.views.columns import column_p_values
from lightning_rdiv.schema.merged import Merged


@dataclass
class Explanation:
    """The `Details` of a `Comparison`."""

    question: Question
    outcome: Outcome
    merged: Merged
    losses: np.ndarray | None  # in the order of `merged`
    detected: bool

    @cached_property
    def column_p_values(self) -> dict[str, float]:
        question, known = self.question, self.outcome.column_p_values
        if known is None and question.has_columns:
            known = self.outcome.column_p_values = column_p_values(question.data, question.deals)
        return known or {}

    @cached_property
    def columns(self) -> list[dict[str, Any]]:
        alpha = self.question.settings.alpha
        return [
            {"column": name, "p_value": p, "changed": p <= alpha}
            for name, p in self.column_p_values.items()
        ]

    @cached_property
    def by_class(self) -> list[dict[str, Any]]:
        if self.losses is None or self.question.data.classes is None:
            return []
        return gaps_by_class(self.merged, self.losses, 1 - self.question.settings.alpha)

    @cached_property
    def by_slice(self) -> list[dict[str, Any]]:
        if self.losses is None or self.merged.labels is None or not self.question.has_columns:
            return []
        return gaps_by_slice(self.merged, self.losses, 1 - self.question.settings.alpha)

    size = size_lower = 0.0

    @cached_property
    def findings(self) -> list[dict[str, Any]]:
        return []
