"""The label audit on embeddings and tables, against cleanlab. Times are CPU seconds."""

import resource
import time
from collections.abc import Callable, Iterator
from concurrent.futures import ProcessPoolExecutor
from functools import partial
from multiprocessing import get_context
from typing import Any

import numpy as np
import pandas as pd
import torch
from cleanlab.filter import find_label_issues
from cleanlab.regression.learn import CleanLearning
from PIL import Image
from sklearn.calibration import CalibratedClassifierCV
from sklearn.datasets import load_digits, make_friedman1
from sklearn.ensemble import HistGradientBoostingRegressor
from sklearn.linear_model import LogisticRegression
from sklearn.model_selection import StratifiedKFold, cross_val_predict
from sklearn.preprocessing import normalize
from sklearn.svm import SVC

from lightning_rdiv import audit_labels
from lightning_rdiv.benchmarks.labelled import cifar10n_labels, labelled_images
from lightning_rdiv.benchmarks.storage import cached_array, data_dir
from lightning_rdiv.data.embedding import embed_columns
from lightning_rdiv.data.features import ImageNetInput
from lightning_rdiv.data.preparing import read_samples
from lightning_rdiv.experiments.noisy import detection
from lightning_rdiv.noisy.flips import flip_labels
from lightning_rdiv.runtime.engine import Engine
from lightning_rdiv.schema.merging import merge
from lightning_rdiv.settings import AuditSettings

Row = dict[str, Any]
MINILM = "sentence-transformers/all-MiniLM-L6-v2"
PICTURES = 5000
STRENGTHS = (0.3, 1, 3, 10, 30)  # logistic regression's C


def measured(flag: Callable[[], np.ndarray], wrong: np.ndarray) -> Row:
    start = time.process_time()
    found = detection(flag(), wrong)
    return {"f1": found.get("f1"), "flagged": found["flagged"], "s": time.process_time() - start}


def ours(x: Any, given: np.ndarray, true: np.ndarray, **options: Any) -> Row:
    found = measured(lambda: audit_labels(x, given, **options).suspect, given != true)
    return {"contender": "audit_labels", **found}


def cleanlab(model: Any, x: np.ndarray, given: np.ndarray) -> np.ndarray:
    folds = StratifiedKFold(5, shuffle=True, random_state=0)
    probabilities = cross_val_predict(model, x, given, cv=folds, method="predict_proba")
    return find_label_issues(given, probabilities, n_jobs=1)


def tuned_cleanlab(x: np.ndarray, given: np.ndarray, true: np.ndarray) -> Row:
    """With the C that finds the known errors best. The time is that of this C alone."""
    rows = []
    for strength in STRENGTHS:
        flag = partial(cleanlab, LogisticRegression(C=strength, max_iter=300), normalize(x), given)
        rows.append({"contender": f"cleanlab, C = {strength:g}", **measured(flag, given != true)})
    return max(rows, key=lambda row: row["f1"])


def swapped(values: np.ndarray, rate: float) -> np.ndarray:
    """A share of the rows gets the label of a random row."""
    rng = np.random.default_rng([0, 5])
    return np.where(rng.random(len(values)) > rate, values, rng.permutation(values))


def texts(options: Row) -> Iterator[Row]:
    """banking77's training file, with a tenth of its topics swapped."""
    table = pd.read_csv(data_dir() / "text/banking77_train.csv")
    true = pd.factorize(table.pop("category"), sort=True)[0]
    given, settings = swapped(true, 0.1), AuditSettings(features=MINILM, cache=True)
    merged = merge(read_samples({"x": table}, settings), settings)
    x = embed_columns(merged, settings, Engine.of(settings))["text"]
    yield {"features": "MiniLM", **ours(x, given, true)}
    yield {"features": "MiniLM", **tuned_cleanlab(x, given, true)}
    yield {"features": "no download", **ours(table, given, true)}


