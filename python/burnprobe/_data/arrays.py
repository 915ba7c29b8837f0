"""NumPy arrays and torch tensors, in the form in which the engine borrows them."""

import sys
from collections.abc import Mapping
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from burnprobe._errors import InputError

Floats = NDArray[np.float64]


class Array(NamedTuple):
    type_name: str
    """The engine's name for the type, such as `bf16`, whose bits `values` holds as integers."""
    values: NDArray[Any]


def borrowed(name: str, given: Any) -> Array:
    """A view of `given`. It is copied only from a GPU, from a list, or if its strides or byte order do not suit."""
    torch = sys.modules.get("torch")
    try:
        if torch is not None and isinstance(given, torch.Tensor):
            tensor = given.detach().cpu()
            is_bf16 = tensor.dtype == torch.bfloat16
            values = (tensor.view(torch.int16) if is_bf16 else tensor).numpy(force=True)
        else:
            values = np.asarray(given)
            is_bf16 = values.dtype.name == "bfloat16"
            values = values.view(np.int16) if is_bf16 else values
    except (TypeError, ValueError, RuntimeError) as error:
        raise InputError(f"{name!r} cannot be read as an array: {error}") from error
    if np.ma.is_masked(given):
        raise InputError(f"{name!r} has masked values, which would be read as they lie; fill them, or drop their rows")
    if values.dtype.kind not in "fiub" or values.itemsize > 8 or values.ndim == 0:
        raise InputError(f"{name!r} is {values.dtype} of shape {values.shape}; expected an array of numbers")
    values = values.astype(values.dtype.newbyteorder("<"), copy=False)
    if any(stride < 0 or stride % values.itemsize for stride in values.strides):
        values = np.array(values, order="C")
    kind = "bool" if values.dtype.kind == "b" else f"{values.dtype.kind}{8 * values.itemsize}"
    return Array("bf16" if is_bf16 else kind, values)


def mask_array(given: Any) -> Array:
    """The mask in an array, or in a tokenizer's output."""
    return borrowed("mask", given.get("attention_mask", given) if isinstance(given, Mapping) else given)


def as_features(name: str, given: Any) -> NDArray[Any]:
    """The array as `float32` or `float64`. It is borrowed if it is one of those already."""
    type_name, values = borrowed(name, given)
    if type_name == "bf16":
        return (values.astype(np.int32) << 16).view(np.float32)
    return values if type_name in ("f32", "f64") else values.astype(np.float32 if type_name == "f16" else np.float64)


def as_floats(name: str, given: Any) -> Floats:
    return as_features(name, given).astype(np.float64, copy=False)
