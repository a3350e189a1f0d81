"""The frame of the tests that learn their statistic on some rows and test it on others."""

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from itertools import groupby
from typing import Any, ClassVar

import pandas as pd
import pytorch_lightning as pl
import torch
from torch import Tensor, nn

from lightning_rdiv.data.rows import MergedRows, Rows
from lightning_rdiv.errors import require_positive
from lightning_rdiv.hypotheses.density import join, label_scale
from lightning_rdiv.hypotheses.networks import Standardise, may_fuse, perceptron
from lightning_rdiv.methods.base import Outcome, Question
from lightning_rdiv.methods.splitting import check_share
from lightning_rdiv.methods.stack import Stack, stack_size
from lightning_rdiv.methods.trainable import TrainableMethod
from lightning_rdiv.runtime.batches import Batches
from lightning_rdiv.runtime.engine import Engine
from lightning_rdiv.runtime.seeding import derive, torch_seeded
from lightning_rdiv.stats.deals import Deals

Pair = tuple[Tensor, Tensor]
TUNING_ROWS = 1000  # The search for a starting point costs the square of these.
NARROWEST = 50  # This is the width of the papers' network for two columns.


class SideLearner(pl.LightningModule):
    """Learns to tell two samples apart. A batch is as many rows of p as of q."""

    lr: float
    stack: ClassVar[type[Stack]] = Stack

    def statistics(self, x: Tensor, deals: Deals) -> Tensor:
        raise NotImplementedError

    def witness(self, x: Tensor, in_q: Tensor) -> Tensor:
        """A value for each row that is high where q's rows are the more common."""
        raise NotImplementedError

    def cells(self, rows: int, columns: int) -> int:
        """About how many values the widest layer holds, for a batch of `rows` a side."""
        return 2 * rows * max(columns, NARROWEST)

    def configure_optimizers(self) -> Any:
        return torch.optim.Adam(self.parameters(), self.lr, fused=may_fuse(self.trainer))


class RowScaling(nn.Module):
    """Scales rows as the training rows were. Labels count as further columns."""

    label_scale: Tensor

    def __init__(self, training: MergedRows) -> None:
        super().__init__()
        self.scaling = Standardise(training.x.shape[1:])
        self.register_buffer("label_scale", torch.tensor(label_scale(training)))
        self.to(training.device).scaling.adapt(training.inputs(slice(4096)))
        self.classes = pd.Index([] if training.classes is None else training.classes)

    def forward(self, data: MergedRows) -> Tensor:
        x = self.scaling(data.inputs())
        if data.y is None:
            return x
        if data.classes is None:
            return join((x, data.y), 0, float(self.label_scale))
        known = torch.as_tensor(self.classes.get_indexer(data.classes), device=x.device)
        return join((x, known[data.y] + 1), len(self.classes) + 1, 1.0)


@dataclass
class Lesson:
    """The scaled training rows of one question, and the learner that is to learn from them."""

    scaling: RowScaling
    p: Tensor
    q: Tensor
    learner: SideLearner
    seed: int


