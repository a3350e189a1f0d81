"""Retraining from end to end: audit, mend, measure on held-out rows, and train on all."""

import os
from collections.abc import Mapping
from dataclasses import asdict, replace
from functools import partial
from pathlib import Path
from typing import Any

import cloudpickle
import joblib
import numpy as np
import pandas as pd
from torch import nn

from lightning_rdiv.config import Column, Columns, settings_from
from lightning_rdiv.data.preparing import encode, shuffled
from lightning_rdiv.errors import InputError, listing, require_choice
from lightning_rdiv.jobs import audit
from lightning_rdiv.jobs.retrain_models import (
    TrainingRows,
    chosen_model,
    class_weights,
    task_of_model,
)
from lightning_rdiv.models.predictions import Predictions
from lightning_rdiv.noisy import recipes
from lightning_rdiv.noisy.fitters import (
    Answers,
    EstimatorFitter,
    Fitter,
    ModuleFitter,
    NetworkFitter,
)
from lightning_rdiv.noisy.judgement import LEAST_SKILL, Judgement
from lightning_rdiv.noisy.named import is_word, named_function, title_of
from lightning_rdiv.noisy.retrainer import HeldOut, Retrainer
from lightning_rdiv.notices import Notice, minor, warning
from lightning_rdiv.reports.retrain_page import retrain_page, retrain_summary
from lightning_rdiv.results.inputs import fingerprints
from lightning_rdiv.results.retrain import HeldOutScore, Retraining
from lightning_rdiv.results.showing import Display
from lightning_rdiv.runtime.engine import Engine
from lightning_rdiv.schema.merged import Merged
from lightning_rdiv.schema.pictures import CNN_ROWS
from lightning_rdiv.settings import RetrainSettings
from lightning_rdiv.stats.readings import Measurement
from lightning_rdiv.version import __version__

MIN_ROWS = 30  # The smallest fit gets a third of the rows, and an audit needs ten.
FITS = "fits-"  # This opens the name of each folder of finished fits.
METRIC_OF_LOSS = {
    "error": "accuracy",
    "log": "log_loss",
    "absolute": "absolute_error",
    "squared": "squared_error",
}
WEIGHTED = minor("held_out_weighted", "The held-out scores use your model's class weights.")
LEVEL_MOVED = 0.03  # Swapped amounts leave the mean where it is, to within about this share.
BY_HEART = 0.5  # A network that has seen the labels has at most this share of a guess's loss.


def retrain(
    x: Any,
    y: Any = None,
    model: Any = None,
    recipe: Any = RetrainSettings.recipe,
    *,
    target: Column | None = None,
    seed: int = RetrainSettings.seed,
    loss: str = RetrainSettings.loss,
    training: Mapping[str, Any] | None = None,
    treatment: str = RetrainSettings.treatment,
    gamma: float = RetrainSettings.gamma,
    beta: float = RetrainSettings.beta,
    checkpoints: str | os.PathLike[str] | None = None,
    ignore: Columns = (),
    keep: Columns = (),
    schema: Any = None,
    group: Column | None = None,
    id: Column | None = None,
    features: Any = RetrainSettings.features,
    task: str = RetrainSettings.task,
    time_format: str | None = None,
    timezone: str | None = None,
    device: str = RetrainSettings.device,
    read: Mapping[str, Any] | None = None,
    trainer: Mapping[str, Any] | None = None,
) -> Retraining:
    """Train a model in spite of wrong labels, and say whether that beat plain training.

    Args:
        x, y, target: The data and its labels, as for `audit_labels`.
        model: A scikit-learn estimator or pipeline, LightGBM's, XGBoost's or CatBoost's
            estimator, a torch module or a LightningModule. It is copied, and never changed.
            `None` picks one that suits the data.
        recipe: `estimated`, `paper`, or a function from what the audit found to labels and weights.
        loss: What decides on held-out rows: `error` or `log`; for amounts `absolute` or `squared`.
        training: For a network, keys such as `epochs`, `batch_size` and `lr`.
        treatment: How the `estimated` recipe trains a torch module.
        gamma, beta: The `paper` recipe's share of rows to call noisy, and their share of the loss.
        checkpoints: A folder for finished fits. The same call goes on from them after a kill.

    The other arguments are those of `audit_labels`.
    """
    return run_retraining(x if y is None else (x, y), settings_from(RetrainSettings, locals()))


