"""From a network that was trained on the given labels to a plan for training a fresh one."""

from dataclasses import dataclass, field
from typing import Self

import numpy as np
import torch
from torch import Tensor
from torch.nn.functional import cross_entropy

from lightning_rdiv.data.module import MergedDataModule
from lightning_rdiv.hypotheses.predictor import labels_of
from lightning_rdiv.noisy import objectives
from lightning_rdiv.noisy.classifier import NoisyClassifier
from lightning_rdiv.noisy.noise_model import NoiseEstimate, estimate_noise
from lightning_rdiv.runtime.engine import Engine
from lightning_rdiv.runtime.seeding import stream


@dataclass
class Plan:
    objective: objectives.Objective
    flagged: np.ndarray | None = None
    metrics: dict[str, float] = field(default_factory=dict)
    pace: float = 1  # a factor on the learning rate


@dataclass
class Pretrained:
    labels: Tensor
    logits: Tensor  # of the last epoch's network
    estimate: NoiseEstimate
    seed: int

    @classmethod
    def of(cls, model: NoisyClassifier, data: MergedDataModule, engine: Engine) -> Self:
        labels = labels_of(data)
        estimate = estimate_noise(
            model.mean_probabilities.numpy(), labels.cpu().numpy(), out_of_fold=False
        )
        return cls(labels, model.logits(data, engine), estimate, data.seed)

    @property
    def losses(self) -> Tensor:
        return cross_entropy(self.logits, self.labels, reduction="none")

    def paper(self, gamma: float, beta: float, batch_size: int) -> Plan:
        shuffled = stream(self.seed, "split").permutation(len(self.labels))
        batches = torch.as_tensor(shuffled, device=self.labels.device).split(batch_size)
        flagged, divergence = objectives.paper_split(self.losses, gamma, list(batches))
        objective = objectives.paper(self.labels, self.losses, gamma, beta)
        return Plan(objective, flagged.cpu().numpy(), {"divergence": divergence}, 1 / (1 - gamma))

    def treated(self, treatment: str) -> Plan:
        losses, suspect = self.losses.cpu().numpy(), self.estimate.suspect
        gap = losses[suspect].mean() - losses[~suspect].mean() if suspect.any() else 0
        objective = objectives.treated(self.labels, self.estimate, self.logits, treatment)
        metrics = {"estimated_rate": self.estimate.rate, "divergence": float(gap)}
        return Plan(objective, suspect, metrics)
