from dataclasses import dataclass
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
import torch

from lightning_rdiv import InputError, config
from lightning_rdiv.benchmarks import dcgan, labelled
from lightning_rdiv.benchmarks.source import PooledSource
from lightning_rdiv.benchmarks.storage import cached_array
from lightning_rdiv.benchmarks.synthetic import HDGM, Blob
from lightning_rdiv.runtime.engine import Engine


def test_blob_covariances(rng):
    for x, expected in zip(Blob().draw(90_000, rng), (0, -0.02), strict=True):
        first_mode = x[(np.abs(x) < 0.5).all(1)]
        np.testing.assert_allclose(
            np.cov(first_mode.T), [[0.03, expected], [expected, 0.03]], atol=2.5e-3
        )


def test_hdgm_has_the_same_covariance_on_both_sides(rng):
    for x in HDGM(3).draw(100_000, rng):
        np.testing.assert_allclose(np.cov(x.T), np.eye(3) + 0.0625, atol=0.02)


@dataclass
class Numbers(PooledSource):
    two_pools: bool = True

    def pools(self):
        return (np.arange(40),), (np.arange(40, 80),) if self.two_pools else None


@pytest.mark.parametrize("two_pools", [True, False])
@pytest.mark.parametrize("null", [True, False])
def test_no_row_is_drawn_twice(two_pools, null, rng):
    training, rest = Numbers(two_pools).reserve(10, rng)
    assert len(set(np.concatenate([*training, *rest.draw(10, rng, null)]))) == 40
    with pytest.raises(InputError, match="smaller sizes"):
        rest.draw(31, rng, null)


@pytest.mark.parametrize("name", ["higgs", "pacs", "cifar10-1"])
def test_missing_data_says_what_to_put_where(name, monkeypatch):
    monkeypatch.setenv("RDIV_DATA_DIR", "empty")
    with pytest.raises(InputError, match=r"empty\. Put .* there"):
        config.build("data", name)[0].prepare(Engine())


@pytest.mark.parametrize("name", sorted(set(config.names("data")) - {"cifar10-1", "files"}))
def test_every_source_draws(name, real_data, rng, monkeypatch):
    monkeypatch.setattr("lightning_rdiv.benchmarks.mnist.GENERATED", 20)
    cheap = {
        "mnist": {"gan_epochs": 1, "gan_rows": 64},
        "pacs": {"features": "pixels", "p": "photo", "q": "photo"},
    }
    source = config.build("data", {"name": name, **cheap.get(name, {})})[0]
    assert len(source.prepare(Engine())) == 16
    p, q = (side[0] if isinstance(side, tuple) else side for side in source.draw(10, rng))
    assert p.shape == q.shape
    assert len(p) == 10


def test_the_gan_leaves_black_what_is_always_black(rng):
    real = np.zeros((64, 1, 32, 32), np.uint8)
    real[..., 8:24, 8:24] = rng.integers(100, 200, (64, 1, 1, 1))
    fake = dcgan.generate_like(real, 50, 3, Engine(), width=8)
    assert not fake[real[:50] == 0].any()
    assert 100 < fake[real[:50] > 0].mean() < 200


def test_cached_arrays_are_made_once():
    assert (
        cached_array("x", lambda: np.ones(2)).tolist() == cached_array("x", None).tolist() == [1, 1]
    )


def test_cifar10n_in_its_original_format_and_only_in_the_order_of_the_pictures(monkeypatch):
    monkeypatch.setenv("RDIV_DATA_DIR", ".")
    Path("cifar10").mkdir()
    labels = {"clean_label": np.array([3, 2]), "worse_label": np.array([3, 1])}
    torch.save(labels, "cifar10/CIFAR-10_human.pt")
    pd.DataFrame({"label": [3, 2]}).to_parquet("cifar10/train.parquet")
    assert labelled.cifar10n_labels("worse_label").tolist() == [3, 1]
    pd.DataFrame({"label": [2, 3]}).to_parquet("cifar10/train.parquet")
    with pytest.raises(InputError, match="not in one order"):
        labelled.cifar10n_labels("worse_label")
