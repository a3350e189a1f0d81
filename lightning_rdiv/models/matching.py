"""Which class each of a model's scores is about, and whether the labels bear that out."""

import re
from collections.abc import Sequence
from itertools import takewhile
from typing import Any

import numpy as np
import pandas as pd
from scipy.optimize import linear_sum_assignment
from scipy.sparse import coo_array

from lightning_rdiv.errors import InputError, listing
from lightning_rdiv.models.base import Model
from lightning_rdiv.models.classes import place_of, unmatched, zero_or_one
from lightning_rdiv.notices import Notice, minor, warning
from lightning_rdiv.schema.spelling import places

# Where a word of a name begins or ends: at a sign, a capital or a digit.
_BOUNDARY = re.compile(r"(?<=[\W_])|(?=[\W_])|(?<=[a-z])(?=[A-Z])|(?<=\D)(?=\d)|(?<=\d)(?=\D)")
_FILLER = (
    r"(?:p|pr|prob|proba|probability|chance|score|logit|risk|pred|predicted|prediction|class|"
    r"label|model|of|is|y)"
)
CHECKED_SCORES = 4_000_000  # Ranking more would take seconds, and shows nothing new.
FALSE_REFUSALS = 1e-3  # a bound, for a model that is no better than chance


def classes_of_scores(
    model: Model, count: int, names: list[str] | None, labels: list[Any], notices: list[Notice]
) -> list[Any]:
    """The class of each of `count` columns: as the model says, as they are named, or in order."""
    numbered = list(range(count))
    if model.classes is not None and len(model.classes) == count:
        # A torch module may name its classes and still be given their numbers.
        by_number = not unmatched(labels, numbered) and (places(labels, model.classes) < 0).all()
        return numbered if model.logits and by_number else model.classes
    if names is not None and (named := _named_classes(names, labels)):
        return named
    if len(labels) == count:
        classes = labels if names is None else [labels[place] for place in _ranks(names)]
        if unmatched(labels, numbered) or names is not None:
            text = f"The chances of {model.name} were taken as those of {listing(classes)}."
            notices.append(minor("classes_by_order", text))
        return classes
    if (places(labels, numbered) >= 0).any():
        return numbered
    raise InputError(
        f"{model.subject} scores {count} classes, which do not match the labels "
        f"{listing(labels)}. Give a chance for each class, named after it, or number the labels "
        f"0 to {count - 1}."
    )


def classes_of_lone_score(
    model: Model, name: str | None, labels: list[Any], positive: str | None, notices: list[Notice]
) -> list[Any]:
    """Two classes, of which the score is the second's chance."""
    if model.classes is not None or len(labels) != 2:
        return classes_of_scores(model, 2, None, labels, notices)
    about = -1 if name is None else _named_class(name, labels)
    if about < 0 and positive is not None and not zero_or_one(labels):
        about = place_of(positive, labels)
    if about < 0 and not zero_or_one(labels):
        text = f"The score of {model.name} was taken as the chance of {str(labels[1])!r}."
        notices.append(minor("classes_by_order", text))
    return labels[::-1] if about == 0 else labels


