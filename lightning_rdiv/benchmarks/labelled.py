"""Labelled pictures, as uint8 `(N, C, H, W)` and class indices."""

import sys
from contextlib import redirect_stdout
from functools import cache
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
import torch

from lightning_rdiv.benchmarks.storage import data_dir, missing
from lightning_rdiv.errors import InputError, require_choice
from lightning_rdiv.readers.images import merge_images
from lightning_rdiv.readers.reading import read_sample
from lightning_rdiv.settings import ReadSettings

Labelled = tuple[np.ndarray, np.ndarray]
HUMAN_LABELS = ("aggre_label", "worse_label", "random_label1", "random_label2", "random_label3")


def labelled_images(name: str, train: bool, rows: int | None = None) -> Labelled:
    require_choice("data set", name, ("cifar10", "mnist", "digits"))
    if name == "cifar10":
        return cifar10(data_dir(), "train" if train else "test", rows)
    x, y = mnist(data_dir(), train) if name == "mnist" else _digits(train)
    return x[:rows], y[:rows]


@cache
def mnist(root: Path, train: bool) -> Labelled:
    dataset = _torchvision("MNIST", root, train, "the four IDX files in MNIST/raw/")
    return dataset.data.numpy()[:, None], dataset.targets.numpy()


@cache
def cifar10(root: Path, part: str, rows: int | None = None) -> Labelled:
    """`part` names a Parquet file. Without it, the original archive is used, checksummed."""
    parquet = root / "cifar10" / f"{part}.parquet"
    if parquet.exists():
        sample = read_sample(parquet, part, ReadSettings())
        sample = sample.take(np.arange(len(sample))[:rows], sample.name)
        return merge_images([sample], None), sample.table["label"].to_numpy(copy=True)
    layouts = f"cifar10/{part}.parquet or cifar-10-batches-py/"
    dataset = _torchvision("CIFAR10", root, part.startswith("train"), layouts)
    return dataset.data.transpose(0, 3, 1, 2)[:rows], np.array(dataset.targets)[:rows]


def cifar10n_labels(column: str) -> np.ndarray:
    """The labels that the annotators of Wei et al. (2022) gave CIFAR-10's training rows."""
    labels, true = _cifar10n(), _cifar10_labels()
    if not np.array_equal(labels["clean_label"], true):
        raise InputError(
            f"CIFAR-10N's clean_label differs from the labels of CIFAR-10 in {data_dir()}, so "
            "their rows are not in one order. Both need the order of CIFAR-10's Python version."
        )
    return np.array(labels[column], np.int64)


def _cifar10_labels() -> np.ndarray:
    parquet = data_dir() / "cifar10" / "train.parquet"
    if parquet.exists():  # With no picture decoded.
        return pd.read_parquet(parquet, columns=["label"])["label"].to_numpy()
    return cifar10(data_dir(), "train")[1]


def _cifar10n() -> Any:
    table, original = (
        data_dir() / "cifar10" / name for name in ("cifar10n_labels.csv", "CIFAR-10_human.pt")
    )
    if table.exists():
        return pd.read_csv(table)
    if not original.exists():
        raise missing("CIFAR-10N", "cifar10/cifar10n_labels.csv or cifar10/CIFAR-10_human.pt")
    # The original is a pickle of NumPy arrays, so nothing but arrays is let through.
    rebuild = np.empty(0).__reduce__()[0]
    arrays: list[Any] = [
        rebuild,
        (rebuild, "numpy.core.multiarray._reconstruct"),
        np.ndarray,
        np.dtype,
    ]
    with torch.serialization.safe_globals([*arrays, np.dtypes.Int64DType, np.dtypes.Int32DType]):
        return torch.load(original, weights_only=True)


def _digits(train: bool) -> Labelled:
    from sklearn.datasets import load_digits

    digits = load_digits()
    rows = (np.arange(len(digits.target)) % 4 > 0) == train
    return (digits.images[rows, None] * 255 / 16).astype(np.uint8), digits.target[rows]


def _torchvision(name: str, root: Path, train: bool, layouts: str) -> Any:
    from torchvision import datasets  # Slow to import.

    try:
        with redirect_stdout(sys.stderr):
            return getattr(datasets, name)(root, train=train, download=True)
    except (OSError, RuntimeError) as error:
        raise missing(f"{name} could not be downloaded, and", layouts) from error
