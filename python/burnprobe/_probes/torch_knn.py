"""A k-NN probe as a torch module."""

import math
from typing import Any

import torch
from torch import nn

from burnprobe._probes.layer import Layer

LEAST_SHARE = math.exp(-20)


class KnnProbe(nn.Module):
    """Maps [..., width] raw activations to [..., outputs]. `KnnProbes` in `crates/probe-core` describes its tensors."""

    __module__ = "burnprobe"

    def __init__(self, layers: list[Layer], architecture: dict[str, Any]) -> None:
        super().__init__()
        rows, labels, readout = layers
        self.k = int(architecture["k"])
        self.temperature = float(architecture["temperature"])
        self.rows = nn.Parameter(torch.tensor(rows.weight))
        self.labels = nn.Parameter(torch.tensor(labels.weight))
        self.row_weights = nn.Parameter(torch.tensor(labels.bias, dtype=torch.float32))
        self.weight = nn.Parameter(torch.tensor(readout.weight))
        self.bias = nn.Parameter(torch.tensor(readout.bias, dtype=torch.float32))

    def forward(self, activations: torch.Tensor) -> torch.Tensor:
        cosines = nn.functional.normalize(activations.to(self.rows.dtype), dim=-1) @ self.rows.T
        cosines, places = (ranked[..., : self.k] for ranked in cosines.sort(dim=-1, descending=True, stable=True))
        votes = (cosines / self.temperature + self.row_weights[places].log()).softmax(-1)
        labels = self.labels[places]
        if labels.shape[-1] == len(self.bias):
            means = (votes[..., None] * labels).sum(-2)
            logits = _log(means) - _log((votes[..., None] * (1 - labels)).sum(-2))
        else:
            means = votes.new_zeros(*votes.shape[:-1], len(self.bias)).scatter_add(-1, labels[..., 0].long(), votes)
            logits = _log(means)
        return means * self.weight[:, 0] + logits * self.weight[:, 1] + self.bias


def _log(shares: torch.Tensor) -> torch.Tensor:
    return shares.clamp_min(LEAST_SHARE).log()
