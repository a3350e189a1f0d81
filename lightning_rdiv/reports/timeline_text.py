"""A timeline in sentences, for the terminal and the page."""

from collections.abc import Iterator

from lightning_rdiv.reports.phrases import size_sentence
from lightning_rdiv.reports.terminal import Line, summary
from lightning_rdiv.results.timeline import Episode, Timeline, spelt
from lightning_rdiv.settings.compare import METRIC_TITLES

LISTED_EPISODES, LISTED_FINDINGS = 5, 3
UNITS = {"min": "minute", "h": "hour", "D": "day", "W": "week", "M": "month", "file": "file"}


def timeline_summary(timeline: Timeline) -> str:
    return summary(timeline.verdict, [*_lines(timeline)], timeline.notices)


def _lines(timeline: Timeline) -> Iterator[Line]:
    episodes = timeline.episodes
    if len(episodes) > LISTED_EPISODES:
        yield "Earlier", f"{len(episodes) - LISTED_EPISODES} more; see --report or --json."
    for episode in episodes[-LISTED_EPISODES:]:
        title = "New" if episode.alarm in timeline.new_alarms else "Known"
        yield title, f"{episode_sentence(timeline, episode)} {episode_size(timeline, episode)}"
        for place, finding in enumerate(episode.findings[:LISTED_FINDINGS], 1):
            yield "", f"{place}. {finding['text']}"
    yield "Model", metric_sentence(timeline)
    yield "Test", method_sentence(timeline)


def episode_sentence(timeline: Timeline, episode: Episode) -> str:
    return (
        f"Alarm {timeline.when(episode.alarm)}, for a change that began "
        f"{timeline.when(episode.onset)} and {timeline.fate(episode)}."
    )


def episode_size(timeline: Timeline, episode: Episode) -> str:
    """How much differs, and the metric from the onset to the alarm."""
    if episode.about == ["columns"]:
        return ""
    size = size_sentence(episode.size, episode.size_lower)
    starts = [record.start for record in timeline.records]
    span = timeline.records[starts.index(episode.onset) : starts.index(episode.alarm) + 1]
    readings = [record.reading for record in span if record.reading]
    if timeline.metric is None or not readings:
        return size
    mean = sum(each.value * each.rows for each in readings) / sum(each.rows for each in readings)
    known = "estimated " * any(each.estimated for each in readings)
    return f"{size} The {known}{METRIC_TITLES[timeline.metric]} in those windows was {mean:.3g}."


def metric_sentence(timeline: Timeline) -> str | None:
    readings = {record.start: record.reading for record in timeline.records if record.reading}
    if timeline.metric is None or not readings:
        return None

    def value(start: object) -> str:
        reading = readings[start]
        return f"{reading.value:.3g}{' (estimated)' * reading.estimated}"

    lower_is_better = timeline.metric in ("mae", "rmse", "log_loss", "calibration")
    worst = (max if lower_is_better else min)(readings, key=lambda start: readings[start].value)
    usual = timeline.reference["metric"]
    return (
        f"The {METRIC_TITLES[timeline.metric]} is {value([*readings][-1])} in the latest window"
        f"{'' if usual is None else f', and was {usual:.3g} in the reference'}. "
        f"Its worst was {value(worst)}, in the window of {spelt(worst)}."
    )


def method_sentence(timeline: Timeline) -> str:
    reference, window = timeline.reference, timeline.window
    season = f", each against its own {timeline.season}" if timeline.season else ""
    unit = {
        "rows": "Rows are the unit: any change beyond sampling counts.",
        "windows": "Windows are the unit: a change must stand out from how windows usually vary.",
    }[timeline.unit]
    return (
        f"Windows of {_length(window)}{season}; {reference['name']} has {reference['windows']:,}, "
        f"with {reference['rows']:,} rows. {unit}"
    )


def _length(window: int | str) -> str:
    if isinstance(window, int):
        return f"{window:,} rows"
    unit = window.lstrip("0123456789")
    count = int(window.removesuffix(unit) or 1)
    return f"{count} {UNITS[unit]}s" if count > 1 else f"one {UNITS[unit]}"
