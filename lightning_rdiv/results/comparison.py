"""The result of a two-sample test."""

from dataclasses import dataclass, field
from functools import cached_property
from typing import Any

import numpy as np
import pandas as pd

from lightning_rdiv.data.merged import Merged
from lightning_rdiv.results.inputs import describe_inputs
from lightning_rdiv.results.slices import gaps_by_class, gaps_by_slice

FORMAT = 1
TYPICAL_ROWS = 12


@dataclass(repr=False, eq=False)
class Comparison:
    """The verdict, the size of the effect, and where it lies. Risks are `None` for baselines."""

    method: str
    hypothesis: str | None
    p_value: float
    alpha: float
    statistic: float
    null_distribution: np.ndarray
    seed: int
    source: Merged
    classified: bool = False
    tolerance: float | None = None
    losses: np.ndarray | None = None  # p's rows, then q's
    gap_interval: tuple[float, float] | None = None
    typicality: np.ndarray | None = None
    views: dict[str, float] = field(default_factory=dict)
    column_p_values: dict[str, float] = field(default_factory=dict)
    notices: list[str] = field(default_factory=list)
    curves: dict[str, list[float]] = field(default_factory=dict)
    components: dict[str, Any] = field(default_factory=dict)  # resolved method and hypothesis

    @property
    def reject(self) -> bool:
        return self.p_value <= self.alpha

    @property
    def risk_p(self) -> float | None:
        return None if self.losses is None else float(self.losses[self.source.side == 0].mean())

    @property
    def risk_q(self) -> float | None:
        return None if self.losses is None else float(self.losses[self.source.side == 1].mean())

    @property
    def gap(self) -> float | None:
        """The risk on q less the risk on p."""
        risk_p, risk_q = self.risk_p, self.risk_q
        return None if risk_p is None or risk_q is None else risk_q - risk_p

    @property
    def divergence(self) -> float | None:
        return None if self.gap is None else abs(self.gap)

    @property
    def verdict(self) -> str:
        level = f"(p = {self.p_value:.3g}, alpha = {self.alpha:g})"
        if self.tolerance is None:
            return f"{'Difference' if self.reject else 'No difference'} detected {level}."
        margin = f" by more than {self.tolerance:g}" if self.tolerance else ""
        opening = "The model is" if self.reject else "No evidence that the model is"
        return f"{opening} worse on the second sample{margin} {level}."

    @property
    def columns(self) -> list[dict[str, Any]]:
        """Columns, most changed first, with p-values adjusted for their number."""
        return [
            {"column": name, "p_value": p, "changed": p <= self.alpha}
            for name, p in self.column_p_values.items()
        ]

    @cached_property
    def rows(self) -> pd.DataFrame:
        """One line for each row: its sample, file and original number, loss and typicality."""
        source = self.source
        table = pd.DataFrame(
            {
                "sample": np.array(["p", "q"])[source.side],
                "file": source.files,
                "row": source.row_numbers,
            }
        )
        extras = {"loss": self.losses, "typicality": self.typicality}
        return table.assign(
            **{name: values for name, values in extras.items() if values is not None}
        )

    def typical_positions(self, side: int) -> np.ndarray:
        """Places in `source` of the rows most typical of p (0) or of q (1)."""
        if self.typicality is None:
            return np.empty(0, int)
        rows = np.flatnonzero(self.source.side == side)
        return rows[
            np.argsort(self.typicality[rows] * (1 - 2 * side), kind="stable")[:TYPICAL_ROWS]
        ]

    @property
    def typical_rows(self) -> dict[str, list[dict[str, Any]]]:
        source = self.source
        return {
            name: [
                {"file": source.files[i], "row": int(source.row_numbers[i])}
                for i in self.typical_positions(side)
            ]
            for side, name in enumerate("pq")
        }

    @cached_property
    def by_class(self) -> list[dict[str, Any]]:
        if self.losses is None or not self.classified:
            return []
        return gaps_by_class(self.source, self.losses, 1 - self.alpha)

    @cached_property
    def by_slice(self) -> list[dict[str, Any]]:
        if self.losses is None or self.source.labels is None or not self.column_p_values:
            return []
        return gaps_by_slice(self.source, self.losses, 1 - self.alpha)

    def to_dict(self) -> dict[str, Any]:
        """Plain values, ready for JSON."""
        names = (
            "verdict reject p_value alpha statistic method hypothesis seed tolerance divergence "
            "risk_p risk_q gap views columns typical_rows by_class by_slice notices"
        )
        return {
            "format_version": FORMAT,
            **{name: getattr(self, name) for name in names.split()},
            "gap_interval": self.gap_interval and list(self.gap_interval),
            "exact": self.tolerance is None,
            "inputs": describe_inputs(self.source),
            "permutations": len(self.null_distribution),
            "null_distribution": self.null_distribution.tolist(),
        }

    def __repr__(self) -> str:
        divergence = "" if self.divergence is None else f", divergence {self.divergence:.4g}"
        return f"<Comparison by {self.method}{divergence}: {self.verdict}>"
