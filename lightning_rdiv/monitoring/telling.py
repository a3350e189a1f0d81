"""The record of the alarms that were told. Later rows may move one, or undo it."""

from dataclasses import asdict, dataclass, replace
from typing import Any, Self

from lightning_rdiv.monitoring.breaks.feed import DOUBLED, REPEATED
from lightning_rdiv.monitoring.episodes import Chain
from lightning_rdiv.monitoring.records import MODEL, Signal
from lightning_rdiv.monitoring.store import Store
from lightning_rdiv.results.timeline import Start

ALARMS = "alarms"  # an entry of the table `monitor`
COPIES = f"feed {DOUBLED}", f"feed {REPEATED}"  # how the ids of these alarms end


@dataclass(frozen=True)
class ToldAlarm:
    signal: Signal  # as it last stood
    starts: list[Start]  # of its onset and its alarm, whose windows may go
    printed: bool = False  # The command prints an alarm after saving it, and may be killed between.
    withdrawn: bool = False

    @classmethod
    def from_state(cls, values: dict[str, Any]) -> Self:
        return replace(cls(**values), signal=Signal(**values["signal"]))


def told_alarms(store: Store) -> list[ToldAlarm]:
    return [ToldAlarm.from_state(values) for values in store.monitor.get(ALARMS, ())]


def write_told(store: Store, told: list[ToldAlarm]) -> None:
    store.monitor[ALARMS] = [asdict(alarm) for alarm in told]


def unprinted(store: Store) -> set[tuple[str, str]]:
    return {alarm.signal.key for alarm in told_alarms(store) if not alarm.printed}


def mark_printed(store: Store) -> None:
    write_told(store, [replace(alarm, printed=True) for alarm in told_alarms(store)])


def tell_alarms(
    store: Store,
    chains: list[Chain],
    starts: dict[int, Start],
    settled: int | None,
    seen: int | None,
) -> tuple[list[Signal], list[Signal]]:
    """Bring the record up to date. Returns the signals that are new, and those just withdrawn.

    `seen` is the latest window that earlier calls had brought.
    """
    told = told_alarms(store)
    untold = {s.key: s for chain in chains for s in (*chain.signals, *chain.echoes)}
    signals = [*untold.values()]
    found = _claim_signals(told, untold)

    def standing_as(signal: Signal, printed: bool) -> ToldAlarm:
        # The story is needed only if the alarm is withdrawn, and a settled one seldom is.
        brief = replace(signal, picture=None, examples=[])
        if settled is not None and signal.alarm <= settled:
            brief = replace(brief, findings=signal.findings[:1])
        return ToldAlarm(brief, [starts[signal.onset], starts[signal.alarm]], printed)

    # Mended rows can join two alarms into one, and mended or labelled ones can cut one in two.
    spans = [
        replace(told[place].signal, end=told[place].signal.end or seen + 1)
        for place, signal in found.items()
        if seen is not None and signal is not None and signal.end is not None
    ]
    lost = {place: told[place].signal for place, signal in found.items() if signal is None}
    joined = {place for place, was in lost.items() if any(_holds(s, was) for s in signals)}
    withdrawn = [was for place, was in lost.items() if place not in joined]
    for place, signal in found.items():
        was = told[place]
        told[place] = standing_as(signal, was.printed) if signal else replace(was, withdrawn=True)
    told = [alarm for place, alarm in enumerate(told) if place not in joined]
    added = [signal for chain in chains for signal in chain.signals if signal.key in untold]
    new = [signal for signal in added if not any(_holds(span, signal) for span in spans)]
    write_told(store, [*told, *(standing_as(signal, signal not in new) for signal in added)])
    return new, withdrawn


def _claim_signals(
    told: list[ToldAlarm], untold: dict[tuple[str, str], Signal]
) -> dict[int, Signal | None]:
    """Each standing alarm, by its place, takes its signal out of `untold`, even if that moved."""
    standing = [place for place, alarm in enumerate(told) if not alarm.withdrawn]
    found = {place: untold.pop(told[place].signal.key, None) for place in standing}
    for place in (place for place, signal in found.items() if signal is None):
        moved = (key for key, signal in untold.items() if _same_change(told[place].signal, signal))
        found[place] = untold.pop(next(moved, ("", "")), None)
    return found


def _holds(whole: Signal, part: Signal) -> bool:
    """Whether an episode tells of the same change, in a stretch of time that has its alarm."""
    within = whole.onset <= part.alarm and (whole.end is None or part.alarm < whole.end)
    return within and _same_change(whole, part) and {*part.columns} <= {*whole.columns}


def _same_change(told: Signal, signal: Signal) -> bool:
    """A backfilled window can make a change begin earlier, or turn a drift into a break."""
    if (told.kind == MODEL or signal.kind == MODEL) and told.watch != signal.watch:
        return False
    # Rows that were absent or short, and have come twice, are another fault.
    if any(told.id.endswith(name) != signal.id.endswith(name) for name in COPIES):
        return False
    shared = {*told.columns} & {*signal.columns} or told.columns == signal.columns
    after = told.end is not None and signal.onset >= told.end
    before = signal.end is not None and told.onset >= signal.end
    return bool(shared) and not after and not before
