"""How texts are written, whatever they are about: what cuts, typos and bad decoding change."""

from collections.abc import Sequence

import numpy as np

from lightning_rdiv.data.text.characters import KINDS, Translation, script_of
from lightning_rdiv.data.text.words import MAX_CHARACTERS, Bag, Lexicon

RARE = 8  # A word that this many other texts have is taken as spelt right.
SHARES = {
    "capitals": "A",
    "digits": "0",
    "spaces": " ",
    "line breaks": "\n",
    "punctuation": ".",
    "question marks": "?",
    "symbols": "$",
    "broken characters": "#",
}
STYLE = (
    "length",
    "missing",
    *SHARES,
    "capital first",
    "mark last",
    "beyond ASCII",
    "other script",
    "repeated words",
    "rarity",
    "new words",
    "misspellings",
    "swapped letters",
    "odd letters",
)


def style_of(
    texts: Sequence[str], bag: Bag, lexicon: Lexicon, elsewhere: np.ndarray, script: str
) -> np.ndarray:
    """`(texts, len(STYLE))`. `script` is the usual one."""
    foreign = Translation(lambda c: "x" if script_of(c) not in ("", script) else "")
    characters = [_of_characters(text, foreign) for text in texts]
    return np.column_stack([characters, *_of_words(bag, lexicon, elsewhere)])


def _of_characters(text: str, foreign: Translation) -> list[float]:
    head = text[:MAX_CHARACTERS]
    kinds, size = head.translate(KINDS), max(len(head), 1)
    return [
        np.log1p(len(text)),
        not text,
        *(kinds.count(kind) / size for kind in SHARES.values()),
        kinds[:1] == "A",
        text[-1:].translate(KINDS) in (".", "?"),
        (len(head) - len(head.encode("ascii", "ignore"))) / size,
        len(head.translate(foreign)) / size,
    ]


def _of_words(bag: Bag, lexicon: Lexicon, elsewhere: np.ndarray) -> list[np.ndarray]:
    words, new = bag.counts.indices, elsewhere == 0
    meant, unswapped, odd = np.zeros((3, len(bag.terms)))
    for place in np.unique(words[elsewhere < RARE]):
        word = bag.terms[place]
        meant[place] = np.log(max(lexicon.likeliest_meant(word), 1))
        unswapped[place] = lexicon.likeliest_unswapped(word)
        odd[place] = lexicon.odd_letters(word) > 0
    distinct = np.maximum(np.diff(bag.counts.indptr), 1)
    return [
        np.log(np.maximum(bag.sums(bag.counts.data), 1) / distinct),
        bag.sums(lexicon.rarity(elsewhere)) / distinct,
        bag.sums(new) / distinct,
        bag.sums(new * meant[words]) / np.sqrt(distinct),
        bag.sums((elsewhere < RARE) & (unswapped[words] > 2 * elsewhere + 1)) > 0,
        bag.sums(new * odd[words]) / np.sqrt(distinct),
    ]
