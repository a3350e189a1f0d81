"""`retrain` with users' own models, against plain training and cleanlab's CleanLearning.

Every model is scored on the true labels of test rows. Times are CPU seconds.
"""

import time
import warnings
from collections.abc import Callable, Iterator
from functools import partial
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

import numpy as np
import pandas as pd
import torch
from cleanlab.classification import CleanLearning
from lightgbm import LGBMClassifier, LGBMRegressor
from PIL import Image
from sklearn.base import clone
from sklearn.datasets import load_digits
from sklearn.ensemble import RandomForestClassifier
from sklearn.feature_extraction.text import TfidfVectorizer
from sklearn.linear_model import LogisticRegression
from sklearn.metrics import log_loss, mean_absolute_error
from sklearn.model_selection import train_test_split
from sklearn.pipeline import make_pipeline
from torch import nn

from benchmarks.audit import bike_rentals, flights, hotels, swapped
from lightning_rdiv import load_model, retrain
from lightning_rdiv.benchmarks.labelled import labelled_images
from lightning_rdiv.benchmarks.storage import data_dir
from lightning_rdiv.experiments.kinds import make_study
from lightning_rdiv.experiments.noisy import NoisyStudy
from lightning_rdiv.noisy.flips import flip_labels
from lightning_rdiv.runtime.engine import Engine

Row = dict[str, Any]
Problem = tuple[Any, Any, Any, np.ndarray, np.ndarray]  # model, x, test x, labels, test labels
RATE = 0.3
PICTURES = 3000

# The nearest to each rival's published setting that takes a few minutes on one core.
CO_TEACHING: Row = {
    "dataset": "mnist",
    "rows": 10_000,
    "recipes": ["co-teaching"],
    "training": {
        "width": 16,
        "epochs": 20,
        "optimizer": "adamw",
        "lr": 1e-3,
        "weight_decay": 0,
    },
}
ELR: Row = {
    "rows": 10_000,
    "recipes": ["elr"],
    "training": {"width": 16, "epochs": 30, "batch_size": 64, "lr": 0.02, "weight_decay": 1e-3},
}
# These accuracies are from the read-me of bhanML/Co-teaching, and Table 1 of the ELR paper.
PUBLISHED = (
    (CO_TEACHING, "symmetric", 0.2, 0.9771),
    (CO_TEACHING, "symmetric", 0.5, 0.9168),
    (CO_TEACHING, "pair", 0.45, 0.8758),
    (ELR, "symmetric", 0.4, 0.8915),
)


def split(model: Any, x: Any, y: np.ndarray) -> Problem:
    return model, *train_test_split(x, y, test_size=1 / 3, random_state=0)


def intents() -> Problem:
    train, test = (
        pd.read_csv(data_dir() / f"text/banking77_{part}.csv") for part in ("train", "test")
    )
    place = pd.Index(sorted(set(train["category"]))).get_indexer
    model = make_pipeline(TfidfVectorizer(sublinear_tf=True), LogisticRegression(C=20))
    texts = (table["text"].to_numpy(object) for table in (train, test))
    return model, next(texts), next(texts), place(train["category"]), place(test["category"])


def digits() -> Problem:
    return split(LGBMClassifier(n_jobs=1, verbose=-1), *load_digits(return_X_y=True))


def bookings() -> Problem:
    x, y = hotels(9000)
    forest = RandomForestClassifier(random_state=0)
    return split(forest, pd.get_dummies(x, dtype=float).to_numpy(), y)


PROBLEMS = {
    "banking77, TF-IDF pipeline": intents,
    "digits, LightGBM": digits,
    "hotel bookings, random forest": bookings,
}


def timed(work: Callable[[], Any]) -> tuple[Any, float]:
    start = time.process_time()
    return work(), time.process_time() - start


def estimators(options: Row) -> Iterator[Row]:
    warnings.simplefilter("ignore")
    for name, problem in PROBLEMS.items():
        model, x, test_x, true, test_y = problem()
        accuracy = {"true labels": clone(model).fit(x, true).score(test_x, test_y)}
        for noise in ("none", "symmetric", "pair")[: 2 if true.max() == 1 else 3]:
            rng = np.random.default_rng(options.get("seed", 0))
            given = true if noise == "none" else flip_labels(true, noise, RATE, rng)
            done, ours = timed(partial(retrain, x, given, model))
            peer = CleanLearning(clone(model), seed=0, find_label_issues_kwargs={"n_jobs": 1})
            peers = timed(partial(peer.fit, x, given))[1]
            fitted = {"plain": clone(model).fit(x, given), "retrain": done.model, "cleanlab": peer}
            accuracy |= {
                key: np.mean(each.predict(test_x) == test_y) for key, each in fitted.items()
            }
            yield {"problem": name, "flips": noise, **accuracy, "s": ours, "cleanlab's s": peers}


