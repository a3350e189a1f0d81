"""Fit a hypothesis on the merged rows and score them, in sample or out of fold."""

from contextlib import AbstractContextManager, nullcontext
from copy import deepcopy
from dataclasses import dataclass
from typing import Any

import torch

from lightning_rdiv.data.module import MergedDataModule
from lightning_rdiv.errors import RowError
from lightning_rdiv.hypotheses.base import Hypothesis, Scores
from lightning_rdiv.hypotheses.gmm import GMM
from lightning_rdiv.hypotheses.kde import KDE
from lightning_rdiv.hypotheses.supervised import Supervised
from lightning_rdiv.hypotheses.vae import VAE
from lightning_rdiv.runtime.engine import Engine
from lightning_rdiv.runtime.seeding import derive, seeded, torch_seeded


@dataclass
class Fit:
    scores: Scores
    model: Hypothesis | None  # `None` when each fold had its own


def _seeded_for(model: Hypothesis, seed: int, engine: Engine) -> AbstractContextManager[None]:
    """Borrow only the global generators that the model may draw from: other threads use them."""
    if type(model) in (GMM, KDE):
        return nullcontext()
    return (torch_seeded if type(model) in (VAE, Supervised) else seeded)(seed, engine.device)


def fitted(template: Hypothesis, data: MergedDataModule, engine: Engine) -> Hypothesis:
    """A fitted copy. The template is left as it is."""
    model = deepcopy(template).to(engine.device)
    with _seeded_for(model, derive(data.seed, "weights"), engine):
        model.fit(data, engine)
    return model.to(engine.device).eval()


def scored(model: Hypothesis, data: MergedDataModule, engine: Engine, in_sample: bool) -> Scores:
    with _seeded_for(model, derive(data.seed, "scores"), engine), torch.no_grad():
        scores = model.score(data, engine, in_sample)
    scores.losses = scores.losses.double()
    broken = ~scores.losses.isfinite()
    if broken.any():
        raise RowError(
            f"{type(model).__name__} gave a loss that is NaN or infinite for "
            f"{int(broken.sum()):,} of {len(data):,} rows. No p-value can be computed from those.",
            int(data.row_ids[broken][0]),
        )
    return scores


def score_as_is(template: Hypothesis, data: MergedDataModule, engine: Engine) -> Fit:
    model = deepcopy(template).to(engine.device).eval()
    return Fit(scored(model, data, engine, in_sample=False), model)


def fit_and_score(
    template: Hypothesis,
    data: MergedDataModule,
    engine: Engine,
    folds: int | None = None,
) -> Fit:
    folds = template.default_folds(data) if folds is None else folds
    if not folds:
        model = fitted(template, data, engine)
        return Fit(scored(model, data, engine, in_sample=True), model)

    parts, held_out = [], []
    for training, rows in data.folds(folds):
        model = fitted(template, training, engine)
        parts.append(scored(model, data.subset(rows), engine, in_sample=False))
        held_out.append(rows)
    order = torch.cat(held_out).argsort()
    columns = zip(*(vars(part).values() for part in parts), strict=True)
    joined: list[Any] = [
        None if values[0] is None else torch.cat(values)[order] for values in columns
    ]
    return Fit(Scores(*joined), None)
