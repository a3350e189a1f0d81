"""The record of windows and episodes."""

from dataclasses import dataclass, field, replace

import pandas as pd

from lightning_rdiv.monitoring.watch import Alarm, Verdict
from lightning_rdiv.results.timeline import Episode, Start, Window

COLUMNS = "columns"
TICK = pd.Timedelta(1, "us")


@dataclass
class History:
    windows: dict[str, Window] = field(default_factory=dict)  # by their numbers, as text
    episodes: list[Episode] = field(default_factory=list)
    lasting: dict[str, int] = field(default_factory=dict)  # each open change's episode
    flaws: dict[str, str] = field(default_factory=dict)  # the latest window's, by column
    accepted_flaws: list[str] = field(default_factory=list)

    def open_window(self, key: str, start: Start, by_order: bool) -> Window:
        """Two files can have one name, and two windows of rows one first moment."""
        if key not in self.windows:
            taken = {window.start for window in self.windows.values()} if by_order else set()
            named = start
            while start in taken:
                start = start + TICK if isinstance(start, pd.Timestamp) else f"{named} ({key})"
            self.windows[key] = Window(start)
        return self.windows[key]

    def change(self, key: str, **values: object) -> None:
        self.windows[key] = replace(self.windows[key], **values)  # type: ignore[arg-type]

    def enter(self, about: str, key: str, verdict: Verdict) -> None:
        for alarm, end in verdict.ended.items():
            self._end(f"{about} {alarm}", end)
        if verdict.alarm is not None:
            self._begin(f"{about} {key}", about, key, verdict.alarm)

    def enter_flaws(self, key: str, flaws: dict[str, str]) -> None:
        flaws = {name: text for name, text in flaws.items() if name not in self.accepted_flaws}
        for name in self.flaws.keys() - flaws.keys():
            self._end(f"{COLUMNS} {name}", key)
        for name in [name for name in flaws if name not in self.flaws]:
            finding = {"text": flaws[name], "columns": [name], "where": None, "p_value": None}
            alarm = Alarm(key, None, 1.0, 1.0, [finding | {"size": 1.0, "conditions": []}])
            self._begin(f"{COLUMNS} {name}", COLUMNS, key, alarm)
        self.flaws = flaws

    def accept(self) -> None:
        for number in set(self.lasting.values()):
            self.episodes[number] = replace(self.episodes[number], accepted=True)
        self.accepted_flaws += self.flaws
        self.lasting, self.flaws = {}, {}

    def _begin(self, change: str, about: str, key: str, alarm: Alarm) -> None:
        start, onset = self.windows[key].start, self.windows[alarm.onset].start
        number = self._same_change(about, start, alarm)
        if number is None:
            number, sizes = len(self.episodes), (alarm.size, alarm.size_lower)
            self.episodes.append(
                Episode(start, onset, [about], *sizes, alarm.p_value, alarm.findings)
            )
        elif about not in (known := self.episodes[number]).about or about == COLUMNS:
            self.episodes[number] = replace(
                known,
                about=list(dict.fromkeys([*known.about, about])),
                size=max(known.size, alarm.size),
                size_lower=max(known.size_lower, alarm.size_lower),
                findings=[*known.findings, *alarm.findings],
            )
        if self.episodes[number].open:
            self.lasting[change] = number

    def _same_change(self, about: str, start: Start, alarm: Alarm) -> int | None:
        """One change can show in the inputs and in the labels, or in several columns at once."""
        numbers = {window.start: int(key) for key, window in self.windows.items()}
        for place, known in reversed(list(enumerate(self.episodes))):
            if known.alarm == start and known.open:
                return place
            if about == COLUMNS or known.about[0] in (about, COLUMNS) or known.accepted:
                continue
            together = numbers[known.onset] - 2 <= int(alarm.onset) <= numbers[known.alarm] + 1
            columns = {name for finding in known.findings for name in finding["columns"]}
            if together and (known.open or columns.intersection(alarm.findings[0]["columns"])):
                return place
        return None

    def _end(self, change: str, key: str) -> None:
        number = self.lasting.pop(change, None)
        if number is not None and number not in self.lasting.values():
            self.episodes[number] = replace(self.episodes[number], end=self.windows[key].start)
