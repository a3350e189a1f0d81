"""Fused R-divergence: many views of one fit, combined into one exact test."""

from dataclasses import dataclass

import torch
from torch import Tensor

from lightning_rdiv.data.features import textures, thumbnails
from lightning_rdiv.data.module import MergedDataModule
from lightning_rdiv.errors import InputError, require_choice
from lightning_rdiv.hypotheses.density import as_points
from lightning_rdiv.hypotheses.fitting import Fit
from lightning_rdiv.hypotheses.gmm import GMM
from lightning_rdiv.hypotheses.kde import KDE
from lightning_rdiv.methods.base import Method, Outcome, Question
from lightning_rdiv.methods.views.columns import Columns, column_p_values
from lightning_rdiv.methods.views.gaps import View, Views
from lightning_rdiv.methods.views.kernels import narrow_kernel_views, rate_at, wide_kernel_views
from lightning_rdiv.methods.views.losses import loss_shape_views, risk_view
from lightning_rdiv.methods.views.mixtures import mixture_views
from lightning_rdiv.methods.views.pairs import pair_views
from lightning_rdiv.methods.views.residuals import residual_views
from lightning_rdiv.stats.pvalues import max_t, surprise
from lightning_rdiv.stats.transforms import narrowed

FAMILIES = ("columns", "pairs", "mixtures", "kernels", "textures")
KERNEL_COLUMNS = 32
TIE_BREAK = 0.01


@dataclass
class RDivFuse(Method):
    """With labels or a chosen hypothesis, every view comes from that model.

    Otherwise `families` of views of the data itself join the mixture's risk gap.
    """

    families: tuple[str, ...] = FAMILIES

    uses_hypothesis = True

    def __post_init__(self) -> None:
        for family in self.families:
            require_choice("family of views", family, FAMILIES)

    def default_hypothesis(self, data: MergedDataModule) -> str:
        return "gmm" if data.y is None else super().default_hypothesis(data)

    def test(self, question: Question) -> Outcome:
        data, fit, columns = question.data, question.fit(), measure_columns(question)
        if data.y is None and question.settings.hypothesis is None:
            views = self.data_views(question, fit, columns)
        else:
            views = _model_views(question, fit, columns)
        evidence = weigh(views)
        strongest = evidence[:, 0].argsort(descending=True, stable=True).tolist()
        names, adjusted = list(views), max_t(evidence).tolist()
        return Outcome(
            evidence.logsumexp(0).float(),  # Minus the log of the harmonic mean p-value.
            fit.scores.losses,
            views={names[i]: adjusted[i] for i in strongest},
            column_p_values=column_p_values(data, question.deals, columns)
            if question.has_columns
            else None,
            typicality=_typicality(views[names[strongest[0]]][1], columns),
        )

    def data_views(self, question: Question, fit: Fit, columns: Columns) -> Views:
        data, deals, seed = question.data, question.deals, question.data.seed
        views = risk_view(fit.scores.losses, deals, weight=1.5)
        if "columns" in self.families:
            views |= columns.views()
        if "pairs" in self.families:
            views |= pair_views(columns.scores, deals)
        if "mixtures" in self.families and isinstance(fit.model, GMM):
            views |= _gradient_views(fit.model, columns.x, question)
        if "kernels" in self.families:
            scores = narrowed(columns.scores, KERNEL_COLUMNS, seed)
            views |= wide_kernel_views(scores, rate_at(scores, 0.1), deals)
            views |= narrow_kernel_views(columns.x if scores is columns.scores else scores, deals)
        if "textures" in self.families and data.holds_images:
            x = question.engine.map_rows(lambda rows: textures(data.inputs(rows)), len(data), 256)
            x = (x - x.mean(0)) / x.std(0).clamp_min(1e-6)
            views |= {
                f"texture: {name}": view
                for name, view in Columns(x, x.shape[1], deals).views().items()
            }
        return views


def measure_columns(question: Question) -> Columns:
    data = question.data
    if not data.holds_images:
        return Columns(data.x, data.layout.n_numeric, question.deals)
    pixels = question.engine.map_rows(lambda rows: thumbnails(data.inputs(rows)), len(data), 1024)
    return Columns(pixels, pixels.shape[1], question.deals)


def weigh(views: Views) -> Tensor:
    """`(views, deals)`: the log of each view's weight over its p-value."""
    statistics = torch.stack([view.statistics for _, view in views.values()])
    if not statistics.isfinite().all():
        raise InputError("Some values are too large to compare. Rescale them.")
    weights = statistics.new_tensor([weight for weight, _ in views.values()])
    return surprise(statistics) + (weights / weights.sum()).log()[:, None]


def _typicality(strongest: View, columns: Columns) -> Tensor:
    """A view of a category or of a distant cluster ties its rows; the columns' gaps order them."""
    lead, rest = (view.typicality() for view in (strongest, columns.location.total()))
    return lead / lead.std().clamp_min(1e-12) + TIE_BREAK * rest / rest.std().clamp_min(1e-12)


def _model_views(question: Question, fit: Fit, columns: Columns) -> Views:
    data, deals, scores = question.data, question.deals, fit.scores
    views = risk_view(scores.losses, deals, weight=3.0) | loss_shape_views(scores.losses, deals)
    residuals = scores.residuals()
    if residuals is not None and scores.predictions is not None:
        views |= residual_views(residuals, scores.predictions, columns.scores, deals, data.seed)
    elif isinstance(fit.model, GMM):
        views |= _gradient_views(fit.model, as_points(data), question)
    elif isinstance(fit.model, KDE):
        views |= wide_kernel_views(as_points(data), 0.25 / fit.model.width**2, deals)
    return views


def _gradient_views(model: GMM, x: Tensor, question: Question) -> Views:
    return mixture_views(model.candidates, model.mixture, model.coordinates(x), question.deals)
