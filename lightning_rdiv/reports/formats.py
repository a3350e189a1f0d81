"""A table of text cells as Markdown or LaTeX."""

import re
from dataclasses import dataclass, field

import pandas as pd

_GREEK = "αβγδεζηθκλμνξπρστφχψωΓΔΘΛΠΣΦΨΩ"
_GREEK_NAMES = """alpha beta gamma delta epsilon zeta eta theta kappa lambda mu nu xi pi rho sigma
tau phi chi psi omega Gamma Delta Theta Lambda Pi Sigma Phi Psi Omega"""
# pandas escapes LaTeX's own signs. These are the others that our tables and users' labels have.
_MATHS = str.maketrans(
    {"±": r"$\pm$", "†": r"$\dagger$", "‡": r"$\ddagger$"}
    | {letter: f"$\\{name}$" for letter, name in zip(_GREEK, _GREEK_NAMES.split(), strict=True)}
    | {sign: f"${sign}$" for sign in "<>|"}
)


@dataclass
class CaptionedTable:
    caption: str
    cells: pd.DataFrame
    best: set[tuple[int, str]] = field(default_factory=set)  # the row and column of each bold cell


def to_markdown(table: pd.DataFrame) -> str:
    """Padded, so that it reads well in a terminal too."""
    escaped = table.fillna("").map(_in_markdown).rename(columns=_in_markdown)
    return escaped.to_markdown(index=False, tablefmt="github", disable_numparse=True) + "\n"


def to_latex(table: CaptionedTable) -> str:
    """A `booktabs` table, with the best cells in bold."""
    cells = table.cells.fillna("").astype(str).reset_index(drop=True)
    bold = pd.DataFrame("", cells.index, cells.columns)
    for place in table.best:
        bold.loc[place] = "textbf:--rwrap"
    styled = cells.style.format(escape="latex").format_index(escape="latex", axis=1).hide()
    return (
        styled.apply(lambda _: bold, axis=None)
        .to_latex(
            caption=re.sub(r"[^\w\s.,;:=()±†'-]|_", _in_latex, table.caption),
            column_format="l" + "r" * (cells.shape[1] - 1),
            hrules=True,
            position_float="centering",
        )
        .translate(_MATHS)
        .replace("\n[", "\n{}[")  # After a row's end, a bracket would begin a length.
    )


def _in_markdown(value: object) -> str:
    return re.sub(r"([|<])", r"\\\1", str(value))


def _in_latex(sign: re.Match[str]) -> str:
    """pandas escapes no caption. Of the signs that LaTeX reads, labels may have these."""
    return f"\\{sign[0]}" if sign[0] in "&%$#_{}" else "" if sign[0] in "`\\^~" else sign[0]
