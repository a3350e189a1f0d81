"""From a model's class probabilities to the chance that each label is wrong.

A model trained on noisy labels predicts the *given* label: its probabilities are those of the true
class, mixed by a transition matrix. The rows most clearly of a class reveal that class's row of the
matrix. Undoing the mix and applying Bayes' rule then scores every label, with no noise rate given,
and tells a systematic confusion, such as a pair flip, from a hard row.
"""

from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np
from scipy.optimize import minimize_scalar
from scipy.special import softmax

CLEAR = 0.9  # An anchor is at least this share as sure as the surest tenth of its class.
PRIOR_ROWS = 30
UNMIXING_STEPS = 30
REFINING_STEPS = 8
MIN_SCORE = 0.2
MIN_CLASS_ROWS = 3


@dataclass
class NoiseEstimate:
    posterior: np.ndarray  # (rows, classes) the chance of each true class
    score: np.ndarray  # the chance that the given label is wrong
    suspect: np.ndarray
    suggested: np.ndarray

    @property
    def rate(self) -> float:
        return float(self.score.mean())


def estimate_noise(
    probabilities: np.ndarray, labels: np.ndarray, out_of_fold: bool
) -> NoiseEstimate:
    """Unless they are `out_of_fold`, `probabilities` must be from before any memorising."""
    rows = np.arange(len(labels))
    probabilities = _positive(probabilities)
    if not out_of_fold:
        probabilities[rows, labels] /= np.exp(_leak(probabilities, labels))
    probabilities /= probabilities.sum(1, keepdims=True)
    transition = _transition(probabilities, labels)
    posterior = _refined(_unmixed(probabilities, transition), transition, labels)
    # Nothing can be learnt about a class of one or two rows, so its labels stand.
    rare = np.bincount(labels)[labels] < MIN_CLASS_ROWS
    posterior[rare] = np.arange(posterior.shape[1]) == labels[rare, None]
    posterior /= posterior.sum(1, keepdims=True)

    score = 1 - posterior[rows, labels]
    suspect = score >= max(_best_threshold(score), MIN_SCORE)
    for label in np.flatnonzero(
        np.bincount(labels, ~suspect) == 0
    ):  # Never flag a class away whole.
        members = np.flatnonzero(labels == label)
        suspect[members[np.argsort(score[members])[: (len(members) + 1) // 2]]] = False
    others = posterior.copy()
    others[rows, labels] = -1
    return NoiseEstimate(posterior, score, suspect, np.where(suspect, others.argmax(1), labels))


def undo_flips(probabilities: np.ndarray, posterior: np.ndarray, labels: np.ndarray) -> np.ndarray:
    """What a model that was trained on the given labels would say of the true class."""
    return _unmixed(_positive(probabilities), _expected_flips(posterior, labels))


def beats_chance(probabilities: np.ndarray, labels: np.ndarray) -> bool:
    """Whether the given labels get clearly more probability than shuffled ones would."""
    centred = probabilities - probabilities.mean(0)
    lift = centred[np.arange(len(labels)), labels]
    return bool(lift.sum() > 3 * np.sqrt(np.square(lift).sum()))


def _positive(probabilities: np.ndarray) -> np.ndarray:
    """A copy with no zeros, whose logs are infinite and which EM could never raise."""
    return probabilities.astype(np.float64) + 1e-6


def _anchors(probabilities: np.ndarray, clear: float) -> Iterator[tuple[int, np.ndarray]]:
    """Each predicted class, and the rows that are most clearly of it."""
    predicted, sureness = probabilities.argmax(1), probabilities.max(1)
    for k in np.unique(predicted):
        rows = np.flatnonzero(predicted == k)
        yield k, rows[sureness[rows] >= clear * np.quantile(sureness[rows], 0.9)]


def _leak(probabilities: np.ndarray, labels: np.ndarray) -> float:
    """How far training on a row raised the logit of its given label.

    Among the anchors of a class, those given another label lean towards it more than the rest do.
    A flipped row leans because it was trained on, a hard row because it resembles that label. The
    more disputes there are, and the fewer unsure rows, the more of the leaning counts as leak.
    """
    logits = np.log(probabilities / probabilities.max(1, keepdims=True))
    leanings, anchors = [], 0
    for k, rows in _anchors(probabilities, clear=0.7):
        anchors += len(rows)
        agreed, disputed = rows[labels[rows] == k], rows[labels[rows] != k]
        if len(agreed):
            given = labels[disputed]
            leanings += list(logits[disputed, given] - logits[agreed].mean(0)[given])
    if not leanings:
        return 0.0
    disputes, unsure = len(leanings) / anchors, 1 - anchors / len(labels)
    trust = len(leanings) / (len(leanings) + PRIOR_ROWS)
    return trust * disputes / (disputes + unsure) * float(np.median(leanings))


def _transition(probabilities: np.ndarray, labels: np.ndarray) -> np.ndarray:
    """`[true, given]`, counted on the anchors."""
    classes = probabilities.shape[1]
    counts = np.zeros((classes, classes))
    for k, rows in _anchors(probabilities, CLEAR):
        counts[k] = np.bincount(labels[rows], minlength=classes)
    return _smoothed(counts)


def _expected_flips(posterior: np.ndarray, labels: np.ndarray) -> np.ndarray:
    """`[true, given]`, counted on all rows by their chance to be of each class."""
    counts = np.zeros((posterior.shape[1],) * 2)
    np.add.at(counts.T, labels, posterior)
    return _smoothed(counts)


def _smoothed(counts: np.ndarray) -> np.ndarray:
    """Small classes borrow the overall rate, spread evenly, so that no flip is impossible."""
    classes = len(counts)
    rate = (counts.sum() - counts.trace() + 0.5) / (counts.sum() + 1)
    counts += PRIOR_ROWS * np.where(np.eye(classes, dtype=bool), 1 - rate, rate / (classes - 1))
    return counts / counts.sum(1, keepdims=True)


def _unmixed(probabilities: np.ndarray, transition: np.ndarray) -> np.ndarray:
    """Solve `true @ transition = probabilities` on the simplex, by EM."""
    true = probabilities.copy()
    for _ in range(UNMIXING_STEPS):
        true *= (probabilities / (true @ transition)) @ transition.T
    return true


def _refined(true: np.ndarray, transition: np.ndarray, labels: np.ndarray) -> np.ndarray:
    """Fit a temperature and the matrix to the given labels by maximum likelihood."""
    logits = np.log(true + 1e-3)
    posterior = true

    def joint(sharpness: float) -> np.ndarray:
        return softmax(sharpness * logits, axis=1) * transition.T[labels]

    for _ in range(REFINING_STEPS):
        best = minimize_scalar(
            lambda s: -np.log(joint(s).sum(1)).sum(), bounds=(0.5, 8), options={"xatol": 0.05}
        )
        posterior = joint(best.x)
        posterior /= posterior.sum(1, keepdims=True)
        transition = _expected_flips(posterior, labels)
    return posterior


def _best_threshold(score: np.ndarray) -> float:
    """The cut with the highest expected F1."""
    ordered = np.sort(score)[::-1]
    return float(
        ordered[np.argmax(ordered.cumsum() / (np.arange(1, len(score) + 1) + score.sum()))]
    )
