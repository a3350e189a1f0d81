"""A fitted hypothesis and its encoders, as a file of tensors and plain values alone."""

import io
import json
from copy import deepcopy
from dataclasses import dataclass, replace
from functools import cache
from typing import Any

import numpy as np
import pandas as pd
import torch
from pytorch_lightning.utilities import move_data_to_device
from torch import Tensor

from lightning_rdiv.data.encoders.base import Encoder
from lightning_rdiv.data.encoders.labels import LabelEncoder
from lightning_rdiv.data.encoders.table import TableEncoder
from lightning_rdiv.data.module import MergedDataModule
from lightning_rdiv.errors import InputError, first_line, listing
from lightning_rdiv.hypotheses.base import Hypothesis, scoring_batch
from lightning_rdiv.hypotheses.fitting import scored
from lightning_rdiv.hypotheses.loading import STAMP, stamp
from lightning_rdiv.hypotheses.predictor import Predictor
from lightning_rdiv.importing import import_object
from lightning_rdiv.readers.reading import read_sample
from lightning_rdiv.readers.sample import Sample, find_column
from lightning_rdiv.runtime.engine import Engine
from lightning_rdiv.runtime.seeding import seeded
from lightning_rdiv.schema.merged import Merged
from lightning_rdiv.schema.merging import merge
from lightning_rdiv.schema.roles import INPUTS, Role
from lightning_rdiv.settings import DataSettings, ReadSettings

CHECKED_ROWS = 32
CPU = torch.device("cpu")


@dataclass
class SavedHypothesis:
    """A fitted hypothesis, with what turns new rows into the inputs that it was fitted on."""

    hypothesis: Hypothesis
    roles: dict[str, str]  # of the columns that it reads
    target: str | None
    encoder: TableEncoder | None  # `None` for pictures
    label_encoder: LabelEncoder | None
    shape: list[int]  # of one encoded row

    def losses(self, rows: Any, engine: Engine | None = None) -> np.ndarray:
        """Each row's loss. `rows` is anything that `compare` takes as a sample."""
        engine = engine or Engine()
        data = self._encoded(rows, self.target, engine.device)
        return scored(self._on(engine), data, engine, in_sample=False).losses.cpu().numpy()

    def predictions(self, rows: Any, engine: Engine | None = None) -> np.ndarray:
        """The chance of each of `label_encoder.classes`, or the target in its own units."""
        engine = engine or Engine()
        model, data = self._on(engine), self._encoded(rows, None, engine.device)
        if not isinstance(model, Predictor) or self.label_encoder is None:
            raise InputError(f"{type(model).__name__} predicts no labels. Use its losses.")
        outputs = engine.map_rows(
            lambda part: model.predict(data.inputs(part)), len(data), scoring_batch(data)
        )
        return outputs.double().cpu().numpy() + self.label_encoder.centre

    def _on(self, engine: Engine) -> Hypothesis:
        same = self.hypothesis.device == engine.device
        return self.hypothesis if same else deepcopy(self.hypothesis).to(engine.device)

    def _encoded(self, rows: Any, target: str | None, device: torch.device) -> MergedDataModule:
        sample = read_sample(rows, "the data", ReadSettings())
        count = len(sample)
        typed = self._typed(sample.take(np.arange(max(count, 2)) % count, sample.name), target)
        x = typed.images if self.encoder is None else self.encoder.transform(typed)
        if x is None or list(x.shape[1:]) != self.shape:
            raise InputError(f"The saved hypothesis takes pictures of shape {tuple(self.shape)}.")
        data = MergedDataModule(torch.as_tensor(x[:count]), device=device)
        if typed.labels is not None and self.label_encoder is not None:
            data.y = torch.as_tensor(self.label_encoder.transform(typed.labels)[:count]).to(device)
            data.classes = _classes(self.label_encoder)
        return data

    def _typed(self, sample: Sample, target: str | None) -> Merged:
        """The columns that the fit had, under the names and in the roles that they had."""
        roles = self.roles | ({} if target is None else {target: Role.TARGET.value})
        found = {name: find_column(sample.table, name) for name in roles}
        if missing := [name for name, column in found.items() if column is None]:
            raise InputError(f"The saved hypothesis needs the column {listing(missing)}.")
        table = sample.table[list(found.values())].set_axis(list(found), axis=1)
        return merge([replace(sample, table=table, target=None)], DataSettings(schema=roles))


