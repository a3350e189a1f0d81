"""R-divergence: the gap between one model's risks on the two samples."""

from dataclasses import dataclass
from itertools import islice

import torch
from torch import Tensor

from lightning_rdiv.methods.base import Method, Outcome, Question
from lightning_rdiv.runtime.seeding import stream


@dataclass
class RDiv(Method):
    """Dealing the rows again leaves the merged data as it is, so one fit serves every deal."""

    uses_hypothesis = True

    def test(self, question: Question) -> Outcome:
        losses = question.fit().scores.losses
        gaps = question.deals.mean_gaps(losses)
        refit = question.settings.refit
        statistics = _refitted_gaps(question, gaps[:1].abs()) if refit else gaps.abs()
        return Outcome(statistics, losses, typicality=losses * gaps[0].sign())


def _refitted_gaps(question: Question, observed: Tensor) -> Tensor:
    """The paper's literal procedure: merge, shuffle and fit again for each permuted pair."""
    pairs = islice(question.data.permuted_pairs(question.deals), 1, None)

    def gap(deal: slice) -> Tensor:
        if deal.start == 0:
            return observed
        p, q = next(pairs)
        order = stream(question.settings.seed, "refit", deal.start).permutation(len(p) + len(q))
        shuffled = torch.as_tensor(order, device=p.device)
        merged = question.data.subset(torch.cat([p, q])[shuffled], "refit", deal.start)
        losses, in_q = question.fit(merged).scores.losses, shuffled >= len(p)
        return (losses[in_q].mean() - losses[~in_q].mean()).abs()[None]

    return question.in_batches(gap, 1)
