"""Picks findings one at a time. Each is then allowed for, so that the next does not repeat it.

The rows of a segment that has been reported are set aside, and a column that has been reported no
longer predicts the others or defines a segment. Only what still shows can be the next finding.
"""

import math
from collections.abc import Iterator
from dataclasses import replace

import numpy as np
import pandas as pd
import torch

from lightning_rdiv.explain.candidates import (
    MAX_COLUMNS,
    Candidate,
    change_in_correlation,
    confined,
    distance,
    partner_of,
)
from lightning_rdiv.explain.changes import (
    CLEAR,
    Change,
    change_in_blanks,
    change_in_values,
    share_evidence,
)
from lightning_rdiv.methods.fuse.leads import COLUMN_WEIGHT, PAIR_WEIGHT, Leads, SegmentLeads
from lightning_rdiv.methods.views.scans import TEMPER, VARIANCE_FLOOR, RowSets
from lightning_rdiv.methods.views.segments import MAX_ROWS, log_weights
from lightning_rdiv.stats.cells import Cells, pack
from lightning_rdiv.stats.conditions import Condition, Mask, is_number, select, subject
from lightning_rdiv.stats.relations import Departures, departures

WHOLE_COLUMNS = 16
SEGMENT_COLUMNS = 4
CELLS_A_COLUMN = 24
NEARLY = 1.5  # Scores this close together are as good as each other.


