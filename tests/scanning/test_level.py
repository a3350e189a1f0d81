"""False alarms of the counts alone, at a level that is high enough to show an excess."""

import numpy as np
import pandas as pd
from scanning.orders import orders
from support import assert_level, merged

from lightning_rdiv.counts.segments import CodedRows, SegmentGrid
from lightning_rdiv.readers.shards import Shards
from lightning_rdiv.scanning import every_row
from lightning_rdiv.scanning.every_row import scan_every_row
from lightning_rdiv.scanning.search import CellSearch
from lightning_rdiv.scanning.subsampling import subsample
from lightning_rdiv.scanning.workers import Workers
from lightning_rdiv.settings import CompareSettings


def test_any_deal_of_dependent_columns_and_uneven_shops(rng):
    shops = rng.zipf(1.3, 6000).clip(0, 80).astype(np.uint64)
    table = pd.DataFrame({"x": rng.normal(shops % 5), "rare": 1.0 * (rng.random(6000) < 0.01)})
    grid = SegmentGrid.fit(table, {"shop": shops}, 6000)
    codes = np.array([own.codes(own.values(table[own.column])) for own in grid.bins], np.uint8)

    def p_value():
        sides = grid.no_counts(), grid.no_counts()
        for rows, counts in zip(np.split(rng.permutation(6000), [5000]), sides, strict=True):
            grid.count(CodedRows(codes[:, rows], {"shop": pd.factorize(shops[rows])}), counts)
        search = CellSearch(grid, *sides, grid.columns)
        leads = [*search.whole_columns().values(), *search.in_runs(), *search.in_values(["shop"])]
        return min(lead.p_value for lead in leads)

    assert_level([p_value() for _ in range(100)], 0.1)


def counted_p_value(p, q, group=None):
    settings = CompareSettings(group=group)
    both = [Shards.of(table, name, settings.read) for table, name in ((p, "p"), (q, "q"))]
    held = subsample(both, 300, group, 0, Workers())
    rows = merged(*(sample.table for sample in held.samples), group=group)
    return scan_every_row(both, held, rows, None, settings, 0.1, Workers()).p_value


def test_bins_are_cut_from_rows_that_were_drawn_at_one_rate(rng):
    """Else the commonest categories would be those that are common in the smaller sample."""
    options = CompareSettings().read
    both = [Shards.of(orders(rng, rows), "t", options) for rows in (6000, 300)]
    pooled = subsample(both, 300, None, 0, Workers()).pooled
    assert pooled[:300].all()
    assert 3 <= pooled[300:].sum() <= 30  # A twentieth is 15.


def test_sorted_tables(rng):
    pairs = ((orders(rng, 3000, 30), orders(rng, 2000, 30)) for _ in range(8))
    p_values = [counted_p_value(p.sort_values("price"), q.sort_values("shop")) for p, q in pairs]
    assert_level(p_values, 0.1)


def test_groups_whose_rows_are_alike(rng, monkeypatch):
    monkeypatch.setattr(every_row, "DEALS", 199)

    def visits(first):
        table = orders(rng, 400, 20).assign(visit=first + np.arange(400))
        return table.loc[table.index.repeat(rng.integers(1, 20, 400))]

    pairs = [(visits(0), visits(400)) for _ in range(10)]
    assert_level([counted_p_value(p, q, "visit") for p, q in pairs], 0.1)
    assert counted_p_value(*(table.drop(columns="visit") for table in pairs[0])) < 1e-6
