import numpy as np
import pandas as pd
import pytest
from sklearn.preprocessing import StandardScaler
from support import merged

from lightning_rdiv import InputError
from lightning_rdiv.data.encoders.categories import CategoryEncoder
from lightning_rdiv.data.encoders.numbers import NumberEncoder
from lightning_rdiv.data.encoders.table import TableEncoder


def test_numbers_are_scaled_as_scikit_learn_does_and_centred_on_the_median(rng):
    values = rng.normal([1e9, 0, -5], [1, 1e-9, 30], size=(501, 3))
    expected = StandardScaler().fit_transform(values)
    encoded = NumberEncoder().fit(values).transform(values)
    assert encoded == pytest.approx(expected - np.median(expected, axis=0), abs=1e-5)


def test_wild_values_keep_their_order_and_leave_the_rest_distinct(rng):
    values = np.sort(np.append(rng.normal(size=100), [1e20, 1e300, -1e300]))[:, None]
    assert (np.diff(NumberEncoder().fit(values).transform(values)[:, 0]) > 0).all()


def test_rare_categories_stay_apart():
    values = pd.Categorical([f"code {i}" for i in range(400)])
    encoded = CategoryEncoder().fit(values).transform(values)
    assert encoded.shape[1] < 100
    assert len(np.unique(encoded, axis=0)) > 380


def test_saved_encoders_transform_later_rows_alike(rng):
    table = pd.DataFrame(
        {
            "x": np.where(rng.random(80) < 0.2, np.nan, rng.normal(size=80)),
            "kind": rng.choice(["a", "b", None], 80),
            "vector": list(rng.normal(size=(80, 3))),
        }
    )
    rows, later = merged(table), merged(table[70:].reset_index(drop=True))
    encoder = TableEncoder().fit(rows)
    encoder.save("encoders.json")
    assert TableEncoder.load("encoders.json").transform(later) == pytest.approx(
        encoder.transform(rows)[70:], abs=1e-6
    )
    with pytest.raises(InputError, match="lack the column 'kind'"):
        encoder.transform(merged(table.drop(columns="kind")))
