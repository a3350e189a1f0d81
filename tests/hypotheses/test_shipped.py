import numpy as np
import pytest
import torch
from scipy.spatial.distance import cdist
from scipy.special import logsumexp
from scipy.stats import permutation_test
from sklearn.datasets import load_digits
from sklearn.linear_model import LinearRegression, LogisticRegression
from sklearn.neighbors import KernelDensity
from support import assert_level

from lightning_rdiv import bounds, compare, config
from lightning_rdiv.checks import check_hypothesis
from lightning_rdiv.data.module import MergedDataModule
from lightning_rdiv.hypotheses.fitting import fit_and_score, fitted
from lightning_rdiv.hypotheses.gmm import GMM
from lightning_rdiv.hypotheses.kde import KDE
from lightning_rdiv.hypotheses.supervised import Supervised
from lightning_rdiv.runtime.engine import Engine

DIGITS = load_digits()


def brief(name):
    return {
        "name": name,
        **({"epochs": 1} if "epochs" in config.resolve("hypothesis", name) else {}),
    }


def halves(rng, n=30):
    return [
        (DIGITS.images[rows], DIGITS.target[rows])
        for rows in np.split(rng.permutation(1797)[: 2 * n], 2)
    ]


def module(x, y=None):
    return MergedDataModule(torch.tensor(x).float(), None if y is None else torch.tensor(y).float())


@pytest.mark.parametrize("name", config.names("hypothesis"))
def test_contract(name, rng):
    """The p-value is SciPy's on the same losses, and the fit cannot tell which side a row is on."""
    (x_p, y_p), (x_q, y_q) = halves(rng)
    check_hypothesis(brief(name), (x_p, y_p))
    result = compare((x_p, y_p), (x_q, y_q), "rdiv", brief(name), permutations=4999, folds=2)
    losses = np.split(result.losses, 2)
    reference = permutation_test(
        losses, lambda a, b, axis: abs(a.mean(axis) - b.mean(axis)), alternative="greater", rng=rng
    )
    assert result.p_value == pytest.approx(reference.pvalue, abs=0.035)
    assert result.statistic == pytest.approx(reference.statistic)
    # Risks are worked out again in float64, so rounding scales with the losses, not their gap.
    rounding = np.finfo(np.float32).eps * np.abs(result.losses).max()
    assert result.divergence == pytest.approx(reference.statistic, abs=2 * rounding)

    x, y = np.concatenate([x_p, x_q]), np.concatenate([y_p, y_q])
    cut_elsewhere = compare((x[:9], y[:9]), (x[9:], y[9:]), "rdiv-fuse", brief(name), folds=2)
    np.testing.assert_allclose(cut_elsewhere.losses, result.losses, rtol=1e-4)


@pytest.mark.parametrize("name", ["kde", "gmm", "vae", "linear"])
def test_level_on_random_halves(name, rng):
    options = {"permutations": 39, "folds": 2 if name == "linear" else None}
    tests = (compare(*halves(rng), "rdiv", brief(name), seed=seed, **options) for seed in range(40))
    assert_level([test.p_value for test in tests])


def test_kde_is_scikit_learns_on_new_rows(rng):
    x, new = rng.normal(size=(2, 300, 4))
    losses = fitted(KDE(0.5), module(x), Engine()).risk(torch.tensor(new).float())
    np.testing.assert_allclose(
        losses, -KernelDensity(bandwidth=0.5).fit(x).score_samples(new), rtol=1e-4
    )


@pytest.mark.parametrize("max_rows", [5000, 700])
def test_kde_leaves_each_row_out(max_rows, rng):
    x = rng.normal(size=(1500, 50))
    exponents = -cdist(x, x[:max_rows], "sqeuclidean") / (2 * 0.7**2)
    exponents[np.diag_indices(min(max_rows, 1500))] = -np.inf
    expected = (
        np.log(np.isfinite(exponents).sum(1))
        + 25 * np.log(2 * np.pi * 0.49)
        - logsumexp(exponents, 1)
    )
    np.testing.assert_allclose(
        fit_and_score(KDE(0.7, max_rows), module(x), Engine()).scores.losses, expected, rtol=1e-4
    )


def test_defaults_come_from_the_data(rng):
    x = (
        0.1 * rng.normal(size=(900, 2))
        + np.array([[0, 0], [3, 0], [0, 3]])[rng.integers(3, size=900)]
    )
    assert len(fitted(GMM(), module(x), Engine()).mixture) == 3
    assert (
        fitted(KDE(), module(x), Engine()).width
        < 0.1
        < fitted(KDE("scott"), module(x), Engine()).width
    )


@pytest.mark.parametrize("name", ["linear", "mlp"])
def test_default_training_nears_the_best_risk(name, rng):
    x = rng.normal(size=(1000, 5))
    for y, reference in (
        (1e6 + 300 * x[:, 0] + 100 * rng.normal(size=1000), LinearRegression()),
        (2 * x[:, 0] + rng.logistic(size=1000) > 0, LogisticRegression()),
    ):
        ours, best = (
            compare((x[:500], y[:500]), (x[500:], y[500:]), "rdiv", model)
            for model in (name, reference)
        )
        assert ours.losses.mean() == pytest.approx(best.losses.mean(), rel=0.2)


def test_the_network_bound_of_a_fitted_mlp(rng):
    x = rng.normal(size=(100, 3))
    network = fitted(Supervised(epochs=2), module(x, x[:, 0]), Engine()).network
    complexity = bounds.network_complexity(network, np.linalg.norm(x, axis=1).max())
    assert network(torch.tensor(x).float()).abs().max() < complexity


@pytest.mark.parametrize("columns", [3, 40])
@pytest.mark.parametrize("cls", [KDE, GMM])
def test_a_fitted_density_is_all_in_its_state_dict(cls, columns, rng):
    x = rng.normal(size=(300, columns)) + 4 * rng.integers(2, size=(300, 1))
    data = module(x, 9 * x[:, 0])
    model, fresh = fitted(cls(), data, Engine()), cls()
    fresh.load_state_dict(model.state_dict())
    batch = data.batch(slice(None))
    assert fresh.risk(batch).equal(model.risk(batch))
    assert all(buffer.is_meta for buffer in model.to("meta").buffers())


def test_the_default_mixture_is_the_gmm_without_lightning(rng):
    p, q = rng.normal(size=(2, 60, 3))
    plain, named = compare(p, q, "rdiv"), compare(p, q, "rdiv", "gmm")
    assert plain.components == named.components
    np.testing.assert_array_equal(plain.losses, named.losses)
