import json

import numpy as np
import pandas as pd
import pytest

from lightning_rdiv.stats.cells import Cells
from lightning_rdiv.stats.conditions import Condition, number_text, select


def shop(rng, n, plans="abc"):
    return pd.DataFrame(
        {
            "price": np.where(rng.random(n) < 0.2, np.nan, rng.lognormal(7, 1, n)),
            "visits": rng.poisson(2, n).astype(float),
            "plan": pd.Categorical(rng.choice([*plans, None], n)),
            "constant": 1.0,
        }
    )


def by_pandas(table, condition):
    column, value = table[condition.column], condition.value
    if condition.relation == "missing":
        return column.isna()
    return {"is": column.eq, "over": column.gt, "at most": column.le}[condition.relation](value)


def test_stored_cells_count_a_later_table_as_pandas_does(rng):
    fitted = Cells.fit(shop(rng, 900), depth=3, limit=40)
    cells = Cells.from_state(json.loads(json.dumps(fitted.state())))
    later = shop(rng, 333, plans="zcb")
    expected = np.array(
        [np.all([by_pandas(later, part) for part in cells[i]], 0) for i in range(len(cells))]
    )
    assert set(cells.depths) == {1, 2, 3}
    np.testing.assert_array_equal(cells.masks(later), expected)
    np.testing.assert_array_equal(cells.counts(later), expected.sum(1))
    np.testing.assert_array_equal(select(later, cells[len(cells) - 1]), expected[-1])


def test_cells_have_enough_rows_and_no_column_twice(rng):
    table = shop(rng, 900)
    cells = Cells.fit(table, depth=3, min_rows=20)
    assert cells.counts(table).min() >= 20
    assert [len({part.column for part in cells[i]}) for i in range(len(cells))] == [*cells.depths]
    np.testing.assert_allclose(np.bincount(cells.depths, cells.weights)[1:], 1)


@pytest.mark.parametrize("columns", [[], ["constant"]])
def test_a_table_with_nothing_to_cut_has_no_cells(columns, rng):
    table = shop(rng, 50)[columns]
    cells = Cells.from_state(Cells.fit(table).state())
    assert len(cells) == len(cells.counts(table)) == 0


def test_cuts_are_round_numbers():
    cells = Cells.fit(pd.DataFrame({"distance": np.linspace(3.3, 2811.7, 1000)}), cuts=1)
    assert {cells.text(0), cells.text(1)} == {"distance is at most 1,400", "distance is over 1,400"}


def test_wording():
    assert str(Condition("carrier", "is", "UA")) == "carrier is UA"
    assert str(Condition("delay", "missing")) == "delay is missing"
    values = [0.012345, 999.7, 123456.7, -0.0, 1e300]
    assert [*map(number_text, values)] == ["0.0123", "1,000", "123,457", "0", "1e+300"]
