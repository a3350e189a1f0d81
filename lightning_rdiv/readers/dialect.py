"""How a text file separates and quotes its cells."""

import csv
import re
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from typing import Any

from lightning_rdiv import limits
from lightning_rdiv.readers.header import BLANKS, Row, usual_width
from lightning_rdiv.settings import ReadSettings

NO_DELIMITER = "\x1f"
"""Text does not hold this character, so it reads a file as one column."""

_NUMBER = re.compile(r"[-+]?(\d+([.,]\d*)?|\.\d+)([eE][-+]?\d+)?|(?i:nan?|-?inf)")
_NUMBER_WITH_COMMAS = re.compile(r"[-+$€£]?\d+(\.\d{3})*(,\d+|(,\d{3})+(\.\d+)?)?")


@dataclass(frozen=True)
class Dialect:
    delimiter: str
    padded: bool = False  # spaces after a delimiter are layout
    quotes: str = "doubled"  # a quote within quotes is doubled or escaped; or there are "none"
    quote: str = '"'

    @property
    def is_plain(self) -> bool:
        """Whether Arrow's parser can read it."""
        return len(self.delimiter.encode()) == 1 and self == Dialect(self.delimiter)

    def reader(self, lines: Iterable[str]) -> Any:
        """A strict parser: a quote that is left open is an error, and does not swallow rows."""
        delimiter = self.delimiter
        if len(delimiter) > 1:
            lines = (line.replace(self.delimiter, NO_DELIMITER) for line in lines)
            delimiter = NO_DELIMITER
        elif delimiter == " " and self.padded:
            lines = (line.replace("\t", " ").strip() + "\n" for line in lines)
        csv.field_size_limit(max(csv.field_size_limit(), limits.MAX_LINE_LENGTH))
        return csv.reader(
            lines,
            delimiter=delimiter,
            quotechar=self.quote,
            skipinitialspace=self.padded,
            escapechar="\\" if self.quotes == "escaped" else None,
            quoting=csv.QUOTE_NONE if self.quotes == "none" else csv.QUOTE_MINIMAL,
            strict=True,
        )


def find_dialect(head: list[str], options: ReadSettings) -> Dialect:
    """The dialect under which most of the first lines have the same number of cells."""
    given = {"\\t": "\t", "tab": "\t"}.get(options.delimiter or "", options.delimiter)
    if given is None and _is_one_column_of_numbers(head, options):
        return Dialect(NO_DELIMITER)
    best, best_score = Dialect(given or NO_DELIMITER), (0.0, False)
    for dialect in _candidates([given] if given else ["\t", ";", ",", "|", " "], "".join(head)):
        rows = [row for row in _rows(head, dialect) if "".join(row).strip()]
        width = usual_width(rows) if rows else 0
        regular = [row for row in rows if len(row) == width]
        guessed_spaces = dialect.delimiter == " " and not given
        if width < 2 or (guessed_spaces and not _spaces_separate(rows, regular, head)):
            continue
        # Spaces between numbers win a tie with their decimal commas.
        numbers = guessed_spaces and all(map(_NUMBER.fullmatch, regular[-1]))
        score = (_lines(regular) / _lines_with_text(head), numbers)
        if score > best_score:
            best, best_score = dialect, score
    return best


def _candidates(delimiters: list[str], text: str) -> Iterator[Dialect]:
    """In the order in which they win a tie."""
    for delimiter in (delimiter for delimiter in delimiters if delimiter in text):
        # An apostrophe is a quote only where it surrounds every name in the first line.
        if re.match(rf"'[^'\n]*'({re.escape(delimiter)} ?'[^'\n]*')+\n", text):
            yield Dialect(delimiter, True, quote="'")
        if delimiter == " ":
            paddings = [True, False] if re.search(r"(?m)^ | $|  |\t", text) else [False]
        else:
            paddings = [True, False] if f'{delimiter} "' in text else [False]
        for padded in paddings:
            yield Dialect(delimiter, padded)
            if '\\"' in text:
                yield Dialect(delimiter, padded, "escaped")
        if delimiter == "\t" and '"' in text:
            yield Dialect(delimiter, quotes="none")


def _rows(head: list[str], dialect: Dialect) -> Iterator[Row]:
    """As many as parse."""
    try:
        yield from dialect.reader(head)
    except csv.Error:
        return


def _lines(rows: list[Row]) -> int:
    return sum(_lines_with_text(("." + "".join(row) + ".").split("\n")) for row in rows)


def _lines_with_text(lines: list[str]) -> int:
    return sum(bool(line.strip()) for line in lines)


def _spaces_separate(rows: list[Row], regular: list[Row], head: list[str]) -> bool:
    """Sentences, names and `70.3 kg` hold spaces too, so spaces need more of a sign."""
    body = regular[1:] or regular
    if len(regular) < 0.7 * len(rows):
        return False
    if '" "' in head[0]:
        return True
    numeric = sum(
        all(_NUMBER.fullmatch(cell) or cell in BLANKS for cell in column)
        for column in zip(*body, strict=True)
    )
    has_unit = len(body[0]) == 2 and len({row[1] for row in body}) == 1
    return numeric > 1 or (numeric == 1 and len(regular) == len(rows) and not has_unit)


def _is_one_column_of_numbers(head: list[str], options: ReadSettings) -> bool:
    """A single name over `1,5` and `2,25` heads one column, not two."""
    first, *rest = (line.strip() for line in head if line.strip())
    if re.search("[\t;|]", first) or not all(map(_NUMBER_WITH_COMMAS.fullmatch, rest)):
        return False
    if _NUMBER_WITH_COMMAS.fullmatch(first) and "," in (options.decimal, options.thousands):
        return True
    return bool(rest) and "," not in first
