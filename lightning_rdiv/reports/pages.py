"""Self-contained HTML reports."""

import base64
import io
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
from jinja2 import Environment, PackageLoader, StrictUndefined
from matplotlib.figure import Figure
from PIL import Image

from lightning_rdiv import __version__
from lightning_rdiv.reports import result_figures
from lightning_rdiv.reports.canvas import to_png
from lightning_rdiv.reports.terminal import what_was_read
from lightning_rdiv.results import Audit, Comparison
from lightning_rdiv.schema.merged import Merged

PLOTTED_COLUMNS = 6
LISTED_COLUMNS = 7
LISTED_SUSPECTS = 60


def comparison_page(result: Comparison) -> str:
    source = result.source
    table = pd.concat([source.inputs, None if source.labels is None else source.labels], axis=1)
    changed = [entry for entry in result.columns if entry["changed"]]
    shown = [entry["column"] for entry in result.columns[:LISTED_COLUMNS]] or list(
        table.columns[:LISTED_COLUMNS]
    )
    return _render(
        "comparison.html",
        result.to_dict(),
        null_plot=_figure(result_figures.null_distribution(result)),
        loss_plot=None
        if result.losses is None
        else _figure(result_figures.losses(result.losses, source.side)),
        changed=changed,
        plots=[
            (entry, _figure(result_figures.column(table[entry["column"]], source.side)))
            for entry in changed[:PLOTTED_COLUMNS]
        ],
        shown=shown,
        typical=[_rows(source, table[shown], result.typical_positions(side)) for side in (0, 1)],
    )


def audit_page(audit: Audit) -> str:
    suspects = audit.ranking.head(min(int(audit.suspect.sum()), LISTED_SUSPECTS))
    table = audit.source.inputs.iloc[:, : LISTED_COLUMNS - 2]
    rows = _rows(audit.source, table, suspects.index.to_numpy())
    return _render(
        "audit.html",
        audit.to_dict(),
        score_plot=_figure(result_figures.scores(audit)),
        shown=list(table.columns),
        suspects=[
            row | entry for row, entry in zip(rows, suspects.to_dict("records"), strict=True)
        ],
    )


def _render(template: str, result: dict[str, Any], **context: Any) -> str:
    environment = Environment(
        loader=PackageLoader(__package__), autoescape=True, undefined=StrictUndefined
    )
    environment.filters["number"] = _number
    read = what_was_read(result["inputs"])
    return environment.get_template(template).render(
        result=result, read=read, version=__version__, **context
    )


def _number(value: Any) -> Any:
    if pd.isna(value):
        return "missing"
    if isinstance(value, float | np.floating):
        return f"{value:,.0f}" if 1e4 <= abs(float(value)) < 1e15 else f"{value:.4g}"
    return value


def _rows(source: Merged, table: pd.DataFrame, positions: np.ndarray) -> list[dict[str, Any]]:
    return [
        {
            "file": source.files[position],
            "row": source.row_numbers[position],
            "caption": _caption(source, position),
            "cells": [table[name].iloc[position] for name in table],
            "picture": None if source.images is None else _picture(source.images[position]),
        }
        for position in positions
    ]


def _caption(source: Merged, position: int) -> str:
    """A picture's file name if it has a file of its own, and else its row."""
    file = source.files[position]
    own = file != source.samples[source.side[position]].name
    return Path(file).name if own else f"row {source.row_numbers[position]}"


def _picture(pixels: np.ndarray) -> str:
    if pixels.dtype != np.uint8:
        pixels = ((pixels - pixels.min()) / (np.ptp(pixels) or 1) * 255).astype(np.uint8)
    picture = Image.fromarray(pixels[:3].transpose(1, 2, 0) if len(pixels) >= 3 else pixels[0])
    picture.thumbnail((128, 128))
    buffer = io.BytesIO()
    picture.save(buffer, "png")
    return _data_uri(buffer.getvalue())


def _figure(figure: Figure) -> str:
    return _data_uri(to_png(figure))


def _data_uri(png: bytes) -> str:
    return f"data:image/png;base64,{base64.b64encode(png).decode()}"
