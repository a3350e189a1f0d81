"""What the library returns."""

from lightning_rdiv.results.audit import Audit
from lightning_rdiv.results.comparison import Comparison

__all__ = ["Audit", "Comparison"]
