"""Table files. Libraries do the parsing; what the cells mean is settled in `cells`."""

import glob
import re
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
import pyarrow.parquet

from lightning_rdiv import limits
from lightning_rdiv.errors import InputError
from lightning_rdiv.readers.sample import Sample
from lightning_rdiv.settings import ReadSettings

MISSING = ("", "?", "NA", "N/A", "n/a", "#N/A", "NaN", "nan", "NULL", "null")


def read_delimited(path: Path, options: ReadSettings) -> Sample:
    import duckdb  # Calls on arrays should not pay for this import.

    given = {
        "delim": options.delimiter,
        "header": options.header,
        "skip": options.skip,
        "thousands": options.thousands,
    }
    arguments: dict[str, Any] = {
        **{name: value for name, value in given.items() if value is not None},
        "decimal_separator": options.decimal,
        "encoding": options.encoding,
        "nullstr": [*MISSING, *options.missing],
        "auto_type_candidates": ["BIGINT", "DOUBLE", "VARCHAR"],
        "comment": "",
        "sample_size": -1,
        "hive_partitioning": False,
    }
    call = ", ".join(["$path", *(f"{name} = ${name}" for name in arguments)])
    values = {"path": glob.escape(str(path.absolute())), **arguments}
    with duckdb.connect(config={"autoinstall_known_extensions": False}) as database:
        database.execute("SET enable_progress_bar = false")
        try:
            query = f"SELECT HasHeader, SkipRows, len(Columns) FROM sniff_csv({call})"
            header, skipped, width = database.execute(query, values).fetchall()[0]
            limits.require_within(str(path), width, limits.MAX_COLUMNS, "columns")
            table = database.execute(f"SELECT * FROM read_csv({call})", values).df()
        except duckdb.Error as error:
            cause = " ".join(str(error).split("Possible")[0].split("The search")[0].split())[:300]
            raise InputError(
                f"Cannot read {path} as a table. {cause} Check that every row has the same number "
                "of cells and the same line ending; read.encoding=latin-1 (or utf-16), "
                "read.delimiter or read.skip may help."
            ) from error
    if (
        width == 1
        and len(table)
        and table.iloc[:20, 0].astype(str).str.contains("[,;\t]").mean() > 0.8
    ):
        raise InputError(
            f"{path} came out as one column, so its rows probably differ in their number of cells. "
            "Mend the odd rows (a line of only spaces is one), or set read.delimiter, read.skip or "
            "read.footer."
        )
    sample = Sample(str(path), _headed(table, path, "column") if header else table, named=header)
    if not header:
        table.columns = [f"column{i}" for i in range(width)]
        sample.notices.append(
            f"{path} has no header, so its columns are column0 to column{width - 1}."
        )
    if skipped and options.skip is None:
        sample.notices.append(f"Skipped {skipped} line(s) above the table in {path}.")
    return sample


def read_workbook(path: Path, options: ReadSettings) -> Sample:
    limits.require_within(str(path), path.stat().st_size, limits.MAX_WORKBOOK_BYTES, "bytes")
    named = options.header is not False
    with pd.ExcelFile(path) as workbook:
        sheet = options.sheet or workbook.sheet_names[0]
        table = pd.read_excel(
            workbook,
            sheet,
            header=0 if named else None,
            skiprows=options.skip,
            keep_default_na=False,
        )
        several = len(workbook.sheet_names) > 1 and options.sheet is None
    if not named:
        table.columns = [f"column{i}" for i in range(table.shape[1])]
    else:
        table = _headed(table, path, "Unnamed: ")
    notices = [f"Read sheet {sheet!r} of {path}; read.sheet picks another."] if several else []
    return Sample(str(path), table, named=named, notices=notices)


def _headed(table: pd.DataFrame, path: Path, filler: str) -> pd.DataFrame:
    """Drop the nameless, empty columns that spreadsheets leave; refuse a title as a header.

    The reader calls a nameless column `filler` and its place.
    """
    nameless = np.array(
        [bool(re.fullmatch(f"{filler}0*{i}", str(name))) for i, name in enumerate(table)], bool
    )
    kept = ~(nameless & table.isna().all().to_numpy(bool))
    numbers = table.shape[1] and all(isinstance(name, int | float) for name in table.columns)
    table = table.loc[:, kept]
    # Under a title the true names are cells, so no column is numeric.
    title = 2 * nameless[kept].sum() > kept.sum() and table.select_dtypes("number").empty
    if numbers or title:
        raise InputError(
            f"The first row of {path} does not look like column names. Skip title rows with "
            "read.skip=N, or set read.header=false."
        )
    return table


def read_json_lines(path: Path, options: ReadSettings) -> Sample:
    table = pd.read_json(
        path,
        lines=path.suffix.lower() != ".json",
        dtype=False,
        precise_float=True,
        encoding="utf-8-sig" if options.encoding == "utf-8" else options.encoding,
    )
    return Sample(str(path), table)


def read_parquet(path: Path, options: ReadSettings) -> Sample:
    shape = pyarrow.parquet.read_metadata(path)
    limits.require_within(str(path), shape.num_rows * shape.num_columns, limits.MAX_CELLS, "cells")
    return Sample(str(path), pd.read_parquet(path).reset_index(drop=True))
