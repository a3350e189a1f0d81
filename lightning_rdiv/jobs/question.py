"""From two samples to the question that a method answers. Studies start here too."""

from collections.abc import Mapping
from copy import copy, deepcopy
from inspect import signature
from typing import TYPE_CHECKING, Any

import numpy as np
import torch
from torch.utils.data import DataLoader, Dataset

from lightning_rdiv import config
from lightning_rdiv.data.encoding import Encoding
from lightning_rdiv.data.pairs import pair_up
from lightning_rdiv.data.preparing import read_samples, rows_named
from lightning_rdiv.data.rows import MergedRows
from lightning_rdiv.data.samples import TwoSamples
from lightning_rdiv.errors import InputError
from lightning_rdiv.hypotheses.adapting import as_hypothesis
from lightning_rdiv.hypotheses.fitting import Fit, score_trained
from lightning_rdiv.hypotheses.learner import Learner, Scores
from lightning_rdiv.hypotheses.mixture import MixtureLearner
from lightning_rdiv.hypotheses.predictor import Predictor
from lightning_rdiv.jobs.components import build
from lightning_rdiv.methods.base import Method, Question
from lightning_rdiv.methods.fuse import RDivFuse
from lightning_rdiv.methods.rdiv import RDiv
from lightning_rdiv.models.streaming import streamed
from lightning_rdiv.readers.sample import Sample
from lightning_rdiv.runtime.engine import Engine
from lightning_rdiv.runtime.seeding import seeded
from lightning_rdiv.schema.merged import Merged
from lightning_rdiv.schema.merging import merge
from lightning_rdiv.settings import CompareSettings

if TYPE_CHECKING:
    from lightning_rdiv.hypotheses.base import Hypothesis

ALIASES = {"c2sts-s": "c2st-s"}  # The paper's spelling.


def choose_method(settings: CompareSettings) -> tuple[Method, dict[str, Any]]:
    spec = settings.method
    if isinstance(spec, Method):
        method, resolved = spec, {"name": type(spec).__name__}
    elif isinstance(spec, str | Mapping):
        given = spec if isinstance(spec, str) else spec.get("name")
        if given in ALIASES:
            spec = ALIASES[given] if isinstance(spec, str) else {**spec, "name": ALIASES[given]}
        method, resolved = build("method", spec, "rdiv-fuse", settings.seed)
    else:
        raise InputError(f"The method must be a name, not {type(spec).__name__}.")
    about_the_gap = settings.refit or settings.tolerance is not None
    if (about_the_gap or settings.trained or settings.prediction) and not isinstance(
        method, RDiv | RDivFuse
    ):
        raise InputError(
            "trained, prediction, tolerance and refit go with rdiv or rdiv-fuse, "
            f"not {resolved['name']}."
        )
    if settings.save_hypothesis and not method.uses_hypothesis:
        raise InputError(f"{resolved['name']} fits no hypothesis, so there is none to save.")
    fixed = fixed_subject(method)
    if settings.about not in (None, fixed) and not isinstance(method, RDivFuse):
        raise InputError(
            f"{resolved['name']} is always about the {fixed}. For about={settings.about}, use "
            "rdiv-fuse."
        )
    return config.build("method", "rdiv") if about_the_gap else (method, resolved)


def fixed_subject(method: Method) -> str:
    """What any method but the default is about."""
    return "model" if method.uses_hypothesis else "data"


def pose(
    p: Any,
    q: Any,
    method: Method,
    settings: CompareSettings,
    engine: Engine,
    scale: bool = True,
    like: Question | None = None,
) -> Question:
    """For callers that need only the test, such as a study. They get a whole `Hypothesis`.

    With `like`, the rows are encoded as those of that question were.
    """
    samples, question, _ = read_and_pose(p, q, method, settings, engine, scale, whole=True)
    if like is not None:
        question.data = samples.encoded_by(Encoding.of(like.data))
    return question


