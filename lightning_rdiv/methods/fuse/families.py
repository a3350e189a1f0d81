"""The table of views: what each family measures, its weights, and the data that it suits.

A weight says roughly how often a real shift looks like that view. Weights and limits may depend on
the merged rows, and affect only power and time: the test is exact with any.
"""

from collections.abc import Callable, Iterable
from dataclasses import dataclass

from lightning_rdiv.hypotheses.density import as_points
from lightning_rdiv.hypotheses.gmm import GMM
from lightning_rdiv.hypotheses.kde import KDE
from lightning_rdiv.methods.fuse.material import MAX_PAIRED, NARROW, Material
from lightning_rdiv.methods.views import segments
from lightning_rdiv.methods.views.base import View, Views
from lightning_rdiv.methods.views.columns import Columns
from lightning_rdiv.methods.views.kernels import density_view, rate_at, wide_kernel_views
from lightning_rdiv.methods.views.losses import loss_shape_views, risk_view
from lightning_rdiv.methods.views.mixtures import mixture_views
from lightning_rdiv.methods.views.neighbours import neighbourhood_views
from lightning_rdiv.methods.views.pairs import curved_pair_views, pair_views
from lightning_rdiv.methods.views.residuals import residual_views
from lightning_rdiv.methods.views.topics import topic_view
from lightning_rdiv.schema.roles import Role

MAX_SEGMENTED = 128

Weighted = dict[str, tuple[float, View]]


@dataclass(frozen=True)
class Entry:
    """Views that are built together. One named "prefix: name" has the weight of "name"."""

    family: str
    build: Callable[[Material], Views]
    weights: dict[str, float]
    suits: Callable[[Material], float] = lambda _: 1.0  # scales the weights; at 0 nothing is built


def weighted_views(entries: Iterable[Entry], material: Material) -> Weighted:
    views: Weighted = {}
    for entry in entries:
        if scale := float(entry.suits(material)):
            for name, view in entry.build(material).items():
                views[name] = scale * entry.weights[name.rpartition(": ")[2]], view
    return views


def segments_suit(m: Material) -> float:
    """A fault in a twentieth of the rows takes many rows to see, and is likeliest in records."""
    if not 2 <= m.table.shape[1] <= MAX_SEGMENTED:
        return 0
    seen = min(1, segments.MAX_ROWS / len(m.table))
    rows = min(1, seen * m.smaller_side / 1600) ** 1.5 * seen**0.5
    head = m.table.head(500)
    with_ties = (head.nunique() < len(head) / 2).mean()
    scale = rows * min(1, 0.2 + 1.6 * with_ties) * min(1, NARROW / m.table.shape[1])
    return scale if scale >= 0.12 else 0


def _mostly_categories(m: Material) -> bool:
    return m.width > max(NARROW, 2 * m.columns.n_numeric)


def _mixture_views(m: Material) -> Views:
    model = m.fit.model
    if not isinstance(model, GMM):
        return {}
    points = m.columns.x if m.data.y is None else as_points(m.data)
    return mixture_views(model.candidates, model.mixture, model.coordinates(points), m.deals)


def _kernel_views(m: Material) -> Views:
    wide = wide_kernel_views(m.narrow_scores, rate_at(m.narrow_scores, 0.1), m.deals)
    return wide | density_view(m.points, m.deals)


def _block_neighbourhoods(m: Material) -> Views:
    views: Views = {}
    for column, block in m.blocks(Role.VECTOR, Role.PICTURE).items():
        x = m.data.x[:, block.content]
        own = neighbourhood_views(x, m.deals) | {"one topic": topic_view(x, m.deals)}
        views |= _prefixed(column, own)
    return views


def _text_views(m: Material) -> Views:
    views: Views = {}
    for column, texts in m.texts.items():
        views |= _prefixed(column, texts.views())
    return views


def _texts_suit(m: Material) -> float:
    """Beside other columns, all the texts weigh about as much as the rest. Alone, far more."""
    others = len(m.data.layout.columns) - len(m.texts)
    return (1 if others else 12) / len(m.texts) if m.texts else 0


def _texture_views(m: Material) -> Views:
    views: Views = {}
    for name, x in m.textures().items():
        columns = Columns(x, x.shape[1], m.deals)
        views |= _prefixed(name, columns.views() | columns.whitened_views())
    return views


