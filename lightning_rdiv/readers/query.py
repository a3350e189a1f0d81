"""`read.query`: SQL over a sample's rows, which stream through DuckDB as the table `data`."""

import re
from collections.abc import Callable, Iterator
from dataclasses import replace
from typing import Any

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc

from lightning_rdiv.errors import InputError, first_line
from lightning_rdiv.notices import Minor
from lightning_rdiv.readers.arrow import arrow_parts
from lightning_rdiv.readers.header import BLANKS
from lightning_rdiv.readers.joining import spellings_of
from lightning_rdiv.readers.parts import Part, Positions, gather, part_of
from lightning_rdiv.readers.sample import Sample, name_key
from lightning_rdiv.settings import ReadSettings

Parts = Callable[[], Iterator[Part]]

_ROW, _FILE = "__rdiv_row", "__rdiv_file"
_LOCKED: dict[str, Any] = {
    "enable_external_access": False,
    "autoinstall_known_extensions": False,
    "autoload_known_extensions": False,
    "python_enable_replacements": False,
    "temp_directory": "",
    "threads": 1,  # More would change the order of an aggregate's rows from run to run.
}
_SELECTS = re.compile(r"(?is)\s*select\s")
_MIXES_ROWS = re.compile(
    r"(?is)\b(distinct|group\s+by|order\s+by\s+(.*,\s*)?(all|\d)|union|except|intersect|join|(un)?pivot"
    r"|columns\s*\()"
)
_WHOLE = r"^(0|-?[1-9]\d{0,17})$"
_FRACTION = r"^([-+]?(0|[1-9]\d{0,14})?(\.\d*)?([eE][-+]?\d+)?|-?inf)$"


def query_parts(parts: Parts, name: str, options: ReadSettings, seed: int) -> Iterator[Part]:
    """`parts` is called for each scan of `data`, so it must be able to start again."""
    import duckdb  # Calls on arrays should not pay for this import.

    data = _Data(parts, name, options)
    try:
        with duckdb.connect(config=dict(_LOCKED)) as database:
            database.execute("SET enable_progress_bar = false")
            database.execute("SELECT setseed(?)", [seed % 2**31 / 2**31]).fetchall()
            statements = database.extract_statements(options.query or "")
            if [statement.type for statement in statements] != [duckdb.StatementType.SELECT]:
                raise InputError("read.query takes one SELECT, as in SELECT * FROM data WHERE ...")
            result = _bound(database, data, options.query or "")
            yield from data.results(pa.RecordBatchReader.from_stream(result))
    except (duckdb.Error, OSError, pa.ArrowException) as error:
        cause = " ".join(str(error).split("LINE ")[0].split())[:300]
        raise InputError(f"read.query failed on {name}, whose table is data. {cause}") from error


def once(parts: Iterator[Part], name: str) -> Parts:
    """For rows that can be read only once, or whose types are known only at the end."""
    sample = gather(parts, name)
    return lambda: iter([part_of(sample)])


def _bound(database: Any, data: "_Data", query: str) -> Any:
    """The query's result, with each row's origin if it only picks rows and columns."""
    import duckdb

    database.register("data", _Stream(data, traced=False))
    result = database.sql(query)
    opening = _SELECTS.match(query)
    if not opening or _MIXES_ROWS.search(query):
        return result
    database.register("data", _Stream(data, traced=True))
    origin = "" if _ROW in database.sql(query).columns else f"{_ROW}, {_FILE}, "
    try:
        return database.sql(query[: opening.end()] + origin + query[opening.end() :])
    except duckdb.BinderException:  # It aggregates, so a row has no one origin.
        database.register("data", _Stream(data, traced=False))
        return database.sql(query)


