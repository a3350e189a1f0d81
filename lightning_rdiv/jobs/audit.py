"""One label audit from end to end."""

from collections.abc import Mapping
from dataclasses import replace
from typing import Any

import numpy as np

from lightning_rdiv import config
from lightning_rdiv.data.module import MergedDataModule
from lightning_rdiv.errors import InputError, listing
from lightning_rdiv.explain.caveats import rare_classes
from lightning_rdiv.hypotheses.adapting import as_hypothesis
from lightning_rdiv.hypotheses.fitting import fit_and_score
from lightning_rdiv.hypotheses.predictor import Predictor, labels_of
from lightning_rdiv.jobs.inputs import encode, read_samples, rows_named, shuffled
from lightning_rdiv.noisy import objectives
from lightning_rdiv.noisy.classifier import Training, train_classifier
from lightning_rdiv.noisy.ensemble import ensemble_probabilities
from lightning_rdiv.noisy.noise_model import beats_chance, estimate_noise
from lightning_rdiv.readers.sample import LABEL, find_column
from lightning_rdiv.results import Audit
from lightning_rdiv.runtime.devices import exact_arithmetic
from lightning_rdiv.runtime.engine import Engine
from lightning_rdiv.schema.merged import Merged
from lightning_rdiv.schema.merging import merge
from lightning_rdiv.schema.roles import Role, Schema
from lightning_rdiv.settings import AuditSettings

SINGLE_RUN = "cnn, averaged over its epochs"
MIN_ROWS = 10
MIN_NETWORK_ROWS = 2000  # Fewer pictures than this are treated as a table of pixels.


def run_audit(source: Any, settings: AuditSettings, engine: Engine | None = None) -> Audit:
    engine, merged = engine or Engine.of(settings), _read(source, settings)
    assert merged.labels is not None
    order = shuffled(len(merged), settings.seed)
    data = encode(merged, order, settings, engine, classify=True)
    classes = data.classes
    assert classes is not None
    if len(classes) < 2:
        raise InputError(f"Every row has the label {listing(classes)}, so none can be told wrong.")

    with rows_named(merged, order), exact_arithmetic(engine.device):
        probabilities, model = _probabilities(data, settings, engine)
    back = order.argsort()
    probabilities, labels = probabilities[back], labels_of(data).cpu().numpy()[back]
    notices = merged.notices + rare_classes(merged.labels) + engine.notices
    if not beats_chance(probabilities, labels):
        notices.append(
            "The model predicts these labels no better than chance, so it cannot judge them."
        )
        probabilities = np.eye(len(classes))[labels]
    estimate = estimate_noise(probabilities, labels, out_of_fold=model != SINGLE_RUN)
    by_class = np.bincount(labels, estimate.score) / np.bincount(labels)
    return Audit(
        given=classes[labels],
        suggested=classes[estimate.suggested],
        score=estimate.score,
        suspect=estimate.suspect,
        noise_rate=estimate.rate,
        noise_by_class=dict(zip(classes.tolist(), by_class.tolist(), strict=True)),
        hypothesis=model,
        seed=int(settings.seed),
        source=merged,
        notices=notices,
        curves=engine.curves,
    )


def _read(source: Any, settings: AuditSettings) -> Merged:
    (sample,) = read_samples({"x": source}, settings)
    if not (sample.target or settings.target or Schema.of(settings.schema).named(Role.TARGET)):
        if not find_column(sample.table, LABEL):
            raise InputError(
                f"{sample.name} has no labels. Name their column with --target, pass y, or sort "
                "pictures into a subfolder for each class."
            )
        settings = replace(settings, target=LABEL)
    merged = merge([sample], settings)
    labels = merged.labels
    assert labels is not None
    if len(merged) < MIN_ROWS:
        raise InputError(f"{sample.name} has {len(merged)} rows, and an audit needs {MIN_ROWS}.")
    measured = (
        labels.dtype.kind == "f" and labels.nunique() > 20 and (labels != labels.round()).any()
    )
    if measured or labels.nunique() > len(labels) / 2:
        raise InputError(
            f"An audit needs classes, and {labels.name!r} has {labels.nunique():,} distinct values."
        )
    return merged


def _probabilities(
    data: MergedDataModule, settings: AuditSettings, engine: Engine
) -> tuple[np.ndarray, str]:
    """Class probabilities that have not memorised the labels, and the name of their model."""
    spec = settings.hypothesis
    if spec is None and data.holds_images and len(data) >= MIN_NETWORK_ROWS and not settings.folds:
        # Mirroring suits photographs, and would turn some characters into others.
        training = Training(mirror=data.x.shape[1] == 3)
        model = train_classifier(data, objectives.plain(labels_of(data)), training, engine)
        return model.mean_probabilities.numpy(), SINGLE_RUN
    if spec is None:
        return ensemble_probabilities(data, engine, settings.folds), "ensemble, out of fold"

    name = type(spec).__name__
    if isinstance(spec, str | Mapping):
        spec, resolved = config.build("hypothesis", spec, "cnn" if data.holds_images else "mlp")
        name = resolved["name"]
    hypothesis = as_hypothesis(spec, False, "classification")
    if (
        not isinstance(hypothesis, Predictor)
        or getattr(hypothesis, "task", "classification") != "classification"
    ):
        raise InputError(
            f"An audit needs class probabilities, which {name} does not give. "
            "Use linear, mlp, cnn, resnet18 or a scikit-learn classifier."
        )
    scores = fit_and_score(
        hypothesis, data, engine, settings.folds or (3 if data.holds_images else 5)
    ).scores
    assert scores.predictions is not None
    return scores.predictions.cpu().numpy(), f"{name}, out of fold"
