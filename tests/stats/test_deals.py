import numpy as np
import pytest
import torch
from scipy import stats
from support import assert_level

from lightning_rdiv.stats.deals import Deals
from lightning_rdiv.stats.pvalues import p_value


def sides(n_p, n_q):
    return np.arange(n_p + n_q) >= n_p


@pytest.mark.parametrize(("n_p", "n_q"), [(7, 7), (5, 40), (40, 5), (5000, 2), (9001, 12345)])
def test_gaps_equal_those_of_the_dealt_rows(n_p, n_q, rng):
    in_q, values = sides(n_p, n_q), torch.tensor(rng.normal(size=n_p + n_q))
    deals = Deals.draw(in_q, 19, rng)
    masks = deals.masks()
    assert masks[0].tolist() == in_q.tolist()
    assert masks.sum(1).tolist() == [n_q] * 20
    expected = torch.stack([values[mask].mean() - values[~mask].mean() for mask in masks])
    torch.testing.assert_close(deals.mean_gaps(values), expected)


def test_every_split_is_equally_likely(rng):
    masks = Deals.draw(sides(3, 2), 5000, rng).masks()[1:]
    counts = masks.unique(dim=0, return_counts=True)[1]
    assert len(counts) == 10
    assert stats.chisquare(counts).pvalue > 0.001


def test_sparse_and_dense_sums_agree(rng):
    deals = Deals.draw(sides(3000, 3000), 2999, rng)
    values = torch.tensor(rng.normal(size=(6000, 3)))
    torch.testing.assert_close(deals.q_sums(deals.pool(values)), deals.masks().double() @ values)


def test_groups_move_whole_and_shared_ones_swap(rng):
    groups = np.array([0, 0, 0, 1, 2, 2, 2, 3, 3, 4])
    masks = Deals.draw(sides(5, 5), 200, rng, groups).masks()
    assert (masks[:, :3] == masks[:, :1]).all()
    assert (masks[:, 4] != masks[:, 5]).all()
    assert (masks[:, 5] == masks[:, 6]).all()
    assert 0.35 < masks[:, 4].float().mean() < 0.65
    assert len(masks.sum(1).unique()) > 1


def test_many_rows_are_dealt_in_blocks_and_the_level_holds_for_sorted_rows(rng):
    p_values = []
    for _ in range(100):
        values = np.concatenate([np.sort(rng.exponential(size=n)) for n in (12_345, 8_001)])
        deals = Deals.draw(sides(12_345, 8_001), 19, rng)
        p_values.append(p_value(deals.mean_gaps(torch.tensor(values)).abs()))
    assert deals.n_units < 6000
    assert_level(p_values)
    assert 0.4 < np.mean(p_values) < 0.65


@pytest.mark.parametrize("ones", range(3, 12))
def test_equal_means_of_discrete_values_give_a_p_value_of_one(ones, rng):
    values = np.concatenate([rng.permutation(np.arange(40) < ones) for _ in range(2)]) * 16.1181
    deals = Deals.draw(np.arange(80) >= 40, 199, rng)
    assert p_value(deals.mean_gaps(torch.tensor(values)).abs()) == 1
