"""Parquet, Feather and Arrow files, a batch at a time."""

from collections.abc import Iterator
from pathlib import Path

import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.dataset
import pyarrow.parquet

from lightning_rdiv import limits
from lightning_rdiv.readers.arrow import arrow_parts
from lightning_rdiv.readers.parts import Part
from lightning_rdiv.readers.sample import Sample
from lightning_rdiv.settings import ReadSettings

_ROWS_AT_ONCE = 2**17
_BYTES_AT_ONCE = 2**25
_TEXT_TYPES = (pa.string(), pa.large_string(), pa.binary(), pa.large_binary())


def parquet_parts(path: Path, options: ReadSettings) -> Iterator[Part]:
    with pa.OSFile(str(path)) as stream:
        metadata = pyarrow.parquet.read_metadata(stream)
        limits.require_columns(str(path), metadata.num_columns)
        values, size = parquet_size(metadata)
        if not options.narrows:
            limits.require_within(str(path), values, limits.MAX_CELLS, "cells")
            limits.require_modest_growth(str(path), stream.size(), size)
        schema = metadata.schema.to_arrow_schema()
        # Stored once, a long text may fill a million rows. It is measured before it is spelt out.
        packed = [field.name for field in schema if field.type in _TEXT_TYPES]
        rows = _BYTES_AT_ONCE * metadata.num_rows // max(1, size, 8 * values)

        def batches() -> Iterator[pa.RecordBatch]:
            # Arrow's dictionaries grow through a row group, so only small ones are asked for.
            file = pyarrow.parquet.ParquetFile(
                stream,
                metadata=metadata,
                read_dictionary=[name for name in packed if _repeats(metadata, name)],
                buffer_size=2**20,
                pre_buffer=False,
            )
            for batch in file.iter_batches(min(max(1, rows), _ROWS_AT_ONCE), use_threads=False):
                yield from _spelt_out(batch, schema)

        yield from arrow_parts(batches(), Sample(str(path), pd.DataFrame()), metadata.num_rows)


def parquet_size(metadata: pyarrow.parquet.FileMetaData) -> tuple[int, int]:
    """The number of values, those in lists included, and their bytes once unpacked."""
    groups = [metadata.row_group(i) for i in range(metadata.num_row_groups)]
    chunks = [group.column(i) for group in groups for i in range(group.num_columns)]
    return sum(c.num_values for c in chunks), sum(c.total_uncompressed_size for c in chunks)


def _repeats(metadata: pyarrow.parquet.FileMetaData, name: str) -> bool:
    """Whether each row group stores the column in few bytes, as it does when values repeat."""
    paths = [metadata.schema.column(i).path for i in range(metadata.num_columns)]
    chunks = (
        metadata.row_group(i).column(paths.index(name)) for i in range(metadata.num_row_groups)
    )
    return all(chunk.total_uncompressed_size <= _BYTES_AT_ONCE for chunk in chunks)


def _spelt_out(batch: pa.RecordBatch, schema: pa.Schema) -> Iterator[pa.Table]:
    """The batch under the file's own types, in pieces of bounded size."""
    size = 0
    for column, field in zip(batch.columns, schema, strict=True):
        if pa.types.is_dictionary(column.type) and field.type in _TEXT_TYPES:
            size += pc.sum(pc.binary_length(column.dictionary).take(column.indices)).as_py() or 0
    rows = max(1, len(batch) * _BYTES_AT_ONCE // max(size, _BYTES_AT_ONCE))
    for start in range(0, len(batch), rows):
        piece = batch.slice(start, rows)
        columns = [
            column.cast(field.type) if field.type in _TEXT_TYPES else column
            for column, field in zip(piece.columns, schema, strict=True)
        ]
        yield pa.table(columns, names=schema.names, metadata=batch.schema.metadata)


def feather_parts(path: Path, options: ReadSettings) -> Iterator[Part]:
    like = Sample(str(path), pd.DataFrame())
    with pa.OSFile(str(path)) as stream:
        is_stream = stream.read(6) != b"ARROW1"
        stream.seek(0)
        if is_stream:
            yield from arrow_parts(pa.ipc.open_stream(stream), like)
            return
        rows = pyarrow.dataset.IpcFileFormat().make_fragment(stream).count_rows()
        file = pa.ipc.open_file(stream)
        if not options.narrows:
            limits.require_within(str(path), rows * len(file.schema), limits.MAX_CELLS, "cells")
        yield from arrow_parts(map(file.get_batch, range(file.num_record_batches)), like, rows)
