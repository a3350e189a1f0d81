"""Matching the labels in the data to the classes that a model knows."""

import re
from collections import Counter
from collections.abc import Callable, Hashable, Sequence
from decimal import Decimal
from typing import Any

import numpy as np

NUMBER = re.compile(r"[+-]?\d+(\.\d*)?")
TRUTH = {"false": Decimal(0), "true": Decimal(1)}


def places(values: Sequence[Any], classes: Sequence[Any], respell: bool = True) -> np.ndarray:
    """Each value's place in `classes`, or -1.

    The strictest match wins: the same value; then the same number in another type, as `1`, `"01"`
    and `True` are; then, with `respell`, the same text but for case, spaces and a full stop.
    """
    found = np.full(len(values), -1)
    keys: list[Callable[[Any], Hashable]] = [lambda value: value, _number_or_text]
    for key in [*keys, _spelling] if respell else keys:
        counts = Counter(map(key, classes))
        known = {key(each): i for i, each in enumerate(classes) if counts[key(each)] == 1}
        for place in np.flatnonzero(found < 0):
            match = known.get(key(values[place]), -1)
            both_text = isinstance(values[place], str) and isinstance(classes[match], str)
            if key is not _number_or_text or not both_text:  # Codes "01" and "1" stay distinct.
                found[place] = match
    return found


def distinct_classes(values: Sequence[Any]) -> list[Any]:
    """One value for each class, in sorted order."""
    classes: list[Any] = []
    for value in values:
        if not classes or places([value], classes)[0] < 0:
            classes.append(int(value) if isinstance(value, float) and value.is_integer() else value)
    numbers = [_number_or_text(value) for value in classes]
    keys: list[Any] = (
        numbers if all(isinstance(n, Decimal) for n in numbers) else [*map(str, classes)]
    )
    return [classes[place] for place in sorted(range(len(classes)), key=keys.__getitem__)]


def _number_or_text(value: Any) -> Hashable:
    text = str(value)
    return Decimal(text) if NUMBER.fullmatch(text) else TRUTH.get(text.casefold(), text)


def _spelling(value: Any) -> Hashable:
    return re.sub(r"[\s_]+", " ", str(value).casefold()).strip(" .'\"")