def to_bytes(model: Hypothesis, data: MergedDataModule) -> bytes:
    """`data` is what it was fitted on. Raises unless the file gives the same losses again."""
    assert data.typed is not None
    schema = data.typed.schema
    encoding = {
        "roles": {name: schema[name] for name in schema.named(*INPUTS) if not data.holds_images},
        "target": data.target,
        "table": data.encoder and data.encoder.state(),
        "labels": data.label_encoder and data.label_encoder.state(),
        "shape": list(data.x.shape[1:]),
    }
    ours = _attributes_of_every_hypothesis()
    stored = {
        **stamp(model),
        "arguments": model.constructor_arguments,
        "attributes": {k: v for k, v in vars(model).items() if k not in ours and is_plain(v)},
        "state_dict": model.state_dict(),
        "encoding": json.dumps(encoding, default=str),
    }
    try:
        return _checked(stored, model, data.subset(slice(CHECKED_ROWS)))
    except Exception as error:  # The user's class can raise anything.
        raise InputError(
            f"{type(model).__name__} cannot be saved: {first_line(error).rstrip('.')}. Its "
            "arguments must be plain values, and all that it learns tensors or plain values."
        ) from error


def _checked(stored: dict[str, Any], model: Hypothesis, data: MergedDataModule) -> bytes:
    if not is_plain(model.constructor_arguments):
        raise ValueError("it was given an object")
    file = io.BytesIO()
    torch.save(move_data_to_device(stored, CPU), file)
    read = torch.load(io.BytesIO(file.getvalue()), CPU, weights_only=True)
    twin, engine = restored(read, type(model)).hypothesis.to(data.device), Engine(data.device)
    before, after = (scored(each, data, engine, False).losses for each in (model, twin))
    if not torch.allclose(before, after, rtol=1e-4, atol=1e-6):
        raise ValueError("loaded again, it gives other losses")
    return file.getvalue()


def restored(stored: dict[str, Any], cls: Any = None) -> SavedHypothesis:
    """From what `torch.load` read of such a file."""
    cls = cls or import_object(stored[STAMP]["class"])
    if not (isinstance(cls, type) and issubclass(cls, Hypothesis)):
        raise InputError(f"{cls} is not a Hypothesis.")
    encoding = json.loads(stored["encoding"])
    encoder = encoding["table"] and TableEncoder.from_state(encoding["table"])
    labels = encoding["labels"] and Encoder.from_state(encoding["labels"])
    args, kwargs = stored["arguments"]
    with seeded(0, CPU):
        model = cls(*args, **kwargs)
        model.build(_stand_in_rows(encoding["shape"], encoder, labels))
    model.load_state_dict(stored["state_dict"])
    vars(model).update(stored["attributes"])
    roles, target, shape = encoding["roles"], encoding["target"], encoding["shape"]
    return SavedHypothesis(model.eval(), roles, target, encoder, labels, shape)


def is_plain(value: Any) -> bool:
    if type(value) in (list, tuple):
        return all(map(is_plain, value))
    if type(value) is dict:
        return is_plain(list(value.items()))
    return value is None or type(value) in (bool, int, float, str, Tensor)


def _stand_in_rows(
    shape: list[int], encoder: TableEncoder | None, labels: LabelEncoder | None
) -> MergedDataModule:
    """Rows of the right shape, from which `build` makes the layers that the state then fills."""
    layout = None if encoder is None else encoder.layout
    data = MergedDataModule(torch.rand(CHECKED_ROWS, *shape), layout=layout)
    if labels is not None:
        data.classes, numbers = _classes(labels), torch.arange(CHECKED_ROWS)
        data.y = numbers.float() if data.classes is None else numbers % len(data.classes)
    return data


def _classes(labels: LabelEncoder) -> np.ndarray | None:
    return None if labels.classes is None else pd.Index(labels.classes).to_numpy()


@cache
def _attributes_of_every_hypothesis() -> set[str]:
    return set(vars(Hypothesis())) - {"epochs", "batch_size", "lr"}
