"""The result of a label audit."""

from dataclasses import dataclass, field
from typing import Any

import numpy as np
import pandas as pd

from lightning_rdiv.results.inputs import FromData
from lightning_rdiv.schema.merged import Merged

FORMAT = 1
LISTED_SUSPECTS = 100


@dataclass(repr=False, eq=False)
class Audit(FromData):
    """Arrays are in input order. `score` estimates the chance that a row's label is wrong."""

    given: np.ndarray
    suggested: np.ndarray  # the given label, unless the row is suspect
    score: np.ndarray
    suspect: np.ndarray
    noise_rate: float
    noise_by_class: dict[Any, float]  # the share of wrong labels among the rows given each class
    hypothesis: str
    seed: int
    source: Merged
    notices: list[str] = field(default_factory=list)
    curves: dict[str, list[float]] = field(default_factory=dict)

    @property
    def verdict(self) -> str:
        return (
            f"{int(self.suspect.sum()):,} of {len(self.score):,} labels look wrong; "
            f"the estimated noise rate is {self.noise_rate:.1%}."
        )

    @property
    def ranking(self) -> pd.DataFrame:
        """Every row, the most suspect first. The index is the place in the input."""
        table = pd.DataFrame(
            {
                "file": self.source.files,
                "row": self.source.row_numbers,
                "given": self.given,
                "suggested": self.suggested,
                "score": self.score,
                "verdict": np.where(self.suspect, "suspect", "ok"),
            }
        )
        return table.sort_values(["verdict", "score"], ascending=False, kind="stable")

    @property
    def confusions(self) -> list[dict[str, Any]]:
        """How many suspects have each pair of given and suggested label, most first."""
        pairs = pd.DataFrame({"given": self.given, "suggested": self.suggested})[self.suspect]
        return pairs.value_counts().reset_index(name="rows").to_dict("records")

    def to_dict(self) -> dict[str, Any]:
        """Plain values, ready for JSON. `ranking` has the rows beyond the first suspects."""
        count = int(self.suspect.sum())
        return {
            "format_version": FORMAT,
            "verdict": self.verdict,
            "rows": len(self.score),
            "suspect_count": count,
            "noise_rate": self.noise_rate,
            "noise_by_class": {str(label): rate for label, rate in self.noise_by_class.items()},
            "confusions": self.confusions,
            "suspects": self.ranking.head(min(count, LISTED_SUSPECTS)).to_dict("records"),
            "hypothesis": self.hypothesis,
            "seed": self.seed,
            "notices": [str(notice) for notice in self.notices],
            "minor_notices": self.minor_notices,
            "inputs": self.inputs,
            "schema": self.schema.to_dict(),
        }

    def __repr__(self) -> str:
        return f"<Audit: {self.verdict}>"