def read_and_pose(
    p: Any,
    q: Any,
    method: Method,
    settings: CompareSettings,
    engine: Engine,
    scale: bool = True,
    *,
    whole: bool = False,
) -> tuple[TwoSamples, Question, dict[str, Any] | None]:
    """The samples, the question about them, and its hypothesis's config if the method uses one."""
    own = _users_hypothesis(settings)
    losses = None
    if own is not None and streams(p, q, settings):
        both, losses = _streamed_losses(own, p, q, settings, engine)
    else:
        both = read_samples({"p": p, "q": q}, settings)
    method.check_rows(sum(map(len, both)))
    label_as_input = settings.about == "data" and method.uses_hypothesis
    merged = merge(both, settings, verbatim=settings.trained, label_as_input=label_as_input)
    classify = _classifies(merged, own, settings)
    samples = TwoSamples(
        pair_up(merged, settings), settings, engine, classify=classify, scale=scale
    )

    hypothesis, resolved = (
        _named_hypothesis(method, samples.rows, settings, whole)
        if own is None
        else (own, {"name": type(settings.hypothesis).__name__})
    )
    question = Question(
        samples.rows, samples.in_q, hypothesis, settings, engine, outputs_only=losses is not None
    )
    if losses is not None:
        scores = Scores(torch.tensor(losses[samples.order], device=engine.device))
        question.fixed = Fit(scores, None)
    elif settings.trained:
        with rows_named(merged, samples.order):
            question.fixed = score_trained(as_hypothesis(hypothesis), samples, engine)
    return samples, question, resolved if method.uses_hypothesis else None


def streams(p: Any, q: Any, settings: CompareSettings) -> bool:
    """Whether the samples can go through a trained torch model without being held in memory."""
    datasets = all(isinstance(source, Dataset | DataLoader) for source in (p, q))
    network = settings.trained and isinstance(settings.hypothesis, torch.nn.Module)
    needs_encoding = getattr(settings.hypothesis, "fitted_encoding", None) is not None
    return datasets and network and not needs_encoding and not settings.read.narrows


def _streamed_losses(
    own: Learner, p: Any, q: Any, settings: CompareSettings, engine: Engine
) -> tuple[list[Sample], np.ndarray]:
    model = deepcopy(own).to(engine.device).eval()

    def risk(x: torch.Tensor, y: Any = None) -> torch.Tensor:
        x = x.to(engine.device)
        x = x / 255 if x.dtype == torch.uint8 else x.float() if x.is_floating_point() else x
        return model.checked_risk((x, y.to(engine.device)) if isinstance(y, torch.Tensor) else x)

    with seeded(settings.seed, engine.device):
        parts = streamed(p, "p", risk), streamed(q, "q", risk)
    losses = np.concatenate([values[:, 0] for _, values in parts]).astype(float)
    if not np.isfinite(losses).all():
        raise InputError(f"{type(own).__name__} gave a loss that is NaN or infinite.")
    return [sample for sample, _ in parts], losses


def _users_hypothesis(settings: CompareSettings) -> "Hypothesis | None":
    spec = settings.hypothesis
    named = isinstance(spec, str | Mapping | None)
    return None if named else _with_loss(as_hypothesis(spec), settings)


def _named_hypothesis(
    method: Method, data: MergedRows, settings: CompareSettings, whole: bool
) -> tuple[Learner, dict[str, Any]]:
    default = method.default_hypothesis(data)
    if default == "gmm" and not whole and _needs_no_module(method, settings):
        learner = MixtureLearner()
        options = {name: getattr(learner, name) for name in signature(MixtureLearner).parameters}
        return learner, {"name": default, **config.load("hypothesis", default), **options}
    built, resolved = build("hypothesis", settings.hypothesis or default, default, settings.seed)
    if settings.about == "data" and method.uses_hypothesis and isinstance(built, Predictor):
        raise InputError(
            "With about=data the label is a column like any other: no model predicts it."
        )
    return _with_loss(as_hypothesis(built), settings), resolved


def _needs_no_module(method: Method, settings: CompareSettings) -> bool:
    """Whether the hypothesis stays inside a test of ours, which then never waits for Lightning."""
    chosen = settings.hypothesis or settings.save_hypothesis or settings.loss != "auto"
    return not chosen and (type(method) in (RDiv, RDivFuse) or not method.uses_hypothesis)


def _with_loss(hypothesis: "Hypothesis", settings: CompareSettings) -> "Hypothesis":
    if settings.loss == "auto":
        return hypothesis
    if not isinstance(hypothesis, Predictor):
        raise InputError("loss applies to a model that predicts labels.")
    hypothesis = copy(hypothesis)
    hypothesis.loss = settings.loss
    return hypothesis


def _classifies(merged: Merged, own: Learner | None, settings: CompareSettings) -> bool:
    tasks = getattr(own, "task", None), settings.task, merged.schema.task
    return next((task for task in tasks if task not in (None, "auto")), None) == "classification"
