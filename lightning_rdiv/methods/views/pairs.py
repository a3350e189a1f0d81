"""Views of the dependence between two columns, whatever their marginals."""

import math

import torch
from torch import Tensor

from lightning_rdiv.methods.views.base import Views
from lightning_rdiv.methods.views.gaps import Gaps
from lightning_rdiv.stats.deals import Deals
from lightning_rdiv.stats.transforms import RANK_ROWS, pair_products


def pair_gaps(scores: Tensor, deals: Deals) -> Gaps:
    """One feature for each of `pair_indices` but the squares."""
    d, mean = scores.shape[1], scores[:RANK_ROWS].mean(0)
    return Gaps(lambda rows: pair_products(scores[rows] - mean)[:, d:], deals)


def pair_views(products: Gaps) -> Views:
    return {
        "correlation of one pair": products.largest(),
        "correlation of many pairs": products.total(),
    }


def curved_pair_views(scores: Tensor, deals: Deals) -> Views:
    rising_mean, folded_mean = (wave.mean(0) for wave in _waves(scores[:RANK_ROWS]))

    def curved(rows: slice) -> Tensor:
        rising, folded = _waves(scores[rows])
        return ((rising - rising_mean)[:, :, None] * (folded - folded_mean)[:, None]).flatten(1)

    return {"curved dependence of one pair": Gaps(curved, deals).largest()}


def _waves(scores: Tensor) -> tuple[Tensor, Tensor]:
    """A monotone and a U-shaped function of each value's rank."""
    rising = (math.pi * torch.special.ndtr(scores)).cos()
    return rising, rising.square()
