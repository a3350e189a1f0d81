"""A label audit as a page, and for the terminal."""

from typing import Any

import numpy as np

from lightning_rdiv.reports import html
from lightning_rdiv.reports.phrases import what_was_read
from lightning_rdiv.reports.terminal import Line, summary
from lightning_rdiv.results import Audit
from lightning_rdiv.schema.roles import Role

LISTED_COLUMNS = 6
LISTED_SUSPECTS = 60
SCORE_BANDS = (0, 0.2, 0.5, 0.9, 0.99, 1)


def audit_page(audit: Audit, ranking_file: object = None) -> str:
    schema = audit.schema
    texts = schema.named(Role.TEXT)
    columns = [*texts, *schema.named(Role.NUMBER, Role.CATEGORY)][:LISTED_COLUMNS]
    return html.render(
        "audit.html",
        audit.to_dict(),
        columns=columns,
        texts=texts,
        id_column=None if audit.ids is None else audit.ids.name,
        suspects=_suspects(audit, columns),
        bands=_bands(audit) if audit.judged else [],
        ranking_file=ranking_file,
    )


def audit_summary(audit: Audit) -> str:
    confusions = (
        f"{pair['rows']} given {pair['given']} look like {pair['suggested']}"
        for pair in audit.confusions[:3]
        if pair["rows"] > 1
    )
    lines: list[Line] = [
        ("Confused", "; ".join(confusions)),
        ("Read", what_was_read(audit.inputs)),
        ("Model", f"{audit.hypothesis}; skill {audit.skill:.2f}, where a guess has 0"),
    ]
    return summary(audit.verdict, lines, audit.notices)


def _suspects(audit: Audit, columns: list[str]) -> list[dict[str, Any]]:
    places = audit.ranking.index[: min(audit.suspect_count, LISTED_SUSPECTS)].to_numpy()
    return [
        {
            **row,
            "id": None if audit.ids is None else audit.ids.iloc[place],
            "given": audit.given[place],
            "suggested": audit.suggested[place],
            "score": audit.score[place],
        }
        for place, row in zip(places, html.rows(audit.source, columns, places), strict=True)
    ]


def _bands(audit: Audit) -> list[tuple[float, float, int, int]]:
    """The bounds of each band of scores, its rows and its suspects; the highest first."""
    rows, suspects = (
        np.histogram(scores, SCORE_BANDS)[0].tolist()
        for scores in (audit.score, audit.score[audit.suspect])
    )
    return list(zip(SCORE_BANDS, SCORE_BANDS[1:], rows, suspects, strict=False))[::-1]
