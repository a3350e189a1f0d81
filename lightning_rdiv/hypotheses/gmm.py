"""A Gaussian mixture."""

import math
from collections.abc import Callable
from functools import cached_property
from typing import Any, Self

import numpy as np
import torch
from torch import Tensor

from lightning_rdiv.data.module import MergedDataModule
from lightning_rdiv.errors import require_positive
from lightning_rdiv.hypotheses.density import Density
from lightning_rdiv.runtime.engine import Engine
from lightning_rdiv.runtime.seeding import stream
from lightning_rdiv.stats.mixture import EM, Mixture, component_size, kmeans_shares
from lightning_rdiv.stats.transforms import Subspace

LADDER = (1, 2, 3, 4, 6, 8, 12, 16)
MAX_COLUMNS = 32
SUBSPACE = 16
BUFFERS = ("weights", "means", "covariances", "sizes", "floor", "centre", "column_weights", "basis")


class GMM(Density):
    """Full covariances, fitted by EM; the loss is minus the log density.

    `components=None` picks by BIC. Above 32 columns the mixture models 16 principal components,
    and one spherical Gaussian the rest.
    """

    # The components of every mixture that was tried, one mixture after another.
    weights: Tensor
    means: Tensor
    covariances: Tensor
    sizes: Tensor
    floor: Tensor
    # The subspace, if there is one.
    centre: Tensor
    column_weights: Tensor
    basis: Tensor

    best, spare_variance = 0, 1.0
    fitted_numbers = (*Density.fitted_numbers, "best", "spare_variance")

    def __init__(
        self,
        components: int | None = None,
        iterations: int = 100,
        tolerance: float = 1e-3,
        max_rows: int = 20_000,
    ) -> None:
        super().__init__()
        require_positive(components=components, iterations=iterations, max_rows=max_rows)
        self.components, self.iterations = components, iterations
        self.tolerance, self.max_rows = tolerance, max_rows
        for name in BUFFERS:
            self.register_buffer(name, torch.empty(0))

    @cached_property
    def candidates(self) -> list[Mixture]:
        sizes = self.sizes.tolist()
        parts = (values.split(sizes) for values in (self.weights, self.means, self.covariances))
        return [Mixture(*values) for values in zip(*parts, strict=True)]

    @property
    def mixture(self) -> Mixture:
        return self.candidates[self.best]

    @property
    def subspace(self) -> Subspace | None:
        return Subspace(self.centre, self.column_weights, self.basis) if len(self.basis) else None

    @property
    def spare_columns(self) -> int:
        return self.basis.shape[0] - self.basis.shape[1]

    def _apply(self, *args: Any, **kwargs: Any) -> Self:
        vars(self).pop("candidates", None)  # They would stay on the old device.
        return super()._apply(*args, **kwargs)

    def set_extra_state(self, state: Tensor) -> None:
        vars(self).pop("candidates", None)
        super().set_extra_state(state)

    def fit(self, data: MergedDataModule, engine: Engine) -> None:
        self.learn_labels(data)
        x = self.points(data.batch(slice(self.max_rows)))
        self._fit_subspace(x, data.seed)
        x = self.coordinates(x)
        self.floor = variance_floor(x)
        em, rng = EM(x, self.floor), stream(data.seed, "mixture")

        # Choosing a size needs only rough fits. A size that is given gets a closer one.
        tolerance = self.tolerance if self.components is None else self.tolerance / 5
        mixtures, curves, criteria = [], [], []
        for k in self._sizes(*x.shape):
            mixture, curve = em.run(kmeans_shares(x, k, rng), self.iterations, tolerance)
            mixtures.append(mixture)
            curves.append(curve)
            criteria.append(2 * len(x) * curve[-1] + mixture.n_parameters * math.log(len(x)))
            self.best = criteria.index(min(criteria))
            if len(mixtures) - self.best > 2:
                break
        for name in ("weights", "means", "covariances"):
            setattr(self, name, torch.cat([getattr(mixture, name) for mixture in mixtures]))
        self.sizes = torch.tensor([len(mixture) for mixture in mixtures], device=x.device)
        self.candidates = mixtures
        engine.record(curves[self.best])

    def _fit_subspace(self, x: Tensor, seed: int) -> None:
        if x.shape[1] <= MAX_COLUMNS:
            self.basis = x.new_empty(0)
            return
        # Columns that are nearly always one value must not claim the leading components.
        spans = (x.amax(0) - x.amin(0)).clamp_min(1e-12)
        weights = (8 * x.std(0, correction=0) / spans).clamp(0.1, 1)
        subspace = Subspace.fit(x, SUBSPACE, seed, weights)
        self.centre, self.column_weights, self.basis = subspace.centre, weights, subspace.basis
        self.spare_variance = float(subspace.squared_residual(x).mean()) / self.spare_columns + 1e-6

    def _sizes(self, rows: int, columns: int) -> list[int]:
        if self.components is not None:
            return [min(self.components, rows)]
        return [k for k in LADDER if k == 1 or k * max(component_size(columns) // 2, 10) <= rows]

    def coordinates(self, x: Tensor) -> Tensor:
        """The columns that the mixture models."""
        return x if self.subspace is None else self.subspace.project(x)

    def spare_losses(self, x: Tensor) -> Tensor | float:
        if self.subspace is None:
            return 0.0
        constant = self.spare_columns * math.log(2 * math.pi * self.spare_variance)
        spherical = 0.5 * (self.subspace.squared_residual(x) / self.spare_variance + constant)
        return spherical - self.subspace.weights.log().sum()

    def risk(self, batch: Any) -> Tensor:
        x = self.points(batch)
        return self.mixture.losses(self.coordinates(x)) + self.spare_losses(x)

    def refitter(self, data: MergedDataModule) -> Callable[[Tensor], Tensor]:
        """Maps masks to every row's loss under a mixture of each mask's rows, started from this."""
        x = self.points(data.batch(slice(None)))
        em, spare = EM(self.coordinates(x), self.floor), self.spare_losses(x)
        start = em.expect(self.mixture)[0]
        return lambda masks: em.refit(start, masks, self.iterations, self.tolerance) + spare


def variance_floor(x: Tensor) -> Tensor:
    """The variance of rounding to each column's step, so that no component collapses on ties."""
    steps = np.diff(np.sort(x[:2048].T.cpu().numpy(), axis=1), axis=1)
    typical = [np.median(row[row > 0]) if row.any() else 1.0 for row in steps]
    return 1e-6 + torch.tensor(typical, dtype=torch.float64, device=x.device) ** 2 / 12
