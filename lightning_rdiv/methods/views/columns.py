"""Views of each column on its own, which also name the columns that changed."""

from collections.abc import Callable

import numpy as np
import torch
from torch import Tensor
from torch.nn.functional import one_hot

from lightning_rdiv.data.module import MergedDataModule
from lightning_rdiv.methods.views.gaps import Gaps, Views
from lightning_rdiv.stats.deals import Deals
from lightning_rdiv.stats.pvalues import max_t
from lightning_rdiv.stats.transforms import RANK_ROWS, normal_scores

MAX_WHITENED = 1024
MAX_SHAPED = 2048  # Wider tables are judged on location and spread alone.
SHAPE_HANDICAP = 2.0  # In z², so that a column's many shapes do not drown a plain shift.


class Columns:
    """Gaps in each column's location and, for numbers, in the shape of its normal scores."""

    def __init__(self, x: Tensor, n_numeric: int, deals: Deals) -> None:
        self.x, self.n_numeric, self.deals = x, n_numeric, deals
        numbers = normal_scores(x[:, :n_numeric]) if n_numeric else x[:, :0]
        self.scores = (
            torch.cat([numbers, x[:, n_numeric:]], 1) if n_numeric < x.shape[1] else numbers
        )
        self.scores -= self.scores.mean(0) * (
            torch.arange(x.shape[1], device=x.device) >= n_numeric
        )
        self.location = Gaps(self.scores, deals)

        shapes: dict[str, Callable[[Tensor], Tensor]] = {"spread": torch.square}
        if n_numeric <= MAX_SHAPED:
            sparsity = _log_spacings(x[:RANK_ROWS, :n_numeric])
            last = len(sparsity) - 1
            shapes |= {
                "middle": lambda z: (2 * z).tanh(),
                "skew": lambda z: z * (z.square() - 3),
                "tails": lambda z: (z.square() - 3).square(),
                "shoulders": lambda z: z.abs() - 0.4 * z.square(),
                "clumps": lambda z: sparsity.gather(
                    0, (torch.special.ndtr(z) * last).round().long()
                ),
            }
        self.shapes = {
            name: Gaps(lambda rows, shape=shape: shape(numbers[rows]), deals)  # type: ignore[misc]
            for name, shape in shapes.items()
            if n_numeric
        }

    def views(self) -> Views:
        location, shapes = self.location, self.shapes
        views = {
            "location of many columns": (3.0, location.total()),
            "location of one column": (3.0, location.largest()),
            "location of all columns": (1.5, location.signed()),
        }
        if self.x.shape[1] <= MAX_WHITENED:
            ridge = 1e-4 if 4 * self.x.shape[1] < len(self.x) else 0.3
            views["location given the other columns"] = (
                2.0,
                Gaps(self.x, self.deals).whitened(ridge=ridge),
            )
        if "spread" in shapes:
            views["spread of one column"] = 1.5, shapes["spread"].largest()
            views["spread of many columns"] = 1.0, shapes["spread"].total()
            views["spread of all columns"] = 1.0, shapes["spread"].signed()
        if "tails" in shapes:
            views["median of one column"] = 1.0, shapes["middle"].largest()
            views["skew"] = 0.5, shapes["skew"].total()
            views["tails of all columns"] = 0.7, shapes["tails"].signed()
            views["tails and peaks"] = 1.0, shapes["shoulders"].total()
            views["clumps in one column"] = 1.2, shapes["clumps"].largest()
        return views

    def feature_statistics(self) -> Tensor:
        """`(features, deals)`: the largest z² among what is measured of each feature."""
        statistics = self.location.z.square()
        numeric = statistics[:, : self.n_numeric]
        for gaps in self.shapes.values():
            torch.maximum(numeric, gaps.z.square() - SHAPE_HANDICAP, out=numeric)
        return statistics.T


def column_p_values(
    data: MergedDataModule, deals: Deals, columns: Columns | None = None
) -> dict[str, float]:
    """Max-T p-values, the most changed column first. The label counts as a column."""
    layout = data.layout
    features = (columns or Columns(data.x, layout.n_numeric, deals)).feature_statistics()
    owner = torch.tensor(layout.column_of, device=features.device)[:, None].expand_as(features)
    statistics = features.new_zeros(len(layout.columns), len(deals)).scatter_reduce_(
        0, owner, features, "amax"
    )
    names = list(layout.columns)
    if data.y is not None and data.source is not None and data.source.labels is not None:
        y = data.y
        if data.classes is None:
            label = Columns(y[:, None], 1, deals).feature_statistics()
        else:
            count = len(data.classes)
            label = Gaps(lambda rows: one_hot(y[rows], count).float(), deals).z.square().T
        statistics = torch.cat([statistics, label.amax(0, keepdim=True)])
        names.append(str(data.source.labels.name))
    p_values = max_t(statistics).tolist()
    return {
        names[i]: p_values[i]
        for i in statistics[:, 0].argsort(descending=True, stable=True).tolist()
    }


def _log_spacings(x: Tensor) -> Tensor:
    """For each rank and column, how far apart the nearby values lie: low in a clump or a tie."""
    ordered = np.sort(x.cpu().numpy(), axis=0)
    reach, rank = max(2, int(len(x) ** 0.5 / 6)), np.arange(len(x))
    spacings = ordered[np.minimum(rank + reach, len(x) - 1)] - ordered[np.maximum(rank - reach, 0)]
    return torch.from_numpy(spacings).to(x.device).add(1e-4).log()
