"""The contracts of a method and of a hypothesis, to run on one's own class."""

from collections.abc import Iterator
from contextlib import contextmanager
from copy import deepcopy
from dataclasses import dataclass, fields, replace
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any
from warnings import catch_warnings

import numpy as np
import pandas as pd
import pytorch_lightning as pl
import torch
from torch import Tensor

from lightning_rdiv.data.rows import Rows
from lightning_rdiv.data.two_samples import TwoSampleDataModule
from lightning_rdiv.errors import InputError
from lightning_rdiv.hypotheses import saving
from lightning_rdiv.hypotheses.adapting import as_hypothesis
from lightning_rdiv.hypotheses.attributes import is_plain
from lightning_rdiv.hypotheses.estimator import Estimator
from lightning_rdiv.hypotheses.fitting import fitted
from lightning_rdiv.hypotheses.learner import scored
from lightning_rdiv.hypotheses.two_sample_module import TwoSampleModule
from lightning_rdiv.jobs.question import choose_method, pose
from lightning_rdiv.methods.base import Method, Question
from lightning_rdiv.methods.learned import Learned
from lightning_rdiv.methods.learned_test import LearnedTest
from lightning_rdiv.methods.rl_tst import RLTST
from lightning_rdiv.methods.trainable import TrainableMethod
from lightning_rdiv.runtime.devices import CPU, exact_arithmetic
from lightning_rdiv.runtime.engine import Engine
from lightning_rdiv.runtime.seeding import seeded, stream
from lightning_rdiv.runtime.trainer import quiet
from lightning_rdiv.settings import CompareSettings
from lightning_rdiv.stats.deals import Deals
from lightning_rdiv.stats.proportions import exact_interval

PERMUTATIONS = 19  # This is the fewest that can reject at 0.05.
OTHER_DEAL = 7  # Any deal but the observed one would do.
GROUP_ROWS = 3
NULL_ROWS = 24  # An exact test keeps its level at any size, and small ones are quick.


