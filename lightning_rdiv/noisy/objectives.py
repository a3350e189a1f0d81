"""Training losses for noisy labels. Each maps a batch's logits and row numbers to one number."""

from collections.abc import Callable

import numpy as np
import torch
from torch import Tensor
from torch.nn.functional import cross_entropy, one_hot

from lightning_rdiv.noisy.noise_model import NoiseEstimate, undo_flips

TREATMENTS = ("drop", "weight", "relabel", "distil")
TEACHER_SHARE = 0.25

Objective = Callable[[Tensor, Tensor], Tensor]


def plain(labels: Tensor) -> Objective:
    return lambda logits, rows: cross_entropy(logits, labels[rows])


def treated(
    labels: Tensor, estimate: NoiseEstimate, pretrained_logits: Tensor, treatment: str
) -> Objective:
    """The loss of one of `TREATMENTS`, which docs/labels.md describes."""

    def on_device(values: np.ndarray) -> Tensor:
        return torch.as_tensor(values, dtype=torch.float32, device=labels.device)

    if treatment == "relabel":
        return _relabelled(labels, on_device(estimate.posterior))
    if treatment == "distil":
        probabilities = pretrained_logits.softmax(1).cpu().numpy()
        teacher = undo_flips(probabilities, estimate.posterior, labels.cpu().numpy())
        return _distilled(labels, on_device(estimate.posterior), on_device(teacher))
    trust = ~estimate.suspect if treatment == "drop" else 1 - estimate.score
    weights = on_device(trust / trust.mean())
    return lambda logits, rows: (
        cross_entropy(logits, labels[rows], reduction="none") * weights[rows]
    ).mean()


def _relabelled(labels: Tensor, posterior: Tensor) -> Objective:
    def objective(logits: Tensor, rows: Tensor) -> Tensor:
        targets = _trusted_targets(logits, labels[rows], posterior[rows])
        return cross_entropy(logits, targets, reduction="sum") / targets.sum()

    return objective


def _distilled(labels: Tensor, posterior: Tensor, teacher: Tensor) -> Objective:
    """The teacher fills what trust leaves of each target, so doubtful rows still teach."""

    def objective(logits: Tensor, rows: Tensor) -> Tensor:
        targets = (1 - TEACHER_SHARE) * _trusted_targets(logits, labels[rows], posterior[rows])
        rest = (1 - targets.sum(1, keepdim=True)).clamp(min=0)
        return cross_entropy(logits, targets + rest * teacher[rows])

    return objective


def _trusted_targets(logits: Tensor, labels: Tensor, posterior: Tensor) -> Tensor:
    """The new network is a second opinion on each row's class.

    It may restore trust in a given label, but never lower it, or it would confirm its own mistakes.
    Another class becomes a target only where the two opinions together are nearly sure of it.
    """
    joint = (posterior.log() + logits.detach().log_softmax(1) / 2).softmax(1)
    given = one_hot(labels, logits.shape[1]).bool()
    return torch.where(given, torch.maximum(posterior, joint), joint**8)


def split_batch(frozen_losses: Tensor, gamma: float) -> tuple[Tensor, Tensor]:
    """The paper's split of a batch: the clean places, and the share `gamma` with most loss."""
    order = frozen_losses.argsort(stable=True)
    clean = max(1, len(order) - round(gamma * len(order)))
    return order[:clean], order[clean:]


def paper(labels: Tensor, frozen_losses: Tensor, gamma: float, beta: float) -> Objective:
    """β × the noisy part's mean loss + (1 − β) × the clean part's."""

    def objective(logits: Tensor, rows: Tensor) -> Tensor:
        losses = cross_entropy(logits, labels[rows], reduction="none")
        clean, noisy = split_batch(frozen_losses[rows], gamma)
        return (1 - beta) * losses[clean].mean() + beta * losses[noisy].sum() / max(len(noisy), 1)

    return objective


def paper_split(frozen_losses: Tensor, gamma: float, batches: list[Tensor]) -> tuple[Tensor, float]:
    """The rows that the paper calls noisy, and the mean gap in loss between the two parts.

    The split is chosen by loss, so that gap has no valid p-value.
    """
    flagged, gaps = torch.zeros_like(frozen_losses, dtype=torch.bool), []
    for rows in batches:
        clean, noisy = (rows[part] for part in split_batch(frozen_losses[rows], gamma))
        flagged[noisy] = True
        if len(noisy):
            gaps.append(float(frozen_losses[noisy].mean() - frozen_losses[clean].mean()))
    return flagged, sum(gaps) / max(len(gaps), 1)