def network() -> nn.Module:
    return nn.Sequential(
        nn.Conv2d(1, 16, 5, stride=2),
        nn.ReLU(),
        nn.MaxPool2d(2),
        nn.Flatten(),
        nn.Linear(16 * 6 * 6, 128),
        nn.ReLU(),
        nn.Linear(128, 10),
    )


def as_given(first: Any) -> tuple[np.ndarray, np.ndarray]:
    """A recipe that changes nothing, so that plain training has the same epochs and optimizer."""
    return first.labels, np.ones(len(first.labels))


def pictures(options: Row) -> Iterator[Row]:
    """MNIST digits as PNG files, some of them in the wrong subfolder."""
    x, true = labelled_images("mnist", True, PICTURES)
    test_x, test_y = labelled_images("mnist", False)
    given = flip_labels(true, "symmetric", RATE, np.random.default_rng(options.get("seed", 0)))
    runs: dict[str, tuple[np.ndarray, Any]] = {
        "true labels": (true, as_given),
        "plain": (given, as_given),
        "retrain": (given, "estimated"),
    }
    for name, (labels, recipe) in runs.items():
        with TemporaryDirectory() as folder:
            for row, label in enumerate(labels):
                Path(folder, str(label)).mkdir(exist_ok=True)
                Image.fromarray(x[row, 0]).save(Path(folder, str(label), f"{row}.png"))
            done, seconds = timed(partial(retrain, folder, model=network, recipe=recipe))
        predicted = done.model(torch.tensor(test_x) / 255).argmax(1).numpy()
        accuracy = np.mean(predicted == test_y)
        yield {"trained on": name, "accuracy": accuracy, "s": seconds, "verdict": done.verdict}


def others(options: Row) -> Iterator[Row]:
    """An outcome that is chance, whose labels are all right; and amounts, with a tenth swapped."""
    x, late = flights(9000)
    model, x, test_x, y, test_y = split(LGBMClassifier(n_jobs=1, verbose=-1), x, late)
    done = retrain(x, y, model)
    kept = ~done.audit.surprising
    fitted = {
        "plain": clone(model).fit(x, y),
        "less the flagged rows": clone(model).fit(x[kept], y[kept]),
        "retrain": done.model,
    }
    losses = {key: log_loss(test_y, each.predict_proba(test_x)) for key, each in fitted.items()}
    yield {"problem": "late flights, log loss", **losses, "verdict": done.verdict}

    model, x, test_x, y, test_y = split(LGBMRegressor(n_jobs=1, verbose=-1), *bike_rentals(6000))
    done = retrain(x, given := swapped(y, 0.1), model)
    fitted = {
        "true labels": clone(model).fit(x, y),
        "plain": clone(model).fit(x, given),
        "retrain": done.model,
    }
    errors = {
        key: mean_absolute_error(test_y, each.predict(test_x)) for key, each in fitted.items()
    }
    yield {"problem": "bike rentals, absolute error", **errors, "verdict": done.verdict}


def rivals(options: Row) -> Iterator[Row]:
    """Each rival beside its authors' figure. A wrong label is memorised if it is predicted."""
    for keys, noise, rate, published in PUBLISHED:
        keys = keys | {"training": keys["training"] | {"mirror": False, "shift": False}}
        study = make_study({"study": "noisy", "rate": rate, "test_rows": 2000} | keys | options)
        assert isinstance(study, NoisyStudy)
        data, true = study.training_data(noise, 0, Engine())
        wrong = data.subset(torch.as_tensor(np.flatnonzero(np.asarray(data.y) != true)))
        with TemporaryDirectory() as folder:
            for name, record in study.trial(noise, 0, Path(folder)).items():
                yield {
                    "flips": f"{rate:.0%} {noise}",
                    "trained by": name,
                    "accuracy": record["metrics"]["accuracy"],
                    "published": None if name == "plain" else published,
                    "memorised": load_model(record["file"]).accuracy(wrong, Engine()),
                }


ACCURACY = {
    "retrain-rivals": rivals,
    "retrain-estimators": estimators,
    "retrain-pictures": pictures,
    "retrain-others": others,
}
