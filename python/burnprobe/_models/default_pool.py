"""Chooses the pooling that suits a model, by trying whether its tokens see those that follow them."""

from collections.abc import Mapping, Sequence
from contextlib import suppress
from typing import Any

import torch
from torch import Tensor

from burnprobe._errors import Error
from burnprobe._models.faults import explained
from burnprobe._models.items import rough_length
from burnprobe._models.pooling import Pool
from burnprobe._models.protocol import Batch, ModelAdapter
from burnprobe._models.tracing import differ


def default_pool(adapter: ModelAdapter, items: Sequence[Any]) -> Pool:
    """`last` for a decoder, where only that token has seen the whole text; `mean` for an encoder or for images."""
    filled = sorted(filter(rough_length, items), key=rough_length) or items
    # Whatever is wrong with the model or the item is raised by the passes that follow, which can name the row.
    with torch.no_grad(), suppress(Error), explained("choosing a pooling"):
        batch = adapter.encode([filled[len(filled) // 2]])
        if _is_of_images(batch.inputs) or _sees_ahead(adapter, batch):
            return "mean"
    return "last"


def _is_of_images(inputs: Any) -> bool:
    if isinstance(inputs, Mapping):
        return "pixel_values" in inputs
    return isinstance(inputs, Tensor) and inputs.is_floating_point() and inputs.ndim >= 4


def _sees_ahead(adapter: ModelAdapter, batch: Batch) -> bool:
    """Whether the first token's states change when those of all later tokens are negated."""
    first = 0 if batch.mask is None else int(batch.mask[0].int().argmax())

    def first_states(sign: int) -> list[Tensor]:
        states = []

        def visit(_: str, state: Tensor) -> Tensor:
            if state.ndim != 3 or state.shape[1] <= first:
                return state
            states.append(state[0, first].clone())
            return torch.cat([state[:, : first + 1], sign * state[:, first + 1 :]], 1)

        adapter.forward(batch, visit)
        return states

    plain = first_states(1)
    return len(plain) > 1 and any(map(differ, plain, first_states(-1)))
