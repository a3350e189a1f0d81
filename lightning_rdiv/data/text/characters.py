"""Tables for `str.translate` that sort the characters of any script."""

import unicodedata
from collections import Counter
from collections.abc import Callable, Iterable
from functools import cache

# These write no spaces between words.
UNSPACED = ("Chinese or Japanese", "Thai", "Lao", "Khmer", "Myanmar", "Tibetan")

_HAN_AND_KANA = ("CJK", "HIRAGANA", "KATAKANA", "IDEOGRAPHIC")
_NO_SCRIPT = ("MODIFIER", "COMBINING", "VARIATION", "MICRO", "FEMININE", "MASCULINE", "")


class Translation(dict[int, str]):
    """Works out each character's replacement when it is first met."""

    def __init__(self, replace: Callable[[str], str]) -> None:
        self.replace = replace

    def __missing__(self, code: int) -> str:
        self[code] = replacement = self.replace(chr(code))
        return replacement


@cache
def script_of(character: str) -> str:
    """Such as `Latin` or `Cyrillic`, and empty for what is no letter."""
    if unicodedata.category(character)[0] not in "LM":
        return ""
    plain = unicodedata.normalize("NFKC", character)[0]
    first = unicodedata.name(plain, "").replace("-", " ").partition(" ")[0]
    if first in _HAN_AND_KANA:
        return UNSPACED[0]
    return "" if first in _NO_SCRIPT else first.title()


def main_script(texts: Iterable[str]) -> str:
    """The script of most of the letters; empty if there are none."""
    scripts: Counter[str] = Counter()
    for character, count in Counter("".join(texts)).items():
        scripts[script_of(character)] += count
    del scripts[""]
    return max(sorted(scripts), key=scripts.__getitem__, default="")


def _kind(character: str) -> str:
    category = unicodedata.category(character)
    if character in "\n\r\t":
        return "\n"
    if character == "\ufffd" or category in ("Cc", "Cs", "Co", "Cn"):
        return "#"
    if character in "?\uff1f\u061f":
        return "?"
    if category == "Lu":
        return "A"
    return {"L": "a", "M": "a", "N": "0", "Z": " ", "P": "."}.get(category[0], "$")


KINDS = Translation(_kind)
"""To `A` capital, `a` other letter, `0`, space, line break, `?`, `.`, `$` symbol or `#` broken."""
