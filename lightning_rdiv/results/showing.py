"""Lets a result show itself. The reports that do the work lie above results, and load on demand."""

import html
import os
from pathlib import Path

from lightning_rdiv.importing import import_object
from lightning_rdiv.runtime.files import write_atomically


class Shown:
    """A result of the class `Kind` has its page built by `reports.kind_page.kind_page`."""

    def to_html(self) -> str:
        """The report, as one self-contained page."""
        name = f"{type(self).__name__.lower()}_page"
        return import_object(f"lightning_rdiv.reports.{name}.{name}")(self)

    def save_html(self, path: str | os.PathLike[str]) -> None:
        write_atomically(Path(path).expanduser(), self.to_html())

    def __repr__(self) -> str:
        """What the command would print."""
        name = f"{type(self).__name__.lower()}_summary"
        return import_object(f"lightning_rdiv.reports.terminal.{name}")(self)

    def _repr_html_(self) -> str:
        """In a frame, so that the page's styles and the notebook's stay apart."""
        style = "width: 100%; height: 720px; border: 0; background: #fff"
        return f'<iframe sandbox style="{style}" srcdoc="{html.escape(self.to_html())}"></iframe>'
