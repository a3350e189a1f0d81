"""Torch modules, which map `x` to logits, chances or one number."""

from collections.abc import Callable
from copy import deepcopy
from itertools import chain

import numpy as np
import pandas as pd
import torch
from torch import Tensor, nn

from lightning_rdiv.errors import InputError, first_line
from lightning_rdiv.models.base import Inputs, Model, Outputs
from lightning_rdiv.runtime.engine import Engine

BATCH_NUMBERS, BATCH_ROWS = 2**20, (256, 4096)


def network_model(module: nn.Module, engine: Engine) -> Model:
    """Whole-number labels index the outputs. Text does in sorted order, or that of `classes`."""
    forward = batch_outputs(module, engine)

    def predict(inputs: Inputs) -> Outputs:
        x = inputs if inputs.ndim > 2 else _numbers(pd.DataFrame(inputs))
        size = int(np.clip(BATCH_NUMBERS // x[0].size, *BATCH_ROWS))
        outputs = engine.map_rows(lambda rows: forward(torch.tensor(x[rows])), len(x), size)
        return Outputs.of(outputs)

    classes = getattr(module, "classes", None)
    return Model(
        f"your {type(module).__name__}",
        predict,
        classes=None if classes is None else np.asarray(classes).tolist(),
        logits=True,
    )


def batch_outputs(module: nn.Module, engine: Engine) -> Callable[[Tensor], Tensor]:
    """A function from a batch to `(rows, k)` outputs. It works on a copy of the module."""
    module = deepcopy(module).to(engine.device).eval()

    def forward(x: Tensor) -> Tensor:
        x = x.to(engine.device)
        x = x / 255 if x.dtype == torch.uint8 else x
        weight = next(chain(module.parameters(), [torch.empty(0)]))
        try:
            outputs = module(x.to(weight.dtype) if x.is_floating_point() else x)
        except (RuntimeError, AssertionError) as error:
            raise InputError(
                f"The model failed on rows of shape {tuple(x.shape[1:])}: {first_line(error)}"
            ) from error
        outputs = getattr(outputs, "logits", outputs)
        if not isinstance(outputs, Tensor) or outputs.shape[:1] != x.shape[:1]:
            raise InputError("The model must return a tensor with one row for each input row.")
        return outputs.reshape(len(x), -1).double()

    return forward


def _numbers(table: pd.DataFrame) -> np.ndarray:
    columns = []
    for name, column in table.items():
        try:
            vectors = isinstance(column.iloc[0], list | np.ndarray)
            columns.append(np.array(column.to_list(), float) if vectors else column.astype(float))
        except (TypeError, ValueError) as error:
            raise InputError(
                f"A trained torch model takes numbers, and {name!r} holds text. Leave it out with "
                "--ignore, or pass a function that encodes the table and calls the module."
            ) from error
    return np.column_stack(columns)
