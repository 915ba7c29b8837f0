"""A probe's weights as a torch module."""

from typing import Any

import torch
from torch import nn

from burnprobe._engine import TOKEN_KINDS
from burnprobe._probes.layer import Layer
from burnprobe._probes.torch_knn import KnnProbe
from burnprobe._probes.torch_tokens import TokenProbe


class PairProducts(nn.Module):
    """Multiplies the first half of a bilinear probe's factors by the second."""

    __module__ = "burnprobe"

    def forward(self, factors: torch.Tensor) -> torch.Tensor:
        first, second = factors.chunk(2, dim=-1)
        return first * second


class UnitLength(nn.Module):
    """Divides each row by its length. A row of zeros becomes NaN."""

    __module__ = "burnprobe"

    def forward(self, rows: torch.Tensor) -> torch.Tensor:
        lengths: torch.Tensor = torch.linalg.vector_norm(rows, dim=-1, keepdim=True)
        return rows / lengths


ACTIVATIONS: dict[str, type[nn.Module]] = {"PairProducts": PairProducts}
"""The activations that torch lacks."""


def as_module(layers: list[Layer], activation: str, architecture: dict[str, Any], normalize: str | None) -> nn.Module:
    """A linear probe is a `Linear`, one that reads every token a `TokenProbe`, and a network a `Sequential`.

    `activation` names the module between two layers, and `architecture` has the probe's kind and sizes. With
    `normalize`, a `UnitLength` comes before the first layer.
    """
    module: nn.Module
    if architecture["kind"] in TOKEN_KINDS:
        module = TokenProbe(_chain(layers[:-1], activation, normalize), _linear(layers[-1]), architecture)
    elif architecture["kind"] == "knn":
        module = KnnProbe(layers, architecture)
    else:
        module = _chain(layers, activation, normalize)
    return module.requires_grad_(False).eval()


def _chain(layers: list[Layer], activation: str, normalize: str | None) -> nn.Module:
    between = ACTIVATIONS.get(activation) or getattr(nn, activation)
    modules: list[nn.Module] = [UnitLength()] if normalize else []
    modules.append(_linear(layers[0]))
    for layer in layers[1:]:
        modules += [between(), _linear(layer)]
    return modules[0] if len(modules) == 1 else nn.Sequential(*modules)


def _linear(layer: Layer) -> nn.Linear:
    # On the meta device it draws no initial weights, which would move the caller's random numbers on.
    linear = nn.Linear(layer.weight.shape[1], layer.weight.shape[0], device="meta")
    linear.weight = nn.Parameter(torch.tensor(layer.weight))
    linear.bias = nn.Parameter(torch.tensor(layer.bias, dtype=torch.float32))
    return linear
