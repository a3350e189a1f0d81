"""What the library returns."""

from lightning_rdiv.results.audit import Audit
from lightning_rdiv.results.comparison import Comparison
from lightning_rdiv.results.timeline import Timeline

__all__ = ["Audit", "Comparison", "Timeline"]
