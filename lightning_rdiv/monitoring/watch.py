"""Follows one table's tallies: raises an alarm, and tells when the change is over."""

from collections.abc import Collection
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Any

import numpy as np
import pandas as pd
from scipy.special import ndtri

from lightning_rdiv.monitoring.findings import findings_of, leading_cells
from lightning_rdiv.monitoring.grid import involving, source_of
from lightning_rdiv.monitoring.levels import RECENT, Contrast, Evidence, Level, Tally
from lightning_rdiv.monitoring.row_test import cell_p_values, row_evidence
from lightning_rdiv.monitoring.window_test import window_evidence
from lightning_rdiv.runtime.seeding import stream
from lightning_rdiv.stats.cells import Cells

LEAST_KEPT, MOST_KEPT = 96, 400  # windows that stay apart, when they are the unit
STEP_WINDOWS, STEP_SCORE = 3, 5.0
YOUNG = 24  # A level of fewer windows gives the test of windows little power.
END_ODDS = 7.0  # the log odds for the old level at which a change is over
MOST_ODDS_A_WINDOW = 2.5  # when windows are the unit, as one of them can be wild
NOISE = 3.0  # standard errors that are taken off one window's sizes


@dataclass(frozen=True)
class Alarm:
    onset: str  # the key of the window in which the change began
    p_value: float | None
    size: float
    size_lower: float
    findings: list[dict[str, Any]]


@dataclass
class Change:
    """An open episode, followed by its leading cell."""

    episode: str  # the key of the window with its alarm
    cell: int
    gaps: list[float]  # of that cell from the normal: before the change, and with it
    doubt: float = 0.0  # the log odds that it has gone back, as in a CUSUM
    doubted: int = 0  # for how many windows that has been above zero

    @classmethod
    def of(cls, episode: str, cell: int, before: float, after: float, score: float) -> "Change":
        """An alarm waits for a high reading, and so overstates its change by some errors."""
        kept = max(1 - NOISE / max(score, NOISE), 0.4)
        return cls(episode, cell, [before, before + kept * (after - before)])


@dataclass
class Verdict:
    p_value: float | None = None
    alarm: Alarm | None = None
    ended: dict[str, str] = field(default_factory=dict)  # for an episode, the first window after
    too_small: bool = False  # The windows differ, but not surely by `min_size`.


