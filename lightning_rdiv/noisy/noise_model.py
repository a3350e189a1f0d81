"""From a model's class probabilities to the chance that each label is wrong.

A model trained on noisy labels predicts the *given* label: its probabilities are those of the true
class, mixed by a transition matrix. The rows most clearly of a class reveal that class's row of the
matrix. Undoing the mix and applying Bayes' rule then scores every label, with no noise rate given,
and tells a systematic confusion, such as a pair flip, from a hard row.
"""

from dataclasses import dataclass

import numpy as np
from scipy.optimize import minimize_scalar
from scipy.special import softmax

ANCHOR_SHARE = 0.5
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
    """`probabilities` must come from a model that has not learnt these labels by heart.

    If they are `out_of_fold`, the labels are independent evidence, and can refine the estimate.
    """
    rows = np.arange(len(labels))
    probabilities = probabilities.astype(np.float64) + 1e-6
    transition = _transition(probabilities, labels)
    true = _unmixed(probabilities, transition)
    posterior = _refined(true, transition, labels) if out_of_fold else true * transition.T[labels]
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


def beats_chance(probabilities: np.ndarray, labels: np.ndarray) -> bool:
    """Whether the given labels get clearly more probability than shuffled ones would."""
    centred = probabilities - probabilities.mean(0)
    lift = centred[np.arange(len(labels)), labels]
    return bool(lift.sum() > 3 * np.sqrt(np.square(lift).sum()))


def _transition(probabilities: np.ndarray, labels: np.ndarray) -> np.ndarray:
    """`[true, given]`, counted on each class's clearest rows."""
    classes = probabilities.shape[1]
    predicted = np.bincount(probabilities.argmax(1), minlength=classes)
    counts = np.zeros((classes, classes))
    for k in range(classes):
        anchors = np.argsort(-probabilities[:, k], kind="stable")[
            : int(ANCHOR_SHARE * predicted[k])
        ]
        counts[k] = np.bincount(labels[anchors], minlength=classes)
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
        counts = np.zeros_like(transition)
        np.add.at(counts.T, labels, posterior)
        transition = _smoothed(counts)
    return posterior


def _best_threshold(score: np.ndarray) -> float:
    """The cut with the highest expected F1."""
    ordered = np.sort(score)[::-1]
    return float(
        ordered[np.argmax(ordered.cumsum() / (np.arange(1, len(score) + 1) + score.sum()))]
    )