def run_retraining(
    source: Any, settings: RetrainSettings, engine: Engine | None = None
) -> Retraining:
    engine, model = engine or Engine.of(settings), chosen_model(settings)
    merged = _read(source, model, settings)
    judged, copy_of = audit.distinct_rows(merged)
    order = shuffled(len(judged), settings.seed)
    places = order.argsort()[copy_of]
    with engine.running():
        data = encode(merged, judged[order], settings, engine, audit.has_classes(merged))
        given = source[0] if isinstance(source, tuple) and len(source) == 2 else source
        rows = TrainingRows(given, merged, data, places, settings)
        fitter = rows.fitter(model, engine)
        assert data.y is not None
        amounts = audit.given_labels(merged).take(judged[order])
        labels = amounts.to_numpy(float) if data.classes is None else data.y.cpu().numpy()
        pictures = data.holds_images and data.classes is not None and len(data) >= CNN_ROWS
        retrainer = Retrainer(
            fitter,
            _recipe(settings, fitter, data.classes is not None),
            data,
            labels,
            judged[order],
            engine,
            audit.may_be_chance(merged),
            single_run=pictures and isinstance(fitter, NetworkFitter),
            folder=_folder_of_fits(merged, model, fitter, settings),
        )
        review = retrainer.review()
        plan = retrainer.plan(review.first.take(places))
        proposed = not plan.leaves_alone(labels[places])
        held_out = retrainer.held_out(retrain=proposed)
        weights = class_weights(model, audit.given_labels(merged).take(judged[order]))
        metrics = _scores(held_out, retrainer, weights)
        metric, retrained = _decision(
            metrics, review.judgement, retrainer.may_be_chance, settings.loss
        )
        if not isinstance(fitter, EstimatorFitter) and review.judgement.skill >= LEAST_SKILL:
            merged.notices += _doubts_on_network(model, held_out, retrainer, retrained)
        plan = plan if retrained else recipes.Plan.plain(labels[places])
        if retrainer.single_run and not retrained and len(judged) == len(merged):
            fitted = retrainer.plain_network()
        else:
            name = "retrained" if retrained else "plain"
            fitted = fitter.fit(np.arange(len(merged)), plan, retrainer.checkpoint(name))
    fitted = fitter.delivered(fitted)
    if model is None and isinstance(fitter, EstimatorFitter):
        fitted = rows.with_encoder(fitted)

    found = audit.as_audit(
        merged, review.judgement, data.classes, places, review.model, settings, engine
    )
    return Retraining(
        display=Display(retrain_page, retrain_summary),
        model=fitted,
        labels=plan.labels if data.classes is None else data.classes[plan.labels],
        weights=plan.weights,
        audit=found,
        retrained=retrained,
        metric=metric,
        metrics=metrics,
        held_out_rows=len(held_out.rows),
        changes_proposed=proposed,
        model_name=fitter.name,
        recipe=title_of(settings.recipe),
        seed=int(settings.seed),
        notices=[
            *found.notices,
            *_notices(metrics, metric, retrained, plan),
            *([] if weights is None else [WEIGHTED]),
            *(_if_level_moved(held_out) if retrained and data.classes is None else []),
        ],
        curves=engine.curves,
    )


def _read(source: Any, model: Any, settings: RetrainSettings) -> Merged:
    """An estimator knows whether it is for classes, which settles the task."""
    task = task_of_model(model)
    if task == "density" or (task and settings.task not in ("auto", task)):
        wanted = "labels" if task == "density" else settings.task
        raise InputError(f"{type(model).__name__} is no model for {wanted}.")
    pixels = isinstance(model, str | nn.Module)
    merged = audit.read_labelled(source, replace(settings, task=task or settings.task))
    if len(merged) < MIN_ROWS:
        raise InputError(f"There are {len(merged)} rows, and retraining needs {MIN_ROWS}.")
    if (
        pixels
        and merged.images is not None
        and (beside := list(merged.inputs) + list(merged.blocks))
    ):
        raise InputError(
            f"A network takes the pictures alone. Leave out {listing(beside)} with --ignore."
        )
    if restating := audit.restating_columns(merged, settings):
        raise InputError(
            f"{listing(restating)} restates the label, so a model would learn nothing else. Leave "
            "it out with --ignore, or keep it with --keep."
        )
    return _with_own_spelling(merged) if audit.has_classes(merged) else merged


