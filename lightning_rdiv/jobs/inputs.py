"""The first steps of every job: from what the user passed to shuffled, encoded rows."""

from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from typing import Any

import numpy as np
import pandas as pd
import torch

from lightning_rdiv import config
from lightning_rdiv.data.embedding import embed_columns, embeds_whole_rows, with_embedded_rows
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
    add_embeddings(merged, settings, engine)
    data = MergedDataModule.encode(
        merged.take(order), settings.seed, engine.device, classify, scale
    )
    if embeds_whole_rows(settings.features, merged):
        return with_embedded_rows(data, settings, engine)
    as_read = merged.images is None and not merged.embeddings
    if hasattr(settings.hypothesis, "get_params") and as_read:
        data.cells = _estimator_cells(merged, settings).take(order).reset_index(drop=True)
    return data


def add_embeddings(merged: Merged, settings: DataSettings, engine: Engine) -> None:
    """Apply `settings.features`. No fit is involved, so later rows get theirs in the same way."""
    if not merged.embeddings and not embeds_whole_rows(settings.features, merged):
        merged.embeddings = embed_columns(merged, settings, engine)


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
