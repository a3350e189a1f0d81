"""Views of the dependence between two columns, whatever their marginals."""

import math

import torch
from torch import Tensor

from lightning_rdiv.methods.views.gaps import Gaps, Views
from lightning_rdiv.stats.deals import Deals
from lightning_rdiv.stats.transforms import RANK_ROWS, pair_products

MAX_COLUMNS = 128
MAX_CURVED_COLUMNS = 16


def pair_views(scores: Tensor, deals: Deals) -> Views:
    d = scores.shape[1]
    if not 2 <= d <= MAX_COLUMNS:
        return {}
    mean = scores[:RANK_ROWS].mean(0)
    products = Gaps(lambda rows: pair_products(scores[rows] - mean)[:, d:], deals)
    views = {
        "correlation of one pair": (1.5, products.largest()),
        "correlation of many pairs": (0.5, products.total()),
    }
    if d <= MAX_CURVED_COLUMNS:
        rising_mean, folded_mean = (wave.mean(0) for wave in _waves(scores[:RANK_ROWS]))

        def curved(rows: slice) -> Tensor:
            rising, folded = _waves(scores[rows])
            return ((rising - rising_mean)[:, :, None] * (folded - folded_mean)[:, None]).flatten(1)

        views["curved dependence of one pair"] = 0.8, Gaps(curved, deals).largest()
    return views


def _waves(scores: Tensor) -> tuple[Tensor, Tensor]:
    """A monotone and a U-shaped function of each value's rank."""
    rising = (math.pi * torch.special.ndtr(scores)).cos()
    return rising, rising.square()
