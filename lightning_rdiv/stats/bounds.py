"""The error bounds of Zhao and Cao (2023). They are loose, and are no confidence interval.

Throughout, `n` is the number of rows in each sample, `c` bounds the loss, `discrepancy` is the
largest risk gap of any hypothesis in the class, and a bound holds with probability `1 - delta`.
"""

import math

import torch
from torch import nn

from lightning_rdiv.errors import InputError, require_positive

__all__ = [
    "asymptotic_bound",
    "error_bound",
    "fitted_network_bound",
    "network_bound",
    "network_complexity",
    "spread_bound",
]

_NORM_PRESERVING = (nn.ReLU, nn.Flatten, nn.Identity, nn.Dropout)


def error_bound(
    n: int,
    c: float,
    discrepancy: float,
    rademacher_p: float,
    rademacher_q: float,
    delta: float = 0.05,
) -> float:
    """Theorem 4.1: how far the estimate can be from the true divergence."""
    return 2 * (discrepancy + rademacher_p + rademacher_q) + 12 * c * _deviation(n, delta, 8)


def spread_bound(
    n: int, c: float, discrepancy: float, rademacher_p: float, rademacher_q: float
) -> float:
    """Corollary 4.2: the estimate's standard deviation."""
    require_positive(n=n)
    bias = 2 * (discrepancy + rademacher_p + rademacher_q)
    return 34 * c / math.sqrt(n) + math.sqrt(2 * math.pi) * bias


def network_bound(
    n: int, c: float, discrepancy: float, complexity: float, delta: float = 0.05
) -> float:
    """Proposition 4.3: the error for a ReLU network of this `network_complexity`."""
    return 2 * discrepancy + 12 * c * _deviation(n, delta, 8) + 4 * complexity / math.sqrt(n)


def fitted_network_bound(n: int, c: float, complexity: float, delta: float = 0.05) -> float:
    """Corollary 4.4: the same, if the discrepancy is at most the fit's excess risk."""
    return 22 * c * _deviation(n, delta, 16) + 8 * complexity / math.sqrt(n)


def asymptotic_bound(discrepancy: float, divergence: float) -> float:
    """Corollary 4.5: the largest value that the estimate can tend to."""
    return 2 * discrepancy + divergence


def network_complexity(network: nn.Module, input_norm: float, lipschitz: float = 1.0) -> float:
    """The paper's G for a fitted stack of linear layers and ReLUs.

    The paper's networks have no biases. Here they are folded in as the weights of a constant input,
    which every layer but the last passes on.
    """
    leaves = [module for module in network.modules() if not list(module.children())]
    for module in leaves:
        if not isinstance(module, (nn.Linear, *_NORM_PRESERVING)):
            raise InputError(
                f"The bound covers Linear and ReLU layers, not {type(module).__name__}."
            )
    layers = [module for module in leaves if isinstance(module, nn.Linear)]
    if not layers:
        raise InputError("The network has no linear layer.")
    biased = any(layer.bias is not None for layer in layers)
    product = math.hypot(input_norm, biased)
    for layer in layers:
        weights = torch.cat([values.detach().flatten() for values in layer.parameters()])
        product *= math.hypot(float(weights.norm()), biased and layer is not layers[-1])
    return lipschitz * (math.sqrt(2 * len(layers) * math.log(2)) + 1) * product


def _deviation(n: int, delta: float, events: int) -> float:
    require_positive(n=n)
    if not 0 < delta < 1:
        raise InputError(f"delta must lie between 0 and 1, not {delta}.")
    return math.sqrt(math.log(events / delta) / n)