def _prefixed(prefix: str, views: Views) -> Views:
    return {f"{prefix}: {name}": view for name, view in views.items()}


def _gradient_views(m: Material) -> Views:
    """Of whichever kind of model was fitted."""
    scores, model = m.fit.scores, m.fit.model
    residuals = scores.residuals()
    if residuals is not None and scores.predictions is not None:
        return residual_views(residuals, scores.predictions, m.columns.scores, m.deals, m.data.seed)
    if isinstance(model, KDE):
        return wide_kernel_views(as_points(m.data), 0.25 / model.width**2, m.deals)
    return _mixture_views(m)


COLUMNS = {
    "location of many columns": 3.0,
    "location of one column": 3.0,
    "location of all columns": 1.5,
    "location given the other columns": 2.0,
    "spread of one column": 1.5,
    "spread of many columns": 1.0,
    "spread of all columns": 1.0,
    "median of one column": 1.0,
    "skew": 0.5,
    "tails of all columns": 0.7,
    "tails and peaks": 1.0,
    "clumps in one column": 1.2,
}
MIXTURES = {
    "one direction's spread": 1.2,
    "one gradient": 0.7,
    "overall spread": 1.0,
    "weights and means": 2.0,
    "covariances": 1.0,
}
KERNELS = {"kernel": 2.0, "kernel, whitened": 2.0, "local density": 1.5}
TEXTS = {
    "one topic": 14.0,
    "many topics": 2.0,
    "one word": 2.0,
    "many words": 1.0,
    "content": 2.0,
    "style": 6.0,
    "length": 3.0,
}
RESIDUALS = {
    "bias": 1.5,
    "confidence": 1.0,
    "gradient": 2.5,
    "one gradient": 2.0,
    "one curved gradient": 0.5,
    "local gradient": 1.0,
}

ALWAYS = "always"
DATA_VIEWS = (
    Entry(ALWAYS, lambda m: risk_view(m.fit.scores.losses, m.deals), {"risk gap": 1.5}),
    Entry("columns", lambda m: m.columns.views(), COLUMNS),
    Entry("columns", lambda m: m.columns.whitened_views(), COLUMNS, lambda m: m.width <= 1024),
    Entry(
        "categories",
        lambda m: m.categories.views(),
        {"many categories": 3.0, "one category": 1.5, "rare categories": 1.5},
    ),
    Entry(
        "pairs",
        lambda m: pair_views(m.pairs),
        {"correlation of one pair": 1.5, "correlation of many pairs": 0.5},
        lambda m: 2 <= m.pair_scores.shape[1] <= MAX_PAIRED,
    ),
    Entry(
        "pairs",
        lambda m: curved_pair_views(m.pair_scores, m.deals),
        {"curved dependence of one pair": 0.8},
        lambda m: 2 <= m.pair_scores.shape[1] <= 16,
    ),
    Entry(
        "segments", lambda m: {"one segment": m.segments.view()}, {"one segment": 90}, segments_suit
    ),
    Entry("mixtures", _mixture_views, MIXTURES, lambda m: not _mostly_categories(m)),
    Entry("kernels", _kernel_views, KERNELS),
    Entry(
        "neighbours",
        lambda m: neighbourhood_views(m.points, m.deals),
        {"one clump": 0.7, "many neighbourhoods": 1.0},
        lambda m: len(m.data) >= 100,
    ),
    Entry(
        "neighbours",
        _block_neighbourhoods,
        {"one clump": 1.0, "many neighbourhoods": 3.0, "one topic": 16.0},
        lambda m: len(m.data) >= 100,
    ),
    Entry("texts", _text_views, TEXTS, _texts_suit),
    Entry("textures", _texture_views, COLUMNS),
)
MODEL_VIEWS = (
    Entry(ALWAYS, lambda m: risk_view(m.fit.scores.losses, m.deals), {"risk gap": 3.0}),
    Entry(
        ALWAYS,
        lambda m: loss_shape_views(m.fit.scores.losses, m.deals),
        {"typical loss": 2.0, "highest losses": 1.0, "spread of the loss": 0.5},
    ),
    Entry(ALWAYS, _gradient_views, MIXTURES | KERNELS | RESIDUALS),
)
FAMILIES = tuple(dict.fromkeys(entry.family for entry in DATA_VIEWS if entry.family != ALWAYS))
