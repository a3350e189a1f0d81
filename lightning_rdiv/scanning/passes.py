"""The passes over every row. One counts, and a second fetches the rows of the leading cells."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass, replace
from functools import partial

import numpy as np
import pandas as pd

from lightning_rdiv.counts.segments import SegmentCounts, SegmentGrid
from lightning_rdiv.errors import InputError
from lightning_rdiv.models.predictions import Predictions
from lightning_rdiv.readers.joining import join
from lightning_rdiv.readers.parts import Part
from lightning_rdiv.readers.sample import Sample
from lightning_rdiv.readers.shards import Shards, chunks
from lightning_rdiv.scanning.coding import Coder
from lightning_rdiv.scanning.metrics import MetricCounter, MetricSums
from lightning_rdiv.scanning.search import Segment
from lightning_rdiv.scanning.subsampling import unit_keys
from lightning_rdiv.scanning.workers import Workers
from lightning_rdiv.schema.rows import without_blank_rows


@dataclass(frozen=True)
class Scoring:
    """A user's model, whose loss is counted as the column `title`, in rows that have a label."""

    predict: Callable[[Sample], Predictions]
    loss: str
    title: str
    counter: MetricCounter | None  # `None` if the metrics are not wanted


@dataclass
class Sums:
    """All that a worker sends back from the counting pass."""

    counts: SegmentCounts | None
    metrics: MetricSums | None
    rows: int = 0  # with the blank ones

    def add(self, other: "Sums") -> None:
        self.rows += other.rows
        if self.counts is not None and other.counts is not None:
            self.counts.add(other.counts)
        if self.metrics is not None and other.metrics is not None:
            self.metrics.add(other.metrics)


@dataclass(frozen=True)
class Scan:
    """What is done with each chunk of rows."""

    coder: Coder
    grid: SegmentGrid | None
    scoring: Scoring | None = None
    group: str | None = None  # If rows depend on each other, only half of the groups are counted.
    seed: int = 0

    def count(self, sample: Shards, rows: int, workers: Workers) -> Sums:
        sums = self._no_sums()
        for own in workers.map(partial(self._count, sample.name), sample, "Counting", rows):
            sums.add(own)
        if sums.rows != rows:
            raise InputError(
                f"{sample.name} had {rows:,} rows when it was first read, and then {sums.rows:,}. "
                "It is read more than once, so it must stay as it is."
            )
        return sums

    def fetch(
        self, sample: Shards, rows: int, wanted: dict[Segment, int], workers: Workers
    ) -> dict[Segment, Sample]:
        """The first so many rows of each segment. One that has none is left out."""
        found: dict[Segment, list[Sample]] = {segment: [] for segment in wanted}
        work = partial(self._fetch, sample.name, wanted)
        for own in workers.map(work, sample, "Fetching rows of", rows):
            for segment, taken in own:
                _keep(found[segment], taken, wanted[segment])
            if all(sum(map(len, found[segment])) == most for segment, most in wanted.items()):
                break
        return {segment: join(own, sample.name) for segment, own in found.items() if own}

    def table(self, sample: Sample) -> pd.DataFrame:
        """The rows, typed. One with no label has no loss."""
        table, scoring = self.coder.table(sample), self.scoring
        if scoring is None:
            return table
        return table.assign(**{scoring.title: scoring.predict(sample).losses(scoring.loss)})

    def is_counted(self, sample: Sample) -> np.ndarray:
        assert self.group is not None
        return unit_keys(sample, self.group, self.seed + 1) < 0.5

    def _no_sums(self) -> Sums:
        counter = self.scoring.counter if self.scoring else None
        return Sums(
            self.grid.no_counts() if self.grid else None, counter.no_sums() if counter else None
        )

    def _count(self, name: str, parts: Iterator[Part]) -> Sums:
        sums = self._no_sums()
        for chunk in chunks(parts, name):
            sums.rows += len(chunk)
            chunk, derived = self._scored(_observations(chunk), sums.metrics)
            if self.group is not None and self.grid is not None:
                half = self.is_counted(chunk)
                chunk, derived = _only(chunk, half), {n: v[half] for n, v in derived.items()}
            if self.grid is not None and sums.counts is not None and len(chunk):
                self.grid.count(self.coder.coded(chunk, self.grid, derived), sums.counts)
        return sums

    def _fetch(
        self, name: str, wanted: dict[Segment, int], parts: Iterator[Part]
    ) -> list[tuple[Segment, Sample]]:
        assert self.grid is not None
        cut = {segment.column for segment in wanted if segment.run is not None}
        keyed = {segment.column: np.empty(0) for segment in wanted if segment.run is None}
        grid = replace(self.grid, bins=[b for b in self.grid.bins if b.column in cut], keyed=keyed)
        found: dict[Segment, list[Sample]] = {segment: [] for segment in wanted}
        for chunk in filter(len, map(_observations, chunks(parts, name))):
            scored = self.scoring is not None and self.scoring.title in cut
            chunk, derived = self._scored(chunk) if scored else (chunk, {})
            if not len(chunk):
                continue
            coded = self.coder.coded(chunk, grid, derived)
            for segment, most in wanted.items():
                if sum(map(len, found[segment])) == most:
                    continue
                if segment.run is None:
                    places, keys = coded.keys[segment.column]
                    inside = (keys == np.uint64(segment.key or 0))[places]
                else:
                    bins = coded.bins[grid.columns.index(segment.column)]
                    inside = (bins >= segment.run.start) & (bins < segment.run.stop)
                taken = _only(chunk, inside)
                # A segment is far smaller than its chunk, so the model sees only its rows.
                _keep(found[segment], taken if scored else self._scored(taken)[0], most)
        return [(segment, join(own, name)) for segment, own in found.items() if own]

    def _scored(
        self, rows: Sample, metrics: MetricSums | None = None
    ) -> tuple[Sample, dict[str, np.ndarray]]:
        """With a model: the rows that have a label, and their losses. Adds to `metrics`."""
        if (scoring := self.scoring) is None or not len(rows):
            return rows, {}
        predictions = scoring.predict(rows)
        if scoring.counter is not None and metrics is not None:
            scoring.counter.count(predictions, metrics)
        losses = predictions.losses(scoring.loss)[predictions.labelled]
        return _only(rows, predictions.labelled), {scoring.title: losses}


def _observations(chunk: Sample) -> Sample:
    return chunk if chunk.from_array else without_blank_rows(chunk)


def _only(chunk: Sample, mask: np.ndarray) -> Sample:
    return chunk if mask.all() else chunk.take(np.flatnonzero(mask), chunk.name)


def _keep(held: list[Sample], more: Sample, most: int) -> None:
    if room := min(most - sum(map(len, held)), len(more)):
        kept = more.take(np.arange(room), more.name)
        # A few rows must not keep all the categories of their file alive.
        coded = kept.table.select_dtypes("category")
        plain = {name: column.cat.remove_unused_categories() for name, column in coded.items()}
        held.append(replace(kept, table=kept.table.assign(**plain)))
