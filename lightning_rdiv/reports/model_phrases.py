"""What the terminal and the page say about a model's metrics."""

from lightning_rdiv.results import Comparison

CAUSES = {
    "inputs": "the inputs changed",
    "relation": "the label follows the inputs differently",
}


def amount(value: float | None, metric: str, signed: bool = False) -> str:
    """Only a regressor's errors have units, in which they may be of any size."""
    if value is None:
        return "undefined"
    sign = "+" if signed else ""
    if abs(value) >= 1000:
        return f"{value:{sign},.0f}"
    in_units = metric in ("mae", "rmse") and not 0.1 <= abs(value) < 10
    return f"{value:{sign}.3g}" if in_units else f"{value:{sign}.3f}"


def span(interval: list[float] | None, metric: str, signed: bool = False) -> str:
    return " to ".join(amount(end, metric, signed) for end in interval or ())


def metric_sentence(result: Comparison) -> str | None:
    """The leading metric on both samples, and its change."""
    name = result.headline_metric
    if name is None:
        return None
    entry, title = result.metrics[name], result.metric_title(name)
    estimated = "an estimated " if entry["estimated"] else ""
    before, after = amount(entry["p"], name), amount(entry["q"], name)
    text = f"{title[0].upper()}{title[1:]} went from {before} to {estimated}{after}"
    if entry["change"] is None or not entry["change_interval"]:
        return f"{text}."
    ends = span(entry["change_interval"], name, True)
    interval = f"{100 * (1 - result.alpha):g}% interval {ends}"
    return f"{text}: a change of {amount(entry['change'], name, True)} ({interval})."


def cause_sentence(result: Comparison) -> str | None:
    """Only for a change that chance does not explain."""
    name = result.headline_metric or ""
    parts = result.causes_by_metric.get(name)
    interval = parts and result.metrics[name]["change_interval"]
    if not parts or not interval or interval[0] <= 0 <= interval[1]:
        return None
    ranked = sorted(CAUSES, key=lambda cause: -abs(parts[cause] or 0))
    first, second = (
        f"{amount(parts[cause], name, True)} ({span(parts[f'{cause}_interval'], name, True)}) "
        f"because {CAUSES[cause]}"
        for cause in ranked
    )
    return f"Of that, {first}, and {second}."
