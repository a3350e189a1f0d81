"""Classifier two-sample tests (Lopez-Paz and Oquab 2017; Cheng and Cloninger 2019)."""

import math
from collections.abc import Sequence
from dataclasses import dataclass, field, replace

import torch
from torch import Tensor, nn
from torch.nn.functional import softplus

from lightning_rdiv.errors import require_choice
from lightning_rdiv.methods.base import Question
from lightning_rdiv.methods.learned import (
    Learned,
    Lesson,
    Pair,
    SideLearner,
    feature_network,
    in_chunks,
)
from lightning_rdiv.methods.stack import PerceptronStack
from lightning_rdiv.runtime.seeding import derive
from lightning_rdiv.stats.deals import Deals

# A linear fit to noise already reaches about 2, and a network that has left its plateau 6 or more.
TRAINED = 4.5  # standard errors between the sides' scores, on the training rows


class Discriminator(SideLearner):
    stack = PerceptronStack

    def __init__(self, example: Tensor, width: int | None, by_sign: bool, lr: float) -> None:
        super().__init__()
        body, features = feature_network(example, width)
        self.network = nn.Sequential(body, nn.Linear(features, 1))
        self.by_sign, self.lr = by_sign, lr

    def training_step(self, batch: Pair, batch_index: int) -> Tensor:
        rows = 1 if batch[0].ndim == 3 else 0  # A stack of tables has its members first.
        of_p, of_q = self.network(torch.cat(batch, rows)).chunk(2, rows)
        return softplus(torch.cat([of_p, -of_q], rows)).mean(rows).sum()

    def statistics(self, x: Tensor, deals: Deals) -> Tensor:
        gaps = deals.mean_gaps(self.scores(x))
        # Balanced accuracy, which is plain accuracy for samples of one size.
        return (1 + gaps) / 2 if self.by_sign else gaps

    def scores(self, x: Tensor) -> Tensor:
        """What the statistic averages over each side."""
        logits = in_chunks(self.network, x)[:, 0]
        return (logits > 0).float() if self.by_sign else logits

    def witness(self, x: Tensor, in_q: Tensor) -> Tensor:
        return in_chunks(self.network, x)[:, 0]


@dataclass
class C2ST(Learned):
    """`statistic` is the held-out `accuracy`, or the held-out gap in mean `logit`.

    A network can sit on a plateau for its whole fit. One that cannot tell even its training rows
    apart begins again from other weights, up to `restarts` times, and the best fit is kept.
    """

    statistic: str = "accuracy"
    width: int | None = None
    batch_size: int = 64
    lr: float = 3e-3
    restarts: int = field(default=0, kw_only=True)

    def __post_init__(self) -> None:
        super().__post_init__()
        require_choice("statistic", self.statistic, ("accuracy", "logit"))

    def learner(self, p: Tensor, q: Tensor) -> SideLearner:
        return Discriminator(p, self.width, self.statistic == "accuracy", self.lr)

    def learn_each(self, trainings: Sequence[Question]) -> list[Lesson]:
        lessons = super().learn_each(trainings)
        for attempt in range(self.restarts):
            stuck = [place for place, each in enumerate(lessons) if _separation(each) < TRAINED]
            again = super().learn_each([_reseeded(trainings[place], attempt) for place in stuck])
            for place, lesson in zip(stuck, again, strict=True):
                lessons[place] = max(lessons[place], lesson, key=_separation)
        return lessons


def _reseeded(question: Question, attempt: int) -> Question:
    seed = derive(question.settings.seed, "restart", attempt)
    return replace(question, settings=replace(question.settings, seed=seed))


@torch.no_grad()
def _separation(lesson: Lesson) -> float:
    """The gap in mean score between the training rows' sides, in standard errors."""
    assert isinstance(lesson.learner, Discriminator)
    p, q = lesson.learner.scores(lesson.p), lesson.learner.scores(lesson.q)
    error = float(torch.cat([p, q]).std()) * math.sqrt(1 / len(p) + 1 / len(q))
    return float(q.mean() - p.mean()) / max(error, 1e-12)
