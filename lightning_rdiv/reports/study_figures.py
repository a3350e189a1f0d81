"""The figures of a study, from its stored results."""

from itertools import count
from typing import Any

import numpy as np
import pandas as pd
from matplotlib import colormaps
from matplotlib.axes import Axes
from matplotlib.figure import Figure

from lightning_rdiv.reports.canvas import GREY, P_COLOUR, Q_COLOUR, literal, panels
from lightning_rdiv.reports.tables import good_cells
from lightning_rdiv.results.power import as_power_study, variant_name
from lightning_rdiv.results.study import Record

AXIS_CHARACTERS = 48  # digits that fit side by side along an axis
MARKERS = "osD^v<>PX*hp8"
# A shipped method has the same look in every figure. Other labels get the looks that are left.
STYLED = (
    *("rdiv", "rdiv-fuse", "mmd-d", "hdiv", "mmd-fuse", "c2st-l", "c2st-s"),
    *("mmd-o", "me", "scf", "trees", "ks", "rdiv-cross", "hdiv-max", "mmd-agg", "rl-tst"),
)


def study_figures(results: Record) -> dict[str, Figure]:
    results = as_power_study(results)
    draw = {
        "power": _power,
        "convergence": _convergence,
        "network-bounds": _network_bounds,
        "noisy": _noisy,
    }.get(results["study"])
    cells = pd.DataFrame({**cell["params"], **cell["metrics"]} for cell in good_cells(results))
    return draw(cells, results["config"]) if draw and len(cells) else {}


def _power(cells: pd.DataFrame, config: Record) -> dict[str, Figure]:
    variants = pd.DataFrame(cells["variant"].tolist())
    cells["variant"] = cells["variant"].map(variant_name)
    cells["x"], cells["facet"], label = cells["n"], cells["variant"], "rows a side"
    if cells["variant"].nunique() > 1 and cells.groupby("variant")["n"].nunique().max() == 1:
        numeric = variants.shape[1] == 1 and variants.dtypes.iloc[0].kind in "if"
        names = variants.apply(lambda row: " / ".join(map(str, row.dropna())), axis=1)
        cells["x"] = variants.iloc[:, 0] if numeric else names.map(literal)
        cells["facet"] = f"n = {cells['n'].iloc[0]}" if cells["n"].nunique() == 1 else ""
        label = " / ".join(variants.columns)
    styles = method_styles(list(dict.fromkeys([*config.get("methods", ()), *cells["method"]])))

    figures = {}
    for alpha in config["alphas"]:
        facets = list(cells.groupby("facet", sort=False))
        figure, axes = panels(2 * len(facets), (5.4, 3.9), per_row=2)
        for (title, part), pair in zip(
            facets, zip(axes[::2], axes[1::2], strict=True), strict=True
        ):
            for axis, metric in zip(pair, ("power", "false_alarms"), strict=True):
                _method_lines(axis, part, f"{metric}_at_{alpha:g}", styles)
                axis.axhline(alpha, color="black", linestyle=":", linewidth=1)
                axis.set(
                    xlabel=label,
                    ylabel=f"{metric.replace('_', ' ')} at α = {alpha:g}",
                    ylim=(-0.02, 1.02),
                )
                axis.set_title(literal(title or config["name"], 60))
        lines = {line.get_label(): line for axis in axes for line in axis.containers}
        figure.legend(lines.values(), lines, loc="outside right upper", frameon=False)
        figures[f"power-{alpha:g}"] = figure
    if "divergence" in cells:
        fitted = cells.dropna(subset="divergence")
        figures["divergence"] = _divergence(fitted, label, styles, config["alphas"][0])
    return figures


def _divergence(cells: pd.DataFrame, label: str, styles: dict[str, Record], alpha: float) -> Figure:
    """The divergence beside the power that it gives, each with its null twins' as a dotted line."""
    facets = list(cells.groupby("facet", sort=False))
    figure, axes = panels(2 * len(facets), (5.4, 3.9), per_row=2)
    top = 1.05 * (cells["divergence"] + cells["divergence_sd"]).max() or 1
    for (title, part), divergence, power in zip(facets, axes[::2], axes[1::2], strict=True):
        _method_lines(divergence, part, "divergence", styles, "sd")
        _method_lines(power, part, f"power_at_{alpha:g}", styles)
        for axis, key in ((divergence, "null_divergence"), (power, f"false_alarms_at_{alpha:g}")):
            ordered = part.sort_values("x") if part["x"].dtype.kind in "if" else part
            for method, twins in ordered.groupby("method"):
                axis.plot(twins["x"], twins[key], ":.", color=styles[str(method)]["color"])
            axis.set(xlabel=label, title=literal(title, 60))
        divergence.set(ylabel="divergence ± standard deviation", ylim=(0, top))
        power.set(ylabel=f"power at α = {alpha:g}", ylim=(-0.02, 1.02))
    figure.supxlabel("Dotted lines are the null twins.", fontsize=9)
    lines = {line.get_label(): line for axis in axes for line in axis.containers}
    figure.legend(lines.values(), lines, loc="outside right upper", frameon=False)
    return figure


