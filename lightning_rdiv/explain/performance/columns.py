"""The changed columns that cost a model most.

A column can cost in two ways. The rows may really have moved to values where the model always did
worse; the first sample's losses by value tell how much. Or its values may be corrupted, so that
the model is misled; inflicting the same change on the first sample tells how much. A forest that
imitates the model stands in for it there, since a log of predictions comes without one.
"""

from collections.abc import Callable, Mapping
from dataclasses import asdict, replace

import numpy as np
import pandas as pd
from sklearn.ensemble import ExtraTreesRegressor

from lightning_rdiv.explain.performance.assessment import Assessment
from lightning_rdiv.explain.performance.learning import Coding
from lightning_rdiv.explain.performance.segments import Finding, percent, share_of_gap
from lightning_rdiv.models.classes import places
from lightning_rdiv.stats.conditions import fit_conditions, is_number, number_text

MOST_TRIED = 12
MOST_NAMED = 3
MOST_ROWS = 8000
MOST_OUTPUTS = 100  # A forest that imitates more classes than this would be too large.
BINS = 20
LEAST_SHARE = 0.15  # of the gap
OVERLAP = 1.6  # Costs that add up to more than this many gaps count the same rows twice.


def costly_columns(
    assessment: Assessment, p_values: Mapping[str, float], rng: np.random.Generator
) -> list[Finding]:
    """`p_values` are those of the columns that changed. The costs are rough, and may overlap."""
    old, new = assessment.reference.rows, assessment.new
    names = [name for name in p_values if name in old.table][:MOST_TRIED]
    gap = assessment.describe("loss")["change"]
    if not names or gap <= 0:
        return []
    causes = assessment.causes.get("loss", {"inputs": gap, "relation": 0})
    # Where the reference has no rows, the split into causes cannot be trusted.
    unsure = bool(assessment.causes and assessment.support_warning)
    moving, misleading = (gap, gap) if unsure else (causes["inputs"], causes["relation"])
    costs: list[tuple[float, float, str]] = []  # as far as its cause allows, and as measured
    if moving > LEAST_SHARE * gap:
        losses = old.predictions.losses(assessment.loss)
        for name in names:
            cost = _cost_of_moving(old.table[name], new.table[name], losses)
            costs.append((min(cost, moving), cost, name))
    if misleading > LEAST_SHARE * gap and len(old.predictions.classes or ()) <= MOST_OUTPUTS:
        inflict = _inflicting(assessment, rng)
        for name in names:
            cost = inflict(name, new.table[name])
            costs.append((min(cost, misleading), cost, name))

    found: dict[str, Finding] = {}
    for cost, measured, name in sorted(costs, reverse=True):
        # Columns that move together each seem to cost it all. The costliest speaks for them.
        repeats = found and cost + sum(each["cost"] for each in found.values()) > OVERLAP * gap
        if cost >= LEAST_SHARE * gap and measured >= max(costs)[1] / 2 and not repeats:
            finding = _finding(old.table[name], new.table[name], cost, gap, assessment.estimated)
            found.setdefault(name, finding | {"p_value": p_values[name]})
    return list(found.values())[:MOST_NAMED]


def _cost_of_moving(old: pd.Series, new: pd.Series, losses: np.ndarray) -> float:
    both = pd.concat([old, new], ignore_index=True)
    if is_number(old) and both.nunique() > BINS:
        both = pd.qcut(both, BINS, labels=False, duplicates="drop")
    bins = pd.factorize(both, use_na_sentinel=False)[0]
    before, after = np.split(bins, [len(old)])
    # One average row more keeps a thin bin from speaking too loudly.
    totals = np.bincount(before, losses - losses.mean(), bins.max() + 1)
    excess = totals / (np.bincount(before, minlength=len(totals)) + 1)
    return float(excess[after].mean() - excess[before].mean())