def check_order_of_columns(
    chances: np.ndarray, labels: np.ndarray, classes: list[Any], model: Model, lone: bool
) -> list[Notice]:
    """Refuse if the classes, dealt to the columns in another way, fit the labels far better.

    A network with numbered labels only gets a notice. Ranks are compared, so that neither rare
    classes nor weighted training can mislead.
    """
    step = -(-chances.size // CHECKED_SCORES) or 1
    chances, labels, count = chances[::step], labels[::step], len(classes)
    if len(np.unique(labels)) < 2:
        return []
    ranks = pd.DataFrame(chances).rank().to_numpy()
    ranks = (ranks - ranks.mean(0)) / np.maximum(ranks.std(0), 1e-9)
    sizes = np.bincount(labels, minlength=count)
    spreads = np.sqrt(np.maximum(sizes * (1 - sizes / len(labels)), 1e-9))
    evidence = _rows_by_class(labels, count) @ ranks / spreads[:, None]  # z-scores
    best = linear_sum_assignment(evidence, maximize=True)[1]
    gains = evidence[np.arange(count), best] - evidence.diagonal()
    # A union bound over the count ** moved ways to move so many classes.
    moved = int((best != np.arange(count)).sum())
    spread = np.sqrt(2 * moved) * count / (count - 1)
    if gains.sum() <= spread * np.sqrt(2 * np.log(count) * moved - 2 * np.log(FALSE_REFUSALS)):
        return []
    pairs = ", ".join(
        f"{str(classes[label])!r} in the column taken for {str(classes[best[label]])!r}"
        for label in np.argsort(-gains)[: min(moved, 3)]
    )
    found = f"The chances of {model.name} fit the labels far better in another order, with {pairs}."
    of_network = f"{found} If it was trained so, list its classes in order as `model.classes`."
    if model.logits and classes == list(range(count)):
        # Numbered labels index a network's outputs. That is no guess, and it may just be poor.
        return [warning("classes_fit_another_order", of_network)]
    if lone:
        first, second = map(str, classes)
        option = "" if zero_or_one(classes) else f"add --positive {first!r}, or "
        raise InputError(
            f"The score of {model.name} was taken as the chance of {second!r}, but it is higher "
            f"in rows labelled {first!r}. If it is the chance of that, {option}name its column "
            f"'p_{first}'."
        )
    if model.logits:
        raise InputError(of_network)
    raise InputError(
        f"{found} Name each column after its class, as in 'p_{classes[0]}', or put them in the "
        "classes' sorted order."
    )


def require_fitting_decisions(
    predicted: np.ndarray, labels: np.ndarray, classes: list[Any], model: Model
) -> None:
    """Refuse decisions that are coded unlike the labels, as when they count from 0 and not 1."""
    count = len(classes)
    counts = (_rows_by_class(labels, count) @ _rows_by_class(predicted, count).T).toarray()
    best = linear_sum_assignment(counts, maximize=True)[1]
    gains = counts[np.arange(count), best] - counts.diagonal()
    beyond_guessing = counts.trace() + gains.sum() - counts.sum(1).max()
    if min(gains.sum(), beyond_guessing) > max(0.2 * len(labels), 3 * np.sqrt(len(labels) + count)):
        label = gains.argmax()
        raise InputError(
            f"The decisions of {model.name} seem to be coded unlike the labels: in rows labelled "
            f"{str(classes[label])!r} it mostly says {str(classes[best[label]])!r}. Give both in "
            "the same way."
        )


def _rows_by_class(codes: np.ndarray, count: int) -> coo_array:
    rows = np.arange(len(codes))
    return coo_array((np.ones(len(codes)), (codes, rows)), shape=(count, len(codes)))


def _named_classes(names: Sequence[str], labels: list[Any]) -> list[Any]:
    """Takes off as much of the names' common start and end as matches the most labels."""
    start = _shared_start(names)
    end = _shared_start([name[::-1] for name in names])
    cuts = [0, *(match.start() for match in _BOUNDARY.finditer(names[0])), len(names[0])]
    starts = sorted({cut for cut in (*cuts, start) if cut <= start})
    ends = sorted({len(names[0]) - cut for cut in cuts if len(names[0]) - cut <= end})
    cores = ([name[i : len(name) - j] for name in names] for i in starts for j in ends)
    core = max(cores, key=lambda core: len({*places(core, labels).tolist()} - {-1}))
    found = places(core, labels)
    # Columns numbered from 0 may be those of classes numbered from 1, and the other way round.
    shifted = len(labels) == len(names) and all(map(str.isdigit, core)) and (found < 0).any()
    if shifted or (found < 0).all():
        return []
    return [name if place < 0 else labels[place] for name, place in zip(core, found, strict=True)]


def _named_class(name: str, labels: list[Any]) -> int:
    """The place of the class in `p_fraud` or `fraudScore`. With any other word it is -1."""
    if zero_or_one(labels) and not re.match(r"(?i)p(r|rob|roba|robability)?[\W_]*[01ft]", name):
        return -1  # The 0 of `score_0` is as likely to number a model or a fold.
    spaced = re.sub(r"(?<=[a-z])(?=[A-Z\d])", "_", name)
    core = re.sub(rf"(?i)^({_FILLER}[\s_.:(\[]+)+|([\s_.:]+{_FILLER})+$|[)\]]$", "", spaced)
    return int(max(places([name, spaced, core, core.replace("_", "")], labels)))


def _ranks(names: Sequence[str]) -> list[int]:
    """Numbered columns count by their numbers, so that `p10` follows `p9`. Others stay in order."""
    numbers = [re.findall(r"\d+", name) for name in names]
    if len({re.sub(r"\d+", "0", name) for name in names}) > 1:
        return list(range(len(names)))
    order = sorted(range(len(names)), key=lambda place: [*map(int, numbers[place])])
    return np.argsort(order).tolist()


def _shared_start(names: Sequence[str]) -> int:
    return len([*takewhile(lambda letters: len({*letters}) == 1, zip(*names, strict=False))])