def method_styles(methods: list[str]) -> dict[str, Record]:
    """The first method stands out."""
    places = {method: STYLED.index(method) for method in methods if method in STYLED}
    free = (place for place in count() if place not in places.values())
    places |= {method: next(free) for method in sorted(set(methods) - set(places))}
    return {
        method: {
            "color": colormaps["tab20"](2 * place % 20 + place // 10 % 2),
            "marker": MARKERS[place % len(MARKERS)],
            "linewidth": 2.6 if method == methods[0] else 1.1,
            "zorder": 5 if method == methods[0] else 2,
        }
        for method, place in places.items()
    }


def _method_lines(
    axis: Any, cells: pd.DataFrame, key: str, styles: dict[str, Record], bars: str = "se"
) -> None:
    ordered = cells["x"].dtype.kind in "if"
    for method, line in cells.groupby("method", sort=False):
        line = line.sort_values("x") if ordered else line
        axis.errorbar(
            line["x"],
            line[key],
            line[f"{key}_{bars}"],
            label=literal(method),
            linestyle="-" if ordered else "none",
            elinewidth=0.6,
            markersize=4 if ordered else 6,
            **styles[str(method)],
        )
    if ordered:
        _mark(axis, np.unique(cells["x"]))
    else:
        axis.tick_params("x", labelrotation=90, labelsize=8)


def _mark(axis: Axes, ticks: np.ndarray) -> None:
    """A tick for each measured value, and a label for those that have room, from the largest."""
    places = ticks
    if ticks[0] > 0 and ticks[-1] >= 10 * ticks[0]:
        places = np.log(ticks)
        axis.set_xscale("log")
        axis.minorticks_off()
    labels, free_below = [], np.inf
    for tick, place in zip(ticks[::-1], places[::-1], strict=True):
        label = f"{tick:,.10g}"
        half = (len(label) + 1) / 2 * np.ptp(places) / AXIS_CHARACTERS
        labels.append(label if place + half <= free_below else "")
        if labels[-1]:
            free_below = place - half
    axis.set_xticks(ticks, labels[::-1])


def _convergence(cells: pd.DataFrame, config: Record) -> dict[str, Figure]:
    cells = cells.sort_values("n")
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


def _network_bounds(cells: pd.DataFrame, config: Record) -> dict[str, Figure]:
    cells = cells.sort_values("n")
    figure, (error, estimate) = panels(2)
    for axis, key, style, colour, label in (
        (error, "network_bound", "--", Q_COLOUR, "Proposition 4.3"),
        (error, "fitted_network_bound", ":", Q_COLOUR, "Corollary 4.4"),
        (error, "error_quantile", "o-", P_COLOUR, "measured"),
        (estimate, "asymptotic_bound", "--", Q_COLOUR, "Corollary 4.5"),
        (estimate, "divergence", "-", GREY, "true divergence"),
        (estimate, "estimate", "o-", P_COLOUR, "measured"),
    ):
        axis.semilogx(cells["n"], cells[key], style, color=colour, label=label)
        axis.legend(frameon=False)
    title = f"{1 - config['delta']:.0%} quantile of the error"
    error.set(xlabel="rows a side", title=title, yscale="log")
    estimate.set(xlabel="rows a side", title="mean estimate", ylim=0)
    return {"network-bounds": figure}


def _noisy(cells: pd.DataFrame, config: Record) -> dict[str, Figure]:
    """The paper's three panels, for each kind of noise and each β."""
    figures = {}
    paper = cells[cells["recipe"] == "paper"]
    paper = paper[paper["true_rate"] > 0]  # With no wrong label, two of the panels are empty.
    for (noise, beta), line in paper.groupby(["noise", "beta"]) if len(paper) else ():
        line = line.sort_values("gamma")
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