def _with_own_spelling(merged: Merged) -> Merged:
    """Reading tidies `" yes"` and `"1"`, but a model must predict the user's own spelling."""
    (sample,), labels = merged.samples, audit.given_labels(merged)
    cells = pd.Series(sample.table[labels.name].to_numpy(object), labels.index, name=labels.name)
    if sample.from_text or pd.api.types.infer_dtype(cells) != "string":
        return merged
    spellings = cells.groupby(labels.to_numpy()).transform(lambda own: own.mode().iloc[0])
    return replace(merged, labels=spellings)


def _recipe(settings: RetrainSettings, fitter: Fitter, classes: bool) -> recipes.Recipe:
    recipe, treatment = settings.recipe, settings.treatment
    require_choice("treatment", treatment, recipes.TREATMENTS)
    ours = fitter if isinstance(fitter, NetworkFitter) and classes else None
    if treatment != "mend" and not (recipe == "estimated" and classes):
        raise InputError("treatment is for the estimated recipe, on classes.")
    if treatment not in ("mend", "drop", "weight") and not ours:
        raise InputError(f"The treatment {treatment} sets the loss, so it needs a torch module.")
    if not is_word(recipe):
        return partial(recipes.users, function=named_function(recipe))
    require_choice("recipe", recipe, ("estimated", "paper"))
    if recipe == "paper":
        batch_size = ours.training.batch_size if ours else 128
        return partial(
            recipes.paper, gamma=settings.gamma, beta=settings.beta, batch_size=batch_size
        )
    if treatment == "guess" and ours and not ours.data.inputs(slice(1)).is_floating_point():
        raise InputError("The treatment guess blends two rows, which tokens do not allow.")
    return partial(recipes.estimated, treatment=treatment)


def _folder_of_fits(
    merged: Merged, model: Any, fitter: Fitter, settings: RetrainSettings
) -> Path | None:
    """Named after all that the fits depend on, so that another run's are never taken up."""
    if settings.checkpoints is None:
        return None
    if isinstance(model, nn.Module):
        model = (
            repr(model),
            [weight.cpu().float().numpy() for weight in model.state_dict().values()],
        )
    keys = asdict(replace(settings, model=None, checkpoints=None, loss="auto"))
    del keys["tracking"]
    made_of = cloudpickle.dumps((model, keys)), getattr(fitter, "inputs", None)
    mark = joblib.hash((__version__, fingerprints(merged), merged.groups, *made_of))
    return Path(settings.checkpoints).expanduser().absolute() / f"{FITS}{mark}"


def _scores(
    held_out: HeldOut, retrainer: Retrainer, weights: np.ndarray | None = None
) -> dict[str, HeldOutScore]:
    """Both models answer for the same rows, so their losses are compared row by row."""
    data = retrainer.data
    groups = None if data.groups is None else data.groups.cpu().numpy()[held_out.rows]
    groups = None if groups is None else np.unique(groups, return_inverse=True)[1]
    shares = np.ones(len(held_out.rows)) if weights is None else weights[held_out.rows]
    shares = shares / shares.mean()
    both = [_judged(own, held_out, retrainer) for own in (held_out.plain, held_out.retrained)]
    amounts, scores = data.classes is None, {}
    kinds = ["absolute", "squared"] if amounts else ["error", "log"]
    for loss in kinds[:1] if not amounts and held_out.plain.chances is None else kinds:
        before, after = (predictions.losses(loss) for predictions in both)
        gains = (before - after).astype(float)
        gain, *means = (float(np.mean(shares * each)) for each in (gains, before, after))
        measured = Measurement.of(gain, shares * (gains - gain) / len(gains), groups)
        shown = [1 - mean if loss == "error" else mean for mean in means]
        scores[METRIC_OF_LOSS[loss]] = HeldOutScore(
            plain=shown[0],
            retrained=shown[1],
            gain=gain,
            interval=measured.interval(0.95) if gains.any() else (0.0, 0.0),
        )
    return scores


