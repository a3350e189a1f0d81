import numpy as np
import pytest
import torch
from scipy import stats
from support import assert_level

from lightning_rdiv.stats.deals import Deals
from lightning_rdiv.stats.groups import balanced_rows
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


def test_a_tiny_sample_is_dealt_among_few_of_a_huge_ones_rows(rng):
    p_values = []
    for _ in range(60):
        values = np.concatenate([np.sort(rng.exponential(size=n)) for n in (50_000, 150)])
        deals = Deals.draw(sides(50_000, 150), 39, rng)
        p_values.append(p_value(deals.mean_gaps(torch.tensor(values)).abs()))
    assert deals.n_units < 4300
    assert_level(p_values)
    assert 0.35 < np.mean(p_values) < 0.65


def test_batches_hold_every_deal_once(rng):
    deals = Deals.draw(sides(9, 7), 24, rng)
    assert torch.equal(torch.cat([batch.masks() for batch in deals.batches(10)]), deals.masks())


def test_each_deal_is_scaled_by_its_own_sizes(rng):
    groups = np.repeat(np.arange(12), rng.integers(1, 30, 12))
    values = torch.tensor(rng.normal(size=len(groups)))
    deals = Deals.draw(groups >= 6, 19, rng, groups)
    expected = [
        (values[mask].mean() - values[~mask].mean()) / (1 / mask.sum() + 1 / (~mask).sum()).sqrt()
        for mask in deals.masks()
    ]
    scaled = deals.scaled_gaps(deals.centre(deals.pool(values[:, None])))[:, 0]
    assert scaled.tolist() == pytest.approx(torch.stack(expected).tolist(), rel=1e-5)


@pytest.mark.parametrize("seed", range(20))
def test_balanced_groups_trade_places_only_with_their_own_size(seed):
    rng = np.random.default_rng(seed)
    first = np.repeat(np.arange(40), 1 + rng.poisson(rng.uniform(1, 20), 40))
    second = np.repeat(np.arange(30, 60), 1 + rng.poisson(rng.uniform(1, 20), 30))
    groups, in_q = np.concatenate([first, second]), sides(len(first), len(second))
    rows = balanced_rows(groups, in_q, rng)
    assert set(groups[rows]) == set(groups)
    masks = Deals.draw(in_q[rows], 99, rng, groups[rows], by_size=True).masks().numpy()
    assert masks[0].tolist() == in_q[rows].tolist()
    assert len({tuple(np.sort(np.bincount(groups[rows], mask))) for mask in masks}) == 1
    assert masks[:, groups[rows] < 30].any(0).mean() > 0.6


def test_groups_of_like_sizes_keep_most_of_their_rows(rng):
    groups = np.repeat(np.arange(200), rng.integers(5, 30, 200))
    assert len(balanced_rows(groups, groups >= 100, rng)) > 0.9 * len(groups)
