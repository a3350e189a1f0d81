"""Columns of free text."""

from dataclasses import dataclass
from typing import Self

import numpy as np

from lightning_rdiv.data.encoders.numbers import NumberEncoder

FEATURES = 128


@dataclass
class TextEncoder(NumberEncoder):
    """Hashed character n-grams, and the length."""

    def fit(self, values: np.ndarray) -> Self:
        return super().fit(_describe(values))

    def transform(self, values: np.ndarray) -> np.ndarray:
        return super().transform(_describe(values))


def _describe(texts: np.ndarray) -> np.ndarray:
    from sklearn.feature_extraction.text import HashingVectorizer  # Slow to import.

    present = [text or "" for text in texts]
    grams = HashingVectorizer(analyzer="char_wb", ngram_range=(3, 4), n_features=FEATURES)
    return np.column_stack([grams.transform(present).toarray(), [len(text) for text in present]])
