"""One comparison from end to end, for Python and the command line alike."""

from dataclasses import replace
from typing import Any

import numpy as np
import torch

from lightning_rdiv.explain.caveats import comparison_notices
from lightning_rdiv.explain.explanation import Explanation
from lightning_rdiv.hypotheses.loading import load_model
from lightning_rdiv.jobs.inputs import read_samples, rows_named
from lightning_rdiv.jobs.question import Posed, choose_method, pose, pose_with_origins
from lightning_rdiv.methods.base import Outcome
from lightning_rdiv.notices import Minor
from lightning_rdiv.readers.reading import split_sample
from lightning_rdiv.results import Comparison
from lightning_rdiv.runtime.devices import exact_arithmetic
from lightning_rdiv.runtime.engine import Engine
from lightning_rdiv.settings import CompareSettings
from lightning_rdiv.stats.gaps import welch_interval
from lightning_rdiv.stats.pvalues import p_value

__all__ = ["choose_method", "pose", "run_comparison"]


def run_comparison(
    p: Any, q: Any, settings: CompareSettings, engine: Engine | None = None
) -> Comparison:
    """With `settings.split_by`, `p` holds both samples."""
    if settings.model is not None:
        model = load_model(settings.model, settings.model_class)
        settings = replace(settings, model=None, hypothesis=model, trained=True)
    if settings.split_by is not None:
        p, q = split_sample(
            read_samples({"data": p}, settings)[0], settings.split_by, settings.read
        )
    method, resolved = choose_method(settings)
    engine = engine or Engine.of(settings)
    with exact_arithmetic(engine.device):
        posed = pose_with_origins(p, q, method, settings, engine)
        with rows_named(posed.merged, posed.order):
            outcome = method.test(posed.question)
        return _result(posed, outcome, resolved)


def _result(posed: Posed, outcome: Outcome, method: dict[str, Any]) -> Comparison:
    question, merged = posed.question, posed.merged
    settings, statistics = question.settings, outcome.statistics
    about = "data" if posed.hypothesis is None else question.about
    losses, p = _in_file_order(outcome.losses, posed), p_value(statistics)
    explanation = Explanation(question, outcome, merged, losses, p <= settings.alpha)
    reject = explanation.detected
    if reject and settings.min_size is not None:
        reject = explanation.size_lower > settings.min_size

    risks: list[float | None] = [None, None]
    interval = None
    if outcome.losses is not None:
        risks = [float(outcome.losses[side].mean()) for side in (~question.in_q, question.in_q)]
        groups = question.data.groups
        interval = welch_interval(outcome.losses, question.in_q, 1 - settings.alpha, groups)
    classified = question.data.classes is not None
    return Comparison(
        method=method["name"],
        hypothesis=posed.hypothesis and posed.hypothesis["name"],
        about=about,
        p_value=p,
        alpha=float(settings.alpha),
        reject=reject,
        statistic=float(statistics[0]),
        null_distribution=statistics[1:].double().cpu().numpy(),
        seed=int(settings.seed),
        source=merged,
        details=explanation,
        tolerance=settings.tolerance,
        min_size=settings.min_size,
        losses=losses,
        risk_p=risks[0],
        risk_q=risks[1],
        gap_interval=interval,
        typicality=_in_file_order(outcome.typicality, posed),
        views=outcome.views,
        notices=[
            *merged.notices,
            *comparison_notices(merged, posed.order, classified, explanation.detected),
            *_notices_on_settings(posed, method["name"]),
            *question.engine.notices,
        ],
        curves=question.engine.curves,
        components={"method": method, "hypothesis": posed.hypothesis},
    )


def _in_file_order(values: torch.Tensor | None, posed: Posed) -> np.ndarray | None:
    """NaN for the rows that were set aside to give the groups common sizes."""
    if values is None:
        return None
    placed = np.full(len(posed.merged), np.nan)
    placed[posed.order] = values.cpu().numpy()
    return placed


def _notices_on_settings(posed: Posed, method: str) -> list[str]:
    settings, notices = posed.question.settings, list[str]()
    if settings.trained:
        notices.append(
            "The p-value holds only if the model was not trained on rows of either sample."
        )
    if settings.tolerance is not None:
        notices.append(Minor("The one-sided test is approximate: it takes the model as fixed."))
    if settings.hypothesis is None or settings.trained:
        return notices
    if posed.hypothesis is None:
        notices.append(f"{method} uses no hypothesis.")
    elif method == "rdiv-fuse" and settings.about is None and posed.merged.labels is None:
        notices.append(
            "Naming a hypothesis makes the test about that model, and it misses what the model "
            "does not notice. about=data looks for any change."
        )
    return notices
