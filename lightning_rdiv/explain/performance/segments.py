"""The segments that carry a model's added loss."""

from dataclasses import asdict
from typing import Any

import numpy as np
import pandas as pd
import torch

from lightning_rdiv.stats.cells import Cells, unpack
from lightning_rdiv.stats.conditions import number_text
from lightning_rdiv.stats.deals import Deals
from lightning_rdiv.stats.groups import balanced_rows

Finding = dict[str, Any]

MOST_ROWS = 40_000
MOST_COLUMNS = 60
MOST_CELLS = 3000  # of each depth
MOST_DEALS = 999
MOST_SEGMENTS = 3
MOST_TRIED = 40
CUTS = 15
CLIPPED = 0.002  # The losses of this share of the rows are cut back, or they would be all there is.
CONCENTRATION = 1.5  # A segment must hold this many times its share of the gap.
SIMPLER = 0.95  # One condition is preferred to two that score little better.


def costly_segments(
    table: pd.DataFrame,
    losses: np.ndarray,
    in_q: np.ndarray,
    groups: np.ndarray | None,
    rng: np.random.Generator,
    *,
    permutations: int = MOST_DEALS,
    alpha: float = 0.05,
    subject: str = "loss",
) -> list[Finding]:
    """Cells of one or two conditions that carry more loss in q: by more rows, or by worse ones.

    A p-value is adjusted over all cells, by the largest score of each deal.
    """
    rows = _searched_rows(in_q, groups, rng)
    searched = table.iloc[rows, :MOST_COLUMNS]
    if not searched.shape[1] or not np.ptp(losses):
        return []
    cells = Cells.fit(searched, depth=2, cuts=CUTS, limit=MOST_CELLS)
    if not len(cells):
        return []
    deals = Deals.draw(
        in_q[rows],
        min(permutations, MOST_DEALS),
        rng,
        None if groups is None else pd.factorize(groups[rows])[0],
        by_size=groups is not None,
    )
    bits, values = cells.bits(searched), _excess(losses[rows])
    sums = _cell_gaps(bits, values, deals)
    spread = sums.square().mean(0).sqrt().clamp_min(1e-12)
    largest = (sums / spread).amax(1)
    observed = next(deals.batches(1))

    found: list[Finding] = []
    gaps, taken = sums[0], np.zeros(len(table), bool)
    while len(found) < MOST_SEGMENTS:
        p_values = (1 + (largest[1:, None] >= gaps / spread * (1 - 1e-5)).sum(0).numpy()) / len(
            largest
        )
        # A cell fits best when it holds all of the added loss and no other rows.
        merits = gaps.numpy() / np.sqrt(cells.shares) * np.where(cells.depths == 1, 1, SIMPLER)
        best = np.argsort(-merits, kind="stable")
        best = best[p_values[best] <= alpha][:MOST_TRIED]
        candidates = zip(best, cells.take(best).masks(table), strict=True)
        chosen = next(
            (each for each in candidates if _stands_out(losses, in_q, each[1] & ~taken)), None
        )
        if chosen is None:
            break
        cell, inside = chosen
        found.append(_segment(cells, cell, inside, losses, in_q, float(p_values[cell]), subject))
        # The next segment must show in the rows that no earlier one explains.
        taken |= inside
        gaps = _cell_gaps(bits, values * ~taken[rows], observed)[0]
    return found


def _searched_rows(
    in_q: np.ndarray, groups: np.ndarray | None, rng: np.random.Generator
) -> np.ndarray:
    """Shuffled, with groups cut to common sizes. A large sample gives up rows first."""
    if groups is not None:
        rows = rng.permutation(balanced_rows(groups, in_q, rng))
        chosen = rng.random(groups.max() + 1) < MOST_ROWS / len(rows)
        kept = rows[chosen[groups[rows]]]
        return kept if 0 < in_q[kept].mean() < 1 else rows
    sides = [rng.permutation(np.flatnonzero(side))[: MOST_ROWS // 2] for side in (in_q, ~in_q)]
    return rng.permutation(np.concatenate(sides))


def _excess(losses: np.ndarray) -> np.ndarray:
    """How far each loss is above the mean, so that easy rows that vanish do not count."""
    cap = np.quantile(losses, 1 - CLIPPED)
    clipped = np.minimum(losses, cap) if cap > np.median(losses) else losses
    return np.maximum(clipped - clipped.mean(), 0) / (clipped.std() or 1)


def _cell_gaps(bits: np.ndarray, values: np.ndarray, deals: Deals) -> torch.Tensor:
    """`(deals, cells)`: the gap in the mean of `values` that each cell's rows make."""
    weights, parts = torch.as_tensor(values, dtype=torch.float32), []
    for some in np.array_split(bits, -(-len(bits) // 256)):
        by_row = torch.as_tensor(unpack(some, len(values))) * weights
        totals = torch.zeros(len(some), deals.n_units).index_add_(1, deals.unit, by_row)
        parts.append(deals.scaled_gaps(deals.centre(totals.T.contiguous())))
    return torch.cat(parts, 1)


def cost(losses: np.ndarray, in_q: np.ndarray, inside: np.ndarray) -> float:
    """The part of the gap that lies in some rows. Over a partition the parts add up to the gap."""
    excess = (losses - losses[~in_q].mean()) * inside
    return float(excess[in_q].mean() - excess[~in_q].mean())


def _stands_out(losses: np.ndarray, in_q: np.ndarray, inside: np.ndarray) -> bool:
    """A loss that rose everywhere alike has no segment, and more easy rows are no cost."""
    if not (inside & in_q).any() or losses[inside & in_q].mean() <= losses[~in_q].mean():
        return False
    gap, share = losses[in_q].mean() - losses[~in_q].mean(), inside[in_q].mean()
    return cost(losses, in_q, inside) > gap * min(CONCENTRATION * share, (1 + share) / 2)


def _segment(
    cells: Cells,
    cell: int,
    inside: np.ndarray,
    losses: np.ndarray,
    in_q: np.ndarray,
    p_value: float,
    subject: str,
) -> Finding:
    before, after = losses[inside & ~in_q], losses[inside & in_q]
    earlier = f"{number_text(before.mean())} in the first" if len(before) else "none before"
    added, gap = cost(losses, in_q, inside), losses[in_q].mean() - losses[~in_q].mean()
    share_p, share_q = inside[~in_q].mean(), inside[in_q].mean()
    return {
        "text": (
            f"Rows where {cells.text(cell)} {share_of_gap(added, gap, subject)}. They are "
            f"{percent(share_q)} of the second sample and {percent(share_p)} of the first; their "
            f"{subject} is {number_text(after.mean())}, against {earlier}."
        ),
        "columns": [condition.column for condition in cells[cell]],
        "where": cells.text(cell),
        "p_value": p_value,
        "size": float(share_q),
        "rows": len(after),
        "conditions": [asdict(condition) for condition in cells[cell]],
        "cost": added,
    }


def share_of_gap(added: float, gap: float, subject: str, plural: bool = True) -> str:
    s = "" if plural else "s"
    if gap <= 0 or not 0.05 * gap < added < 1.5 * gap:
        return f"add{s} {number_text(added, 2)} to the mean {subject}"
    part = "nearly all" if added > 0.9 * gap else f"about {5 * round(20 * added / gap)}%"
    return f"account{s} for {part} of the rise in {subject}"


def percent(share: float) -> str:
    return f"{number_text(100 * share, 2 if share < 0.995 else 3)}%"
