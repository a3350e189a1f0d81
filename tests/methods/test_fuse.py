import numpy as np
import pandas as pd
import pytest
from scipy.stats import kstest
from sklearn.linear_model import LogisticRegression
from support import assert_level

from lightning_rdiv import compare


def test_it_sees_the_mean_shift_that_the_risk_gap_misses(rng):
    p, q = rng.normal(size=(300, 1)), rng.normal(3, size=(300, 1))
    fused, plain = compare(p, q), compare(p, q, "rdiv")
    assert fused.reject
    assert not plain.reject
    assert (fused.risk_p, fused.risk_q) == (plain.risk_p, plain.risk_q)


def test_p_values_are_uniform_on_mixed_columns(rng):
    def side(n):
        amount = np.where(rng.random(n) < 0.2, np.nan, rng.lognormal(0, 2, n))
        return pd.DataFrame(
            {"amount": amount, "visits": rng.poisson(1, n), "plan": rng.choice(list("abc"), n)}
        )

    results = [compare(side(15), side(60), permutations=99, seed=seed) for seed in range(60)]
    assert kstest([result.p_value for result in results], "uniform").pvalue > 0.001
    assert_level([result.columns[0]["p_value"] for result in results])


@pytest.mark.parametrize(
    ("change", "view"),
    [
        (lambda x: x[:, 7] + 0.6, "location"),
        (lambda x: x[:, 7] * 1.6, "spread"),
        (lambda x: np.where(x[:, 0] > 0.8, 0, x[:, 7]), "clumps"),
    ],
)
def test_the_changed_column_and_view_are_named(change, view, rng):
    p, q = rng.normal(size=(2, 400, 50))
    q[:, 7] = change(q)
    result = compare(p, q, permutations=99)
    assert [entry["column"] for entry in result.columns if entry["changed"]] == ["7"]
    assert any(view in name for name, p_value in result.views.items() if p_value <= 0.05)


def test_changed_dependence_with_equal_marginals(rng):
    p = rng.lognormal(size=(400, 6))
    q = p.copy()
    q[:200, :2] = np.sort(q[:200, :2], axis=0)
    result = compare(p, q)
    assert result.reject
    assert not any(entry["changed"] for entry in result.columns)


def test_typical_rows_are_the_planted_ones(rng):
    p, q = rng.normal(size=(2, 500, 4))
    q[100:150] += 5
    assert {entry["row"] for entry in compare(p, q).typical_rows["q"]} <= set(range(100, 150))


def test_typical_rows_do_not_follow_the_file_order_when_the_strongest_view_ties(rng):
    p, q = rng.normal(size=(2, 400, 10))
    q[200:, 0] += 1
    p, q = np.c_[p, rng.random(400) < 0.1], np.c_[q, rng.random(400) < 0.5]
    result = compare(p, q, {"name": "rdiv-fuse", "families": ["columns"]})
    rows = [entry["row"] for entry in result.typical_rows["q"]]
    assert q[rows, -1].all()
    assert q[rows, 0].min() > 1


def test_with_labels_the_answer_is_about_the_model(rng):
    def side(weights, unused=0):
        x = rng.normal([0, 0, unused], size=(500, 3))
        return x, x[:, :2] @ weights + rng.logistic(size=500) > 0

    p, turned, moved = side([2, 1]), side([1, 2]), side([2, 1], unused=1)
    assert compare(p, turned, permutations=99).reject
    assert not compare(p[0], turned[0], permutations=99).reject
    assert not compare(p, moved, "rdiv", LogisticRegression()).reject
    assert compare(p[0], moved[0], "mmd-fuse", permutations=99).reject


def test_every_row_counts_when_rows_are_dealt_in_blocks(rng):
    p, q = rng.normal(size=(2, 100_000, 2))
    q[50_000:, 1] += 0.06
    result = compare(p, q, permutations=99)
    assert result.reject
    assert result.columns[0]["column"] == "1"


@pytest.mark.parametrize("offset", [0, 20], ids=["same customers", "other customers"])
def test_groups_restore_the_level(offset, rng):
    def side(first):
        customer = np.repeat(np.arange(20), rng.integers(3, 9, 20))
        return pd.DataFrame(
            {
                "x": rng.normal(size=20)[customer] + 0.3 * rng.normal(size=len(customer)),
                "who": first + customer,
            }
        )

    pairs = [(side(0), side(offset)) for _ in range(30)]
    assert_level(
        [
            compare(*pair, group="who", permutations=39, seed=seed).p_value
            for seed, pair in enumerate(pairs)
        ]
    )
    assert (
        np.mean([compare(*pair, ignore="who", permutations=39).reject for pair in pairs[:10]]) > 0.3
    )
