"""Training losses for noisy labels. Each maps a batch's logits and row numbers to one number."""

from collections.abc import Callable

import torch
from torch import Tensor
from torch.nn.functional import cross_entropy, one_hot

from lightning_rdiv.noisy.noise_model import NoiseEstimate

TREATMENTS = ("drop", "weight", "relabel")

Objective = Callable[[Tensor, Tensor], Tensor]


def plain(labels: Tensor) -> Objective:
    return lambda logits, rows: cross_entropy(logits, labels[rows])


def treated(labels: Tensor, estimate: NoiseEstimate, treatment: str) -> Objective:
    """`drop` the suspects, `weight` rows by their chance to be right, or also `relabel` some."""
    if treatment == "relabel":
        posterior = torch.as_tensor(estimate.posterior, dtype=torch.float32, device=labels.device)
        return _relabelled(labels, posterior)
    trust = ~estimate.suspect if treatment == "drop" else 1 - estimate.score
    weights = torch.as_tensor(trust / trust.mean(), dtype=torch.float32, device=labels.device)
    return lambda logits, rows: (
        cross_entropy(logits, labels[rows], reduction="none") * weights[rows]
    ).mean()


def _relabelled(labels: Tensor, posterior: Tensor) -> Objective:
    """The new network is a second opinion on each row's class.

    It may restore trust in a given label, but never lower it, or it would confirm its own mistakes.
    Another class becomes a target only where the two opinions together are nearly sure of it.
    """

    def objective(logits: Tensor, rows: Tensor) -> Tensor:
        log_probabilities, prior = logits.log_softmax(1), posterior[rows]
        joint = (prior.log() + log_probabilities.detach() / 2).softmax(1)
        given = one_hot(labels[rows], logits.shape[1]).bool()
        targets = torch.where(given, torch.maximum(prior, joint), joint**8)
        return -(targets * log_probabilities).sum() / targets.sum()

    return objective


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
