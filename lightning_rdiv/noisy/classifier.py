"""The LightningModule that is pretrained and retrained on noisy labels."""

import time
from dataclasses import asdict, dataclass
from pathlib import Path
from typing import Any

import pytorch_lightning as pl
import torch
from torch import Tensor, distributed
from torch.nn.functional import cross_entropy

from lightning_rdiv.data.module import MergedDataModule
from lightning_rdiv.errors import require_choice, require_positive
from lightning_rdiv.hypotheses.loading import stamp
from lightning_rdiv.hypotheses.networks import ARCHITECTURES, adapt, make_network, one_cycle
from lightning_rdiv.hypotheses.predictor import labels_of
from lightning_rdiv.noisy import augment
from lightning_rdiv.noisy.objectives import Guessing, Objective
from lightning_rdiv.runtime.batches import Batches
from lightning_rdiv.runtime.engine import Engine
from lightning_rdiv.runtime.seeding import seeded


@dataclass
class Training:
    """SGD with momentum. The schedule `steps` cuts the rate tenfold at 50% and at 75%."""

    network: str = "cnn"
    width: int = 32  # of the cnn's first stage
    epochs: int = 20
    batch_size: int = 128
    lr: float = 0.1
    momentum: float = 0.9
    weight_decay: float = 5e-4
    schedule: str = "one-cycle"
    mirror: bool = True
    shift: bool = True

    def __post_init__(self) -> None:
        require_choice("network", self.network, ARCHITECTURES)
        require_choice("schedule", self.schedule, ("one-cycle", "steps"))
        require_positive(
            width=self.width, epochs=self.epochs, batch_size=self.batch_size, lr=self.lr
        )


class NoisyClassifier(pl.LightningModule):
    """Maps pictures in 0-1, or table rows, to logits.

    While it trains it keeps a weighted mean of each row's probabilities over the epochs. That costs
    no further pass, and shows what it thought of a row before it learnt its label by heart.
    """

    def __init__(self, shape: list[int], classes: int, training: dict[str, Any]) -> None:
        super().__init__()
        self.save_hyperparameters()
        self.recipe = Training(**training)
        self.network = make_network(self.recipe.network, shape, classes, width=self.recipe.width)
        self.objective: Objective | None = None
        self.held_out: MergedDataModule | None = None
        self.labels = torch.zeros(0, dtype=torch.long)
        self.probability_sums = torch.zeros(0, classes)
        self.accuracies: list[float] = []
        self.loss_curve: list[float] = []
        self.seconds = 0.0

    def forward(self, x: Tensor) -> Tensor:
        return self.network(x / 255 if x.dtype == torch.uint8 else x)

    def training_step(self, batch: tuple[Tensor, Tensor], batch_index: int) -> Tensor:
        assert self.objective is not None
        x, rows = batch
        if x.ndim == 4:
            x = augment.mirror(x) if self.recipe.mirror else x
            x = augment.shift(x) if self.recipe.shift else x
        with torch.set_grad_enabled(not isinstance(self.objective, Guessing)):
            logits = self(x).float()
        self._epoch_probabilities[rows] = logits.detach().softmax(1)
        if not isinstance(self.objective, Guessing):
            return self.objective(logits, rows)
        torch.clear_autocast_cache()  # It holds weights that were cast without gradients.
        blended, targets = self.objective.mixed(x, logits, rows)
        return cross_entropy(self(blended).float(), targets)

    def on_train_epoch_start(self) -> None:
        self._epoch_probabilities = torch.zeros_like(self.probability_sums, device=self.device)
        self._started = time.perf_counter()

    def on_train_epoch_end(self) -> None:
        if self.trainer.world_size > 1:
            distributed.all_reduce(self._epoch_probabilities)
        weight = epoch_weight(self._epoch_probabilities, self.labels)
        self.probability_sums += weight * self._epoch_probabilities.cpu()
        self.seconds += time.perf_counter() - self._started
        if self.held_out is not None:
            self.accuracies.append(self.eval().accuracy(self.held_out, Engine(self.device)))
            self.log("test_accuracy", self.accuracies[-1])
            self.train()

    @property
    def mean_probabilities(self) -> Tensor:
        return self.probability_sums / self.probability_sums.sum(1, keepdim=True)

    def logits(self, data: MergedDataModule, engine: Engine) -> Tensor:
        return engine.map_rows(lambda rows: self(data.x[rows]), len(data), 500)

    def accuracy(self, data: MergedDataModule, engine: Engine) -> float:
        return float(self.logits(data, engine).argmax(1).eq(labels_of(data)).double().mean())

    def configure_optimizers(self) -> Any:
        recipe = self.recipe
        optimizer = torch.optim.SGD(
            self.parameters(),
            recipe.lr,
            recipe.momentum,
            weight_decay=recipe.weight_decay,
            fused=True,
        )
        if recipe.schedule == "one-cycle":
            return one_cycle(optimizer, self.trainer.estimated_stepping_batches)
        drops = [max(1, recipe.epochs * quarters // 4) for quarters in (2, 3)]
        return [optimizer], [torch.optim.lr_scheduler.MultiStepLR(optimizer, drops)]

    def on_save_checkpoint(self, checkpoint: dict[str, Any]) -> None:
        history = {
            name: getattr(self, name) for name in ("probability_sums", "accuracies", "seconds")
        }
        checkpoint.update(stamp(self), history=history)

    def on_load_checkpoint(self, checkpoint: dict[str, Any]) -> None:
        vars(self).update(checkpoint["history"])


def epoch_weight(probabilities: Tensor, labels: Tensor) -> float:
    """High when the network confidently disputes many labels.

    Early on it is not confident, and once it has memorised the labels it disputes none. The
    constant keeps the weights about even when there is little to dispute.
    """
    deficits = probabilities.amax(1) - probabilities.gather(1, labels[:, None])[:, 0]
    return (1 + float(deficits.square().mean()) / 0.02) ** 4


def train_classifier(
    data: MergedDataModule,
    objective: Objective,
    training: Training,
    engine: Engine,
    held_out: MergedDataModule | None = None,
    checkpoint: Path | None = None,
) -> NoisyClassifier:
    """Train a fresh network on `data`'s inputs. `held_out` is only measured, after each epoch."""
    assert data.classes is not None
    with seeded(data.seed, engine.device):
        model = NoisyClassifier(list(data.x.shape[1:]), len(data.classes), asdict(training))
    adapt(model.to(engine.device), data.inputs(slice(2048)))
    model.objective, model.held_out, model.labels = objective, held_out, labels_of(data)
    model.probability_sums = torch.zeros(len(data), len(data.classes))

    def take(rows: Tensor) -> tuple[Tensor, Tensor]:
        rows = rows.to(engine.device, non_blocking=True)
        return data.inputs(rows), rows

    batches = Batches(take, len(data), training.batch_size, data.seed)
    model.loss_curve = engine.fit(
        model, batches, training.epochs, data.seed, data.holds_images, checkpoint
    )
    model.objective = model.held_out = None
    return model
