"""Each statistic against an independent implementation or a closed form."""

import math

import numpy as np
import pytest
import torch
from scipy import stats
from scipy.spatial.distance import cdist
from sklearn.decomposition import PCA
from sklearn.mixture import GaussianMixture
from torch import nn

from lightning_rdiv import InputError, bounds
from lightning_rdiv.stats import transforms
from lightning_rdiv.stats.deals import Deals
from lightning_rdiv.stats.kernels import mmd_squared
from lightning_rdiv.stats.mixture import EM, kmeans_shares
from lightning_rdiv.stats.proportions import exact_interval


@pytest.mark.parametrize("hits", [0, 7, 50])
def test_exact_interval(hits):
    np.testing.assert_allclose(
        exact_interval(hits / 50, 50), stats.binomtest(hits, 50).proportion_ci()
    )


@pytest.mark.parametrize(("n_p", "n_q"), [(30, 20), (500, 700)])
def test_mmd_for_every_deal(n_p, n_q, rng):
    x = rng.normal(size=(n_p + n_q, 3))
    kernel = np.exp(-cdist(x, x, "sqeuclidean") / 2)
    deals = Deals.draw(np.arange(len(x)) >= n_p, 4, rng)
    mmd, squares = mmd_squared(
        lambda rows, columns: iter([torch.tensor(kernel[rows, columns]).float()]), deals
    )
    np.fill_diagonal(kernel, 0)
    for value, q in zip(mmd[0], deals.masks().numpy(), strict=True):
        within = kernel[~q][:, ~q].sum() / (n_p * (n_p - 1)) + kernel[q][:, q].sum() / (
            n_q * (n_q - 1)
        )
        assert value == pytest.approx(within - 2 * kernel[~q][:, q].mean(), abs=1e-6)
    assert squares[0] == pytest.approx((kernel**2).sum(), rel=1e-4)


@pytest.fixture
def clusters(rng):
    return torch.tensor(
        rng.normal(size=(600, 3)) + 5 * np.eye(3)[rng.integers(3, size=600)]
    ).float()


def test_em_reaches_scikit_learns_likelihood(clusters, rng):
    mixture, _ = EM(clusters, torch.full((3,), 1e-6)).run(
        kmeans_shares(clusters, 3, rng), 100, 1e-7
    )
    reference = GaussianMixture(3, tol=1e-7, random_state=0).fit(clusters.double())
    np.testing.assert_allclose(
        mixture.losses(clusters), -reference.score_samples(clusters.double()), atol=5e-3
    )
    mean_gradients = mixture.gradients(clusters).mean(0)
    np.testing.assert_allclose(mean_gradients[:, 0], mixture.weights, atol=1e-3)
    assert mean_gradients[:, 1:].abs().max() < 1e-3


def test_batched_em_equals_separate_fits(clusters, rng):
    floor, start = torch.full((3,), 1e-6), kmeans_shares(clusters, 3, rng)
    masks = torch.tensor(rng.random((4, 600)) < 0.5)
    for losses, mask in zip(EM(clusters, floor).refit(start, masks, 50, 1e-4), masks, strict=True):
        alone = EM(clusters[mask], floor).run(start[:, mask], 50, 1e-4)[0]
        np.testing.assert_allclose(losses, alone.losses(clusters), atol=1e-3)


@pytest.mark.parametrize(("rows", "tolerance"), [(200, 1e-4), (20_000, 0.05)])
def test_normal_scores(rows, tolerance, rng):
    x = np.c_[rng.exponential(size=rows), rng.integers(3, size=rows)].astype(np.float32)
    expected = stats.norm.ppf(stats.rankdata(x, axis=0) / (rows + 1))
    assert np.abs(transforms.normal_scores(torch.tensor(x)).numpy() - expected).mean() < tolerance


@pytest.mark.parametrize("d", [1, 2, 5, 6])
def test_pair_products_cover_each_pair_once(d, rng):
    z, (i, j) = torch.tensor(rng.normal(size=(4, d))), transforms.pair_indices(d)
    torch.testing.assert_close(transforms.pair_products(z), z[:, i] * z[:, j])
    assert (
        len({frozenset(pair) for pair in zip(i.tolist(), j.tolist(), strict=True)})
        == d * (d + 1) // 2
    )


def test_subspace_is_pca(rng):
    x = torch.tensor(rng.normal(size=(300, 40)) * 0.7 ** np.arange(40))
    ours = transforms.Subspace.fit(x, 3, seed=0).project(x)
    np.testing.assert_allclose(ours.abs(), np.abs(PCA(3).fit_transform(x)), atol=1e-5)


def test_bounds_by_hand():
    delta = 8 / math.e**4  # So that √(ln(8/δ) / 100) = 0.2.
    assert bounds.error_bound(100, 1, 0.1, 0.2, 0.3, delta) == pytest.approx(1.2 + 2.4)
    assert bounds.spread_bound(100, 1, 0.1, 0.2, 0.3) == pytest.approx(3.4 + 1.2 * 2.5066283)
    assert bounds.network_bound(100, 1, 0.1, 5, delta) == pytest.approx(0.2 + 2 + 2.4)
    assert bounds.fitted_network_bound(100, 1, 5, 2 * delta) == pytest.approx(4 + 4.4)
    assert bounds.asymptotic_bound(0.1, 0.3) == pytest.approx(0.5)


def test_network_complexity():
    network = nn.Sequential(nn.Linear(2, 2, bias=False), nn.ReLU(), nn.Linear(2, 1, bias=False))
    network[0].weight.data, network[2].weight.data = torch.ones(2, 2), torch.tensor([[3.0, 4]])
    assert bounds.network_complexity(network, 3, 2) == pytest.approx(
        2 * 3 * (1.6651092 + 1) * 2 * 5
    )
    with pytest.raises(InputError, match="Tanh"):
        bounds.network_complexity(nn.Sequential(network, nn.Tanh()), 1)
