"""Model files. Loading one can run code that it holds, so only a file the user names is loaded."""

import os
from pathlib import Path
from typing import Any

import joblib
import pytorch_lightning as pl
import torch

from lightning_rdiv.errors import InputError, first_line
from lightning_rdiv.importing import import_object

FORMAT = 1
STAMP = "lightning_rdiv"


def stamp(module: pl.LightningModule) -> dict[str, Any]:
    """Lets `load_model` open a checkpoint of this package's without being told its class."""
    return {
        STAMP: {"format": FORMAT, "class": f"{type(module).__module__}.{type(module).__name__}"}
    }


def load_model(file: str | os.PathLike[str], model_class: str | None = None) -> Any:
    """Load a trained model. Do this only with files you trust.

    Reads a pickled scikit-learn estimator (.pkl, .joblib), a whole torch module (.pt, .pth), or a
    Lightning checkpoint (.ckpt). A checkpoint or state dict that this package did not write needs
    `model_class`, as in `my_package.MyModule`.
    """
    path = Path(file).expanduser()
    if not path.is_file():
        raise InputError(f"There is no model file {path}.")
    try:
        if path.suffix.lower() in (".pkl", ".pickle", ".joblib"):
            return joblib.load(path)
        return load_torch(path, model_class)
    except InputError:
        raise
    except Exception as error:  # Unpickling can raise anything.
        raise InputError(
            f"Cannot load the model {path}: {type(error).__name__}: {first_line(error)}"
        ) from error


def load_torch(path: Path, model_class: str | None) -> Any:
    stored = torch.load(path, "cpu", weights_only=False)
    if not isinstance(stored, dict):
        return stored
    ours = stored.get(STAMP, {})
    if ours.get("format", FORMAT) > FORMAT:
        raise InputError(
            f"{path} was written by a later release of lightning-rdiv. Upgrade to open it."
        )
    model_class = model_class or ours.get("class")
    if model_class is None:
        raise InputError(
            f"{path} holds weights but not their class. Add model_class=my_package.MyModule."
        )
    cls = import_object(model_class)
    if "state_dict" in stored and hasattr(cls, "load_from_checkpoint"):
        return cls.load_from_checkpoint(path, map_location="cpu", weights_only=False).eval()
    model = cls()
    model.load_state_dict(stored.get("state_dict", stored))
    return model.eval()
