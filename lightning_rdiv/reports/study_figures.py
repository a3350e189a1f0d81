"""The figures of a study, from its stored results."""

from typing import Any

import pandas as pd
from matplotlib import colormaps
from matplotlib.figure import Figure

from lightning_rdiv.experiments.records import Record
from lightning_rdiv.reports.canvas import GREY, P_COLOUR, Q_COLOUR, literal, panels
from lightning_rdiv.reports.power_table import variant_name
from lightning_rdiv.reports.tables import good_cells

MARKERS = "osD^v<>PX*hp8"


def study_figures(results: Record) -> dict[str, Figure]:
    draw = {"power": _power, "convergence": _convergence, "noisy": _noisy}.get(results["study"])
    cells = pd.DataFrame({**cell["params"], **cell["metrics"]} for cell in good_cells(results))
    return draw(cells, results["config"]) if draw and len(cells) else {}


def _power(cells: pd.DataFrame, config: Record) -> dict[str, Figure]:
    variants = pd.DataFrame(cells["variant"].tolist())
    cells["variant"] = cells["variant"].map(variant_name)
    across, label, facet = "n", "rows a side", "variant"
    if len(config["variants"]) > 1 and len(config["sizes"]) == 1:
        numeric = variants.shape[1] == 1 and variants.dtypes.iloc[0].kind in "if"
        cells["x"] = (
            variants.iloc[:, 0] if numeric else variants.astype(str).agg(" / ".join, axis=1)
        )
        across, label, facet = "x", " / ".join(variants.columns), "n"

    figures = {}
    for alpha in config["alphas"]:
        facets = list(cells.groupby(facet, sort=False))
        figure, axes = panels(2 * len(facets), (5.4, 3.9), per_row=2)
        for (title, part), pair in zip(
            facets, zip(axes[::2], axes[1::2], strict=True), strict=True
        ):
            for axis, metric in zip(pair, ("power", "false_alarms"), strict=True):
                _method_lines(axis, part, across, f"{metric}_at_{alpha:g}")
                axis.axhline(alpha, color="black", linestyle=":", linewidth=1)
                axis.set(
                    xlabel=label,
                    ylabel=f"{metric.replace('_', ' ')} at α = {alpha:g}",
                    ylim=(-0.02, 1.02),
                )
                axis.set_title(
                    literal(f"n = {title}" if facet == "n" else title or config["name"], 60)
                )
        figure.legend(
            *axes[0].get_legend_handles_labels(), loc="outside right upper", frameon=False
        )
        figures[f"power-{alpha:g}"] = figure
    return figures


def _method_lines(axis: Any, cells: pd.DataFrame, across: str, key: str) -> None:
    colours = colormaps["tab10"]
    for place, (method, line) in enumerate(cells.groupby("method", sort=False)):
        style = {
            "color": colours(place % 10),
            "marker": MARKERS[place % len(MARKERS)],
            "markersize": 4,
        }
        emphasis = {"linewidth": 2.6, "zorder": 5} if place == 0 else {"linewidth": 1.1}
        dashes = "-" if place < 10 else "--"
        axis.errorbar(
            line[across],
            line[key],
            line[f"{key}_se"],
            label=literal(method),
            linestyle=dashes,
            elinewidth=0.6,
            **style,
            **emphasis,
        )
    if cells[across].dtype.kind in "if":
        ticks = cells[across].unique()
        if ticks.min() > 0 and ticks.max() >= 10 * ticks.min():
            axis.set_xscale("log")  # Or the small values' labels would overlap.
            axis.minorticks_off()
        axis.set_xticks(ticks, [f"{tick:,.10g}" for tick in ticks])
    else:
        axis.tick_params("x", labelrotation=90, labelsize=8)


def _convergence(cells: pd.DataFrame, config: Record) -> dict[str, Figure]:
    figure, axes = panels(2)
    titles = (f"{1 - config['delta']:.0%} quantile of the error", "standard deviation")
    for axis, key, bound, title in zip(
        axes, ("error_quantile", "spread"), ("error_bound", "spread_bound"), titles, strict=True
    ):
        axis.loglog(cells["n"], cells[bound], "--", color=Q_COLOUR, label="bound")
        axis.loglog(cells["n"], cells[key], "o-", color=P_COLOUR, label="measured")
        axis.set(xlabel="rows a side", title=title)
        axis.legend(frameon=False)
    return {"convergence": figure}


def _noisy(cells: pd.DataFrame, config: Record) -> dict[str, Figure]:
    """The paper's three panels, for each kind of noise and each β."""
    figures = {}
    paper = cells[cells["recipe"] == "paper"]
    for (noise, beta), line in paper.groupby(["noise", "beta"]) if len(paper) else ():
        figure, (accuracy, detection, divergence) = panels(3, (4.3, 3.4))
        accuracy.plot(line["gamma"], line["accuracy"], "o-", color=Q_COLOUR, label="retrained")
        accuracy.axhline(
            line["pretrained_accuracy"].iloc[0], color=GREY, linestyle="--", label="pretrained"
        )
        for _, ours in (
            cells[(cells["noise"] == noise) & (cells["recipe"] == "estimated")].head(1).iterrows()
        ):
            accuracy.axhline(
                ours["accuracy"], color=P_COLOUR, label=f"estimated recipe ({ours['treatment']})"
            )
        for part, colour in (("clean", P_COLOUR), ("noisy", Q_COLOUR)):
            for measure, style in (("precision", "o-"), ("recall", "s--")):
                detection.plot(
                    line["gamma"],
                    line[f"{part}_{measure}"],
                    style,
                    color=colour,
                    label=f"{part} {measure}",
                )
        divergence.plot(line["gamma"], line["divergence"], "o-", color=P_COLOUR)
        accuracy.set(xlabel="γ", ylabel="test accuracy")
        detection.set(xlabel="γ", ylabel="precision and recall", ylim=(0, 1.02))
        divergence.set(xlabel="γ", ylabel="divergence between the parts")
        for axis in (accuracy, detection):
            axis.legend(frameon=False, fontsize=8)
        figure.suptitle(
            f"{config['dataset']}, {noise} noise, β = {beta:g}, mean of {config['trials']} trial(s)"
        )
        figures[f"noisy-{noise}-beta{beta:g}"] = figure
    return figures