class Sifter:
    """Works on the first rows, as the search did. `table` may have a column for the label."""

    def __init__(self, leads: Leads, table: pd.DataFrame, in_q: Mask, alpha: float) -> None:
        self.leads, self.alpha = leads, alpha
        self.table, self.in_q = table.iloc[:MAX_ROWS], in_q[:MAX_ROWS]
        self.seen = len(self.table) / len(table)
        self.active = np.ones(len(self.table), bool)
        self.taken: list[Candidate] = []
        self.first_evidence: dict[str, float] = {}

    def next(self) -> Candidate | None:
        """The best significant candidate; or, if nothing has been taken yet, the best of all."""
        candidates = [*self._whole_columns(), *self._pairs()]
        if segments := self.leads.segments:
            candidates += [*self._shares(segments), *self._within(segments)]
        significant = [each for each in candidates if self._stands(each)]
        if significant or self.taken:
            candidates = significant
        else:
            nearly = max(each.lead for each in candidates) - NEARLY
            candidates = [each for each in candidates if each.lead >= nearly]
        best = max(candidates, key=lambda each: each.priority, default=None)
        if best is None or best.kind == "share":
            return best
        # A fault also upsets the columns that are predicted from it, but not their own values.
        columns = (each for each in candidates if each.kind != "share")
        best = max(columns, key=lambda each: each.priority + each.visible)
        if best.worded or len(best.conditions) > 1:
            return best
        return confined(best, self.table[self.active], self.in_q[self.active], self._settled)

    def take(self, candidate: Candidate) -> None:
        self.taken.append(candidate)
        if candidate.conditions:
            self.active &= ~select(self.table, candidate.conditions)
        elif candidate.kind == "blanks":
            self.active &= self.table[candidate.column].notna().to_numpy()

    def _stands(self, candidate: Candidate) -> bool:
        score = min(candidate.lead, candidate.score) if self.taken else candidate.lead
        return self.leads.p_value(score) <= self.alpha

    def _reported(self, *kinds: str) -> set[str]:
        return {each.column for each in self.taken if each.kind in kinds}

    @property
    def _settled(self) -> set[str]:
        return self._reported("values", "relation")

    def _change(self, column: str, rows: Mask) -> tuple[str, Change]:
        """The stronger kind of change in these rows, of those not yet reported."""
        values, in_q = self.table[column][rows & self.active], self.in_q[rows & self.active]
        kinds = {"values": change_in_values(values, in_q)}
        if column in self._settled:
            kinds["values"] = Change("", -np.inf)
        if column not in self._reported("blanks") and values.hasnans:
            kinds["blanks"] = change_in_blanks(values, in_q)
        return max(kinds.items(), key=lambda item: item[1].evidence)

    def _whole_columns(self) -> Iterator[Candidate]:
        prior = math.log(COLUMN_WEIGHT / len(self.leads.columns))
        for column, lead in list(self.leads.columns.items())[:WHOLE_COLUMNS]:
            reported = column in self._reported("values", "relation", "blanks")
            if column not in self.table:
                rank = prior + self.seen * (lead - prior)
                worded = Change(f"{subject(column)} has changed")
                if not reported:
                    yield Candidate(
                        "values", column, (), lead, lead, rank, rank - prior, worded=worded
                    )
                continue
            kind, change = self._change(column, self.active)
            evidence = max(change.evidence, 0)
            # The search saw every row, and more shapes. That counts as far as it has not faded.
            first = self.first_evidence.setdefault(column, evidence)
            kept = (lead - prior) * min(1, (evidence + 1) / (first + 1)) * (not reported)
            own = TEMPER * evidence
            strength = own if evidence > 10 * CLEAR else max(own, self.seen * kept)
            if change.evidence > -np.inf:
                score = prior + max(own, kept)
                yield Candidate(
                    kind, column, (), lead, score, prior + strength, strength, change.fault_like
                )

    def _pairs(self) -> Iterator[Candidate]:
        prior = math.log(2 * PAIR_WEIGHT / max(self.table.shape[1], 2) ** 2)
        pairs = [pair for pair in self.leads.pairs if not self._settled & set(pair)]
        for pair in pairs[:2]:
            rows = self.table.loc[self.active, list(pair)]
            change = change_in_correlation(rows, self.in_q[self.active])
            lead, score = self.leads.pairs[pair], prior + TEMPER * change.evidence
            visible = TEMPER * change.evidence / 2
            yield Candidate(
                "relation", pair[0], (), lead, score, score, visible, worded=change, partner=pair[1]
            )

    def _usable(self, cells: Cells) -> Mask:
        usable = np.ones(len(cells), bool)
        for column in self._settled:
            usable &= ~cells.involve(column)
        return usable

    def _shares(self, segments: SegmentLeads) -> Iterator[Candidate]:
        """The cell whose share has changed most, also read as a change in either of its columns."""
        cells, sides = segments.share_cells, self.active & np.stack([~self.in_q, self.in_q])
        bits = cells.bits(self.table)
        p, q = (np.bitwise_count(bits & side).sum(1, dtype=float) for side in pack(sides))
        evidence = share_evidence(p, sides[0].sum(), q, sides[1].sum())
        scores = np.where(self._usable(cells), segments.share_weights + TEMPER * evidence, -np.inf)
        best = int(scores.argmax())
        if scores[best] == -np.inf:
            return
        conditions, lead = tuple(cells[best]), float(segments.share_scores[best])
        names, outside = {each.column for each in conditions}, ~select(self.table, conditions)
        elsewhere = max(self._change(name, outside)[1].evidence for name in names)
        repeats = any(each.kind == "share" and set(each.columns) == names for each in self.taken)
        if elsewhere < max(2 * CLEAR, 0.15 * evidence[best]) and not repeats:
            score = float(scores[best])
            yield Candidate("share", conditions[0].column, conditions, lead, score, score)
        for changed, given in (conditions, conditions[::-1]):
            prior = float(segments.share_weights[best])
            yield from self._in_segment(changed.column, (given,), lead, prior)

    def _in_segment(
        self, column: str, conditions: tuple[Condition, ...], lead: float, prior: float
    ) -> Iterator[Candidate]:
        """A change in the column's own values, unless the other rows have changed as well."""
        inside = select(self.table, conditions)
        kind, change = self._change(column, inside)
        if change.evidence > -np.inf and not self._also_outside(column, inside, change.evidence):
            own = TEMPER * max(change.evidence, 0)
            yield Candidate(
                kind, column, conditions, lead, prior + own, prior + own, own, change.fault_like
            )

    def _also_outside(self, column: str, inside: Mask, evidence: float) -> bool:
        """Whether the other rows have changed as well, or are too few to tell."""
        rows, others = (_worth(self.in_q[self.active & part]) for part in (inside, ~inside))
        outside = self._change(column, ~inside)[1].evidence
        return others < 0.3 * rows or (
            outside > 2 * CLEAR and outside * rows > 0.2 * evidence * others
        )

    def _within(self, segments: SegmentLeads) -> Iterator[Candidate]:
        """The columns that depart most from the others, each in its best cell and in all rows."""
        names = [name for name in segments.value_scores if name not in self._settled]
        table, in_q = self.table.loc[self.active, names], self.in_q[self.active]
        if len(names) < 2 or min(in_q.sum(), (~in_q).sum()) < 4:
            return
        chosen = self._promising(segments, names)
        cells, found = segments.value_cells.take(chosen), departures(table)
        masks = cells.masks(self.table[self.active])
        priors = log_weights(cells, segments.cell_weights[chosen], found).numpy()
        z = _z_scores(masks, found, in_q)
        scores, owners = priors + TEMPER * z**2 / 2, np.array(found.columns, object)
        ranked = sorted(names, key=lambda name: -scores[:, owners == name].max())
        for column in ranked[:SEGMENT_COLUMNS]:
            own = np.where(owners == column, scores, -np.inf)
            for cell in dict.fromkeys([int(own.max(1).argmax()), 0]):
                best = int(own[cell].argmax())
                lead, score = segments.value_scores[column][chosen[cell]], own[cell, best]
                conditions, evidence = tuple(cells[cell]), z[cell, best] ** 2 / 2
                inside = select(self.table, conditions)
                kind, change = self._change(column, inside)
                shown = max(change.evidence, 0)
                if conditions and self._also_outside(column, inside, shown):
                    continue
                score = max(score, priors[cell, best] + TEMPER * shown)
                visible = TEMPER * math.sqrt(shown * max(shown, evidence))
                candidate = Candidate(
                    kind, column, conditions, lead, score, score, visible, change.fault_like
                )
                large = shown > 4 * CLEAR and (change.fault_like or change.size > 0.2)
                plain = large or shown > max(3, evidence / 4) or not evidence
                if not plain and found.kinds[best] != "value":
                    sign = np.sign(z[cell, best])
                    candidate = _as_relation(candidate, table, masks[cell], in_q, found, best, sign)
                yield candidate

    def _promising(self, segments: SegmentLeads, names: list[str]) -> np.ndarray:
        """The whole table, then the cells with the best leads that are still of use."""
        cells = segments.value_cells
        intact = cells.counts(self.table[self.active]) > cells.shares * self.active.sum() / 2
        usable = np.flatnonzero(self._usable(cells) & intact)
        best = [np.argsort(-segments.value_scores[name][usable])[:CELLS_A_COLUMN] for name in names]
        return np.unique(np.r_[0, usable[np.concatenate(best)]])


