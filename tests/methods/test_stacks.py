import numpy as np
import pytest
import torch
from sklearn.linear_model import LogisticRegression
from support import assert_level

from lightning_rdiv import compare, config
from lightning_rdiv.benchmarks.synthetic import Blob
from lightning_rdiv.data.module import MergedDataModule
from lightning_rdiv.hypotheses.fitting import fitted
from lightning_rdiv.hypotheses.ridge import Ridge
from lightning_rdiv.hypotheses.vae import VAE
from lightning_rdiv.jobs.question import pose
from lightning_rdiv.methods.refitters import warm_started
from lightning_rdiv.runtime.engine import Engine
from lightning_rdiv.settings import CompareSettings


@pytest.mark.parametrize("name", ["c2st-l", "mmd-d", "mmd-o", "me", "scf"])
def test_a_stack_learns_what_its_members_would_alone(name, rng, monkeypatch):
    method = config.build("method", {"name": name, "epochs": 5})[0]
    questions = [
        pose(*Blob().draw(n, rng), method, CompareSettings(permutations=19, seed=seed), Engine())
        for seed, n in enumerate([30, 30, 30, 20])
    ]
    alone = [method.trained_on(question) for question in questions]
    fits, fit = [], Engine.fit
    monkeypatch.setattr(Engine, "fit", lambda *arguments: fits.append(fit(*arguments)))
    stacked = method.trained_on_each(questions)
    assert len(fits) == 2  # One for each size.
    for question, *both in zip(questions, alone, stacked, strict=True):
        expected, found = (trained.test(question).statistics for trained in both)
        np.testing.assert_allclose(found, expected, atol=2e-3 * float(expected.abs().max()))


def test_stacked_refits_reach_the_ridge_solution_of_their_own_rows(rng):
    x = rng.normal(size=(60, 4)).astype(np.float32)
    y = (x[:, 0] + rng.normal(size=60) > 0).astype(int)
    data = MergedDataModule(torch.tensor(x), torch.tensor(y), np.arange(2))
    masks = np.stack([np.arange(60) < 20, np.arange(60) >= 20])
    model = fitted(Ridge(0.2, epochs=5, lr=0.02), data, Engine())
    losses = warm_started(model, data, Engine(), 300)(torch.tensor(masks))
    for mask, found in zip(masks, losses, strict=True):
        # Two classes' weights are ±w / 2, which halves the penalty on w.
        exact = LogisticRegression(C=2 / (0.2 * mask.sum())).fit(x[mask], y[mask])
        assert abs(found.numpy() + exact.predict_log_proba(x)[range(60), y]).mean() < 0.02


def test_a_refit_depends_on_its_own_mask_alone(rng):
    data = MergedDataModule(torch.tensor(rng.normal(size=(40, 3))).float())
    refit = warm_started(fitted(VAE((8,), 2, epochs=2), data, Engine()), data, Engine(), 5)
    masks = torch.tensor(rng.random((3, 40)) < [[0.3], [0.5], [0.8]])
    np.testing.assert_allclose(refit(masks)[1:], refit(masks[[2, 1]]).flip(0), rtol=1e-4)


def test_hdiv_with_a_ridge_on_more_columns_than_rows(rng):
    def p_value(flipped, seed):
        x, y = rng.normal(size=(2, 30, 100)), rng.integers(2, size=(2, 30))
        x[0, :, :10] += 2 * y[0, :, None] - 1
        x[1, :, :10] += (2 * y[1, :, None] - 1) * (-1 if flipped else 1)
        method, ridge = {"name": "hdiv", "refit_steps": 10}, {"name": "ridge", "epochs": 5}
        return compare(*zip(x, y, strict=True), method, ridge, permutations=19, seed=seed).p_value

    assert p_value(True, 0) == 0.05
    assert_level([p_value(False, seed) for seed in range(8)])