@dataclass
class Learned(TrainableMethod):
    """`train_share` of each sample trains the statistic. `batch_size` counts rows of each.

    Batches are made smaller where an epoch would have fewer than `min_batches`.
    """

    scales_rows = True

    epochs: int = 100
    batch_size: int = 256
    lr: float = 1e-2
    train_share: float = 0.5
    min_batches: int = field(default=1, kw_only=True)

    def __post_init__(self) -> None:
        require_positive(
            epochs=self.epochs, batch_size=self.batch_size, lr=self.lr, min_batches=self.min_batches
        )
        check_share(self.train_share)

    def learner(self, p: Tensor, q: Tensor) -> SideLearner:
        """A starting point, from as many training rows of p as of q."""
        raise NotImplementedError

    def learn(self, training: Question) -> Lesson:
        return self.learn_each([training])[0]

    def learn_each(self, trainings: Sequence[Question]) -> list[Lesson]:
        """Small networks train together."""
        lessons = [self.lesson(training, slice(None)) for training in trainings]
        for _, alike in groupby(lessons, lambda lesson: (lesson.p.shape, lesson.q.shape)):
            self._learn(list(alike), trainings[0].engine)
        return lessons

    @torch.no_grad()
    def test_with(self, learnt: Lesson, question: Question) -> Outcome:
        return Outcome(learnt.learner.statistics(learnt.scaling(question.data), question.deals))

    def lesson(self, question: Question, rows: Rows) -> Lesson:
        data, in_q = question.data.subset(rows), question.in_q[rows]
        scaling, seed = RowScaling(data), self.seed_of(question)
        x = scaling(data)
        p, q = x[~in_q], x[in_q]
        with torch_seeded(seed, x.device), torch.no_grad():
            n = min(len(p), len(q), TUNING_ROWS)
            return Lesson(scaling, p, q, self.learner(p[:n], q[:n]).to(x.device), seed)

    def seed_of(self, question: Question) -> int:
        return derive(question.settings.seed, "learn")

    def batches(self, lessons: list[Lesson], batch_size: int | None = None) -> Batches:
        first = lessons[0]
        rows = max(len(first.p), len(first.q))
        size = min(batch_size or self.batch_size, math.ceil(rows / self.min_batches))
        return Batches(pairs(lessons), rows, size, first.seed)

    def _learn(self, lessons: list[Lesson], engine: Engine) -> None:
        """The lessons have rows of one shape."""
        first = lessons[0]
        batch_size = self.batches([first]).batch_size
        # Convolutions are slower in a stack, and an option such as clipping would tie its members.
        apart = first.p.ndim > 2 or engine.trainer.options
        cells = first.learner.cells(batch_size, first.p.shape[1])
        size = 1 if apart else stack_size(cells, engine.device)
        for start in range(0, len(lessons), size):
            part = lessons[start : start + size]
            learners, seed = [lesson.learner for lesson in part], part[0].seed
            module = learners[0] if len(part) == 1 else first.learner.stack(learners)
            engine.fit(module, self.batches(part), self.epochs, seed)
            if isinstance(module, Stack):
                module.copy_to(learners)


def pairs(lessons: list[Lesson]) -> Callable[[Tensor], Pair]:
    """Takes a batch, going round the smaller sample. Several lessons give it a leading axis."""
    if len(lessons) == 1:
        p, q = lessons[0].p, lessons[0].q
        return lambda rows: (p[rows % len(p)], q[rows % len(q)])
    p, q = torch.stack([each.p for each in lessons]), torch.stack([each.q for each in lessons])
    return lambda rows: (p[:, rows % p.shape[1]], q[:, rows % q.shape[1]])


def feature_network(
    example: Tensor, width: int | None, widest: int = 256
) -> tuple[nn.Sequential, int]:
    """The networks of Liu et al. (2020), with the number of features that they give."""
    if example.ndim == 2:
        width = width or min(max(3 * example.shape[1], NARROWEST), widest)
        return perceptron([example.shape[1], *[width] * 4], nn.Softplus).to(example.device), width
    layers: list[nn.Module] = []
    for narrow, wide in zip((example.shape[1], 16, 32, 64), (16, 32, 64, 128), strict=True):
        normalise = [nn.BatchNorm2d(wide, eps=0.8)] if layers else []
        layers += [nn.Conv2d(narrow, wide, 3, 2, 1), nn.LeakyReLU(0.2), *normalise]
    if not all(16 < side <= 32 for side in example.shape[2:]):
        layers.append(nn.AdaptiveAvgPool2d(2))  # Only if needed: on a GPU it does not repeat.
    head = [nn.Flatten(), nn.Linear(512, width or 100)]
    return nn.Sequential(*layers, *head).to(example.device), width or 100


def in_chunks(network: nn.Module, x: Tensor) -> Tensor:
    return torch.cat([network(part) for part in x.split(1024)])
