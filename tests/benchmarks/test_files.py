import os
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from scipy.stats import norm

from lightning_rdiv import InputError
from lightning_rdiv.benchmarks.files import Files
from lightning_rdiv.runtime.engine import Engine
from lightning_rdiv.stats.sample_size import rows_for_power


@pytest.fixture
def orders(rng):
    table = pd.DataFrame(
        {
            "order_id": np.arange(4000),
            "customer": [f"c{number}" for number in rng.integers(500, size=4000)],
            "price": rng.normal(100, 10, 4000).round(2),
            "items": rng.poisson(9, 4000),
            "region": rng.choice(["north", "south"], 4000, p=[0.7, 0.3]),
        }
    )
    table.to_csv("orders.csv", index=False)
    return table


@pytest.mark.parametrize("null", [False, True])
def test_samples_from_one_file_share_no_row_and_no_group(null, orders, rng):
    source = Files("orders.csv", shift="blank", column="price", group="customer")
    p, q = (sample.table for sample in source.draw(source.usual_sizes()[-1], rng, null))
    assert len(p) == len(q) == 1600
    assert len({*p["order_id"], *q["order_id"]}) == 3200
    assert not set(p["customer"]) & set(q["customer"])
    assert q["price"].isna().all() != null
    with pytest.raises(InputError, match="too few"):
        source.draw(2001, rng, null)


def test_a_planted_mean_has_its_size_and_no_telltale_decimals(orders, rng):
    source = Files("orders.csv", shift="mean", column="Items", strength=0.5, share=0.5)
    q = source.draw(2000, rng)[1].table
    moves = q["items"].to_numpy() - orders["items"].to_numpy()[q["order_id"].astype(int)]
    assert set(moves) == {0, 1, 2}
    assert moves.mean() == pytest.approx(0.25 * orders["items"].std(), rel=0.1)


def test_the_other_shifts(orders, rng):
    def planted(shift, column):
        return Files("orders.csv", shift=shift, column=column).draw(2000, rng)[1].table

    assert planted("spread", "price")["price"].std() == pytest.approx(12, rel=0.05)
    assert set(planted("default", "region")["region"]) == {"north"}
    q = planted("shuffle", "region")
    was = orders["region"].to_numpy()[q["order_id"].astype(int)]
    assert sorted(q["region"]) == sorted(was)
    assert (q["region"] != was).mean() == pytest.approx(2 * 0.7 * 0.3, abs=0.04)


@pytest.mark.parametrize(
    ("keys", "message"),
    [
        ({}, "second file"),
        ({"shift": "mean"}, "go together"),
        ({"shift": "mean", "column": "prize"}, "Did you mean 'price'"),
        ({"shift": "mean", "column": "region"}, "column of numbers"),
        ({"shift": "blank", "column": "order_id"}, "left out"),
        ({"shift": "shuffle", "column": "customer", "group": "customer"}, "names the groups"),
    ],
)
def test_a_shift_that_cannot_be_planted_is_refused(keys, message, orders, rng):
    with pytest.raises(InputError, match=message):
        Files("orders.csv", **keys).draw(10, rng)


def test_a_changed_file_is_read_again(sales):
    before = Files("a.csv", "b.csv").prepare(Engine())
    sales[1][1:].to_csv("b.csv", index=False)
    os.utime("b.csv", (1, 1))
    assert Files("a.csv", "b.csv").prepare(Engine()) != before


def test_a_study_finds_the_rows_that_a_z_test_needs(rdiv, rng):
    pd.DataFrame({"x": rng.normal(size=3000).round(3), "y": "a"}).to_csv(
        "x.csv", sep=";", decimal=",", index=False
    )
    Path("gap.yaml").write_text("_target_: support.MeanGap")
    keys = ["data.p=x.csv", "data.read.decimal=,", "data.shift=mean", "data.column=x"]
    keys += ["data.strength=0.5", "methods=[gap.yaml]", "sizes=[25,100]", "null_tests=1"]
    done = rdiv("run", "files", *keys, "tests=50", "parallel.workers=1")
    exact = 2 * ((norm.ppf(0.975) + norm.ppf(0.8)) / 0.5) ** 2
    assert int(done.out.split("about ")[1].split()[0]) == pytest.approx(exact, rel=0.3)


def test_rows_for_power_against_a_z_test():
    powers = {n: norm.cdf(0.2 * n**0.5 - 1.645) for n in (50, 100, 400)}
    assert rows_for_power(powers, 0.8, 1000) == pytest.approx(((1.645 + 0.8416) / 0.2) ** 2, 1e-3)
    assert rows_for_power(powers, 0.1, 1000) == 0
    assert rows_for_power({**powers, 800: 0.7}, 0.8, 1000) == np.inf
