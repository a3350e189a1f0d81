"""What a model's predictions say of the labels, and whether the model is fit to say it."""

from dataclasses import dataclass

import numpy as np
from scipy.stats import rankdata

from lightning_rdiv.noisy.noise_model import above_best_cut, estimate_noise
from lightning_rdiv.noisy.wrong_values import chance_wrong

LEAST_SKILL = 0.15
GOOD_SKILL = 0.5
ROWS_TO_CLEAR = 300  # Among fewer, a handful of errors can pass for the model's own misses.
WEAK = (
    "The model predicts these labels poorly. Either many are wrong, or many suspects are only "
    "hard rows. Better features, or a stronger model, would tell which."
)


@dataclass
class Judgement:
    score: np.ndarray
    suspect: np.ndarray
    suggested: np.ndarray
    skill: float  # 0 for a guess, 1 for a model that predicts every given label
    obstacle: str | None = None  # why the labels could not be judged

    @property
    def notices(self) -> list[str]:
        if self.obstacle:
            return [f"No label was judged: {self.obstacle}. Try other features, or another model."]
        if (rows := len(self.score)) < ROWS_TO_CLEAR and not self.suspect.any():
            return [
                f"No label stands out, but {rows} rows are too few to clear them all. Check the "
                "rows with the highest scores, or audit more rows together."
            ]
        return [WEAK] if self.skill < GOOD_SKILL else []


def judge_classes(probabilities: np.ndarray, labels: np.ndarray, out_of_fold: bool) -> Judgement:
    skill = _balanced_skill(probabilities, labels)
    if not _beats_chance(probabilities, labels):
        return _unjudged(labels, skill, "the model predicts them no better than chance")
    found = estimate_noise(probabilities, labels, out_of_fold)
    return _checked(Judgement(found.score, found.suspect, found.suggested, skill), labels)


def judge_values(predictions: np.ndarray, values: np.ndarray) -> Judgement:
    varies = np.ptp(predictions) > 0
    correlation = np.corrcoef(rankdata(predictions), rankdata(values))[0, 1] if varies else 0
    skill = float(max(correlation, 0) ** 2)
    if correlation < 3 / np.sqrt(len(values)):
        return _unjudged(values, skill, "the model predicts them no better than chance")
    score = chance_wrong(values, predictions)
    suspect = above_best_cut(score)
    suggested = np.where(suspect, predictions, values)
    return _checked(Judgement(score, suspect, suggested, skill), values)


def _checked(judgement: Judgement, given: np.ndarray) -> Judgement:
    """It takes a better model to clear all the labels than to doubt some."""
    if judgement.skill < (LEAST_SKILL if judgement.suspect.any() else GOOD_SKILL):
        return _unjudged(given, judgement.skill, "the model predicts them too poorly")
    return judgement


def _unjudged(given: np.ndarray, skill: float, obstacle: str) -> Judgement:
    rows = len(given)
    return Judgement(np.full(rows, np.nan), np.zeros(rows, bool), given, skill, obstacle)


def _beats_chance(probabilities: np.ndarray, labels: np.ndarray) -> bool:
    """Whether the given labels get clearly more probability than shuffled ones would."""
    lift = probabilities[np.arange(len(labels)), labels] - probabilities.mean(0)[labels]
    return bool(lift.sum() > 3 * np.sqrt(np.square(lift).sum()))


def _balanced_skill(probabilities: np.ndarray, labels: np.ndarray) -> float:
    """Each class's recall less its false-alarm rate (Youden's J), averaged by size.

    Rare classes get an even start, or a good model that seldom predicts them would score 0.
    """
    rows, classes = probabilities.shape
    predicted = (probabilities / (probabilities.mean(0) + 3 / rows)).argmax(1)
    sizes = np.bincount(labels, minlength=classes)
    hits = np.bincount(labels, predicted == labels, classes)
    false_alarms = np.bincount(predicted, minlength=classes) - hits
    return float(max((hits - sizes * false_alarms / (rows - sizes)).sum() / rows, 0))
