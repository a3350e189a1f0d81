"""Writes a study's tables and figures to a folder."""

import re
from pathlib import Path

import pandas as pd

from lightning_rdiv.reports.canvas import to_png
from lightning_rdiv.reports.formats import CaptionedTable, to_latex, to_markdown
from lightning_rdiv.reports.spreadsheet import to_csv
from lightning_rdiv.reports.study_figures import study_figures
from lightning_rdiv.reports.tables import Tables, good_cells, study_tables
from lightning_rdiv.results.power import as_power_study, variant_name
from lightning_rdiv.results.study import Record
from lightning_rdiv.runtime.files import write_atomically

_OUR_FILE = re.compile(
    r"((power|rows)-[\d.e-]+|divergence|ranking|noisy(-.+)?|convergence|network-bounds)"
    r"\.(md|csv|tex|png)"
)


def write_report(results: Record, folder: Path) -> list[Path]:
    files = {f"{name}.png": to_png(figure) for name, figure in study_figures(results).items()}
    for name, table in _tables(results).items():
        files[f"{name}.md"] = _captioned(table).encode()
        files[f"{name}.csv"] = to_csv(table.cells).encode()
        files[f"{name}.tex"] = to_latex(table).encode()
    if cells := good_cells(as_power_study(results)):
        numbers = pd.json_normalize([{**cell["params"], **cell["metrics"]} for cell in cells])
        files["cells.csv"] = to_csv(numbers).encode()
    for name, content in files.items():
        write_atomically(folder / name, content)
    return [folder / name for name in files]


def left_over(folder: Path, written: list[Path]) -> list[str]:
    """The files of an earlier report in this folder, which the latest did not replace."""
    others = (file.name for file in folder.glob("*") if file not in written)
    return sorted(filter(_OUR_FILE.fullmatch, others))


def as_text(results: Record) -> str:
    return "\n".join(map(_captioned, _tables(results).values()))


def failures(results: Record) -> list[str]:
    failed = [cell for cell in results["cells"] if cell["error"] is not None]
    return [f"Failed: {_with_values(cell)}: {cell['error']}" for cell in failed]


def _with_values(cell: Record) -> str:
    """A trial's name is only its number."""
    is_trial = cell["name"].startswith("trial ")
    return f"{cell['name']} ({variant_name(cell['params'])})" if is_trial else str(cell["name"])


def _tables(results: Record) -> Tables:
    """A grid over a power study has that study's tables, and then its own ranking."""
    study = as_power_study(results)
    return study_tables(study) | ({} if study is results else study_tables(results))


def _captioned(table: CaptionedTable) -> str:
    return f"{table.caption}\n\n{to_markdown(table.cells)}"
