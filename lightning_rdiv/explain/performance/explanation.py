"""The costly parts of a comparison that are about its model."""

from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np

from lightning_rdiv.explain.explanation import Explanation
from lightning_rdiv.explain.performance.assessment import Assessment
from lightning_rdiv.explain.performance.segments import Finding, costly_segments
from lightning_rdiv.runtime.seeding import stream
from lightning_rdiv.stats.pvalues import p_value

LEADING_SHARE = 0.5  # A column that costs this much of the gap comes before any segment.


@dataclass(kw_only=True)
class ModelExplanation(Explanation):
    assessment: Assessment | None  # `None` without labels, or without a model that predicts them

    @cached_property
    def metrics(self) -> dict[str, dict[str, Any]]:
        return {} if self.assessment is None else self.assessment.metrics

    @cached_property
    def causes_by_metric(self) -> dict[str, dict[str, Any]]:
        return {} if self.assessment is None else self.assessment.causes

    @cached_property
    def causes(self) -> dict[str, float]:
        parts = self.causes_by_metric.get("loss")
        return {name: parts[name] for name in ("inputs", "relation")} if parts else {}

    @cached_property
    def support_warning(self) -> str | None:
        return None if self.assessment is None else self.assessment.support_warning

    @cached_property
    def findings(self) -> list[Finding]:
        """What costs the model, then what else changed."""
        said = [set(finding["columns"]) for finding in self.costly]
        return self.costly + [each for each in super().findings if set(each["columns"]) not in said]

    @cached_property
    def costly(self) -> list[Finding]:
        """None is significant unless the test itself is."""
        if self.assessment is None or not self.question.has_columns:
            return []
        least = 0 if self.detected else p_value(self.outcome.statistics)
        found = self._costly(self.assessment)
        return [finding | {"p_value": max(finding["p_value"], least)} for finding in found]

    def _costly(self, assessment: Assessment) -> list[Finding]:
        from lightning_rdiv.explain.performance.columns import (
            costly_columns,  # It is slow to import.
        )

        settings = self.question.settings
        rng = stream(settings.seed, "costs")
        changed = {name: p for name, p in self.column_p_values.items() if p <= settings.alpha}
        columns = costly_columns(assessment, changed, rng)
        gap = assessment.describe("loss")["change"]
        corrupted = self.causes.get("relation", 0) > LEADING_SHARE * gap or self.support_warning
        leading = [each for each in columns if corrupted and each["cost"] > LEADING_SHARE * gap]
        ordered = [*leading, *self._segments(assessment, rng), *columns[len(leading) :]]
        places = [finding["where"] for finding in ordered]
        return [each for i, each in enumerate(ordered) if each["where"] not in places[:i]]

    def _segments(self, assessment: Assessment, rng: np.random.Generator) -> list[Finding]:
        settings = self.question.settings
        if assessment.judged_by_labels:
            losses, subject = assessment.predictions.losses(assessment.loss), "loss"
        else:
            losses, subject = assessment.expected_losses(), "expected loss"
        rows = ~np.isnan(losses)
        return costly_segments(
            assessment.table[rows],
            losses[rows],
            assessment.in_q[rows],
            None if assessment.groups is None else assessment.groups[rows],
            rng,
            permutations=settings.permutations,
            alpha=settings.alpha,
            subject=subject,
        )
