from dataclasses import dataclass
from pathlib import Path

import numpy as np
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


@pytest.mark.parametrize("name", sorted(set(config.names("data")) - {"cifar10-1"}))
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


def test_the_gan_learns_the_brightness():
    dark = np.zeros((64, 1, 32, 32), np.uint8)
    assert (
        dcgan.generate_like(dark, 8, 15, Engine()).mean()
        < dcgan.generate_like(dark + 255, 8, 15, Engine()).mean()
    )


def test_cached_arrays_are_made_once():
    assert (
        cached_array("x", lambda: np.ones(2)).tolist() == cached_array("x", None).tolist() == [1, 1]
    )


def test_cifar10n_in_its_original_format(monkeypatch):
    monkeypatch.setenv("RDIV_DATA_DIR", ".")
    Path("cifar10").mkdir()
    torch.save({"worse_label": np.array([3, 1])}, "cifar10/CIFAR-10_human.pt")
    assert labelled.cifar10n_labels("worse_label").tolist() == [3, 1]