@dataclass
class Watch:
    grid: Cells
    normal: Level
    by_windows: bool
    alpha: float
    horizon: int
    min_size: float
    seed: int
    changed: Level | None = None  # the windows since the latest change, while an episode is open
    changes: list[Change] = field(default_factory=list)
    accepted: bool = False  # whether the normal is an accepted change
    usual_spread: np.ndarray | None = None  # the reference's, if windows are the unit

    @classmethod
    def begin(cls, grid: Cells, reference: Level, by_windows: bool, **options: Any) -> "Watch":
        windows = [replace(tally, key=f"reference {tally.key}") for tally in reference.windows]
        if not by_windows:
            return cls(grid, Level([], summed=list(reference.totals.values())), False, **options)
        if len(windows) > MOST_KEPT:
            chosen = stream(options["seed"], "kept").permutation(len(windows))[:MOST_KEPT]
            windows = [windows[place] for place in sorted(chosen)]
        normal = Level(windows, max(len(windows), LEAST_KEPT))
        return cls(grid, normal, True, usual_spread=reference.spread, **options)

    @property
    def threshold(self) -> float:
        return self.alpha / self.horizon

    @property
    def level(self) -> Level:
        return self.changed or self.normal

    @level.setter
    def level(self, level: Level) -> None:
        if self.changed is None:
            self.normal = level
        else:
            self.changed = level

    @property
    def spread(self) -> np.ndarray | float:
        return 0.0 if self.usual_spread is None else self.usual_spread

    def tally(self, key: str, season: str, table: pd.DataFrame, flawed: Collection[str]) -> Tally:
        """A flawed column has an alarm of its own, so its cells get their usual counts."""
        counts = self.grid.counts(table).astype(np.int32)
        if flawed:
            usual = np.rint(self.level.usual(season).shares * len(table)).astype(np.int32)
            counts = np.where(involving(self.grid, flawed), usual, counts)
        return Tally(key, season, len(table), counts)

    def amend(self, tally: Tally, replaces: bool) -> Verdict | None:
        """Adds rows to a recent window. The latest is judged again; `None` if it is too old."""
        known = self.level.recent(tally.key)
        if known is None:
            return None
        self.level = self.level.with_new(tally if replaces else known + tally)
        return self.judge() if self.level.windows[-1].key == tally.key else Verdict()

    def observe(self, tally: Tally) -> Verdict:
        self.level = self.level.followed_by(tally)
        ended = self._end_changes(tally)
        return replace(self.judge(), ended=ended)

    def judge(self) -> Verdict:
        """Tests the latest windows."""
        evidence, exact = self._evidence()
        verdict = Verdict(evidence.p_value if exact else None)
        if evidence.p_value > self.threshold:
            return verdict
        cell = self._leading(evidence.span, evidence)[0]
        count = self._length_of_change(cell)
        earlier, span = self.level.split(count)
        contrast = self._contrast(earlier, span)
        cells = self._leading(count, evidence)
        lower = contrast.at_least(-ndtri(self.alpha * self.grid.weights / 2))
        if self.min_size and lower.max() <= self.min_size:
            self.level = self.level.with_new(replace(span[-1], odd=True))
            return replace(verdict, too_small=True)

        usual = Contrast.of(self.normal, span).before if self.changed else contrast.before
        before, after = (
            float((own - usual)[cells[0]]) for own in (contrast.before, contrast.after)
        )
        if self.changed and contrast.scores[cells[0]] < STEP_SCORE:
            return verdict
        p_values = None if self.by_windows else cell_p_values(self.level, span, self.grid.weights)
        self.level = earlier
        self.changed = Level([replace(tally, odd=False) for tally in span], self.normal.kept)
        if abs(after) <= 2 * abs(before):  # The open change has only grown a little, or shrunk.
            return verdict
        self.changes.append(
            Change.of(span[-1].key, cells[0], before, after, contrast.scores[cells[0]])
        )
        size = max(np.abs(contrast.gap[[int(lower.argmax()), *cells] if lower.any() else cells]))
        findings = findings_of(self.grid, contrast, cells, p_values)
        alarm = Alarm(span[0].key, verdict.p_value, float(size), float(lower.max()), findings)
        return replace(verdict, alarm=alarm)

    def accept(self) -> None:
        if self.changed is not None:
            self.normal, self.changed = replace(self.changed, fresh=0), None
            self.changes, self.accepted = [], True

    def sizes(self, tally: Tally) -> tuple[float, dict[str, float]]:
        """The share of one window's rows that differ from the normal, in all and by column."""
        contrast = Contrast.of(self.normal, [tally], self.spread)
        by_cell = contrast.at_least(NOISE)
        columns = {name: float(by_cell[cells].max()) for name, cells in self._single_cells.items()}
        sizes = [*columns.values(), contrast.at_least(NOISE + 1).max()]
        for change in self.changes:
            # Earlier windows chose this cell, so it needs no allowance for the search.
            gap = contrast.gap[change.cell] * np.sign(change.gaps[1])
            sizes.append(gap)
            for condition in self.grid[change.cell]:
                name = source_of(condition.column)
                columns[name] = max(columns.get(name, 0.0), float(gap))
        return float(max(sizes)), columns

    @cached_property
    def _single_cells(self) -> dict[str, list[int]]:
        cells: dict[str, list[int]] = {}
        for cell in np.flatnonzero(self.grid.depths == 1).tolist():
            cells.setdefault(source_of(self.grid[cell][0].column), []).append(cell)
        return cells

    def _evidence(self) -> tuple[Evidence, bool]:
        """And whether its p-value is one."""
        level = self.level
        if not self.by_windows:
            return row_evidence(level, self.grid.weights), True
        young = self.accepted and len(level.windows) < YOUNG
        if (self.changed or young) and (step := self._step()):
            return step, False
        if self.changed:
            return Evidence(), False
        rng = stream(self.seed, "windows", level.windows[-1].key)
        evidence = window_evidence(level, self.threshold, rng)
        return evidence or Evidence(), evidence is not None

    def _step(self) -> Evidence | None:
        """A gross change on top of another, whose windows are too few to be dealt."""
        if self.level.fresh < STEP_WINDOWS:
            return None
        earlier, span = self.level.split(STEP_WINDOWS)
        each = [self._contrast(earlier, [tally]) for tally in span]
        scores = np.array([contrast.gap / contrast.error for contrast in each])
        agreed = np.maximum(scores.min(0), -scores.max(0)) >= STEP_SCORE
        return Evidence(0.0, STEP_WINDOWS, agreed.astype(float)) if agreed.any() else None

    def _contrast(self, earlier: Level, span: list[Tally]) -> Contrast:
        spread = np.maximum(self.spread, earlier.spread) if self.changed else self.spread
        return Contrast.of(earlier, span, spread)

    def _leading(self, count: int, evidence: Evidence) -> list[int]:
        contrast = self._contrast(*self.level.split(count))
        return leading_cells(self.grid, contrast.scores, evidence.relevance)

    def _length_of_change(self, cell: int) -> int:
        """How many of the latest windows have it: where a step best fits the cell's shares."""
        earlier, windows = self.level.split(self.level.fresh)
        usual = np.array([earlier.usual(tally.season).shares[cell] for tally in windows])
        shares = np.array([tally.shares[cell] for tally in windows])
        rows = np.array([tally.rows for tally in windows])
        spread = np.broadcast_to(self.spread, len(self.grid))[cell]
        typical = (shares.mean() + usual.mean()) / 2
        weights = 1 / (spread + (typical * (1 - typical) + 1e-9) / rows)
        sums = np.cumsum((weights * (shares - usual))[::-1])
        return int(np.argmax(sums**2 / np.cumsum(weights[::-1]))) + 1

    def _lingers(self, change: Change, count: int) -> bool:
        """If other cells are still as the episode had them, the best of those leads from now."""
        earlier, since = self.level.split(count)
        if not earlier.windows:
            return False
        then, now = (
            Contrast.of(self.normal, span, self.spread) for span in (earlier.windows, since)
        )
        scores = np.minimum(then.scores, now.scores) * (then.gap * now.gap > 0)
        if scores.max() < STEP_SCORE:
            return False
        cell = int(scores.argmax())
        anew = Change.of(change.episode, cell, 0.0, float(now.gap[cell]), now.scores[cell])
        self.changes[self.changes.index(change)] = anew
        return True

    def _end_changes(self, tally: Tally) -> dict[str, str]:
        if self.changed is None:
            return {}
        contrast = Contrast.of(self.normal, [tally], self.spread)
        for change in self.changes:
            before, after = change.gaps
            odds = (after - before) * ((before + after) / 2 - contrast.gap[change.cell])
            odds /= contrast.error[change.cell] ** 2
            odds = min(odds, MOST_ODDS_A_WINDOW) if self.by_windows else odds
            change.doubt = max(change.doubt + float(odds), 0.0)
            change.doubted = min(change.doubted + 1, RECENT) if change.doubt else 0
        over = [change for change in self.changes if change.doubt >= END_ODDS]
        if not over:
            return {}
        since = self.changed.windows[-max(change.doubted for change in over) :]
        if len(over) == len(self.changes) and self._lingers(over[0], len(since)):
            over = over[1:]
        self.changes = [change for change in self.changes if change.doubt < END_ODDS]
        if not self.changes:
            self.changed, self.normal = None, replace(self.normal, fresh=0)
            for window in since:
                self.normal = self.normal.followed_by(window)
        return {change.episode: since[-min(change.doubted, len(since))].key for change in over}
