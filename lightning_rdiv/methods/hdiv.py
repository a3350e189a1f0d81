"""H-divergence (Zhao et al. 2022)."""

from dataclasses import dataclass

from torch import Tensor

from lightning_rdiv.errors import require_choice
from lightning_rdiv.methods.refitting import Refitting, risk


@dataclass
class HDiv(Refitting):
    """How much lower each sample's risk is under a model of its own than the merged risk."""

    combine: str = "mean"

    def __post_init__(self) -> None:
        super().__post_init__()
        require_choice("combine", self.combine, ("mean", "max"))

    def statistic(
        self, under_p: Tensor, under_q: Tensor, under_merged: Tensor, in_q: Tensor
    ) -> Tensor:
        gain_p = under_merged.mean() - risk(under_p, ~in_q)
        gain_q = under_merged.mean() - risk(under_q, in_q)
        return (gain_p + gain_q) / 2 if self.combine == "mean" else gain_p.maximum(gain_q)
