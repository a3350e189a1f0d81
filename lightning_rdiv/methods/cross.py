"""The three-fit statistic that the paper's released Blob and HDGM scripts compute."""

from dataclasses import dataclass

from torch import Tensor

from lightning_rdiv.methods.refitting import Refitting, risk


@dataclass
class RDivCross(Refitting):
    """Each sample's risk under the other's model, against the mean risk under the merged one."""

    def statistic(
        self, under_p: Tensor, under_q: Tensor, under_merged: Tensor, in_q: Tensor
    ) -> Tensor:
        middle = (risk(under_merged, ~in_q) + risk(under_merged, in_q)) / 2
        return (risk(under_q, ~in_q) - middle).abs() + (risk(under_p, in_q) - middle).abs()
