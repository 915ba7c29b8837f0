"""Finds the mask of padding among a module's inputs."""

import inspect
from collections.abc import Iterator, Mapping
from typing import Any

import torch
from torch import Tensor, nn

# Torch's own attention flags the padding, where transformers flags the tokens.
PADDING_MASKS = ("key_padding_mask", "src_key_padding_mask")


def padding_mask(module: nn.Module, inputs: Any) -> tuple[Tensor | None, list[str]]:
    """[item, token], false under padding. Without one: the inputs that may be masks, but are used both ways round."""
    if isinstance(inputs, tuple) and not hasattr(inputs, "_fields"):
        names = [*inspect.signature(module.forward).parameters]
        inputs = {
            names[place] if place < len(names) else f"argument {place}": value for place, value in enumerate(inputs)
        }
    named = dict(_leaves("", inputs))
    tensors = {name: values for name, values in named.items() if isinstance(values, Tensor) and values.ndim >= 2}
    flat = {name: values for name, values in tensors.items() if values.ndim == 2}
    if "attention_mask" in flat and _is_binary(flat["attention_mask"]):
        return flat["attention_mask"].bool(), []
    for name in flat.keys() & PADDING_MASKS:
        return flat[name] == 0, []
    if "lengths" in named and tensors:
        lengths, padded = torch.as_tensor(named["lengths"]).cpu(), next(iter(tensors.values()))
        if lengths.shape == padded.shape[:1]:
            return torch.arange(padded.shape[1]) < lengths[:, None], []
    suspects = [name for name, values in tensors.items() if "mask" in name or values.dtype == torch.bool]
    return None, [name for name in suspects if len(tensors[name].unique()) > 1]


def _leaves(name: str, value: Any) -> Iterator[tuple[str, Any]]:
    if hasattr(value, "_asdict"):
        value = value._asdict()
    if isinstance(value, Mapping):
        for key, inner in value.items():
            yield from _leaves(str(key), inner)
    else:
        yield name, value


def _is_binary(mask: Tensor) -> bool:
    return bool(((mask == 0) | (mask == 1)).all())