def _inflicting(
    assessment: Assessment, rng: np.random.Generator
) -> Callable[[str, pd.Series], float]:
    """Gives the rise in the reference's loss when a column is made to look like another."""
    old, table, loss = assessment.reference.rows, assessment.table, assessment.loss
    tried = rng.permutation(len(old.table))[: min(MOST_ROWS, len(old.table) // 2)]
    # It learns from both samples, since only the second shows what new values do to the model.
    learning = rng.permutation(np.delete(np.arange(len(table)), tried))[:MOST_ROWS]
    trying = old.take(tried)
    coding, said = Coding.fit(table), assessment.predictions.take(learning)
    outputs = said.predicted if said.classes is None else said.chances_or_decisions
    forest = ExtraTreesRegressor(
        25, min_samples_leaf=3, max_features=0.7, random_state=int(rng.integers(2**31))
    )

    def coded(table: pd.DataFrame) -> np.ndarray:
        return coding.transform(table).clip(-1e30, 1e30)

    forest.fit(coded(table.iloc[learning]), outputs)

    def risk(table: pd.DataFrame) -> float:
        outputs, real = forest.predict(coded(table)), trying.predictions
        if real.classes is None:
            return float(replace(real, predicted=outputs).losses(loss).mean())
        chances = outputs.reshape(len(table), -1).clip(1e-3)
        return float(
            replace(real, predicted=chances.argmax(1), chances=chances).losses(loss).mean()
        )

    usual = risk(trying.table)

    def inflict(name: str, new: pd.Series) -> float:
        return risk(trying.table.assign(**{name: _made_like(trying.table[name], new, rng)})) - usual

    return inflict


def _made_like(old: pd.Series, new: pd.Series, rng: np.random.Generator) -> np.ndarray:
    """`old` with the distribution of `new`, changed as little as that allows."""
    if is_number(old):
        ranks = np.lexsort([rng.random(len(old)), old.to_numpy()]).argsort()
        mapped = np.sort(new.to_numpy())[((ranks + 0.5) / len(old) * len(new)).astype(int)]
        if abs(old.isna().mean() - new.isna().mean()) < 0.05:
            return mapped
        return np.where(rng.random(len(old)) < new.isna().mean(), np.nan, old)
    codes, values = pd.factorize(pd.concat([old, new]).astype(object), use_na_sentinel=False)
    before, after = np.split(codes, [len(old)])
    shares = [np.bincount(side, minlength=len(values)) / len(side) for side in (before, after)]
    gained = np.maximum(shares[1] - shares[0], 0) + 1e-12
    stays = rng.random(len(old)) < shares[1][before] / shares[0][before]
    drawn = rng.choice(len(values), len(old), p=gained / gained.sum())
    return values.to_numpy()[np.where(stays, before, drawn)]


def _finding(old: pd.Series, new: pd.Series, cost: float, gap: float, estimated: bool) -> Finding:
    """Words the change by the condition whose share grew most."""
    conditions = list(fit_conditions(pd.concat([old, new]), BINS - 1, 0))
    before, after = (
        np.array([condition.holds(side.to_frame()).mean() for condition in conditions])
        for side in (old, new)
    )
    best = int((after - before).argmax())
    share = share_of_gap(cost, gap, "expected loss" if estimated else "loss", plural=False)
    return {
        "text": (
            f"The change in {old.name} {share}: {conditions[best]} in "
            f"{percent(after[best])} of the second sample, and {percent(before[best])} of the "
            f"first.{_manner(old, new)}"
        ),
        "columns": [str(old.name)],
        "where": str(conditions[best]),
        "size": float(max(after[best] - before[best], 0)),
        "rows": round(after[best] * len(new)),
        "conditions": [asdict(conditions[best])],
        "cost": cost,
    }


def _manner(old: pd.Series, new: pd.Series) -> str:
    """A sentence on a column that became constant, or whose values are spelt anew."""
    if is_number(old):
        constant = new.nunique() == 1 < old.nunique() and not new.hasnans
        return f" It is now always {number_text(new.iloc[0])}." if constant else ""
    known = old.dropna().unique().tolist()
    fresh = new[~new.isin(known)].dropna().astype(object).value_counts().index.tolist()
    twins = [
        f"{str(known[place])!r} is now spelt {str(value)!r}"
        for value, place in zip(fresh, places(fresh, known), strict=True)
        if place >= 0
    ]
    return f" {', '.join(twins[:MOST_NAMED])}." if twins else ""
