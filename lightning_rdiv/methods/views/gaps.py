"""Standardised gaps in the means of per-row features, and the ways to read them as one number."""

from collections.abc import Callable

import torch
from torch import Tensor

from lightning_rdiv.methods.views.base import PerBatch, View, first_batch
from lightning_rdiv.stats.deals import Deals, Features, row_chunks

Part = slice | Tensor
ALL = slice(None)


class Gaps:
    """`z(deals)` is `(deals, features)`: each feature's gap, q less p, in standard errors."""

    def __init__(self, features: Tensor | Features, deals: Deals) -> None:
        self.features = features.__getitem__ if isinstance(features, Tensor) else features
        self.deals = deals
        totals = deals.pool(self.features)
        means = totals.sum(0) / deals.rows
        # In place, as there may be thousands of features.
        centred = totals.addr_(deals.unit_sizes.to(totals), means, alpha=-1)
        squares = torch.stack([part.square().sum(0) for part in centred.split(256)]).sum(0)
        spreads = (squares / deals.rows).sqrt()
        # What is left of a constant feature is rounding, which must not be scaled up.
        self.scales = torch.where(spreads > 1e-4 * means.abs() + 1e-12, 1 / spreads, 0)
        self.standard = standard = centred.mul_(self.scales)
        self.z = PerBatch(lambda batch: batch.scaled_gaps(standard))

    @property
    def observed(self) -> Tensor:
        return self.z(first_batch(self.deals))[0]

    def view(
        self,
        reduce: Callable[[Tensor], Tensor],
        part: Part = ALL,
        direction: Callable[[Tensor], Tensor] = torch.clone,
    ) -> View:
        """`reduce` maps z to a value a deal; `direction`, the observed z to feature weights."""

        def typicality() -> Tensor:
            weights = direction(self.observed[part]) * self.scales[part]
            chunks = row_chunks(self.deals.rows, len(self.scales), weights.device)
            return torch.cat([self.features(rows)[:, part] @ weights for rows in chunks])

        return View(lambda deals: reduce(self.z(deals)[:, part]), typicality)

    def total(self, part: Part = ALL) -> View:
        """For a change spread over many features."""
        return self.view(lambda z: z.square().sum(1), part)

    def largest(self, part: Part = ALL) -> View:
        """For a change in one feature, or a few."""
        return self.view(
            lambda z: torch.maximum(z.amax(1), -z.amin(1)).square(),
            part,
            lambda z: z * (z.abs() == z.abs().max()),
        )

    def signed(self, part: Part = ALL) -> View:
        """For features that all move the same way."""
        return self.view(lambda z: z.sum(1).square(), part, lambda z: z.sum().sign().expand_as(z))

    def whitened(self, part: Part = ALL, ridge: float = 0.01) -> View:
        """For a change along a direction in which correlated features hardly vary."""
        standard = self.standard[:, part]
        correlation = (standard.T @ standard).double() / self.deals.rows
        correlation.diagonal().add_(ridge)
        root = torch.linalg.cholesky(correlation)

        def length(z: Tensor) -> Tensor:
            white = torch.linalg.solve_triangular(root, z.T.double(), upper=False)
            return white.square().sum(0).float()

        return self.view(
            length, part, lambda z: torch.cholesky_solve(z[:, None].double(), root)[:, 0].float()
        )