class _Data:
    """The rows under one schema, which a first pass over them settles."""

    def __init__(self, parts: Parts, name: str, options: ReadSettings) -> None:
        self.parts, self.options = parts, options
        self.like = Sample(name, pd.DataFrame())
        self.files: dict[str, int] = {}
        self.columns: list[str] = []
        marks = {*BLANKS, *options.missing} - set(options.values)
        self.marks = pa.array(sorted(marks), pa.large_string())
        kinds: dict[str, set[pa.DataType]] = {}
        for table, first in self._tables():
            self.like.notices += first.notices
            self.like.from_text |= first.from_text
            self.like.named, self.like.target = first.named, first.target
            self.like.from_array = first.from_array
            for column, cells in zip(self.columns, table.columns, strict=True):
                kind = self._kind_of_text(column, cells) if first.from_text else cells.type
                kinds.setdefault(column, set()).add(kind)
        if not kinds:
            raise InputError(f"{name} has no rows.")
        self.like.notices = list(dict.fromkeys(self.like.notices))
        self.schema = pa.schema({column: _widest(found) for column, found in kinds.items()})

    def batches(self, traced: bool) -> Iterator[pa.RecordBatch]:
        for part in self.parts():
            if not part.count:
                continue
            table, first = self._table(part)
            columns = [
                self._as_number(cells, field.type) if first.from_text else cells.cast(field.type)
                for cells, field in zip(table.columns, self.schema, strict=True)
            ]
            table = pa.table(columns, self.columns)
            yield from (self._traced(table, part, first) if traced else table).to_batches()

    def results(self, batches: pa.RecordBatchReader) -> Iterator[Part]:
        like, rows = self.like, 0
        if _ROW not in batches.schema.names:
            numbered = f"The rows of {like.name} are numbered as read.query returned them."
            like = replace(like, notices=[*like.notices, Minor(numbered)])
        for part in arrow_parts(batches, like):
            rows += part.count
            yield Part(part.count, self._loader(part))
        if not rows:
            raise InputError(f"read.query returned no rows of {like.name}.")

    def _loader(self, part: Part) -> Callable[[Positions], Sample]:
        def load(positions: Positions) -> Sample:
            sample = part.load(positions)
            table = sample.table
            if _ROW in table:
                if self.files:
                    sample.files = np.array(list(self.files), object)[table[_FILE].to_numpy(int)]
                table.index = pd.Index(table[_ROW].to_numpy())
                sample.table = table.drop(columns=[_ROW, _FILE])
            sample.target = sample.target if sample.target in table else None
            return sample

        return load

    def _tables(self) -> Iterator[tuple[pa.Table, Sample]]:
        return (self._table(part) for part in self.parts() if part.count)

    def _table(self, part: Part) -> tuple[pa.Table, Sample]:
        """The part's cells in the first part's order of columns, and its first row."""
        first = part.load(slice(0, 1))
        if first.images is not None:
            raise InputError(f"read.query needs a table, and {self.like.name} holds pictures.")
        table = part.arrow
        if table is None:
            try:
                table = pa.Table.from_pandas(part.whole().table, preserve_index=False)
            except pa.ArrowException as error:
                raise InputError(
                    f"read.query needs one type in each column of {first.name}: {first_line(error)}"
                ) from error
        self.columns = self.columns or table.column_names
        if table.column_names != self.columns:
            names = spellings_of(table.column_names, first.name, self.columns, self.like.name)
            table = table.rename_columns(list(names.values())).select(self.columns)
        return table, first

    def _traced(self, table: pa.Table, part: Part, first: Sample) -> pa.Table:
        if part.arrow is None:
            whole = part.whole()
            rows, files = whole.table.index.to_numpy(), whole.files
        else:
            rows, files = first.table.index[0] + np.arange(part.count), first.files
        codes = np.zeros(1, np.int64)
        if files is not None:
            codes = np.array([self.files.setdefault(file, len(self.files)) for file in files])
        table = table.append_column(_ROW, pa.array(rows, pa.int64()))
        return table.append_column(_FILE, pa.array(np.resize(codes, part.count), pa.int64()))

    def _kind_of_text(self, column: str, cells: pa.ChunkedArray) -> pa.DataType:
        """Numbers, so that `price > 100` works; but not where that would make two codes one."""
        if cells.type != pa.large_string():
            return cells.type
        if name_key(column) in map(name_key, self.options.categorical):
            return cells.type
        values = pc.unique(self._without_marks(cells)).drop_null()
        if not len(values):
            return pa.null()
        if pc.all(pc.match_substring_regex(values, _WHOLE)).as_py():
            return pa.int64()
        plain = self.options.decimal == "." and self.options.thousands != "."
        if plain and pc.all(pc.match_substring_regex(values, _FRACTION)).as_py():
            try:
                if len(pc.unique(values.cast(pa.float64()))) == len(values):
                    return pa.float64()
            except pa.ArrowInvalid:
                return cells.type
        return cells.type

    def _without_marks(self, cells: pa.ChunkedArray) -> pa.ChunkedArray:
        cells = pc.utf8_trim_whitespace(cells)
        return pc.if_else(pc.is_in(cells, self.marks), None, cells)

    def _as_number(self, cells: pa.ChunkedArray, kind: pa.DataType) -> pa.ChunkedArray:
        spelt = cells.type == pa.large_string() and kind != cells.type
        return (self._without_marks(cells) if spelt else cells).cast(kind)


def _widest(kinds: set[pa.DataType]) -> pa.DataType:
    kinds = {k.value_type if pa.types.is_dictionary(k) else k for k in kinds} - {pa.null()}
    if not kinds:
        return pa.large_string()
    try:
        schemas = [pa.schema({"cell": kind}) for kind in kinds]
        return pa.unify_schemas(schemas, promote_options="permissive").types[0]
    except pa.ArrowException:
        return pa.large_string()


class _Stream:
    """DuckDB asks for a new stream at each scan, so a query can read `data` twice."""

    def __init__(self, data: _Data, traced: bool) -> None:
        self.data, self.traced = data, traced
        origin = [pa.field(_ROW, pa.int64()), pa.field(_FILE, pa.int64())] if traced else []
        self.schema = pa.schema([*data.schema, *origin])

    def __arrow_c_stream__(self, requested_schema: object = None) -> object:
        batches = self.data.batches(self.traced)
        return pa.RecordBatchReader.from_batches(self.schema, batches).__arrow_c_stream__()
