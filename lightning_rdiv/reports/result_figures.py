"""The figures of one comparison."""

from typing import Any

import numpy as np
from matplotlib.figure import Figure

from lightning_rdiv.reports.canvas import GREY, panels
from lightning_rdiv.results import Comparison

LEGEND: dict[str, Any] = {"loc": "outside upper center", "ncols": 2, "frameon": False}


def null_distribution(result: Comparison) -> Figure:
    figure, (axis,) = panels()
    axis.hist(
        result.null_distribution,
        _bins(result.null_distribution),
        color=GREY,
        label="rows dealt at random",
    )
    axis.axvline(
        result.statistic, color="#c53030", linewidth=2, label=f"observed, p = {result.p_value:.3g}"
    )
    if result.method == "rdiv-fuse" and result.statistic > 30:
        axis.set_xscale("symlog")
    axis.set(xlabel=f"{result.method} statistic", ylabel="permutations")
    figure.legend(**LEGEND)
    return figure


def _bins(values: np.ndarray) -> np.ndarray:
    low, high = values.min(), values.max()
    margin = 0.5 if high - low <= 1e-12 * abs(high) else 0
    return np.linspace(low - margin, high + margin, 31)
