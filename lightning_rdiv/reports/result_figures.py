"""The figures of one comparison or audit."""

from typing import Any

import numpy as np
import pandas as pd
from matplotlib.figure import Figure
from matplotlib.ticker import PercentFormatter

from lightning_rdiv.reports.canvas import GREY, P_COLOUR, Q_COLOUR, literal, panels
from lightning_rdiv.results import Audit, Comparison

MAX_BARS = 10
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


def losses(values: np.ndarray, side: np.ndarray) -> Figure:
    figure, (axis,) = panels()
    _overlaid(axis, pd.Series(values), side)
    axis.set(xlabel="loss of a row", ylabel="share of rows")
    figure.legend(**LEGEND)
    return figure


def column(values: pd.Series, side: np.ndarray) -> Figure:
    """One column in both samples. Its name is left to the page, which has every font."""
    figure, (axis,) = panels(size=(3.4, 2.3))
    if values.dtype.kind in "fiu" and values.nunique() > MAX_BARS:
        _overlaid(axis, values, side)
    else:
        text = values.astype(str).where(values.notna(), "missing")
        shares = pd.crosstab(text, side, normalize="columns")
        shares = shares.loc[
            shares.index.isin((shares[1] - shares[0]).abs().nlargest(MAX_BARS).index)
        ]
        places = np.arange(len(shares))
        axis.barh(places - 0.2, shares[0], 0.4, color=P_COLOUR)
        axis.barh(places + 0.2, shares[1], 0.4, color=Q_COLOUR)
        axis.set_yticks(places, [literal(name, 18) for name in shares.index])
        axis.xaxis.set_major_formatter(PercentFormatter(1, decimals=0))
        axis.invert_yaxis()
    axis.tick_params(labelsize=8)
    return figure


def scores(audit: Audit) -> Figure:
    figure, (axis,) = panels()
    parts = [audit.score[~audit.suspect], audit.score[audit.suspect]]
    axis.hist(
        parts,
        np.linspace(0, 1, 41),
        stacked=True,
        color=[GREY, Q_COLOUR],
        label=["ok", "suspect"],
        log=True,
    )
    axis.set(xlabel="estimated chance that the label is wrong", ylabel="rows")
    figure.legend(**LEGEND)
    return figure


def _overlaid(axis: Any, values: pd.Series, side: np.ndarray) -> None:
    """The outer half per cent goes into the end bars, so that outliers do not squash the rest."""
    clipped = values.astype(float).clip(*values.quantile([0.005, 0.995]))
    bins = _bins(clipped.dropna().to_numpy())
    for index, (name, colour) in enumerate(
        (("first sample", P_COLOUR), ("second sample", Q_COLOUR))
    ):
        part = clipped[side == index]
        present = part.dropna()
        axis.hist(
            present,
            bins,
            weights=np.full(len(present), 1 / len(part)),
            color=colour,
            alpha=0.55,
            label=name,
        )
    axis.locator_params("y", nbins=5, steps=[1, 2, 5, 10])
    axis.yaxis.set_major_formatter(PercentFormatter(1, decimals=0))
    missing = values.isna().groupby(side).mean()
    if missing.any():
        axis.set_title(f"missing: {missing[0]:.0%} and {missing[1]:.0%}", fontsize=8)


def _bins(values: np.ndarray) -> np.ndarray:
    low, high = values.min(), values.max()
    margin = 0.5 if high - low <= 1e-12 * abs(high) else 0
    return np.linspace(low - margin, high + margin, 31)
