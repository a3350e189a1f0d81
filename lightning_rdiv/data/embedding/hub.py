"""Models that transformers loads. Code that comes with a model is never run."""

import threading
import warnings
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from functools import cached_property
from importlib.util import find_spec
from typing import Any

import torch
from PIL import Image
from torch import Tensor

from lightning_rdiv.data.checkpoints import Checkpoint
from lightning_rdiv.data.embedding.base import Embedder, Source
from lightning_rdiv.errors import InputError, first_line, listing
from lightning_rdiv.runtime.engine import Engine
from lightning_rdiv.runtime.seeding import torch_seeded
from lightning_rdiv.schema.roles import Role

_LOGGING = threading.RLock()  # Its settings belong to the whole process.


def require_installed(package: str, name: str) -> None:
    if find_spec(package) is None:
        raise InputError(
            f"features={name} needs the package {package}: pip install 'lightning-rdiv[hub]'"
        )


class Pretrained(Embedder):
    def __init__(self, checkpoint: Checkpoint, engine: Engine) -> None:
        self.checkpoint, self.engine, self.name = checkpoint, engine, checkpoint.name
        self.has_pooler = True

    def load(self, kind: str, **options: Any) -> Any:
        """What the class `kind` of transformers makes of the checkpoint."""
        import transformers  # Optional, and slow to import.

        with _quiet(self.engine.progress), torch_seeded(0, torch.device("cpu")), self.explained():
            return getattr(transformers, kind).from_pretrained(
                self.name, revision=self.checkpoint.revision, trust_remote_code=False, **options
            )

    @cached_property
    def model(self) -> Any:
        model, report = self.load(
            "AutoModel", dtype=torch.float32, use_kernels=False, output_loading_info=True
        )
        # What the checkpoint lacks is drawn at random, so it must not be used.
        missing = sorted(report["missing_keys"])
        self.has_pooler = not any(key.startswith("pooler.") for key in missing)
        if used := [key for key in missing if not key.startswith(("pooler.", "decoder."))]:
            raise InputError(f"The model {self.name!r} has no weights for {listing(used, 3)}.")
        body = model.get_encoder() if model.config.is_encoder_decoder else model
        return body.to(self.engine.device).eval()

    @contextmanager
    def explained(self) -> Iterator[None]:
        try:
            yield
        except InputError:
            raise
        except Exception as error:  # transformers raises those of many libraries.
            reason = first_line(error)
            if "trust_remote_code" in str(error):
                reason = "it needs code of its own, which is not run. Load it, and pass a function."
            raise InputError(f"Cannot use the model {self.name!r} as features: {reason}") from error


class PictureModel(Pretrained):
    """Each picture goes through the model's own resizing, cropping and scaling."""

    roles, batch_size, reads_originals = (Role.PICTURE,), 16, True

    def fingerprint(self) -> str:
        return self.checkpoint.fingerprint()

    @cached_property
    def processor(self) -> Any:
        return self.load("AutoImageProcessor")

    def __call__(self, source: Source, rows: Sequence[int]) -> Tensor:
        model, processor = self.model, self.processor
        with self.explained():
            # One at a time, as the originals may be large.
            pictures = (Image.fromarray(source.original(row)) for row in rows)
            pixels = [processor(one, return_tensors="pt")["pixel_values"] for one in pictures]
            outputs = model(pixel_values=torch.cat(pixels).to(self.engine.device))
            pooled = outputs.get("pooler_output") if self.has_pooler else None
            if pooled is not None:
                return pooled.flatten(1)
            hidden = outputs.last_hidden_state
            return hidden[:, 0] if hidden.ndim == 3 else hidden.mean((2, 3))


@contextmanager
def _quiet(downloads_shown: bool) -> Iterator[None]:
    from huggingface_hub import utils
    from transformers.utils import logging

    def show(own: bool, downloads: bool) -> None:
        (logging.enable_progress_bar if own else logging.disable_progress_bar)()
        (utils.enable_progress_bars if downloads else utils.disable_progress_bars)()

    with _LOGGING, warnings.catch_warnings():
        warnings.simplefilter("ignore")
        verbosity = logging.get_verbosity()
        own, downloads = logging.is_progress_bar_enabled(), not utils.are_progress_bars_disabled()
        logging.set_verbosity(logging.CRITICAL)
        show(False, downloads and downloads_shown)
        try:
            yield
        finally:
            logging.set_verbosity(verbosity)
            show(own, downloads)
