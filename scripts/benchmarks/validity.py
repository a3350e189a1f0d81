"""False-alarm rates where there is nothing to find."""

from collections.abc import Iterator
from typing import Any

import numpy as np
import pandas as pd
from numpy.random import Generator
from scipy.stats import permutation_test
from sklearn.datasets import load_digits
from sklearn.tree import DecisionTreeClassifier

from benchmarks.power import ALPHA, Row, rate
from lightning_rdiv import compare
from lightning_rdiv.stats.proportions import exact_interval


def level(options: Row) -> Iterator[Row]:
    """Random halves of 80 digits. Validity does not depend on how long the model trains."""
    digits, tests = load_digits(), options.get("tests", 400)
    brief = {"epochs": 1, "batch_size": 100}
    hypotheses: dict[str, Any] = {
        "kde": "kde",
        "gmm": "gmm",
        "scikit-learn tree": DecisionTreeClassifier(),
    }
    hypotheses |= {
        name: {"name": name, **brief} for name in ("vae", "linear", "mlp", "cnn", "resnet18")
    }
    for name in options.get("hypotheses", hypotheses):
        hypothesis = hypotheses[name]
        density, alarms, distances = name in ("kde", "gmm", "vae"), [], []
        for test in range(tests):
            rng = np.random.default_rng([2026, test])
            halves = np.split(rng.permutation(len(digits.target))[:80], 2)
            p, q = (
                digits.images[rows] if density else (digits.images[rows], digits.target[rows])
                for rows in halves
            )
            result = compare(p, q, "rdiv", hypothesis, seed=test, folds=None if density else 2)
            assert result.losses is not None
            reference = permutation_test(
                np.split(result.losses, 2),
                lambda a, b, axis: abs(a.mean(axis) - b.mean(axis)),
                alternative="greater",
                rng=rng,
            )
            alarms.append(result.p_value <= ALPHA)
            distances.append(result.p_value - reference.pvalue)
        low, high = exact_interval(float(np.mean(alarms)), tests)
        yield {
            "hypothesis": name,
            "false alarms": np.mean(alarms),
            "95% interval": f"{low:.3f}-{high:.3f}",
            "RMS distance from SciPy's p": float(np.sqrt(np.mean(np.square(distances)))),
        }


def groups(options: Row) -> Iterator[Row]:
    """Thirty customers a side, each with 2 to 12 similar rows."""

    def side(rng: Generator, first: int) -> pd.DataFrame:
        customer = np.repeat(np.arange(30), rng.integers(2, 13, 30))
        values = rng.normal(size=(30, 3))[customer] + rng.normal(size=(len(customer), 3))
        return pd.DataFrame(values, columns=list("abc")).assign(customer=first + customer)

    for name, roles in (("rows", {"ignore": "customer"}), ("groups", {"group": "customer"})):
        alarms = rate(lambda rng: (side(rng, 0), side(rng, 30)), options.get("tests", 200), **roles)
        yield {"dealt by": name, "false alarms": alarms}


ACCURACY = {"level": level, "groups": groups}
