"""One comparison from end to end: read, merge, encode, test, describe."""

from collections.abc import Mapping
from copy import copy
from typing import Any

import numpy as np
import torch
from torch.utils.data import Dataset

from lightning_rdiv import config
from lightning_rdiv.data.encoding import is_classification
from lightning_rdiv.data.features import described_by
from lightning_rdiv.data.merged import Merged
from lightning_rdiv.data.merging import merge
from lightning_rdiv.data.module import MergedDataModule
from lightning_rdiv.data.notices import comparison_notices
from lightning_rdiv.errors import InputError
from lightning_rdiv.hypotheses.adapting import as_hypothesis
from lightning_rdiv.hypotheses.base import Hypothesis
from lightning_rdiv.hypotheses.fitting import score_as_is
from lightning_rdiv.hypotheses.predictor import Predictor
from lightning_rdiv.hypotheses.trained import Precomputed, score_streams
from lightning_rdiv.methods.base import Method, Outcome, Question
from lightning_rdiv.methods.fuse import RDivFuse
from lightning_rdiv.methods.rdiv import RDiv
from lightning_rdiv.methods.views.columns import column_p_values
from lightning_rdiv.readers.reading import read_sample
from lightning_rdiv.results import Comparison
from lightning_rdiv.runtime.engine import Engine
from lightning_rdiv.settings import CompareSettings
from lightning_rdiv.stats.gaps import welch_interval
from lightning_rdiv.stats.pvalues import p_value

ALIASES = {"c2sts-s": "c2st-s"}  # The paper's spelling.


def run_comparison(
    p: Any, q: Any, settings: CompareSettings, interactive: bool = False
) -> Comparison:
    """`interactive` shows progress, and ranks the columns whatever the method."""
    method, components = choose_method(settings)
    question, merged, hypothesis = _pose(p, q, method, settings, Engine.of(settings, interactive))
    outcome = method.test(question)
    wanted = interactive or settings.tolerance is not None
    if wanted and outcome.column_p_values is None and question.has_columns:
        outcome.column_p_values = column_p_values(question.data, question.deals)
    return _describe(outcome, question, merged, {"method": components, "hypothesis": hypothesis})


def choose_method(settings: CompareSettings) -> tuple[Method, dict[str, Any]]:
    spec = settings.method
    if isinstance(spec, Method):
        method, resolved = spec, {"name": type(spec).__name__}
    elif isinstance(spec, str | Mapping):
        given = spec if isinstance(spec, str) else spec.get("name")
        if given in ALIASES:
            spec = ALIASES[given] if isinstance(spec, str) else {**spec, "name": ALIASES[given]}
        method, resolved = config.build("method", spec, "rdiv-fuse")
    else:
        raise InputError(f"The method must be a name, not {type(spec).__name__}.")
    about_the_gap = settings.refit or settings.tolerance is not None
    if (about_the_gap or settings.trained) and not isinstance(method, RDiv | RDivFuse):
        raise InputError(
            f"trained, tolerance and refit go with rdiv or rdiv-fuse, not {resolved['name']}."
        )
    return config.build("method", "rdiv") if about_the_gap else (method, resolved)


def pose(
    p: Any, q: Any, method: Method, settings: CompareSettings, engine: Engine, scale: bool = True
) -> Question:
    return _pose(p, q, method, settings, engine, scale)[0]


