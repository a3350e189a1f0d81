"""PACS (Li et al. 2017): seven classes of object in four styles."""

from dataclasses import dataclass
from functools import cache
from pathlib import Path

import numpy as np
import pandas as pd
import torch

from lightning_rdiv.benchmarks.source import Pool, PooledSource, digest
from lightning_rdiv.benchmarks.storage import cached_array, data_dir, missing
from lightning_rdiv.data.features import embed
from lightning_rdiv.errors import require_choice
from lightning_rdiv.readers.images import merge_images
from lightning_rdiv.readers.reading import read_sample
from lightning_rdiv.runtime.engine import Engine
from lightning_rdiv.settings import ReadSettings

DOMAINS = ("art_painting", "cartoon", "photo", "sketch")
SIDE = 96


@dataclass
class PACS(PooledSource):
    """One domain against another, with labels, as `resnet18` features or as `pixels`."""

    p: str = "art_painting"
    q: str = "cartoon"
    features: str = "resnet18"

    def __post_init__(self) -> None:
        super().__post_init__()
        require_choice("PACS domain", self.p, DOMAINS)
        require_choice("PACS domain", self.q, DOMAINS)
        require_choice("features", self.features, ("pixels", "resnet18"))

    def prepare(self, engine: Engine) -> str:
        for domain in (self.p, self.q) if self.features == "resnet18" else ():
            _features(
                _pictures(data_dir(), domain)[0], Engine(engine.device, progress=engine.progress)
            )
        return super().prepare(engine)

    def pools(self) -> tuple[Pool, Pool | None]:
        p, q = (_pool(data_dir(), domain, self.features) for domain in (self.p, self.q))
        return p, None if self.p == self.q else q


@cache
def _pool(root: Path, domain: str, features: str) -> Pool:
    images, labels = _pictures(root, domain)
    return (images if features == "pixels" else _features(images, Engine())), labels


def _features(images: np.ndarray, engine: Engine) -> np.ndarray:
    name = f"resnet18-v1-{digest(images)}"
    return cached_array(name, lambda: embed(torch.from_numpy(images), engine).cpu().numpy())


@cache
def _pictures(root: Path, domain: str) -> Pool:
    folder, parquet = root / "pacs" / domain, root / "pacs" / "pacs_96.parquet"
    if not folder.is_dir() and not parquet.exists():
        raise missing("PACS", "pacs/pacs_96.parquet, or the folders pacs/DOMAIN/CLASS/,")
    sample = read_sample(folder if folder.is_dir() else parquet, domain, ReadSettings())
    if not folder.is_dir():
        sample = sample.take(np.flatnonzero(sample.table["domain"] == domain), domain)
    return merge_images([sample], SIDE), pd.factorize(sample.table["label"], sort=True)[0]
