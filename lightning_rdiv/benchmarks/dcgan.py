"""The DCGAN (Radford et al. 2016) that makes the generated digits."""

from typing import Any

import numpy as np
import pytorch_lightning as pl
import torch
from torch import Tensor, nn
from torch.nn.functional import softplus
from torch.optim.swa_utils import AveragedModel, get_ema_multi_avg_fn

from lightning_rdiv.runtime.batches import Batches
from lightning_rdiv.runtime.engine import Engine
from lightning_rdiv.runtime.seeding import seeded

LATENT = 100
LEARNING_RATE = 5e-4
STRETCH = 1.1  # A plain tanh never reaches −1, and leaves a haze where real digits are black.
AVERAGE_EVERY, AVERAGE_DECAY = 10, 0.95


class DCGAN(pl.LightningModule):
    """Grey pictures of 32 × 32 pixels, from −1 to 1. Once trained, it uses averaged weights.

    It draws departures from the `mean` picture. Convolutions alone know little of where a pixel
    is, and leave specks in the corners.
    """

    background: Tensor

    def __init__(self, width: int = 32, mean: Tensor | float = 0.0) -> None:
        super().__init__()
        self.register_buffer("background", torch.as_tensor(mean).clamp(-0.9999, 0.9999).atanh())
        self.automatic_optimization = False

        def up(channels: int, narrower: int, stride: int = 2) -> list[nn.Module]:
            layer = nn.ConvTranspose2d(channels, narrower, 4, stride, stride - 1, bias=False)
            return [layer, nn.BatchNorm2d(narrower), nn.ReLU()]

        def down(channels: int) -> list[nn.Module]:
            layer = nn.Conv2d(channels, 2 * channels, 4, 2, 1, bias=False)
            return [layer, nn.BatchNorm2d(2 * channels), nn.LeakyReLU(0.2)]

        self.generator = nn.Sequential(
            *up(LATENT, 4 * width, stride=1),
            *up(4 * width, 2 * width),
            *up(2 * width, width),
            nn.ConvTranspose2d(width, 1, 4, 2, 1),
        )
        self.critic = nn.Sequential(
            nn.Conv2d(1, width, 4, 2, 1),
            nn.LeakyReLU(0.2),
            *down(width),
            *down(2 * width),
            nn.Conv2d(4 * width, 1, 4),
        )
        for layer in self.modules():
            if isinstance(layer, nn.Conv2d | nn.ConvTranspose2d):
                nn.init.normal_(layer.weight, std=0.02)
        self.average = AveragedModel(
            self.generator, multi_avg_fn=get_ema_multi_avg_fn(AVERAGE_DECAY), use_buffers=True
        )

    def forward(self, count: int) -> Tensor:
        generator = self.generator if self.training else self.average
        pictures = generator(torch.randn(count, LATENT, 1, 1, device=self.device))
        return (STRETCH * (pictures + self.background).tanh()).clamp(-1, 1)

    def training_step(self, real: Tensor, batch_index: int) -> Tensor:
        optimizers: Any = self.optimizers()
        fake = self(len(real))
        self._descend(
            optimizers[1],
            (softplus(-self.critic(real)) + softplus(self.critic(fake.detach()))).mean(),
        )
        with self.toggled_optimizer(optimizers[0]):
            loss = self._descend(optimizers[0], softplus(-self.critic(fake)).mean())
        if batch_index % AVERAGE_EVERY == 0:
            self.average.update_parameters(self.generator)
        return loss

    def _descend(self, optimizer: torch.optim.Optimizer, loss: Tensor) -> Tensor:
        optimizer.zero_grad()
        self.manual_backward(loss)
        optimizer.step()
        return loss

    def configure_optimizers(self) -> Any:
        return [
            torch.optim.Adam(net.parameters(), LEARNING_RATE, (0.5, 0.999), fused=True)
            for net in (self.generator, self.critic)
        ]


def generate_like(
    images: np.ndarray, count: int, epochs: int, engine: Engine, *, width: int = 32
) -> np.ndarray:
    """Train on uint8 pictures and return `count` generated ones."""
    real = torch.as_tensor(images, device=engine.device)
    with seeded(0, engine.device):
        gan = DCGAN(width, torch.from_numpy(images.mean(0) / 127.5 - 1).float())
        gan.to(memory_format=torch.channels_last)
        engine.fit(gan, Batches(lambda rows: real[rows] / 127.5 - 1, len(real), 64, 0), epochs, 0)
        fake = engine.map_rows(lambda rows: gan(rows.stop - rows.start), count, 500)
    return ((fake + 1) * 127.5).round().byte().cpu().numpy()