def _pose(
    p: Any, q: Any, method: Method, settings: CompareSettings, engine: Engine, scale: bool = True
) -> tuple[Question, Merged, dict[str, Any] | None]:
    """The question for `method`, the merged data, and the hypothesis's resolved config."""
    spec, trained = settings.hypothesis, settings.trained
    named = spec is None or isinstance(spec, str | Mapping)
    if trained and named:
        raise InputError("trained needs the model itself as the hypothesis, or --model FILE.")
    hypothesis = (
        None if named else _with_loss(as_hypothesis(spec, trained, settings.task), settings)
    )
    resolved = {"name": type(spec).__name__}

    torch_model = hypothesis if isinstance(spec, torch.nn.Module) else None
    if trained and torch_model is not None and isinstance(p, Dataset) and isinstance(q, Dataset):
        samples = score_streams(torch_model, {"p": p, "q": q}, engine, settings.seed)
        hypothesis = Precomputed()
    else:
        samples = [read_sample(p, "p", settings.read), read_sample(q, "q", settings.read)]
    _refuse_too_many(method, sum(map(len, samples)))
    merged = merge(samples, settings)

    classify = _classifies(merged, getattr(hypothesis, "task", None), settings)
    data = MergedDataModule.encode(merged, settings.seed, engine.device, classify, scale)
    data = described_by(settings.features, data, engine)
    if hypothesis is None:
        default = method.default_hypothesis(data)
        built, resolved = config.build("hypothesis", spec or default, default)
        hypothesis = _with_loss(as_hypothesis(built, False, settings.task), settings)

    in_q = torch.as_tensor(merged.side == 1, device=engine.device)[data.positions]
    question = Question(data, in_q, hypothesis, settings, engine)
    if trained:
        # A torch model was trained on the values as they are; estimators read them from `merged`.
        seen = data if torch_model is None else data.as_given()
        question.fixed = score_as_is(hypothesis, seen, engine)
    return question, merged, resolved if method.uses_hypothesis else None


def _with_loss(hypothesis: Hypothesis, settings: CompareSettings) -> Hypothesis:
    if settings.loss == "auto":
        return hypothesis
    if not isinstance(hypothesis, Predictor):
        raise InputError("loss applies to a model that predicts labels.")
    hypothesis = copy(hypothesis)
    hypothesis.loss = settings.loss
    return hypothesis


def _classifies(merged: Merged, model_task: str | None, settings: CompareSettings) -> bool:
    task = settings.task if model_task in (None, "auto") else model_task
    if merged.labels is None or task != "auto":
        return task == "classification"
    return is_classification(merged.labels, merged.images is not None)


def _refuse_too_many(method: Method, rows: int) -> None:
    if method.max_rows is not None and rows > method.max_rows:
        raise InputError(
            f"This method takes at most {method.max_rows:,} rows in all, as its cost grows faster "
            f"than they do, and these samples have {rows:,}. "
            "Use rdiv-fuse, or a random part of each."
        )


def _describe(
    outcome: Outcome, question: Question, merged: Merged, components: dict[str, Any]
) -> Comparison:
    settings, data, statistics = question.settings, question.data, outcome.statistics

    def unshuffled(values: torch.Tensor | None) -> np.ndarray | None:
        if values is None:
            return None
        return torch.empty_like(values).index_copy_(0, data.positions, values).cpu().numpy()

    classified = data.classes is not None
    notices = merged.notices + comparison_notices(merged, classified)
    if settings.trained:
        notices.append(
            "The p-value holds only if the model was not trained on rows of either sample."
        )
    if settings.tolerance is not None:
        notices.append("The one-sided test is approximate: it takes the model as fixed.")
    if components["hypothesis"] is None and settings.hypothesis is not None:
        notices.append(f"{components['method']['name']} uses no hypothesis.")
    interval = None
    if outcome.losses is not None:
        interval = welch_interval(outcome.losses, question.in_q, 1 - settings.alpha, data.groups)
    return Comparison(
        method=components["method"]["name"],
        hypothesis=components["hypothesis"] and components["hypothesis"]["name"],
        p_value=p_value(statistics),
        alpha=float(settings.alpha),
        statistic=float(statistics[0]),
        null_distribution=statistics[1:].double().cpu().numpy(),
        seed=int(settings.seed),
        source=merged,
        classified=classified,
        tolerance=settings.tolerance,
        losses=unshuffled(outcome.losses),
        gap_interval=interval,
        typicality=unshuffled(outcome.typicality),
        views=outcome.views,
        column_p_values=outcome.column_p_values or {},
        notices=notices,
        curves=question.engine.curves,
        components=components,
    )
