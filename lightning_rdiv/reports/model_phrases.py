"""What the terminal and the page say about a model's metrics."""

from lightning_rdiv.results import Comparison
from lightning_rdiv.settings.compare import METRIC_TITLES

CAUSES = {
    "inputs": "the inputs changed",
    "relation": "the label follows the inputs differently",
}


def amount(value: float | None, signed: bool = False) -> str:
    if value is None:
        return "undefined"
    sign = "+" if signed else ""
    if abs(value) >= 1000:
        return f"{value:{sign},.0f}"
    return f"{value:{sign}.3f}" if 1e-4 < abs(value) < 10 or not value else f"{value:{sign}.3g}"


def span(interval: list[float] | None, signed: bool = False) -> str:
    return " to ".join(amount(end, signed) for end in interval or ())


def metric_sentence(result: Comparison) -> str | None:
    """The leading metric on both samples, and its change."""
    name = result.headline_metric
    if name is None:
        return None
    entry, title = result.metrics[name], METRIC_TITLES[name]
    estimated = "an estimated " if entry["estimated"] else ""
    before, after = amount(entry["p"]), amount(entry["q"])
    text = f"{title[0].upper()}{title[1:]} went from {before} to {estimated}{after}"
    if entry["change"] is None or not entry["change_interval"]:
        return f"{text}."
    interval = f"{100 * (1 - result.alpha):g}% interval {span(entry['change_interval'], True)}"
    return f"{text}: a change of {amount(entry['change'], True)} ({interval})."


def cause_sentence(result: Comparison) -> str | None:
    """Only for a change that chance does not explain."""
    name = result.headline_metric or ""
    parts = result.causes_by_metric.get(name)
    interval = parts and result.metrics[name]["change_interval"]
    if not parts or not interval or interval[0] <= 0 <= interval[1]:
        return None
    ranked = sorted(CAUSES, key=lambda cause: -abs(parts[cause] or 0))
    first, second = (
        f"{amount(parts[cause], True)} ({span(parts[f'{cause}_interval'], True)}) "
        f"because {CAUSES[cause]}"
        for cause in ranked
    )
    return f"Of that, {first}, and {second}."
