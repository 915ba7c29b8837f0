"""Where a model's weights are, and in which type."""

import copy
import re
from collections.abc import Iterator
from typing import Any

import torch
from torch import Tensor, nn

from burnprobe._errors import DeviceError, StudyError
from burnprobe._models.support import first_line


def default_device() -> torch.device:
    return torch.device("cuda" if torch.cuda.is_available() else "mps" if torch.backends.mps.is_available() else "cpu")


def checked_device(device: str | torch.device) -> torch.device:
    try:
        return torch.empty(0, device=device).device
    except (AssertionError, ImportError, RuntimeError, TypeError) as error:
        raise DeviceError(f"device {str(device)!r} does not open: {first_line(error)}") from error


def checked_dtype(dtype: str | torch.dtype) -> torch.dtype:
    found = getattr(torch, dtype, None) if isinstance(dtype, str) else dtype
    if not isinstance(found, torch.dtype) or not found.is_floating_point or found.itemsize < 2:
        raise StudyError(f"dtype: unknown value {dtype!r}; expected one of float16, bfloat16, float32, float64")
    return found


def input_device(model: nn.Module) -> torch.device | None:
    """That of the first weight, or the one that accelerate brings an offloaded weight to."""
    weight = next(model.parameters(), None)
    if weight is None or not weight.is_meta:
        return None if weight is None else weight.device
    for hook in _accelerate_hooks(model):
        for part in getattr(hook, "hooks", [hook]):
            if (device := getattr(part, "execution_device", None)) is not None:
                return torch.device(device)
    raise StudyError(f"{type(model).__name__} has no weights: it is on the meta device; load it from a checkpoint")


def is_spread(model: nn.Module) -> bool:
    """Whether it is offloaded, or lies on several devices."""
    devices = {weight.device for weight in model.parameters()}
    return len(devices) > 1 or torch.device("meta") in devices


def is_quantised(model: nn.Module) -> bool:
    is_packed = any(hasattr(module, "_packed_params") for module in model.modules())
    has_integers = any(not weight.is_floating_point() and weight.ndim > 1 for weight in model.parameters())
    return is_packed or has_integers or bool(getattr(model, "is_quantized", False))


def sharing_weights(model: Any, replaced: dict[int, Tensor] | None = None) -> Any:
    """A copy of the modules. It has the model's own tensors, but for those `replaced`, by their ids."""
    shared = {id(part): part for part in (*model.parameters(), *model.buffers(), *_accelerate_hooks(model))}
    return copy.deepcopy(model, shared | (replaced or {}))


def placed(model: Any, device: torch.device | None, dtype: torch.dtype | None) -> Any:
    """A loaded transformers model on that device. In another type it is a copy, as rounding cannot be undone."""
    is_cast = dtype not in (None, model.dtype)
    is_moved = device not in (None, input_device(model))
    if (is_cast and is_quantised(model)) or ((is_cast or is_moved) and is_spread(model)):
        key, kind = "dtype" if is_cast else "device", "offloaded or on several devices" * is_spread(model)
        raise StudyError(f"{key}: this model is {kind or 'quantised'}, so give that to from_pretrained instead")
    if dtype is not None and is_cast:
        return _cast(model, device, dtype)
    return model.to(device) if is_moved else model


def _cast(model: Any, device: torch.device | None, dtype: torch.dtype) -> Any:
    """Each tensor gets the type that loading would give it. `Module.to` would round rotary frequencies too."""
    with torch.device("meta"):
        skeleton = type(model)._from_config(copy.deepcopy(model.config), dtype=dtype)
    types = {name: tensor.dtype for name, tensor in (*skeleton.named_parameters(), *skeleton.named_buffers())}
    wide = [*(getattr(model, "_keep_in_fp32_modules_strict", None) or ())] if dtype.itemsize == 2 else []
    wide += (getattr(model, "_keep_in_fp32_modules", None) or ()) if dtype == torch.float16 else ()
    replaced: dict[int, Tensor] = {}
    for name, tensor in (*model.named_parameters(), *model.named_buffers()):
        is_wide = any(re.search(pattern.replace("*", ".*"), name) for pattern in wide)
        wanted = (
            tensor.dtype if not tensor.is_floating_point() else torch.float32 if is_wide else types.get(name, dtype)
        )
        values = tensor.detach().to(device or tensor.device, wanted)
        replaced[id(tensor)] = (
            nn.Parameter(values, tensor.requires_grad) if isinstance(tensor, nn.Parameter) else values
        )
    twin = sharing_weights(model, replaced)
    twin.config.dtype = dtype
    return twin


def _accelerate_hooks(model: nn.Module) -> Iterator[Any]:
    return (vars(module)["_hf_hook"] for module in model.modules() if "_hf_hook" in vars(module))
