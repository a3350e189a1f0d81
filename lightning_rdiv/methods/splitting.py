"""Which rows teach a statistic, so that the others can test it."""

import numpy as np
import torch
from torch import Tensor

from lightning_rdiv.errors import InputError
from lightning_rdiv.methods.base import Question
from lightning_rdiv.runtime.seeding import stream


def check_share(share: float) -> None:
    if not 0 < share < 1:
        raise InputError(f"train_share must lie between 0 and 1, not {share}.")


def training_rows(question: Question, share: float) -> Tensor:
    """Whole groups: the same share of those in p, of those in q, and of those in both."""
    in_q, groups = question.in_q.cpu().numpy(), question.data.groups
    group = np.arange(len(in_q)) if groups is None else groups.cpu().numpy()
    kind = sum(bit * (np.bincount(group, side) > 0) for bit, side in ((1, ~in_q), (2, in_q)))
    rng, picked = stream(question.settings.seed, "split"), []
    for members in (np.flatnonzero(kind == value) for value in (1, 2, 3)):
        picked.append(rng.permutation(members)[: int(share * len(members))])
    training = np.isin(group, np.concatenate(picked))
    if min((training & in_q).sum(), (training & ~in_q).sum()) < 1:
        raise InputError("Too few rows or groups to set some aside for training. Try rdiv-fuse.")
    return torch.as_tensor(training, device=question.in_q.device)
