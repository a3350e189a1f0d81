"""A linear model that cannot memorise its rows."""

from typing import Any

from torch import Tensor

from lightning_rdiv.errors import require_positive
from lightning_rdiv.hypotheses.supervised import Supervised


class Ridge(Supervised):
    """Logistic or linear regression, plus `penalty` / 2 times the sum of the squared weights.

    Only training pays the penalty; a row's risk is its plain loss.
    """

    def __init__(
        self,
        penalty: float = 1.0,
        epochs: int | None = None,
        batch_size: int | None = None,
        lr: float = 0.05,
    ) -> None:
        super().__init__("linear", epochs=epochs, batch_size=batch_size, lr=lr, weight_decay=0.0)
        require_positive(penalty=penalty)
        self.penalty = penalty

    def training_step(self, batch: Any, batch_index: int) -> Tensor:
        weights = next(self.network.parameters())
        return super().training_step(batch, batch_index) + self.penalty / 2 * weights.square().sum()
