"""Training losses for noisy labels. Each maps a batch's logits and row numbers to one number."""

from collections.abc import Callable

import torch
from torch import Tensor
from torch.nn.functional import cross_entropy

from lightning_rdiv.noisy.noise_model import NoiseEstimate

TREATMENTS = ("drop", "weight", "relabel")

Objective = Callable[[Tensor, Tensor], Tensor]


def plain(targets: Tensor) -> Objective:
    """`targets` are class indices, or a distribution over the classes for each row."""
    return lambda logits, rows: cross_entropy(logits, targets[rows])


def treated(labels: Tensor, estimate: NoiseEstimate, treatment: str) -> Objective:
    """`drop` the suspects, `weight` rows by their chance to be right, or `relabel` all softly."""
    if treatment == "relabel":
        return plain(torch.as_tensor(estimate.posterior, dtype=torch.float32, device=labels.device))
    trust = ~estimate.suspect if treatment == "drop" else 1 - estimate.score
    weights = torch.as_tensor(trust / trust.mean(), dtype=torch.float32, device=labels.device)
    return lambda logits, rows: (
        cross_entropy(logits, labels[rows], reduction="none") * weights[rows]
    ).mean()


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
