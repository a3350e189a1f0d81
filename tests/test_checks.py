"""The checks catch each planted fault. Every shipped class goes through them in its own tests."""

from dataclasses import dataclass

import numpy as np
import pytest
import torch
from scipy.stats import ks_2samp
from sklearn.linear_model import LogisticRegression
from support import MeanGap

from lightning_rdiv import Hypothesis, Method, Outcome
from lightning_rdiv.checks import check_hypothesis, check_method
from lightning_rdiv.methods.splitting import training_rows


def test_the_default_test_on_rows_enough_for_blocks():
    check_method("rdiv-fuse", rows=6000, null_tests=0)


@pytest.mark.parametrize("method", ["hdiv", "rdiv-cross"])
def test_refits_of_a_kde(method):
    check_method(method, "kde", null_tests=0)


@dataclass
class Faulty(Method):
    fault: str | None = None

    def test(self, question):
        x, in_q, rows = question.data.x, question.in_q, slice(None)
        direction = x.new_ones(3)
        if self.fault in ("split", "split too late"):
            rows = ~training_rows(question, 0.5)
        if self.fault in ("peeks", "split too late"):
            direction = x[in_q].mean(0) - x[~in_q].mean(0)
        elif self.fault == "split":
            direction = x[in_q & ~rows].mean(0) - x[~in_q & ~rows].mean(0)
        elif self.fault == "draws":
            direction = torch.tensor(np.random.default_rng().normal(size=3)).float()
        elif self.fault == "writes":
            x += 1
        gaps = question.deals_of(rows).mean_gaps(x[rows] @ direction)
        return Outcome({"short": gaps[1:], "scaled": gaps / gaps[1:].std()}.get(self.fault, gaps))


@dataclass
class OwnPValue(Method):
    scale: float = 1.0

    def test(self, question):
        result = ks_2samp(*(side[:, 0] for side in question.samples()))
        return Outcome(result.statistic, p_value=self.scale * result.pvalue)


def test_a_p_value_of_the_methods_own_is_judged_by_its_level():
    check_method(OwnPValue)
    with pytest.raises(AssertionError, match="pairs from one distribution"):
        check_method(OwnPValue(0.05))


def test_sound_methods_pass():
    check_method(MeanGap)
    check_method(Faulty("split"))


@pytest.mark.parametrize(
    ("fault", "message"),
    [
        ("peeks", "not exact"),
        ("split too late", "not exact"),
        ("scaled", "not exact"),
        ("draws", "Two tests"),
        ("writes", "changes question.data"),
        ("short", "could never reject"),
    ],
)
def test_faults_of_a_method(fault, message):
    with pytest.raises(AssertionError, match=message):
        check_method(Faulty(fault))


class Centre(Hypothesis):
    def __init__(self, fault=None):
        super().__init__(epochs=1)
        self.fault = fault

    def fit(self, data, engine):
        self.centre = data.x.mean(0)
        if self.fault == "unseeded":
            self.centre += np.random.default_rng().normal()
        if self.fault == "unsaveable":
            self.centre = self.centre.numpy()

    def risk(self, batch):
        centre = batch.mean(0) if self.fault == "batch" else torch.as_tensor(self.centre)
        losses = (batch - centre).abs().sum(1)
        return losses.mean() if self.fault == "reduced" else losses


def test_a_hypothesis_that_a_checkpoint_cannot_restore():
    class Forgetful(Hypothesis):
        def build(self, data):
            self.weight, mean = torch.nn.Parameter(torch.ones(3)), data.x[:5].mean(0)
            self.centred = lambda x: x - mean

        def risk(self, batch):
            return (self.centred(batch) * self.weight).square().sum(1) * self.factor.real

        def __init__(self, factor):
            super().__init__(epochs=1)
            self.factor = factor

    with pytest.raises(AssertionError, match="from a checkpoint"):
        check_hypothesis(Forgetful(1 + 0j))


def test_sound_hypotheses_pass():
    check_hypothesis(Centre)
    check_hypothesis(LogisticRegression())


@pytest.mark.parametrize(
    ("fault", "message"),
    [
        ("unseeded", "Two fits"),
        ("batch", "other rows of its batch"),
        ("reduced", "one loss for each row"),
        ("unsaveable", "cannot be saved"),
    ],
)
def test_faults_of_a_hypothesis(fault, message, rng):
    with pytest.raises(AssertionError, match=message):
        check_hypothesis(Centre(fault), rng.normal(size=(30, 2)))
