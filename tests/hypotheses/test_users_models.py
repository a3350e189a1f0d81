import copy

import joblib
import numpy as np
import pytest
import pytorch_lightning as pl
import torch
from sklearn.compose import make_column_transformer
from sklearn.datasets import load_digits
from sklearn.ensemble import ExtraTreesClassifier
from sklearn.linear_model import LogisticRegression
from sklearn.metrics import log_loss
from sklearn.mixture import GaussianMixture
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import OneHotEncoder, StandardScaler
from sklearn.svm import SVC
from support import assert_level
from torch import nn
from torch.nn.functional import cross_entropy
from torch.utils.data import IterableDataset, TensorDataset

from lightning_rdiv import Hypothesis, InputError, compare, load_model


class Centre(Hypothesis):
    def __init__(self, spoil=lambda losses: losses):
        super().__init__(epochs=3)
        self.centre, self.spoil = nn.Parameter(torch.ones(2)), spoil

    def risk(self, batch):
        return self.spoil((batch - self.centre).square().sum(1))


class Classifier(pl.LightningModule):
    def __init__(self):
        super().__init__()
        self.layer = nn.Linear(2, 3)
        self.layer.weight.data, self.layer.bias.data = (
            torch.tensor([[2.0, 0], [0, 2], [-1, -1]]),
            torch.zeros(3),
        )

    def forward(self, x):
        return self.layer(x)


def labelled(rng, n, wrong=0.0):
    x = torch.tensor(rng.normal(1, 2, size=(n, 2))).float()
    y = Classifier()(x).argmax(1)
    y[: int(wrong * n)] = 2
    return x, y


def test_a_hypothesis_is_fitted_on_a_copy(rng):
    mine = Centre()
    result = compare(rng.normal(size=(100, 2)), rng.normal(0, 2, size=(80, 2)), hypothesis=mine)
    assert result.reject
    assert result.gap_interval[0] < result.gap < result.gap_interval[1]
    assert mine.centre.tolist() == [1, 1]


@pytest.mark.parametrize(
    ("spoil", "message"), [(torch.mean, "one loss for each row"), (lambda x: x * torch.nan, "NaN")]
)
def test_a_broken_risk_is_an_error(spoil, message, rng):
    with pytest.raises(InputError, match=message):
        compare(*rng.normal(size=(2, 30, 2)), hypothesis=Centre(spoil))


def test_a_model_that_memorises_is_scored_out_of_fold(rng):
    x, y = load_digits(return_X_y=True)
    p, q = np.split(rng.permutation(1797)[:600], 2)
    y[q[:45]] = (y[q[:45]] + 1) % 10
    trees = ExtraTreesClassifier(20)
    assert compare((x[p], y[p]), (x[q], y[q]), "rdiv", trees).reject
    assert not compare((x[p], y[p]), (x[q], y[q]), "rdiv", trees, folds=0).reject
    assert not hasattr(trees, "classes_")


def test_estimators_without_probabilities_or_labels(rng):
    assert compare(labelled(rng, 150), labelled(rng, 150, 0.4), hypothesis=SVC()).reject
    assert compare(
        rng.normal(size=(90, 2)), rng.normal(0, 2, (90, 2)), hypothesis=GaussianMixture()
    ).reject


def test_a_trained_pipeline_gets_the_columns_as_they_are(sales, rdiv):
    encode = make_column_transformer((OneHotEncoder(), ["region"]), (StandardScaler(), ["size"]))
    pipeline = make_pipeline(encode, LogisticRegression()).fit(
        sales[0].drop(columns="sold"), sales[0]["sold"]
    )
    worse = sales[1].assign(sold=sales[1]["sold"].where(sales[1]["region"] != "east", "no"))
    result = compare(
        sales[0], worse, hypothesis=pipeline, target="sold", trained=True, tolerance=0.05
    )
    assert result.risk_q == pytest.approx(log_loss(worse["sold"], pipeline.predict_proba(worse)))
    assert result.verdict.startswith("The model is worse")
    assert (result.by_class[0]["value"], result.by_slice[0]["value"]) == ("no", "east")

    joblib.dump(pipeline, "model.joblib")
    done = rdiv(
        "compare",
        "a.csv",
        "b.csv",
        "--target=sold",
        "--model=model.joblib",
        "--tolerance=1",
        "loss=error",
    )
    assert done.out.startswith("No evidence that the model is worse")


def test_a_trained_module_in_memory_and_streamed(rng):
    class Stream(IterableDataset):
        def __iter__(self):
            return zip(*q, strict=True)

    p, q, model = labelled(rng, 300), labelled(rng, 700, 0.2), Classifier()
    expected = (
        cross_entropy(model(q[0]), q[1], reduction="none").clamp_max(-np.log(1e-7)).mean().item()
    )
    for samples in ((p, q), (TensorDataset(*p), Stream())):
        result = compare(*samples, hypothesis=model, trained=True)
        assert result.risk_q == pytest.approx(expected, rel=1e-4)
        assert result.reject
        assert result.by_class[0]["value"] == "2"
    assert model.training


def test_a_trained_regressor_sees_the_real_target(rng):
    x = rng.normal(50, 1, size=(200, 1))
    result = compare(
        (x[:100], x[:100, 0] + 1), (x[100:], x[100:, 0] + 2), hypothesis=nn.Identity(), trained=True
    )
    assert (result.risk_p, result.risk_q) == pytest.approx((1, 4), rel=1e-4)


def test_tolerance_keeps_its_level_with_unequal_spreads_and_sizes(rng):
    class Given(Hypothesis):
        def risk(self, batch):
            return batch[:, 0]

    def p_value(gap, seed):
        p, q = rng.normal(size=200), rng.normal(gap, 4, size=40)
        return compare(
            p, q, hypothesis=Given(), trained=True, tolerance=0.5, permutations=99, seed=seed
        ).p_value

    assert_level([p_value(0.5, seed) for seed in range(150)])
    assert p_value(4, 0) == 0.01
    assert p_value(-4, 0) == 1


def test_model_files():
    model = Classifier()
    model.layer.bias.data += 7
    torch.save(
        {"state_dict": model.state_dict(), "pytorch-lightning_version": pl.__version__}, "m.ckpt"
    )
    torch.save(copy.deepcopy(model.layer), "m.pt")
    with pytest.raises(InputError, match="model_class"):
        load_model("m.ckpt")
    assert load_model("m.ckpt", f"{__name__}.Classifier").layer.bias.tolist() == [7, 7, 7]
    assert load_model("m.pt").bias.tolist() == [7, 7, 7]