def _judged(answers: Answers, held_out: HeldOut, retrainer: Retrainer) -> Predictions:
    """Answers for the held-out rows, beside their given labels."""
    labels, classes = retrainer.labels[held_out.rows].astype(float), retrainer.data.classes
    names = None if classes is None else classes.tolist()
    return Predictions(answers.predicted, labels, names, answers.chances)


def _doubts_on_network(
    model: Any, held_out: HeldOut, retrainer: Retrainer, retrained: bool
) -> list[Notice]:
    """For labels that the audit can predict: a network may learn nothing, or know them already."""
    fitter, labels = retrainer.fitter, retrainer.labels[held_out.rows]
    assert isinstance(fitter, NetworkFitter | ModuleFitter)
    amounts = fitter.data.classes is None

    def loss(answers: Answers) -> float:
        predictions = _judged(answers, held_out, retrainer)
        return float(predictions.losses("absolute" if amounts else "error").mean())

    usual = np.median(labels) if amounts else np.bincount(labels).argmax()
    guess = loss(Answers(np.full(len(labels), usual)))
    if loss(held_out.retrained if retrained else held_out.plain) >= guess:
        text = (
            "On held-out rows the network does no better than one guess for every row. Raise "
            "training.epochs, change its learning rate, or scale its inputs and amounts to about 1."
        )
        return [warning("network_learnt_nothing", text)]
    if not isinstance(model, nn.Module):
        return []
    # Each fit starts from the network's weights, so rows that those have seen are not held out.
    asker = ModuleFitter(fitter.name, model, fitter.data, fitter.training, retrainer.engine)
    untrained = loss(asker.answers(model, retrainer.in_input[held_out.rows]))
    if untrained > min(loss(held_out.plain), BY_HEART * guess):
        return []
    text = (
        "Before any training, your network fits these labels as well as after it. If it was "
        "trained on these rows, it vouches for their wrong labels, and neither the audit nor the "
        "held-out scores can be trusted: give a new network."
    )
    return [warning("network_already_trained", text)]


def _if_level_moved(held_out: HeldOut) -> list[Notice]:
    """Leaving out a real long tail lowers the absolute error too."""
    plain, retrained = held_out.plain.predicted, held_out.retrained.predicted
    if abs(np.mean(retrained - plain)) <= LEVEL_MOVED * np.abs(plain).mean():
        return []
    text = (
        f"Retraining moved the mean prediction from {plain.mean():.4g} to {retrained.mean():.4g}. "
        "Check the rows that were left out: if their amounts are real, totals will be off."
    )
    return [warning("mean_moved", text)]


def _decision(
    metrics: dict[str, HeldOutScore], judgement: Judgement, may_be_chance: bool, loss: str
) -> tuple[str, bool]:
    """The metric that decides, and whether it favours the retrained model.

    Where the audit has shown flips, mending is likely to help, and any gain will do. Elsewhere the
    gain must be clear. Mending an outcome that is chance may leave the accuracy as it is, and
    spoils the probabilities or the mean, so there the log loss or the squared error decides.
    """
    chance = judgement.obstacle is not None and (may_be_chance or "accuracy" not in metrics)
    metric = METRIC_OF_LOSS.get(loss, list(metrics)[-1 if chance else 0])
    if metric not in metrics:
        raise InputError(f"This model and these labels have no {loss} loss.")
    flips = judgement.obstacle is None and "accuracy" in metrics
    return metric, (metrics[metric].gain if flips else metrics[metric].interval[0]) > 0


def _notices(
    metrics: dict[str, HeldOutScore], metric: str, retrained: bool, plan: recipes.Plan
) -> list[Notice]:
    notices = []
    if retrained and metric == "accuracy":
        text = (
            "Held-out rows have wrong labels too, so the accuracy on true labels is higher, and "
            "the gain larger."
        )
        notices.append(minor("held_out_labels_noisy", text))
    if metric == "log_loss" and not retrained and (accuracy := metrics["accuracy"]).interval[0] > 0:
        text = (
            f"Retraining raised the held-out accuracy from {accuracy.plain:.3f} to "
            f"{accuracy.retrained:.3f}. If only the decisions matter, set loss=error to get "
            "that model."
        )
        notices.append(warning("accuracy_would_gain", text))
    if plan.objective is not None:
        text = "The network's targets were probabilities, which `labels` and `weights` only sum up."
        notices.append(minor("soft_targets", text))
    return notices
