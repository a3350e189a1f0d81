import numpy as np
import pytest
import torch

from lightning_rdiv.stats.pvalues import max_t, p_value, rank_p_values, surprise


def test_p_value_is_never_zero_and_counts_ties_within_rounding():
    assert p_value(torch.tensor([9.0, 1, 2, 3])) == 1 / 4
    assert p_value(torch.tensor([0.1 + 0.2, 0.3, 0.3, 0], dtype=torch.float64)) == 3 / 4


def test_nan_is_never_a_small_p_value():
    with pytest.raises(FloatingPointError):
        p_value(torch.tensor([torch.nan, 1, 2]))


def test_rank_p_values_count_larger_values(rng):
    values = torch.tensor(rng.integers(5, size=(3, 40))).double()
    expected = (values[:, None, :] >= values[:, :, None]).double().mean(2)
    torch.testing.assert_close(rank_p_values(values), expected)


def test_max_t_follows_its_definition(rng):
    values = rng.normal(size=(6, 200)) ** 2
    values[:3, 0] += [9, 6, 4]
    expected, running = np.empty(6), 0
    order = np.argsort(-values[:, 0])
    for step, row in enumerate(order):
        running = max(running, np.mean(values[order[step:]].max(0) >= values[row, 0]))
        expected[row] = running
    np.testing.assert_allclose(max_t(torch.tensor(values)), expected)


def test_surprise_treats_all_deals_alike(rng):
    values, order = (
        torch.tensor(rng.exponential(size=(5, 100))).round(decimals=1),
        rng.permutation(100),
    )
    torch.testing.assert_close(surprise(values)[:, order], surprise(values[:, order]))


def test_one_strong_view_among_many_can_reject(rng):
    values = torch.tensor(rng.normal(size=(50, 200)) ** 2)
    values[0, 0] = 60
    assert p_value(surprise(values).logsumexp(0)) == 1 / 200
