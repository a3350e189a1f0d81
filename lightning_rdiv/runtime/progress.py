"""Progress bars on standard error."""

import sys
from typing import Any

from tqdm import tqdm


def progress_bar(shown: bool, **options: Any) -> tqdm:
    """A log file keeps every redraw, so there the bar is redrawn seldom."""
    interval = 0.1 if shown and sys.stderr.isatty() else 10
    return tqdm(leave=False, disable=not shown, mininterval=interval, **options)
