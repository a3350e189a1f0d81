import numpy as np
import pytest
import torch
from sklearn.datasets import load_digits
from sklearn.linear_model import LogisticRegression

from lightning_rdiv import audit_labels, compare, config

pytestmark = pytest.mark.skipif(not torch.cuda.is_available(), reason="needs a GPU")


@pytest.mark.parametrize("method", config.names("method"))
def test_every_method_rejects_a_plain_shift(method, rng):
    assert compare(
        rng.normal(size=(200, 3)), rng.normal(2, 3, (200, 3)), method, device="cuda"
    ).reject


@pytest.mark.parametrize("rows", [300, 30_000])
def test_the_default_test_agrees_with_the_cpu(rows, rng):
    p, q = rng.normal(size=(2, rows, 5))
    on_cpu, on_gpu = (compare(p, q, device=device) for device in ("cpu", "cuda"))
    assert on_gpu.p_value == pytest.approx(on_cpu.p_value, abs=0.05)


@pytest.mark.parametrize("hypothesis", [*config.names("hypothesis"), LogisticRegression()], ids=str)
def test_every_hypothesis_notices_wrong_labels(hypothesis):
    digits = load_digits()
    x, y = digits.images / 16, digits.target
    wrong = np.where(np.arange(len(y)) % 6 == 1, (y + 1) % 10, y)
    assert compare(
        (x[::2], y[::2]), (x[1::2] ** 2, wrong[1::2]), hypothesis=hypothesis, device="cuda"
    ).reject


def test_an_audit_of_pictures():
    digits = load_digits()
    x, y = np.tile(digits.images, (2, 1, 1)), np.tile(digits.target, 2)
    wrong = np.arange(len(y)) % 10 == 0
    assert (
        audit_labels(x, np.where(wrong, (y + 1) % 10, y), device="cuda").suspect[wrong].mean() > 0.7
    )
