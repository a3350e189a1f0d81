"""CIFAR-10's test pictures against corrupted ones, or against CIFAR-10.1's."""

from dataclasses import dataclass

import numpy as np
from numpy.random import Generator
from scipy.ndimage import gaussian_filter

from lightning_rdiv.benchmarks.labelled import cifar10
from lightning_rdiv.benchmarks.source import Pool, PooledSource
from lightning_rdiv.benchmarks.storage import data_dir, missing
from lightning_rdiv.errors import require_choice, require_positive


@dataclass
class CorruptedCIFAR(PooledSource):
    """A `share` of q's pictures is corrupted. A `strength` of 1 is plain to the eye."""

    corruption: str = "noise"
    strength: float = 1.0
    share: float = 0.1

    def __post_init__(self) -> None:
        super().__post_init__()
        require_choice("corruption", self.corruption, ("noise", "blur", "brightness", "contrast"))
        require_positive(strength=self.strength, share=self.share)

    def pools(self) -> tuple[Pool, None]:
        return cifar10(data_dir(), "test")[:1], None

    def alter(self, x: np.ndarray, rng: Generator) -> np.ndarray:
        hit, strength = rng.random(len(x)) < self.share, self.strength
        images = x[hit].astype(np.float32)
        if self.corruption == "noise":
            images += rng.normal(0, 20 * strength, images.shape)
        elif self.corruption == "blur":
            images = gaussian_filter(images, (0, 0, strength, strength))
        elif self.corruption == "brightness":
            images += 60 * strength
        else:
            mean = images.mean((1, 2, 3), keepdims=True)
            images = mean + (images - mean) / (1 + strength)
        x[hit] = images.clip(0, 255).round()
        return x


@dataclass
class CIFAR101(PooledSource):
    """CIFAR-10.1 (Recht et al. 2018)."""

    version: str = "v4"

    def pools(self) -> tuple[Pool, Pool]:
        name = f"cifar10.1/cifar10.1_{self.version}_data.npy"
        if not (data_dir() / name).exists():
            raise missing("CIFAR-10.1", f"{name}, from github.com/modestyachts/CIFAR-10.1,")
        # Against a JPEG copy of CIFAR-10, a test would detect the compression.
        whole = (data_dir() / "cifar-10-batches-py").is_dir()
        original = cifar10(data_dir(), "test_original" if whole else "test_first1000_lossless")
        return original[:1], (np.load(data_dir() / name).transpose(0, 3, 1, 2),)