def _worth(in_q: Mask) -> float:
    """The evidence in these rows grows with this, for a change of a given size."""
    return float(in_q.sum() * (~in_q).sum() / max(len(in_q), 1))


def _z_scores(masks: Mask, found: Departures, in_q: Mask) -> np.ndarray:
    """`(cells, departures)`: the gap in each departure's mean, q less p, in standard errors."""
    values, side = found.values, torch.from_numpy(in_q).float()[:, None]
    sets = RowSets.of(masks, np.full(len(masks), len(in_q)), values.device)
    rows, n_q = sets.sizes[:, None].clamp_min(2), sets.sums(side)
    means = sets.sums(values) / rows
    variances = (sets.sums(values**2) / rows - means**2).clamp_min(0) + VARIANCE_FLOOR
    gaps = sets.sums(values * side) - n_q * means
    return (gaps / (variances * (n_q * (rows - n_q)).clamp_min(1) / rows).sqrt()).numpy()


def _as_relation(
    candidate: Candidate,
    table: pd.DataFrame,
    inside: Mask,
    in_q: Mask,
    found: Departures,
    departure: int,
    sign: float,
) -> Candidate:
    """For a column whose values are plausible alone, and wrong in their rows."""
    column = subject(candidate.column)
    partner: str | None = partner_of(table, candidate.column, inside, in_q)
    if len({*candidate.columns, partner}) > MAX_COLUMNS:
        partner = None
    others = "the other columns" if partner is None else subject(partner)
    if found.kinds[departure] == "shift":
        text = f"{column} is {'higher' if sign > 0 else 'lower'} than before, given {others}"
    elif sign > 0:
        text = f"{column} no longer follows {others} as it did"
    else:
        text = f"{column} follows {others} more closely"
    change = Change(text, size=distance(found.values[:, departure].numpy()[inside], in_q[inside]))
    if partner and is_number(table[partner]) and is_number(table[candidate.column]):
        plainer = change_in_correlation(
            table.loc[inside, [candidate.column, partner]], in_q[inside]
        )
        if found.kinds[departure] == "misfit" and plainer.evidence > CLEAR:
            change = replace(plainer, size=max(plainer.size, change.size))
    return replace(candidate, kind="relation", fault_like=False, worded=change, partner=partner)
