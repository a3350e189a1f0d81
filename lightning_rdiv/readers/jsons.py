"""JSON Lines, and JSON files that hold a list of records or a dictionary of columns."""

import json
import re
from collections.abc import Iterator
from itertools import chain
from pathlib import Path
from typing import Any, TextIO

from lightning_rdiv import limits
from lightning_rdiv.errors import InputError
from lightning_rdiv.readers import text
from lightning_rdiv.readers.parts import Part
from lightning_rdiv.readers.records import columns_part, records_part
from lightning_rdiv.settings import ReadSettings

_GAP = re.compile(r"[\s,]*")
_MARGIN = 64  # A value or an error this near the end of what was read may only be cut short.
_MEMORY_PER_CHARACTER = 25


def json_parts(path: Path, options: ReadSettings) -> Iterator[Part]:
    text.refuse_too_much_text(path, options)
    with text.open_text(path, options) as file:
        values = _Values(file, path)
        batches = values.batches()
        first = next(batches, [])
        if len(first) == 1 and values.finished and not values.in_list and _is_table(first[0]):
            yield _document_part(first[0], str(path))
            return
        start = 0
        for batch in chain([first], batches):
            yield records_part([_record(value) for value in batch], str(path), start)
            start += len(batch)


def _record(value: Any) -> dict[Any, Any]:
    if isinstance(value, dict):
        return value
    return dict(enumerate(value if isinstance(value, list) else [value]))


def _is_table(value: Any) -> bool:
    return isinstance(value, dict) and any(isinstance(v, dict | list) for v in value.values())


def _document_part(document: dict[str, Any], name: str) -> Part:
    """The layouts that pandas writes, and records under a single key."""
    if isinstance(document.get("data"), list) and isinstance(document.get("columns"), list):
        names = document["columns"]
        return records_part([dict(zip(names, row, strict=True)) for row in document["data"]], name)
    lists = [value for value in document.values() if isinstance(value, list)]
    if len(lists) == 1 and all(isinstance(value, dict) for value in lists[0]):
        return records_part(lists[0], name)
    if all(isinstance(value, dict) for value in document.values()):
        if all(key.isdigit() for key in document) and not _all_numbered(document):
            return records_part(list(document.values()), name)
        rows = dict.fromkeys(row for column in document.values() for row in column)
        document = {key: [column.get(row) for row in rows] for key, column in document.items()}
    return columns_part(document, name)


def _all_numbered(document: dict[str, Any]) -> bool:
    return all(key.isdigit() for inner in document.values() for key in inner)


class _Values:
    """The values of a list, or those that follow one another, without holding the whole file."""

    def __init__(self, file: TextIO, path: Path) -> None:
        self.file, self.path = file, path
        self.buffer, self.lines_read, self.finished = file.read(text.BLOCK), 0, False
        lined = re.match(r"\s*\[[^\n{]*\]\s*\n\s*\[", self.buffer)
        self.in_list = self.buffer.lstrip().startswith("[") and not lined
        if self.in_list:
            self.buffer = self.buffer.replace("[", " ", 1)

    def batches(self) -> Iterator[list[Any]]:
        while not self.finished:
            # Doubling keeps a single large value from being parsed again at every block.
            more = self.file.read(max(text.BLOCK // 4, len(self.buffer)))
            self.buffer, self.finished = self.buffer + more, not more
            limits.require_modest_growth(
                str(self.path),
                self.path.stat().st_size,
                len(self.buffer),
                _MEMORY_PER_CHARACTER,
                "Save it as a list of records.",
            )
            if batch := self._decode():
                yield batch
        if self.buffer.strip() != ("]" if self.in_list else ""):
            raise InputError(f"Cannot read {self.path}: its list of records does not end with ].")

    def _decode(self) -> list[Any]:
        decode, buffer = json.JSONDecoder().raw_decode, self.buffer
        safe = len(buffer) - (0 if self.finished else _MARGIN)
        batch, position = [], self._after_gap(0)
        while position < safe and buffer[position] != "]":
            try:
                value, end = decode(buffer, position)
            except json.JSONDecodeError as error:
                cut = error.pos >= safe or error.msg.startswith("Unterminated")
                if cut and not self.finished:
                    break
                line = self.lines_read + error.lineno
                raise InputError(f"{self.path}, line {line} is not JSON: {error.msg}.") from None
            if end > safe:
                break
            batch.append(value)
            position = self._after_gap(end)
        self.lines_read += buffer.count("\n", 0, position)
        self.buffer = buffer[position:]
        return batch

    def _after_gap(self, position: int) -> int:
        gap = _GAP.match(self.buffer, position)
        return gap.end() if gap else position
