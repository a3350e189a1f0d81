"""The frame of the tests that learn their statistic on some rows and test it on others."""

from copy import copy
from dataclasses import dataclass
from typing import Any, Self

import numpy as np
import pandas as pd
import pytorch_lightning as pl
import torch
from torch import Tensor, nn

from lightning_rdiv.data.module import MergedDataModule
from lightning_rdiv.errors import InputError, require_positive
from lightning_rdiv.hypotheses.density import join, label_scale
from lightning_rdiv.hypotheses.networks import Standardise, perceptron
from lightning_rdiv.methods.base import Method, Outcome, Question
from lightning_rdiv.runtime.batches import Batches
from lightning_rdiv.runtime.seeding import derive, seeded, stream
from lightning_rdiv.stats.deals import Deals

Pair = tuple[Tensor, Tensor]
TUNING_ROWS = 1000


class Learner(pl.LightningModule):
    """Learns to tell two samples apart. A batch is as many rows of p as of q."""

    lr: float

    def statistics(self, x: Tensor, deals: Deals) -> Tensor:
        raise NotImplementedError

    def configure_optimizers(self) -> Any:
        return torch.optim.Adam(self.parameters(), self.lr, fused=True)


class Inputs:
    """Scales rows as the training rows were. Labels count as further columns."""

    def __init__(self, training: MergedDataModule) -> None:
        self.scaling = Standardise(training.x.shape[1:]).to(training.x.device)
        self.scaling.adapt(training.inputs(slice(4096)))
        self.classes = pd.Index([] if training.classes is None else training.classes)
        self.label_scale = label_scale(training)

    def __call__(self, data: MergedDataModule) -> Tensor:
        x = self.scaling(data.inputs())
        if data.y is None:
            return x
        if data.classes is None:
            return join((x, data.y), 0, self.label_scale)
        known = torch.as_tensor(self.classes.get_indexer(data.classes), device=x.device)
        return join((x, known[data.y] + 1), len(self.classes) + 1, 1.0)


@dataclass
class Learned(Method):
    """`train_share` of each sample trains the statistic. `batch_size` counts rows of each."""

    epochs: int = 100
    batch_size: int = 256
    lr: float = 1e-2
    train_share: float = 0.5

    def __post_init__(self) -> None:
        require_positive(epochs=self.epochs, batch_size=self.batch_size, lr=self.lr)
        if not 0 < self.train_share < 1:
            raise InputError(f"train_share must lie between 0 and 1, not {self.train_share}.")
        self._learnt: tuple[Inputs, Learner] | None = None

    def learner(self, p: Tensor, q: Tensor) -> Learner:
        """A starting point, from as many training rows of p as of q."""
        raise NotImplementedError

    def trained_on(self, question: Question) -> Self:
        """A copy that has learnt from these rows, unscaled, and will test on all it is given."""
        trained = copy(self)
        trained._learnt = self._learn(question, question.data, question.in_q)
        return trained

    def test(self, question: Question) -> Outcome:
        data, learnt = question.data, self._learnt
        tested = torch.ones_like(question.in_q)
        if learnt is None:
            tested = ~self._training_rows(question)
            learnt = self._learn(question, data.subset(~tested), question.in_q[~tested])
        inputs, learner = learnt
        with torch.no_grad():
            return Outcome(
                learner.statistics(inputs(data.subset(tested)), question.deals_of(tested))
            )

    def _learn(
        self, question: Question, data: MergedDataModule, in_q: Tensor
    ) -> tuple[Inputs, Learner]:
        inputs, seed = Inputs(data), derive(question.settings.seed, "learn")
        x = inputs(data)
        p, q = x[~in_q], x[in_q]
        with seeded(seed, x.device), torch.no_grad():
            n = min(len(p), len(q), TUNING_ROWS)
            learner = self.learner(p[:n], q[:n])

        def pairs(rows: Tensor) -> Pair:
            return p[rows % len(p)], q[rows % len(q)]

        batches = Batches(pairs, max(len(p), len(q)), self.batch_size, seed)
        question.engine.fit(learner, batches, self.epochs, seed)
        return inputs, learner

    def _training_rows(self, question: Question) -> Tensor:
        """Whole groups: the same share of those in p, of those in q, and of those in both."""
        in_q, groups = question.in_q.cpu().numpy(), question.data.groups
        group = np.arange(len(in_q)) if groups is None else groups.cpu().numpy()
        kind = sum(bit * (np.bincount(group, side) > 0) for bit, side in ((1, ~in_q), (2, in_q)))
        rng, picked = stream(question.settings.seed, "split"), []
        for members in (np.flatnonzero(kind == value) for value in (1, 2, 3)):
            picked.append(rng.permutation(members)[: int(self.train_share * len(members))])
        training = np.isin(group, np.concatenate(picked))
        if min((training & in_q).sum(), (training & ~in_q).sum()) < 1:
            raise InputError(
                "Too few rows or groups to set some aside for training. Try rdiv-fuse."
            )
        return torch.as_tensor(training, device=question.in_q.device)


def feature_network(example: Tensor, width: int | None) -> tuple[nn.Sequential, int]:
    """The networks of Liu et al. (2020), with the number of features that they give."""
    if example.ndim == 2:
        width = width or min(max(3 * example.shape[1], 50), 256)
        return perceptron([example.shape[1], *[width] * 4], nn.Softplus).to(example.device), width
    layers: list[nn.Module] = []
    for narrow, wide in zip((example.shape[1], 16, 32, 64), (16, 32, 64, 128), strict=True):
        normalise = [nn.BatchNorm2d(wide, eps=0.8)] if layers else []
        layers += [nn.Conv2d(narrow, wide, 3, 2, 1), nn.LeakyReLU(0.2), *normalise]
    head = [nn.AdaptiveAvgPool2d(2), nn.Flatten(), nn.Linear(512, width or 100)]
    return nn.Sequential(*layers, *head).to(example.device), width or 100


def in_chunks(network: nn.Module, x: Tensor) -> Tensor:
    return torch.cat([network(part) for part in x.split(1024)])
