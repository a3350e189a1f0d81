"""Datasets of any size go through a torch model a batch at a time. Only its outputs are kept."""

from collections.abc import Callable
from itertools import islice
from typing import Any

import numpy as np
import pandas as pd
import torch
from torch import Tensor
from torch.utils.data import default_collate

from lightning_rdiv.errors import InputError
from lightning_rdiv.readers.datasets import dataset_items
from lightning_rdiv.readers.sample import LABEL, Sample

STREAM_BATCH = 256


@torch.no_grad()
def streamed(dataset: Any, name: str, apply: Callable[..., Tensor]) -> tuple[Sample, np.ndarray]:
    """`apply` takes a batch's `x`, and its `y` if it has one, and returns a row for each row.

    The sample holds the labels, and each row's largest output in place of its inputs.
    """
    items, values, labels = dataset_items(dataset), [], []
    while rows := list(islice(items, STREAM_BATCH)):
        x, *y = default_collate(rows)
        values.append(apply(x, *y).reshape(len(x), -1).cpu().numpy())
        labels += [np.asarray(_on_host(part)).reshape(len(x)) for part in y]
    if not values:
        raise InputError(f"{name} has no rows.")
    outputs = np.concatenate(values)
    table = pd.DataFrame({"output": outputs.max(1)})
    if labelled := sum(map(len, labels)) == len(table):
        table[LABEL] = np.concatenate(labels)
    return Sample(name, table, target=LABEL if labelled else None, from_array=True), outputs


def _on_host(labels: Any) -> Any:
    return labels.cpu() if isinstance(labels, Tensor) else labels
