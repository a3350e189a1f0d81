"""What a two-sample method is given, and what it returns."""

from collections.abc import Callable
from contextlib import AbstractContextManager, nullcontext
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Any, ClassVar

import numpy as np
import torch
from torch import Tensor

from lightning_rdiv.data.rows import MergedRows, Rows
from lightning_rdiv.data.samples import draw_deals
from lightning_rdiv.errors import InputError
from lightning_rdiv.hypotheses.fitting import Fit, fit_and_score
from lightning_rdiv.hypotheses.learner import Learner
from lightning_rdiv.runtime.engine import Engine
from lightning_rdiv.runtime.seeding import derive, seeded
from lightning_rdiv.settings import CompareSettings
from lightning_rdiv.stats.deals import Deals
from lightning_rdiv.stats.pvalues import exceedances, p_value

FROM_DEALS = float("nan")  # No NaN that a method returns is this very object.


@dataclass
class Question:
    """Do the rows of `data` that are `in_q` come from the same distribution as the others?"""

    data: MergedRows
    in_q: Tensor
    hypothesis: Learner
    settings: CompareSettings
    engine: Engine
    give_up_above: float | None = None  # Slow methods may stop once p is sure to exceed this.
    fixed: Fit | None = None  # the scores of a model that is not fitted here
    outputs_only: bool = False  # whether a model's outputs stand in for the inputs

    @cached_property
    def deals(self) -> Deals:
        return self.deals_of(slice(None))

    @property
    def about(self) -> str:
        """`data` if any change counts, and `model` if only one that the hypothesis notices."""
        unnamed = self.data.y is None and self.settings.hypothesis is None
        return self.settings.about or ("data" if unnamed else "model")

    @property
    def has_columns(self) -> bool:
        """Whether the features are the user's columns, which can then be named."""
        return self.data.table is not None and not self.outputs_only

    def deals_of(self, rows: Rows) -> Deals:
        groups = None if self.data.groups is None else self.data.groups[rows]
        return draw_deals(self.in_q[rows], groups, self.settings)

    def fit(self, data: MergedRows | None = None) -> Fit:
        """The hypothesis fitted on `data`; by default on the merged rows, which is done once."""
        if data is None:
            return self._merged_fit
        return self.fixed or fit_and_score(self.hypothesis, data, self.engine, self.settings.folds)

    @cached_property
    def _merged_fit(self) -> Fit:
        return self.fit(self.data)

    def in_batches(self, statistics: Callable[[slice], Tensor], size: int) -> Tensor:
        """Evaluate a costly statistic `size` deals at a time, stopping early if that is allowed."""
        total, parts = len(self.deals), []
        with self.engine.bar("Permutations", total) as bar:
            for start in range(0, total, size):
                parts.append(statistics(slice(start, min(start + size, total))))
                bar.update(len(parts[-1]))
                level = self.give_up_above
                if level is not None and 1 + exceedances(torch.cat(parts)) > level * total:
                    break
        return torch.cat(parts)

    def gave_up(self, outcome: "Outcome") -> bool:
        """Whether the deals were cut short, when the rest could not have brought a rejection."""
        level, total = self.give_up_above, self.settings.permutations + 1
        short = not outcome.has_own_p_value and len(outcome.statistics) < total
        return short and level is not None and 1 + exceedances(outcome.statistics) > level * total

    def about_rows(self, rows: Rows) -> "Question":
        """The same question, of some of the rows."""
        return replace(self, data=self.data.subset(rows), in_q=self.in_q[rows])

    def samples(self) -> tuple[np.ndarray, np.ndarray]:
        """The encoded rows of p and of q, for a test from another library."""
        x = self.data.inputs().flatten(1).cpu().numpy()
        in_q = self.in_q.cpu().numpy()
        return x[~in_q], x[in_q]