def check_method(
    method: Any, hypothesis: Any = None, *, rows: int = 60, null_tests: int = 25
) -> None:
    """Raise `AssertionError`, with the reason, if the method's p-values cannot be trusted.

    `method` and `hypothesis` are what `compare` takes, or their classes. Each check runs on
    samples of about `rows` rows, and the level is measured on `null_tests` small ones. A learned
    baseline also goes through every stage of a plain Trainer.
    """
    settings = _settings(method=_made(method), hypothesis=_made(hypothesis))
    method, rng = choose_method(settings)[0], stream(0, "check")
    p, q = _table(rng, rows), _table(rng, rows * 2 // 3, spread=1.5)
    question = pose(p, q, method, settings, Engine())
    with _as_contract():
        if _check_repeats(method, question):
            _check_symmetry(method, question, "rows")
            _check_symmetry(method, question, "blocks of rows", block=2)
            # Some groups are in one sample, and some in both.
            in_p, in_q = np.arange(len(p)), np.arange(len(q)) + rows // 4 * 3
            grouped = p.assign(g=in_p // GROUP_ROWS), q.assign(g=in_q // GROUP_ROWS)
            question = pose(*grouped, method, replace(settings, group="g"), Engine())
            _check_symmetry(method, question, "groups")
        _check_level(method, settings, null_tests)
    if isinstance(method, Learned | RLTST):
        _check_under_a_trainer(LearnedTest(method), p, q, None)


def check_hypothesis(hypothesis: Any, example: Any = None, *, target: str | None = None) -> None:
    """Raise `AssertionError`, with the reason, if the hypothesis breaks what the tests rely on.

    `example` is a small sample of the kind that it fits, as `compare` takes one. By default it is
    a table of numbers, with two classes if the hypothesis fails without labels.
    """
    if example is None:
        x = stream(0, "check").normal(size=(40, 3))
        example = (x, x[:, 0] > 0) if _needs_labels(hypothesis, x) else x
    with _as_contract():
        question = _question_for(hypothesis, example, target)
        template, data, engine = as_hypothesis(question.hypothesis), question.data, question.engine
        before = data.x.clone()
        model, again = (fitted(template, data, engine) for _ in range(2))
        losses = scored(model, data, engine, in_sample=False).losses
        _require(before.equal(data.x), "It changes the rows that it is given.")
        _require(
            _close(scored(again, data, engine, in_sample=False).losses, losses),
            "Two fits with one seed give other losses. Draw from the global generators, which are "
            "seeded, or from data.seed.",
        )
        some = torch.arange(len(data)).flip(0)[::3]
        _require(
            _close(scored(model, data.subset(some), engine, in_sample=False).losses, losses[some]),
            "A row's loss depends on chance or on the other rows of its batch.",
        )
        if is_plain(model.constructor_arguments):
            saving.to_bytes(model, data)
    if not isinstance(template, Estimator):  # It is no LightningModule to its user.
        _check_under_a_trainer(template, example, example, target)


def _check_under_a_trainer(template: TwoSampleModule, p: Any, q: Any, target: str | None) -> None:
    """Every stage of a plain Trainer runs, and a checkpoint gives the same answer."""
    with _as_contract(), seeded(0, CPU), quiet(), catch_warnings(action="ignore"):
        data = TwoSampleDataModule(p, q, target, permutations=PERMUTATIONS, validation_share=0.2)
        with TemporaryDirectory() as folder, exact_arithmetic(CPU):
            _check_stages(template, data, Path(folder, "fitted.ckpt"))


def _check_stages(template: TwoSampleModule, data: TwoSampleDataModule, file: Path) -> None:
    model, trainer = deepcopy(template), _plain_trainer(template, epochs=1)
    trainer.fit(model, datamodule=data)
    trainer.save_checkpoint(file)
    trainer.validate(model, datamodule=data, verbose=False)
    (logged,) = trainer.test(model, datamodule=data, verbose=False)
    _require(0 < logged["p_value"] <= 1, "Under a plain Trainer, test gives no p-value.")
    trainer.predict(model, datamodule=data)

    loaded = type(model).load_from_checkpoint(file, weights_only=False)
    (again,) = trainer.test(loaded, datamodule=data, verbose=False)
    _require(
        _close(*(torch.tensor([each[key] for key in logged]) for each in (again, logged))),
        "Loaded from a checkpoint, it gives another result. Make its layers in build, and keep "
        "what it learns in parameters, buffers or attributes.",
    )
    resumed = _plain_trainer(template, epochs=2)
    resumed.fit(deepcopy(template), datamodule=data, ckpt_path=file, weights_only=False)


def _plain_trainer(module: TwoSampleModule, epochs: int) -> pl.Trainer:
    automatic = module.automatic_optimization
    return pl.Trainer(
        accelerator="cpu",
        devices=1,
        max_epochs=epochs,
        gradient_clip_val=1.0 if automatic else None,
        accumulate_grad_batches=2 if automatic else 1,
        logger=False,
        enable_checkpointing=False,
        enable_progress_bar=False,
        enable_model_summary=False,
    )


def _settings(**keys: Any) -> CompareSettings:
    return CompareSettings(device="cpu", permutations=PERMUTATIONS, **keys)


def _made(component: Any) -> Any:
    return component() if isinstance(component, type) else component


def _question_for(hypothesis: Any, example: Any, target: str | None) -> Question:
    settings = _settings(method="rdiv", hypothesis=_made(hypothesis), target=target)
    return pose(example, example, choose_method(settings)[0], settings, Engine())


def _needs_labels(hypothesis: Any, x: np.ndarray) -> bool:
    try:
        _question_for(hypothesis, x, None).fit()
    except Exception:  # If the cause is another, it comes up again with labels.
        return True
    return False


def _table(rng: np.random.Generator, rows: int, spread: float = 1.0) -> pd.DataFrame:
    return pd.DataFrame(rng.normal(0, spread, (rows, 3)), columns=list("abc"))


def _check_repeats(method: Method, question: Question) -> bool:
    """Returns whether the p-value comes from the question's deals, and not from the method."""
    x, state = question.data.x.clone(), torch.get_rng_state()
    outcome, again = (method.run(replace(question)) for _ in range(2))
    first, second = outcome.statistics, again.statistics
    _require(not first.isnan().any(), "Some of its statistics are NaN.")
    _require(x.equal(question.data.x), "It changes question.data.")
    _require(
        _close(first, second)
        and outcome.p_value == again.p_value
        and state.equal(torch.get_rng_state()),
        "Two tests with one seed differ. Draw from the global generators, which are seeded, or "
        "from question.settings.seed.",
    )
    return not outcome.has_own_p_value and len(first) == len(question.deals)


@dataclass
class _Dealt(Question):
    """A question whose deals the check can see and set."""

    block: int = 1
    dealt: tuple[Tensor, Deals] | None = None  # the rows that the method has dealt, and how

    def deals_of(self, rows: Rows) -> Deals:
        if self.dealt is None:
            self.dealt = torch.arange(len(self.data))[rows], self._draw(rows)
        return self.dealt[1]

    def _draw(self, rows: Rows) -> Deals:
        if self.block == 1:
            return super().deals_of(rows)
        in_q = self.in_q[rows].numpy()
        place = np.where(in_q, in_q.cumsum(), (~in_q).cumsum()) - 1
        blocks = 2 * (place // self.block) + in_q
        return Deals.draw(in_q, PERMUTATIONS, stream(0, "blocks"), blocks, by_size=True)


def _check_symmetry(method: Method, question: Question, units: str, block: int = 1) -> None:
    """This is what makes a permutation test exact."""
    if isinstance(method, TrainableMethod) and type(method).test is TrainableMethod.test:
        method = method.trained_on(question)  # Its base class answers for the split.
    first = _Dealt(**{f.name: getattr(question, f.name) for f in fields(question)}, block=block)
    statistics = method.run(first).statistics
    _require(first.dealt is not None, "It must take its permutations from question.deals.")
    order = torch.arange(len(statistics)).roll(-OTHER_DEAL)
    _require(
        _close(method.run(_observing_another(first, order)).statistics, statistics[order]),
        f"Taking another deal of the {units} as the observed one does more than reorder the "
        "statistics, so the p-value is not exact. Treat every deal alike: choose nothing by "
        "question.in_q or by the first deal.",
    )


def _observing_another(question: _Dealt, order: Tensor) -> _Dealt:
    assert question.dealt is not None
    rows, deals = question.dealt
    deals = replace(deals, members=deals.members[order])
    in_q = deals.masks(slice(1))[0]
    if len(rows) == len(question.data):
        return replace(question, in_q=in_q, dealt=(rows, deals))
    # The sides chose which rows train. So the sides stay, and the tested rows move between them.
    moved, everyone = torch.empty_like(rows), torch.arange(len(question.data))
    moved[question.in_q[rows].argsort(stable=True)] = in_q.argsort(stable=True)
    data = question.data.subset(everyone.index_put((rows,), rows[moved]))
    data.seed, data.groups = question.data.seed, question.data.groups
    return replace(question, data=data, dealt=(rows, replace(deals, unit=deals.unit[moved])))


def _check_level(method: Method, settings: CompareSettings, tests: int) -> None:
    alarms = 0
    for seed in range(tests):
        p, q = stream(seed, "null").normal(size=(2, NULL_ROWS, 3))
        question = pose(p, q, method, replace(settings, seed=seed), Engine())
        alarms += method.run(question).p_value <= settings.alpha
    _require(
        not tests or exact_interval(alarms / tests, tests)[0] <= 2 * settings.alpha,
        f"It rejected {alarms} of {tests} pairs from one distribution, at alpha = 0.05.",
    )


def _close(values: Tensor, expected: Tensor) -> bool:
    """Up to rounding in float32 sums."""
    margin = 1e-4 * float(expected.nan_to_num(0, 0, 0).abs().max())
    return values.shape == expected.shape and torch.allclose(values, expected, 1e-3, margin)


def _require(holds: Any, fault: str) -> None:
    if not holds:
        raise AssertionError(fault)


@contextmanager
def _as_contract() -> Iterator[None]:
    try:
        yield
    except InputError as error:
        raise AssertionError(str(error)) from error
