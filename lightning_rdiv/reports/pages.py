"""Self-contained HTML reports."""

from lightning_rdiv.reports import html, result_figures
from lightning_rdiv.results import Audit

LISTED_COLUMNS = 7
LISTED_SUSPECTS = 60


def audit_page(audit: Audit) -> str:
    suspects = audit.ranking.head(min(int(audit.suspect.sum()), LISTED_SUSPECTS))
    table = audit.source.inputs.iloc[:, : LISTED_COLUMNS - 2]
    rows = html.rows(audit.source, list(table.columns), suspects.index.to_numpy())
    return html.render(
        "audit.html",
        audit.to_dict(),
        score_plot=html.figure(result_figures.scores(audit)),
        shown=list(table.columns),
        suspects=[
            row | entry for row, entry in zip(rows, suspects.to_dict("records"), strict=True)
        ],
    )


from lightning_rdiv.reports.comparison_page import comparison_page  # noqa