@dataclass
class Outcome:
    """A statistic for each deal, the observed one first; larger is more extreme.

    A test that has a p-value of its own gives that, and its one statistic.
    """

    statistics: Tensor
    losses: Tensor | None = None  # of each merged row, if one model was fitted on them all
    views: dict[str, float] = field(default_factory=dict)  # adjusted p-values
    column_p_values: dict[str, float] | None = None
    typicality: Tensor | None = None  # high for rows typical of q, low for those typical of p
    leads: Any = None  # what the method noticed, from which findings are worded on demand
    p_value: float = field(default=FROM_DEALS, kw_only=True)

    def __post_init__(self) -> None:
        statistics = torch.atleast_1d(torch.as_tensor(self.statistics)).detach()
        self.statistics = statistics if statistics.is_floating_point() else statistics.double()
        if self.statistics.ndim > 1 or not len(self.statistics):
            raise InputError(
                "An Outcome takes one statistic for each deal, and these have the shape "
                f"{tuple(self.statistics.shape)}."
            )
        if str(getattr(self.p_value, "dtype", type(self.p_value).__name__)).endswith("bool"):
            raise InputError("p_value takes the test's p-value, not whether it rejects.")
        self.has_own_p_value = self.p_value is not FROM_DEALS
        self.p_value = _as_meant(self.p_value) if self.has_own_p_value else p_value(self.statistics)
        if not 0 <= self.p_value <= 1:
            raise InputError(f"A p-value lies between 0 and 1, and the method gave {self.p_value}.")


def _as_meant(number: float) -> float:
    """In float32, 0.05 is a little more than 0.05, and so would not reject at that level."""
    exact = float(number)
    was_float32 = 0 <= exact <= 1 and np.float32(exact).item() == exact
    return float(str(np.float32(exact))) if was_float32 else exact


@dataclass
class Method:
    """A two-sample test. Subclasses are dataclasses, whose fields are their config keys."""

    uses_hypothesis: ClassVar[bool] = False
    max_rows: ClassVar[int | None] = None  # in both samples together

    def test(self, question: Question) -> Outcome:
        raise NotImplementedError

    def run(self, question: Question) -> Outcome:
        """`test`, with its outcome checked. Every command and study counts only what this gives."""
        with self.own_randomness(question):
            outcome, name = self.test(question), type(self).__name__
        if not isinstance(outcome, Outcome):
            raise InputError(f"{name}.test must return an Outcome, not {type(outcome).__name__}.")
        if outcome.losses is not None and outcome.losses.shape != question.in_q.shape:
            raise InputError(f"{name} must give a loss for each of the {len(question.in_q)} rows.")
        deals = len(outcome.statistics) - 1
        if not (outcome.has_own_p_value or question.gave_up(outcome)) and (
            1 / (1 + deals) > question.settings.alpha
        ):
            raise InputError(
                f"{name} gave {deals} statistic(s) beside the observed one, so it could never "
                f"reject at alpha = {question.settings.alpha:g}. Give one for each of "
                "question.deals, or the test's own p-value as Outcome(statistic, p_value=...)."
            )
        return outcome

    def own_randomness(self, question: Question) -> AbstractContextManager[None]:
        """A user's code may draw from the global generators, so they are seeded for it.

        Ours has its own streams, and its threads need not take turns.
        """
        if type(self).__module__.startswith("lightning_rdiv."):
            return nullcontext()
        return seeded(derive(question.settings.seed, "method"), question.engine.device)

    def check_rows(self, rows: int) -> None:
        if self.max_rows is not None and rows > self.max_rows:
            raise InputError(
                f"This method takes at most {self.max_rows:,} rows in all, as its cost grows "
                f"faster than they do, and these samples have {rows:,}. "
                "Use rdiv-fuse, or a random part of each with read.sample=N."
            )

    def default_hypothesis(self, data: MergedRows) -> str:
        if data.y is None:
            return "vae" if data.holds_images else "gmm"
        return "cnn" if data.holds_images else "mlp"
