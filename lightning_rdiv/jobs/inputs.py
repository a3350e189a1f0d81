"""The first steps of every job: from what the user passed to shuffled, encoded rows."""

from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from typing import Any

import numpy as np
import pandas as pd
import torch

from lightning_rdiv import config
from lightning_rdiv.data.features import described_by
from lightning_rdiv.data.module import MergedDataModule
from lightning_rdiv.errors import InputError, RowError
from lightning_rdiv.readers.reading import read_sample
from lightning_rdiv.readers.sample import Sample, find_column
from lightning_rdiv.runtime.engine import Engine
from lightning_rdiv.runtime.seeding import derive, seeded, stream
from lightning_rdiv.schema.given import as_given
from lightning_rdiv.schema.merged import Merged
from lightning_rdiv.schema.roles import INPUTS, Role
from lightning_rdiv.settings import DataSettings


def read_samples(sources: Mapping[str, Any], settings: DataSettings) -> list[Sample]:
    """The keys name the samples that are not files."""
    return [
        read_sample(source, name, settings.read, seed=settings.seed)
        for name, source in sources.items()
    ]


def build(
    group: str, spec: str | Mapping[str, Any], default: str, seed: int
) -> tuple[Any, dict[str, Any]]:
    """A component and its resolved config. A user's class may draw its first weights at random."""
    if spec in config.names(group):
        return config.build(group, spec, default)
    with seeded(derive(seed, "construct"), torch.device("cpu")):
        return config.build(group, spec, default)


def shuffled(rows: int, seed: int) -> np.ndarray:
    """The order of the merged rows. The job keeps it, so that a fit has no path to the sides."""
    return stream(seed, "shuffle").permutation(rows)


def encode(
    merged: Merged,
    order: np.ndarray,
    settings: DataSettings,
    engine: Engine,
    classify: bool,
    scale: bool = True,
) -> MergedDataModule:
    data = MergedDataModule.encode(
        merged.take(order), settings.seed, engine.device, classify, scale
    )
    if hasattr(settings.hypothesis, "get_params") and merged.images is None:
        data.cells = _estimator_cells(merged, settings).take(order).reset_index(drop=True)
    return described_by(settings.features, data, engine)


@contextmanager
def rows_named(merged: Merged, order: np.ndarray) -> Iterator[None]:
    """Adds the file and row to an error about one of the shuffled rows."""
    try:
        yield
    except RowError as error:
        raise InputError(f"{error} One is {merged.locate(order[error.row])}.") from error


def _estimator_cells(merged: Merged, settings: DataSettings) -> pd.DataFrame:
    """The columns for a scikit-learn estimator that does its own encoding."""
    wanted = getattr(settings.hypothesis, "feature_names_in_", None)
    names = merged.schema.named(*INPUTS) if wanted is None else list(wanted)
    given = pd.concat(as_given(merged, settings.read), ignore_index=True)
    columns = {}
    for name in names:
        found = find_column(given, name)
        if found is None:
            raise InputError(f"The model needs the column {name!r}, which the data lacks.")
        typed = found in merged.inputs and not getattr(settings, "trained", False)
        if typed and merged.schema[found] == Role.NUMBER and given[found].dtype.kind != "M":
            columns[name] = merged.inputs[found]
        elif typed and given[found].dtype.kind == "O":
            columns[name] = merged.inputs[found].astype(object)
        else:
            columns[name] = given[found]
    return pd.DataFrame(columns)
