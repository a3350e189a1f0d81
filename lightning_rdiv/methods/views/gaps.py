"""Standardised gaps in the means of per-row features, and the ways to read them as one number."""

from dataclasses import dataclass

import torch
from torch import Tensor

from lightning_rdiv.stats.deals import Deals, Features, row_chunks

Part = slice | Tensor
ALL = slice(None)


@dataclass
class View:
    """One statistic for each deal, and the features whose observed gap it measures."""

    statistics: Tensor
    gaps: "Gaps"
    part: Part
    direction: Tensor

    def typicality(self) -> Tensor:
        """Each row's position along the observed gap: high is typical of q."""
        gaps, weights = self.gaps, self.direction * self.gaps.scales[self.part]
        chunks = row_chunks(gaps.deals.rows, len(gaps.scales), weights.device)
        return torch.cat([gaps.features(rows)[:, self.part] @ weights for rows in chunks])


Views = dict[str, tuple[float, View]]
"""By name, each with its weight: roughly, how often a real shift looks like this."""


class Gaps:
    """`z` is `(deals, features)`: each feature's gap, q less p, in standard errors."""

    def __init__(self, features: Tensor | Features, deals: Deals) -> None:
        self.features = features.__getitem__ if isinstance(features, Tensor) else features
        self.deals = deals
        totals = deals.pool(self.features)
        self.centred = deals.centre(totals)
        self.spreads = (self.centred.square().sum(0) / deals.rows).sqrt()
        # What is left of a constant feature is rounding, which must not be scaled up.
        varies = self.spreads > 1e-4 * totals.sum(0).abs() / deals.rows + 1e-12
        self.scales = torch.where(varies, 1 / self.spreads, 0)
        self.z = deals.scaled_gaps(self.centred).mul_(self.scales)

    def total(self, part: Part = ALL) -> View:
        """For a change spread over many features."""
        z = self.z[:, part]
        return View(z.square().sum(1), self, part, z[0])

    def largest(self, part: Part = ALL) -> View:
        """For a change in one feature, or a few."""
        z = self.z[:, part]
        top = torch.maximum(z.amax(1), -z.amin(1))
        return View(top.square(), self, part, z[0] * (z[0].abs() == top[0]))

    def signed(self, part: Part = ALL) -> View:
        """For features that all move the same way."""
        z = self.z[:, part]
        sums = z.sum(1)
        return View(sums.square(), self, part, sums[0].sign().expand(z.shape[1]))

    def whitened(self, part: Part = ALL, ridge: float = 0.01) -> View:
        """For a change along a direction in which correlated features hardly vary."""
        z, standard = self.z[:, part], self.centred[:, part] * self.scales[part]
        correlation = (standard.T @ standard).double() / self.deals.rows
        correlation.diagonal().add_(ridge)
        solved = torch.cholesky_solve(z.T.double(), torch.linalg.cholesky(correlation)).T.float()
        return View((z * solved).sum(1), self, part, solved[0])
