"""A probe's weights as a torch module."""

import torch
from torch import nn

from burnprobe._probes.torch_tokens import SCORING_LAYER, TokenProbe
from burnprobe._training.fit import Layer


class PairProducts(nn.Module):
    """Multiplies the first half of a bilinear probe's factors by the second."""

    __module__ = "burnprobe"

    def forward(self, factors: torch.Tensor) -> torch.Tensor:
        first, second = factors.chunk(2, dim=-1)
        return first * second


# What follows each layer but the last, by the prefix of the first layer's tensors.
ACTIVATIONS: dict[str, type[nn.Module]] = {
    "down.": nn.Identity,
    "projection.": nn.ReLU,
    "hidden0.": nn.ReLU,
    "factors.": PairProducts,
}


def as_module(layers: list[Layer]) -> nn.Module:
    """A linear probe is a `Linear`, one that reads every token a `TokenProbe`, and any other a `Sequential`."""
    if len(layers) > 1 and (scoring_layer := SCORING_LAYER.fullmatch(layers[-2].prefix)):
        return TokenProbe(as_module(layers[:-1]), _linear(layers[-1]), scoring_layer).requires_grad_(False).eval()
    modules: list[nn.Module] = [_linear(layers[0])]
    for layer in layers[1:]:
        modules += [ACTIVATIONS[layers[0].prefix](), _linear(layer)]
    module = modules[0] if len(modules) == 1 else nn.Sequential(*modules)
    return module.requires_grad_(False).eval()


def _linear(layer: Layer) -> nn.Linear:
    # On the meta device it draws no initial weights, which would move the caller's random numbers on.
    linear = nn.Linear(layer.weight.shape[1], layer.weight.shape[0], device="meta")
    linear.weight = nn.Parameter(torch.tensor(layer.weight))
    linear.bias = nn.Parameter(torch.tensor(layer.bias))
    return linear
