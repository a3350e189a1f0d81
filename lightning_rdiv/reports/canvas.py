"""The look of every figure. No pyplot, so there is no global state and no window."""

import io
import warnings
from typing import Any

from matplotlib.figure import Figure

P_COLOUR, Q_COLOUR, GREY = "#2b6cb0", "#dd6b20", "#a0aec0"


def panels(
    count: int = 1, size: tuple[float, float] = (4.6, 3.2), per_row: int = 3
) -> tuple[Figure, list[Any]]:
    columns = min(count, per_row)
    rows = -(-count // columns)
    figure = Figure(figsize=(size[0] * columns, size[1] * rows), layout="constrained")
    axes = [figure.add_subplot(rows, columns, place + 1) for place in range(count)]
    for axis in axes:
        axis.spines[["top", "right"]].set_visible(False)
    return figure, axes


def literal(text: object, most: int = 28) -> str:
    """Users' text, shortened, and never read as mathematics."""
    text = str(text)
    return (text if len(text) <= most else text[: most - 1] + "…").replace("$", r"\$")


def to_png(figure: Figure) -> bytes:
    buffer = io.BytesIO()
    with warnings.catch_warnings():
        warnings.filterwarnings("ignore", "Glyph .* missing")
        figure.savefig(buffer, format="png", dpi=120, metadata={"Software": None})
    return buffer.getvalue()
