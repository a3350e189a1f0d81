"""The frame of the tests that fit a model on each side of every deal."""

from dataclasses import dataclass

import torch
from torch import Tensor

from lightning_rdiv.data.module import MergedDataModule
from lightning_rdiv.hypotheses.fitting import fitted, scored
from lightning_rdiv.hypotheses.gmm import GMM
from lightning_rdiv.hypotheses.kde import KDE
from lightning_rdiv.methods.base import Method, Outcome, Question

BATCH_CELLS = 100_000  # deals × rows that are refitted together on a CPU


@dataclass
class Refitting(Method):
    """Each side is scored by its own model in sample, as the papers do."""

    uses_hypothesis = True
    max_rows = 20_000

    def default_hypothesis(self, data: MergedDataModule) -> str:
        return "gmm"  # A network would need two fits for every permutation.

    def statistic(
        self, under_p: Tensor, under_q: Tensor, under_merged: Tensor, in_q: Tensor
    ) -> Tensor:
        """From each row's loss, `(deals, rows)`, under the models of p, of q, and of both."""
        raise NotImplementedError

    def test(self, question: Question) -> Outcome:
        data, engine = question.data, question.engine
        model = fitted(question.hypothesis, data, engine)
        merged_losses = scored(model, data, engine, in_sample=True).losses

        if isinstance(model, KDE | GMM):
            refit = model.refitter(data)
            size = max(1, BATCH_CELLS // len(data)) if engine.device.type == "cpu" else 100
            size = min(size, 20) if question.give_up_above and engine.device.type == "cpu" else size
        else:
            size = 1

            def refit(masks: Tensor) -> Tensor:
                models = (fitted(question.hypothesis, data.subset(mask), engine) for mask in masks)
                return torch.stack([scored(each, data, engine, False).losses for each in models])

        def statistics(deals: slice) -> Tensor:
            in_q = question.deals.masks(deals)
            under_p, under_q = refit(torch.cat([~in_q, in_q])).chunk(2)
            values = self.statistic(under_p, under_q, merged_losses, in_q)
            # Differences of equal risks leave only rounding, which must count as a tie.
            return values * (values.abs() > 1e-6 * merged_losses.abs().median())

        return Outcome(question.in_batches(statistics, size))


def risk(losses: Tensor, mask: Tensor) -> Tensor:
    return (losses * mask).sum(1) / mask.sum(1)
