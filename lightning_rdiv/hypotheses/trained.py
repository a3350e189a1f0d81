"""A torch model that is scored as it is, in memory or over a stream."""

from copy import deepcopy
from itertools import chain, islice
from typing import Any

import numpy as np
import pandas as pd
import torch
from torch import Tensor, nn
from torch.utils.data import Dataset, default_collate

from lightning_rdiv.data.module import MergedDataModule
from lightning_rdiv.errors import InputError, first_line, listing
from lightning_rdiv.hypotheses.base import Hypothesis, Scores, scoring_batch
from lightning_rdiv.hypotheses.predictor import Predictor, labels_of, prediction_losses
from lightning_rdiv.readers.reading import dataset_items
from lightning_rdiv.readers.sample import LABEL, Sample
from lightning_rdiv.runtime.engine import Engine
from lightning_rdiv.runtime.seeding import seeded

STREAM_BATCH = 256


class Wrapped(Predictor):
    """A plain module that maps `x` to logits, probabilities, or one number.

    One number is a logit if the labels are 0 and 1, and else the predicted value. Whole-number
    labels index the outputs. Text labels do in sorted order, or in that of `module.classes`.
    """

    def __init__(self, module: nn.Module, task: str = "auto") -> None:
        super().__init__()
        self.module, self.task = module, task

    def forward(self, x: Tensor) -> Tensor:
        weight = next(chain(self.module.parameters(), [x]))
        try:
            outputs = self.module(x.to(weight.dtype) if x.is_floating_point() else x)
        except (RuntimeError, AssertionError) as error:
            shape = tuple(x.shape[1:])
            raise InputError(
                f"The model failed on rows of shape {shape}: {first_line(error)}"
            ) from error
        outputs = getattr(outputs, "logits", outputs)
        if not isinstance(outputs, Tensor) or outputs.shape[:1] != x.shape[:1]:
            raise InputError("The model must return a tensor with one row for each input row.")
        return outputs.reshape(len(x), -1).float()

    def score(self, data: MergedDataModule, engine: Engine, in_sample: bool) -> Scores:
        outputs = engine.map_rows(
            lambda rows: self(data.inputs(rows)), len(data), scoring_batch(data)
        )
        y = labels_of(data).cpu().numpy()
        return self.judge(outputs, y if data.classes is None else data.classes[y])

    def judge(self, outputs: Tensor, labels: np.ndarray) -> Scores:
        numeric = labels.dtype.kind in "fiub"
        binary = not numeric or bool(np.isin(labels, (0, 1)).all())
        if outputs.shape[1] == 1 and (self.task == "regression" or not binary):
            y = torch.tensor(labels.astype(np.float32), device=outputs.device)
            return Scores(prediction_losses(outputs, y, self.loss), outputs, y)
        in_range = bool(((outputs >= 0) & (outputs <= 1)).all())
        if outputs.shape[1] == 1:
            positive = outputs if in_range else outputs.sigmoid()
            probabilities = torch.cat([1 - positive, positive], 1)
        else:
            normalised = in_range and bool(((outputs.sum(1) - 1).abs() < 1e-3).all())
            probabilities = outputs if normalised else outputs.softmax(1)
        count = probabilities.shape[1]
        classes = getattr(self.module, "classes", None)
        if classes is None or (numeric and isinstance(classes[0], str)):
            classes = np.arange(count) if numeric else np.unique(labels)
        index = pd.Index(classes).get_indexer(labels + 0 if numeric else labels)
        if len(classes) != count or (index < 0).any():
            raise InputError(
                f"The model has {count} classes, which do not match the labels "
                f"{listing(np.unique(labels))}. Number the labels 0 to {count - 1}, "
                "or list them in order in `model.classes`."
            )
        y = torch.as_tensor(index, device=outputs.device)
        return Scores(prediction_losses(probabilities, y, self.loss), probabilities, y)


class Precomputed(Hypothesis):
    """Reads each row's loss from the table that `score_streams` made."""

    def score(self, data: MergedDataModule, engine: Engine, in_sample: bool) -> Scores:
        return Scores(data.x[:, 0])


def score_streams(
    model: Hypothesis, datasets: dict[str, Dataset[Any]], engine: Engine, seed: int
) -> list[Sample]:
    """Reduce Datasets of any size to their rows' losses and labels, a batch at a time."""
    model = deepcopy(model).to(engine.device).eval()
    values: list[Tensor] = []
    labels: list[np.ndarray] = []
    sizes = dict.fromkeys(datasets, 0)
    with seeded(seed, engine.device), torch.no_grad():
        for name, dataset in datasets.items():
            items = dataset_items(dataset)
            while rows := list(islice(items, STREAM_BATCH)):
                x, *y = default_collate(rows)
                x = x.to(engine.device)
                x = x / 255 if x.dtype == torch.uint8 else x.float() if x.is_floating_point() else x
                labels += [np.asarray(part).reshape(len(x)) for part in y]
                batch = (x, y[0].to(engine.device)) if y and isinstance(y[0], Tensor) else x
                values.append(
                    (model(x) if isinstance(model, Wrapped) else model.checked_risk(batch)).cpu()
                )
                sizes[name] += len(x)
            if not sizes[name]:
                raise InputError(f"{name} has no rows.")
    losses = torch.cat(values)
    labelled = sum(map(len, labels)) == len(losses)
    if isinstance(model, Wrapped):
        if not labelled:
            raise InputError("To score a trained model, both Datasets must yield (x, y).")
        losses = model.judge(losses, np.concatenate(labels)).losses
    table = pd.DataFrame(
        {"loss": losses.numpy(), **({LABEL: np.concatenate(labels)} if labelled else {})}
    )
    parts = np.split(np.arange(len(table)), np.cumsum(list(sizes.values()))[:-1])
    return [
        Sample(
            name,
            table.iloc[rows].reset_index(drop=True),
            target=LABEL if labelled else None,
            from_array=True,
        )
        for name, rows in zip(sizes, parts, strict=True)
    ]
