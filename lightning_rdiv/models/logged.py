"""Predictions that a model has already made, in columns of the data."""

import re
from collections.abc import Sequence
from typing import Any

import numpy as np
import pandas as pd

from lightning_rdiv.errors import InputError, listing
from lightning_rdiv.models.base import Model, Outputs


def logged_model(columns: Sequence[str]) -> Model:
    """One column of anything, a chance for each class, or either beside a column of decisions."""
    return Model(
        f"the model that logged {listing(columns, 3)}",
        _logged_outputs,
        "classification" if len(columns) > 1 else None,
        columns=list(columns),
    )


def table_outputs(returned: Any) -> Outputs:
    """A model may return a table, just like a log."""
    if isinstance(returned, pd.DataFrame):
        return _logged_outputs(returned.rename(columns=str))
    return Outputs.of(returned)


def named_classes(columns: Sequence[str]) -> list[str]:
    """What differs between the names: `cat` and `dog`, from `p_cat` and `p_dog`."""
    words = [re.split(r"(?<=[\W_])", name) for name in columns]
    while all(len(each) > 1 and each[0] == words[0][0] for each in words):
        words = [each[1:] for each in words]
    words = [re.split(r"(?=[\W_])", "".join(each)) for each in words]
    while all(len(each) > 1 and each[-1] == words[0][-1] for each in words):
        words = [each[:-1] for each in words]
    return ["".join(each) for each in words]


def _logged_outputs(table: pd.DataFrame) -> Outputs:
    for name, column in table.items():
        if blank := int(column.isna().sum()):
            raise InputError(
                f"The prediction column {name!r} is blank in {blank:,} of {len(column):,} rows, "
                f"the first at row {column.index[column.isna()][0]}. Leave those rows out."
            )
    if table.shape[1] == 1:
        return Outputs.of(table.iloc[:, 0].to_numpy())
    decided = [name for name, column in table.items() if _holds_decisions(column)]
    numeric = all(dtype.kind in "fiub" for dtype in table.dtypes)
    if len(decided) != 1 or (numeric and _add_to_one(table)):
        if not numeric:
            raise InputError(
                f"The prediction columns {listing(table.columns)} must hold chances, with at most "
                "one column of decisions."
            )
        return Outputs(table.to_numpy(float), names=named_classes(list(table.columns)))
    scores = table.drop(columns=decided)
    names = named_classes(list(scores.columns)) if scores.shape[1] > 1 else None
    return Outputs(scores.to_numpy(float), table[decided[0]].to_numpy(), names)


def _holds_decisions(column: pd.Series) -> bool:
    return column.dtype.kind != "f" or bool((column % 1 == 0).all())


def _add_to_one(table: pd.DataFrame) -> bool:
    return bool(np.allclose(table.to_numpy(float).sum(1), 1, atol=0.02))
