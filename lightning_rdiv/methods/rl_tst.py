"""RL-TST (Tian, Peng, Zhou, Gong, Gretton and Liu 2025), with a classifier as its second phase."""

import math
from dataclasses import dataclass
from typing import Any, Self

import pytorch_lightning as pl
import torch
from torch import Tensor, nn
from torch.nn.functional import mse_loss

from lightning_rdiv.data.rows import MergedRows
from lightning_rdiv.errors import require_choice, require_positive
from lightning_rdiv.hypotheses.networks import may_fuse, perceptron
from lightning_rdiv.methods.base import Outcome, Question
from lightning_rdiv.methods.c2st import C2ST
from lightning_rdiv.methods.learned import Lesson, RowScaling, feature_network, in_chunks, pairs
from lightning_rdiv.methods.splitting import check_share
from lightning_rdiv.methods.trainable import TrainableMethod
from lightning_rdiv.runtime.batches import Batches
from lightning_rdiv.runtime.engine import Engine
from lightning_rdiv.runtime.seeding import derive, torch_seeded

WIDEST = 100  # A wider autoencoder learns only the mean row, at the rate that suits a narrow one.


class Autoencoder(pl.LightningModule):
    """Learns to rebuild a row from its features. A batch is `x`, with no sides."""

    def __init__(self, example: Tensor, width: int | None, lr: float) -> None:
        super().__init__()
        self.encoder, features = feature_network(example, width, WIDEST)
        self.decoder = perceptron([features] * 4 + [example[0].numel()], nn.Softplus)
        self.lr = lr

    def training_step(self, x: Tensor, batch_index: int) -> Tensor:
        return mse_loss(self.decoder(self.encoder(x)), x.flatten(1))

    def configure_optimizers(self) -> Any:
        return torch.optim.Adam(self.parameters(), self.lr, fused=may_fuse(self.trainer))


class LearntFeatures(nn.Module):
    """The first phase's result: it maps rows to the autoencoder's standardised features."""

    mean: Tensor
    spread: Tensor

    def __init__(self, scaling: RowScaling, encoder: nn.Module, x: Tensor) -> None:
        super().__init__()
        self.scaling, self.encoder = scaling, encoder.requires_grad_(False)
        features = in_chunks(encoder, x)
        # The autoencoder is free to make its features tiny, which would stall the classifier.
        self.register_buffer("mean", features.mean(0))
        self.register_buffer("spread", features.std(0).clamp_min(1e-6))

    def train(self, mode: bool = True) -> Self:
        """The encoder is fitted, so its batch norm must not go on learning."""
        return super().train(False)

    def of_scaled(self, x: Tensor) -> Tensor:
        return (in_chunks(self.encoder, x) - self.mean) / self.spread

    def forward(self, data: MergedRows) -> Tensor:
        return self.of_scaled(self.scaling(data))


@dataclass
class RLTST(TrainableMethod):
    """An autoencoder learns features from all the rows, and a classifier the sides from some.

    The tested rows shape the features without their sides, so the test stays exact. The two
    phases take about `encoder_steps` and `steps` steps. `statistic` is as for C2ST.
    """

    scales_rows = True

    statistic: str = "logit"
    width: int | None = None
    encoder_steps: int = 400
    steps: int = 400
    batch_size: int = 256
    lr: float = 2e-3
    train_share: float = 0.5

    def __post_init__(self) -> None:
        require_choice("statistic", self.statistic, ("accuracy", "logit"))
        require_positive(
            encoder_steps=self.encoder_steps,
            steps=self.steps,
            batch_size=self.batch_size,
            lr=self.lr,
        )
        check_share(self.train_share)

    def learn(self, training: Question) -> Question:
        """Both phases wait for the tested rows."""
        return training

    def test_with(self, learnt: Question, question: Question) -> Outcome:
        scaling, seed = RowScaling(learnt.data), derive(question.settings.seed, "learn")
        x = torch.cat([scaling(learnt.data), scaling(question.data)])
        features = self.features(scaling, x, seed, question.engine)
        taught, tested = features.of_scaled(x).split([len(learnt.data), len(question.data)])
        with torch_seeded(seed, x.device):
            classifier = self.second_phase(taught.shape[1]).learner(taught, taught)
        lesson = Lesson(scaling, taught[~learnt.in_q], taught[learnt.in_q], classifier, seed)
        rows = Batches(pairs([lesson]), max(len(lesson.p), len(lesson.q)), self.batch_size, seed)
        question.engine.fit(classifier, rows, math.ceil(self.steps / len(rows)), seed)
        with torch.no_grad():
            return Outcome(classifier.statistics(tested, question.deals))

    def features(
        self, scaling: RowScaling, x: Tensor, seed: int, engine: Engine | None
    ) -> LearntFeatures:
        """The first phase, on scaled rows. With no engine, a state dict is to fill the layers."""
        with torch_seeded(seed, x.device):
            autoencoder = Autoencoder(x, self.width, self.lr)
        if engine is not None:
            rows = Batches(x.__getitem__, len(x), 2 * self.batch_size, seed)
            engine.fit(autoencoder, rows, math.ceil(self.encoder_steps / len(rows)), seed)
        return LearntFeatures(scaling, autoencoder.encoder.eval(), x)

    def second_phase(self, width: int | None = None) -> C2ST:
        return C2ST(
            batch_size=self.batch_size,
            lr=self.lr,
            train_share=self.train_share,
            statistic=self.statistic,
            width=width,
        )
