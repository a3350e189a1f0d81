"""CSV and its relatives. Every cell is the text that the file holds; an empty one is missing."""

import csv
import io
from collections import deque
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from itertools import chain, islice
from pathlib import Path
from typing import TextIO

import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.csv

from lightning_rdiv import limits
from lightning_rdiv.errors import InputError
from lightning_rdiv.readers import text
from lightning_rdiv.readers.arrow import arrow_parts
from lightning_rdiv.readers.dialect import Dialect, find_dialect
from lightning_rdiv.readers.header import HEAD_ROWS, Header, Row, find_header
from lightning_rdiv.readers.parts import Part
from lightning_rdiv.readers.sample import Sample
from lightning_rdiv.settings import ReadSettings

_CELLS_AT_ONCE = 2**18
_HEAD_CHARACTERS = 2**19


def delimited_parts(path: Path, options: ReadSettings) -> Iterator[Part]:
    dialect, header, skipped = _layout(path, options)
    text.refuse_too_much_text(path, options, len(header.names))
    like = Sample(
        str(path), pd.DataFrame(), named=header.named, notices=header.notices, from_text=True
    )
    with text.open_text(path, options) as file:
        deque(islice(text.lines(file, path), skipped), maxlen=0)
        body = _Body(path, dialect, header.names, options.footer, skipped)
        yield from arrow_parts(body.tables(file), like)


def _layout(path: Path, options: ReadSettings) -> tuple[Dialect, Header, int]:
    """The dialect, the header, and the number of lines above the first row of data."""
    skip = options.skip or 0
    head: list[str] = []
    size = 0
    with text.open_text(path, options) as file:
        for line in islice(text.lines(file, path), skip, skip + HEAD_ROWS):
            head.append(line)
            size += len(line)
            if size > _HEAD_CHARACTERS and len(head) > 4:
                break
    if 10 * sum(line.count("\0") for line in head) > size:
        raise InputError(f"{path} is not {options.encoding} text. {text.ENCODING_HINT}")
    if not "".join(head).strip():
        raise InputError(f"{path} has no rows.")
    dialect = find_dialect(head, options)
    reader = dialect.reader(head)
    rows, ends = [], [0]
    try:
        for row in reader:
            limits.require_columns(str(path), len(row))
            rows.append(row)
            ends.append(reader.line_num)
    except csv.Error:  # The head may end inside a cell. A true fault is met again in the body.
        if not rows:
            raise _open_quote(path, skip + 1) from None
    if not any("".join(row).strip() for row in rows):
        raise InputError(f"{path} has no rows.")
    header = find_header(rows, str(path), options, "column")
    words = {len(line.split()) for line in head if line.strip()}
    if len(header.names) == 1 and options.delimiter is None and len(words) == 1 and words != {1}:
        header.notices.append(
            f"Read {path} as one column. If spaces separate its cells, set read.delimiter=' '."
        )
    return dialect, header, skip + ends[header.start]


@dataclass
class _Body:
    """Arrow parses blocks for as long as they are regular. Python's strict parser does the rest."""

    path: Path
    dialect: Dialect
    names: list[str]
    footer: int
    lines_read: int

    def tables(self, file: TextIO) -> Iterator[pa.Table]:
        lines, block = text.lines(file, self.path), ""
        if self.dialect.is_plain and len(self.names) > 1 and not self.footer:
            size = text.BLOCK * min(1 + len(self.names) // 100, 16)  # Each block costs by column.
            while block := file.read(size) + next(lines, ""):
                table = self._regular(block)
                if table is None:
                    break
                self.lines_read += block.count("\n")
                yield table
        rows = self._rows(chain(io.StringIO(block), lines))
        batch: list[Row] = []
        size = 0
        for row in rows:
            batch.append(row)
            size += len(row) + sum(map(len, row)) // 64
            if size >= _CELLS_AT_ONCE:
                yield self._table(batch)
                batch, size = [], 0
        if batch:
            yield self._table(batch)

    def _regular(self, block: str) -> pa.Table | None:
        data = block.encode()
        try:
            table = pyarrow.csv.read_csv(
                pa.BufferReader(data),
                pyarrow.csv.ReadOptions(
                    column_names=self.names, use_threads=False, block_size=len(data) + 1
                ),
                pyarrow.csv.ParseOptions(delimiter=self.dialect.delimiter),
                pyarrow.csv.ConvertOptions(
                    column_types=dict.fromkeys(self.names, pa.large_string()),
                    null_values=[""],
                    strings_can_be_null=True,
                    check_utf8=False,
                ),
            )
        except pa.ArrowInvalid:
            return None
        # Arrow lets a quote that was left open run on into the next rows.
        if '"' in block and any(pc.any(pc.match_substring(c, "\n")).as_py() for c in table.columns):
            return None
        return table

    def _rows(self, lines: Iterable[str]) -> Iterator[Row]:
        """Blank lines are passed over, but between the cells of a single column they are cells."""
        reader, width = self.dialect.reader(lines), len(self.names)
        waiting: deque[tuple[int, int, Row]] = deque()
        end = blanks = 0
        try:
            for row in reader:
                line, end = self.lines_read + end + 1, reader.line_num
                if not row or (len(row) != width and not "".join(row).strip()):
                    blanks += width == 1
                    continue
                waiting.append((line, blanks, row))
                blanks = 0
                if len(waiting) > self.footer:
                    line, gap, row = waiting.popleft()
                    yield from ([""] for _ in range(gap))
                    yield row if len(row) == width else self._trimmed(row, line)
        except csv.Error:
            raise _open_quote(self.path, self.lines_read + end + 1) from None

    def _trimmed(self, row: Row, line: int) -> Row:
        width = len(self.names)
        if len(row) > width and not "".join(row[width:]).strip():
            return row[:width]
        raise InputError(
            f"{self.path}, line {line}: the number of cells is {len(row)}, and the table has "
            f"{width} columns. Mend the line. read.skip=N drops lines above the table, "
            "read.footer=N drops rows at its end, and read.delimiter names the delimiter."
        )

    def _table(self, rows: list[Row]) -> pa.Table:
        columns = (pa.array(cells, pa.large_string()) for cells in zip(*rows, strict=True))
        return pa.table([pc.if_else(pc.equal(c, ""), None, c) for c in columns], self.names)


def _open_quote(path: Path, line: int) -> InputError:
    return InputError(
        f'{path}, line {line}: a cell opens with a quote (") and does not end with one. Put the '
        "whole cell in quotes, and double each quote inside it."
    )
