"""One table of text cells as Markdown or LaTeX."""

import re

import pandas as pd

_LATEX = {
    "\\": r"\textbackslash{}",
    "~": r"\textasciitilde{}",
    "^": r"\textasciicircum{}",
    "±": r"$\pm$",
    "†": r"$\dagger$",
    "γ": r"$\gamma$",
    "β": r"$\beta$",
    **{character: f"\\{character}" for character in "&%$#_{}"},
}


def _lines(table: pd.DataFrame) -> list[list[str]]:
    rows = table.fillna("").astype(str).to_numpy().tolist()
    return [[str(name) for name in table.columns], *rows]


def to_markdown(table: pd.DataFrame) -> str:
    """Padded, so that it reads well in a terminal too."""
    lines = [[re.sub(r"([|<])", r"\\\1", cell) for cell in line] for line in _lines(table)]
    widths = [max(3, *map(len, column)) for column in zip(*lines, strict=True)]
    lines.insert(1, ["-" * width for width in widths])
    return "".join(f"| {' | '.join(map(str.ljust, line, widths))} |\n" for line in lines)


def to_latex(table: pd.DataFrame) -> str:
    """A `booktabs` tabular."""
    escapes = str.maketrans(_LATEX)
    head, *body = (
        " & ".join(cell.translate(escapes) for cell in line) + r" \\" for line in _lines(table)
    )
    opening = rf"\begin{{tabular}}{{l{'r' * (table.shape[1] - 1)}}}"
    return "\n".join(
        [opening, r"\toprule", head, r"\midrule", *body, r"\bottomrule", r"\end{tabular}", ""]
    )
