"""A Gaussian kernel density."""

import math
from collections.abc import Callable
from typing import Any

import torch
from torch import Tensor

from lightning_rdiv.data.module import MergedDataModule
from lightning_rdiv.errors import require_choice, require_positive
from lightning_rdiv.hypotheses.base import Scores
from lightning_rdiv.hypotheses.density import Density
from lightning_rdiv.runtime.engine import Engine
from lightning_rdiv.stats.deals import row_chunks
from lightning_rdiv.stats.kernels import log_kernel_sums, squared_distances

CV_ROWS = 512
CV_FACTORS = [2 ** (step / 2) for step in range(-8, 4)]


class KDE(Density):
    """The loss is minus the log density, leaving each fitted row out of its own.

    `bandwidth` is a number, in standard deviations; `scott` for Scott's rule; or `cv` for the best
    leave-one-out likelihood. The first `max_rows` of the shuffled rows carry the kernels.
    """

    centres: Tensor
    width = 1.0
    fitted_numbers = (*Density.fitted_numbers, "width")

    def __init__(self, bandwidth: float | str = "cv", max_rows: int = 20_000) -> None:
        super().__init__()
        if isinstance(bandwidth, str):
            require_choice("bandwidth", bandwidth, ("cv", "scott"))
        require_positive(
            bandwidth=None if isinstance(bandwidth, str) else bandwidth, max_rows=max_rows
        )
        self.bandwidth, self.max_rows = bandwidth, max(max_rows, 2)
        self.register_buffer("centres", torch.empty(0))

    def fit(self, data: MergedDataModule, engine: Engine) -> None:
        self.learn_labels(data)
        self.centres = self.points(data.batch(slice(self.max_rows)))
        self.width = self._choose_width()

    def _choose_width(self) -> float:
        if not isinstance(self.bandwidth, str):
            return self.bandwidth
        n, d = self.centres.shape
        scott = (float(self.centres.var(0, correction=0).mean().sqrt()) or 1.0) * n ** (
            -1 / (d + 4)
        )
        if self.bandwidth == "scott":
            return scott
        # The likelihood has one peak in practice, so climb to it from Scott's width.
        held_out = self.centres[:CV_ROWS]
        risks: dict[int, float] = {}
        best = CV_FACTORS.index(1)
        while True:
            for index in {max(best - 1, 0), best, min(best + 1, len(CV_FACTORS) - 1)} - set(risks):
                risks[index] = float(self._losses(held_out, scott * CV_FACTORS[index], 0).mean())
            previous, best = best, min(risks, key=lambda index: (risks[index], index))
            if best == previous:
                return scott * CV_FACTORS[best]

    def risk(self, batch: Any) -> Tensor:
        return self._losses(self.points(batch), self.width, None)

    def score(self, data: MergedDataModule, engine: Engine, in_sample: bool) -> Scores:
        def losses(rows: slice) -> Tensor:
            return self._losses(
                self.points(data.batch(rows)), self.width, rows.start if in_sample else None
            )

        return Scores(engine.map_rows(losses, len(data), 4096))

    def refitter(self, data: MergedDataModule) -> Callable[[Tensor], Tensor]:
        """Maps masks to every row's loss under a density of each mask's rows, at this width."""
        x = self.points(data.batch(slice(None))).double() / self.width

        def refit(masks: Tensor) -> Tensor:
            weights, parts = masks.double(), []
            for rows in row_chunks(len(x), len(x), x.device):
                exponents = squared_distances(x[rows], x).mul_(-0.5)
                exponents.diagonal(rows.start).fill_(-torch.inf)
                top = exponents.amax(1, keepdim=True)
                kernel = exponents.sub_(top).clamp_min_(-600).exp_()
                parts.append((weights @ kernel.T).log_() + top.T)
            others = (weights.sum(1, keepdim=True) - weights).clamp_min(1)
            return others.log() + self._log_normaliser(self.width) - torch.cat(parts, 1)

        return refit

    def _log_normaliser(self, width: float) -> float:
        return self.centres.shape[1] * math.log(width * math.sqrt(2 * math.pi))

    def _losses(self, x: Tensor, width: float, first_row: int | None) -> Tensor:
        """`first_row` is the place of `x[0]` among the fitted rows, if it is one of them."""
        kernels = torch.full((len(x),), float(len(self.centres)), device=x.device)
        if first_row is not None:
            kernels[: max(len(self.centres) - first_row, 0)] -= 1
        sums = log_kernel_sums(x / width, self.centres / width, first_row)
        return kernels.log() + self._log_normaliser(width) - sums
