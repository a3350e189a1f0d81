"""Findings: a short ranked list of sentences that say what has changed, and where."""

from dataclasses import asdict
from typing import Any

import pandas as pd

from lightning_rdiv.explain.candidates import Candidate
from lightning_rdiv.explain.changes import continuation
from lightning_rdiv.explain.columns import table_with_label
from lightning_rdiv.explain.sifting import WHOLE_COLUMNS, Sifter
from lightning_rdiv.methods.base import Outcome, Question
from lightning_rdiv.methods.fuse.leads import Leads, Search
from lightning_rdiv.methods.fuse.material import Material
from lightning_rdiv.methods.views.base import read
from lightning_rdiv.stats.conditions import Mask, select
from lightning_rdiv.stats.pvalues import p_value

MAX_FINDINGS = 5


def find(question: Question, outcome: Outcome, reject: bool) -> list[dict[str, Any]]:
    """The best first, and none unless the test rejects.

    If a test about the data rejects and no candidate is significant alone, the likeliest is given.
    Its p-value says so.
    """
    if not (reject and question.has_columns):
        return []
    leads = outcome.leads if isinstance(outcome.leads, Leads) else _search(question)
    table, in_q, alpha = (
        table_with_label(question.data),
        question.in_q.cpu().numpy(),
        question.settings.alpha,
    )
    sifter = Sifter(leads, table, in_q, alpha)
    splitters = _splitters(leads, table, in_q, alpha)
    for candidate in splitters:
        sifter.take(candidate)

    chosen, last = [], splitters[:1]
    while len(chosen) + len(last) < MAX_FINDINGS and (best := sifter.next()):
        sifter.take(best)
        chosen.append(best)
    floor = p_value(outcome.statistics)
    findings = [
        _finding(each, max(leads.p_value(each.lead), floor), table, in_q) for each in chosen + last
    ]
    return [each for each in findings if each["p_value"] <= alpha or question.about == "data"]


def _search(question: Question) -> Leads:
    search = Search(Material(question))
    return search.leads(read([search.best_score], question.deals)[0])


def _splitters(leads: Leads, table: pd.DataFrame, in_q: Mask, alpha: float) -> list[Candidate]:
    """Columns that the samples seem to be split by. They differ wholly, and surprise nobody."""
    return [
        Candidate("values", column, (), lead, lead, lead, worded=change)
        for column, lead in list(leads.columns.items())[:WHOLE_COLUMNS]
        if column in table and leads.p_value(lead) <= alpha
        if (change := continuation(table[column], in_q))
    ]


def _finding(candidate: Candidate, p: float, table: pd.DataFrame, in_q: Mask) -> dict[str, Any]:
    change, inside = candidate.describe(table, in_q), select(table, candidate.conditions)
    return {
        "text": change.text,
        "columns": candidate.columns,
        "where": candidate.where,
        "p_value": p,
        "size": min(float(change.size), 1.0),
        "rows": {"p": int((inside & ~in_q).sum()), "q": int((inside & in_q).sum())},
        "conditions": [asdict(condition) for condition in candidate.conditions],
    }
