"""Views of a Gaussian mixture's gradients: would either sample pull the fit its own way?"""

import torch
from torch import Tensor

from lightning_rdiv.methods.views.base import View, Views
from lightning_rdiv.methods.views.gaps import Gaps
from lightning_rdiv.stats.deals import Deals
from lightning_rdiv.stats.mixture import Mixture, component_size
from lightning_rdiv.stats.transforms import pair_indices


def mixture_views(candidates: list[Mixture], best: Mixture, x: Tensor, deals: Deals) -> Views:
    """The best fit, and those of one and two components, which BIC's choice can hide."""
    views: Views = {}
    for mixture in [best, *(fit for fit in candidates[:2] if fit is not best)]:
        k, d = len(mixture), x.shape[1]
        gaps = Gaps(lambda rows, fit=mixture: fit.gradients(x[rows]).flatten(1), deals)  # type: ignore[misc]
        place = torch.arange(k * component_size(d), device=x.device).view(k, -1)
        covariances = place[:, 1 + d :].flatten()
        name = "Gaussian" if k == 1 else f"mixture of {k}"
        views[f"{name}: one direction's spread"] = _leading_direction(gaps, covariances, k, d)
        views[f"{name}: one gradient"] = gaps.largest()
        if mixture is best or k == 1:
            views[f"{name}: overall spread"] = _widest_component(gaps, place[:, 1 + d : 1 + 2 * d])
        if mixture is best:
            views[f"{name}: weights and means"] = gaps.total(place[:, : 1 + d].flatten())
            views[f"{name}: covariances"] = gaps.total(covariances)
    return views


def _widest_component(gaps: Gaps, variances: Tensor) -> View:
    """The component whose variances move most, all together."""

    def sums(z: Tensor) -> Tensor:
        return z.unflatten(-1, variances.shape).sum(-1)

    def direction(z: Tensor) -> Tensor:
        moved = sums(z)
        return (moved * (moved.abs() == moved.abs().max())).repeat_interleave(variances.shape[1])

    return gaps.view(lambda z: sums(z).square().amax(1), variances.flatten(), direction)


def _leading_direction(gaps: Gaps, covariances: Tensor, k: int, d: int) -> View:
    """A smooth stand-in for the largest eigenvalue of any component's gap in covariance."""
    i, j = pair_indices(d, covariances.device)

    def norm(z: Tensor) -> Tensor:
        matrices = z.new_zeros(len(z), k, d, d)
        matrices[..., i, j] = matrices[..., j, i] = z.view(len(z), k, -1)
        matrices.diagonal(dim1=2, dim2=3).mul_(2**0.5)
        squared = (matrices @ matrices).double()
        return ((squared @ squared).square().sum((1, 2, 3)) ** 0.25).float()

    return gaps.view(norm, covariances)
