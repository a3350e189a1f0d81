import numpy as np
import pandas as pd
import pytest
from scipy.stats import ttest_ind
from sklearn.feature_extraction.text import CountVectorizer
from support import merged

from lightning_rdiv.data.encoders.table import TableEncoder
from lightning_rdiv.data.encoders.text import TextEncoder
from lightning_rdiv.data.text.style import STYLE
from lightning_rdiv.data.text.words import Bag, Lexicon, sketch, term_weights, words_of


def sentences(rng, count):
    """Made-up words, of which most are rare."""
    ranks = rng.zipf(1.3, (count, 8)) % 100_000
    return np.array([" ".join(f"w{rank}" for rank in row) for row in ranks], object)


@pytest.mark.parametrize(
    ("text", "words"),
    [
        ("Cafe\u0301, CAFÉ! 😀", ["café", "café", "😀"]),
        ("मेरा कार्ड", ["मेरा", "कार्ड"]),
        ("我的iPhone丢了吗。好", ["我的", "iphone", "丢了", "了吗", "好"]),
        ("a\0b \ud800", ["a", "b"]),
    ],
)
def test_words_in_any_script(text, words):
    assert words_of(text) == words


def test_words_are_counted_as_scikit_learn_counts_them(rng):
    texts = sentences(rng, 50)
    bag = Bag.of(texts)
    expected = CountVectorizer(vocabulary=bag.terms).transform(texts)
    assert (bag.counts.toarray() == expected.toarray()).all()


def test_a_sketch_keeps_the_angles(rng):
    texts = sentences(rng, 100)
    bag, lexicon = Bag.of(texts), Lexicon.of(texts)
    weights, terms = term_weights(bag, lexicon.rarity(lexicon.elsewhere(bag, texts)))
    dense = sketch(weights, terms, 1024)
    assert (dense @ dense.T - (weights @ weights.T).toarray()).std() < 1.3 / 1024**0.5


def test_later_texts_have_no_more_rare_words_than_the_fitted_ones(rng):
    first, later = sentences(rng, 400), sentences(rng, 400)
    encoder = TextEncoder(0).fit(first)
    columns = [STYLE.index("rarity"), STYLE.index("new words")]
    features = (encoder.transform(texts)[:, columns] for texts in (first, later))
    assert ttest_ind(*features).pvalue.min() > 0.01


def test_style_features_mean_what_they_are_called():
    usual = [f"the card number {i} is lost" for i in range(20)]
    odd = ["THE CARD", "the crad is lost", "the cad is lost", "карта", "lost \ufffd", ""]
    names = "capitals, swapped letters, misspellings, other script, broken characters, missing"
    _, style = TextEncoder().fit(np.array(usual, object)).describe([usual[0], *odd])
    for row, name in enumerate(names.split(", "), 1):
        assert style[row, STYLE.index(name)] > 0 == style[0, STYLE.index(name)]


def test_a_saved_encoder_of_any_mix_transforms_later_rows_alike(rng):
    table = pd.DataFrame(
        {
            "x": rng.normal(size=40),
            "note": [None, *sentences(rng, 39)],
            "photo": list(rng.integers(256, size=(40, 12, 10, 3), dtype=np.uint8)),
        }
    )
    rows, later = merged(table), merged(table[30:], schema={"note": "text"})
    encoder = TableEncoder().fit(rows)
    encoder.save("encoders.json")
    features = encoder.transform(rows)
    assert features.shape[1] == len(encoder.layout.column_of)
    assert TableEncoder.load("encoders.json").transform(later) == pytest.approx(
        features[30:], abs=1e-5
    )