@torch.no_grad()
def dinov2(pictures: np.ndarray) -> np.ndarray:
    """At 112 pixels, a quarter of the cost of the model's own size."""
    from transformers import AutoModel

    model = AutoModel.from_pretrained("facebook/dinov2-small", use_kernels=False).eval()
    vectors = []
    for batch in np.array_split(pictures.transpose(0, 2, 3, 1), len(pictures) // 25):
        large = [Image.fromarray(one).resize((112, 112), Image.Resampling.BICUBIC) for one in batch]
        pixels = torch.tensor(np.array(large)).permute(0, 3, 1, 2) / 255
        vectors.append(model(pixel_values=ImageNetInput()(pixels)).pooler_output.numpy())
    return np.concatenate(vectors)


def pictures(options: Row) -> Iterator[Row]:
    images, true = labelled_images("cifar10", True, PICTURES)
    x = cached_array(f"cifar10-{PICTURES}-dinov2-small-112", lambda: dinov2(images))
    rng = np.random.default_rng(2026)
    noises = {f"20% {kind}": flip_labels(true, kind, 0.2, rng) for kind in ("symmetric", "pair")}
    for name in ("aggre_label", "random_label1", "worse_label"):
        noises[name] = cifar10n_labels(name)[:PICTURES]
    for name, given in noises.items():
        yield {"noise": name, **ours(x, given, true)}
        yield {"noise": name, **tuned_cleanlab(x, given, true)}
    yield {"noise": "none", **ours(x, true, true)}


def digits(options: Row) -> Iterator[Row]:
    x, true = load_digits(return_X_y=True)
    svm = CalibratedClassifierCV(SVC(), method="isotonic", ensemble=False)  # cleanlab's best here
    for kind, rate in (("symmetric", 0.1), ("pair", 0.1), ("symmetric", 0)):
        given = flip_labels(true, kind, rate, np.random.default_rng(2026))
        peer = measured(partial(cleanlab, svm, x, given), given != true)
        yield {"noise": f"{rate:.0%} {kind}", **ours(x, given, true)}
        yield {"noise": f"{rate:.0%} {kind}", "contender": "cleanlab, SVM", **peer}


def cleanlab_amounts(x: np.ndarray, given: np.ndarray) -> np.ndarray:
    learner = CleanLearning(HistGradientBoostingRegressor(), seed=0)
    return learner.find_label_issues(x, given)["is_label_issue"].to_numpy()


def bike_rentals(rows: int) -> tuple[np.ndarray, np.ndarray]:
    hours = pd.read_csv(data_dir() / "tabular/bike_sharing/hour.csv").sample(rows, random_state=1)
    return hours.loc[:, "season":"windspeed"].to_numpy(), hours["cnt"].to_numpy(float)


def flights(rows: int) -> tuple[pd.DataFrame, np.ndarray]:
    """Whether a flight lands over 15 minutes late, by what is known as it leaves."""
    table = pd.read_parquet(data_dir() / "flights/flights_2013.parquet").dropna()
    table = table.sample(rows, random_state=7, ignore_index=True)
    x = table[["month", "hour", "carrier", "origin", "distance", "dep_delay"]]
    return x.astype({"carrier": "category", "origin": "category"}), (
        table["arr_delay"] > 15
    ).to_numpy(int)


def hotels(rows: int) -> tuple[pd.DataFrame, np.ndarray]:
    """Whether a booking is cancelled, by what is known as it is made."""
    table = pd.read_parquet(data_dir() / "hotels/hotel_bookings.parquet")
    table = table.sample(rows, random_state=7, ignore_index=True)
    columns = ["hotel", "lead_time", "adults", "market_segment", "deposit_type", "customer_type"]
    columns += ["adr", "total_of_special_requests", "previous_cancellations"]
    return table[columns], table["is_canceled"].to_numpy(int)


def incomes(rows: int) -> tuple[pd.DataFrame, np.ndarray]:
    table = pd.read_csv(data_dir() / "tabular/adult/adult.data", header=None)
    table = table.sample(rows, random_state=7, ignore_index=True)
    return table.iloc[:, :-1], pd.factorize(table.iloc[:, -1], sort=True)[0]


def verdicts(options: Row) -> Iterator[Row]:
    """How often labels are called wrong, when they are right and when some are flipped."""
    draws, photos = options.get("draws", 4), partial(labelled_images, "cifar10", True)
    handwriting = partial(labelled_images, "mnist", True)
    for name, load, rows, count in (
        ("late flights", flights, 3000, draws),
        ("cancelled bookings", hotels, 3000, draws),
        ("Adult incomes", incomes, 3000, draws),
        ("CIFAR-10 by pixels", photos, 200, 5 * draws),
        ("MNIST by pixels", handwriting, 200, 5 * draws),
    ):
        x, y = load(rows * count)
        for rate in (0, 0.2):
            suspects, scores = [], []
            for draw in range(count):
                part = slice(draw * rows, (draw + 1) * rows)
                given = flip_labels(y[part], "symmetric", rate, np.random.default_rng(draw))
                suspect = audit_labels(x[part], given).suspect
                suspects.append(suspect.mean())
                scores.append(detection(suspect, given != y[part]).get("f1", np.nan))
            called = f"{np.count_nonzero(suspects)} of {count}"
            row = {"data": name, "rows": rows, "flipped": rate, "called wrong": called}
            yield row | {"flagged": np.mean(suspects), "f1": np.mean(scores)}


def amounts(options: Row) -> Iterator[Row]:
    """2,000 rows. A swap that lands near the true amount cannot be found by anyone."""
    bikes = bike_rentals(2000)
    friedman = make_friedman1(2000, noise=1, random_state=1)
    for name, (x, true), rate in (
        ("bike sharing", bikes, 0.1),
        ("Friedman 1", friedman, 0.1),
        ("bike sharing", bikes, 0),
    ):
        given, row = swapped(true, rate), {"data": name, "swapped": rate}
        yield row | ours(x, given, true, task="regression")
        peer = measured(partial(cleanlab_amounts, x, given), given != true)
        yield row | {"contender": "cleanlab, boosted trees", **peer}


def scale(options: Row) -> Iterator[Row]:
    """Gaussian clouds in 384 dimensions, each size in a process of its own."""
    for rows, classes in ((3000, 77), (9000, 77), (11_000, 77), (30_000, 77), (6000, 1000)):
        with ProcessPoolExecutor(1, get_context("forkserver")) as process:
            yield process.submit(at_scale, rows, classes).result()


def at_scale(rows: int, classes: int) -> Row:
    rng, true = np.random.default_rng(0), np.arange(rows) % classes
    x = rng.normal(0, 0.7, (classes, 384))[true] + rng.normal(size=(rows, 384))
    found = ours(x.astype(np.float32), flip_labels(true, "symmetric", 0.1, rng), true)
    peak = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss * 1024 / 1e9
    return {"rows": rows, "classes": classes, "f1": found["f1"], "s": found["s"], "peak GB": peak}


SPEED = {"audit-scale": scale}
ACCURACY = {
    "labels-texts": texts,
    "labels-features": pictures,
    "labels-digits": digits,
    "labels-amounts": amounts,
    "labels-verdicts": verdicts,
}
