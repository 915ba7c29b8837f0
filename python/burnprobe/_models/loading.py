"""Loads a transformers model, and its tokenizer or image processor, by hub name or from a folder."""

from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import torch
import transformers

from burnprobe._errors import DeviceError, InputError, StudyError
from burnprobe._feedback import warn
from burnprobe._models.support import first_line, listed


def load_model(name: str, device: torch.device | None, dtype: torch.dtype | None) -> Any:
    """The model with the head that its config names."""
    device = device or torch.device("cuda" if torch.cuda.is_available() else "cpu")
    if Path(name).is_file() or (name.startswith((".", "/")) and not Path(name).is_dir()):
        raise InputError(f"{name}: not a folder; a model is a hub name, or a folder that save_pretrained wrote")
    with _loading(name, "model"):
        config = transformers.AutoConfig.from_pretrained(name, trust_remote_code=False)
        model_class = getattr(transformers, (config.architectures or ["AutoModel"])[0], transformers.AutoModel)
        model, report = model_class.from_pretrained(
            name,
            # Sixteen bits are slow on most processors, and their rounding depends on the shape of the batch.
            dtype=dtype or (torch.float32 if device.type == "cpu" else "auto"),
            trust_remote_code=False,
            output_loading_info=True,
        )
    if missing := sorted(key for key in report["missing_keys"] if "pooler" not in key):
        message = f"{name} lacks these weights, which are therefore random: {listed(missing)}"
        warn([message])
    return model.to(device)


def load_tokenizer(name: str) -> Any:
    with _loading(_named(name, "tokenizer"), "tokenizer"):
        tokenizer = transformers.AutoTokenizer.from_pretrained(name, trust_remote_code=False)
    # Without its files, transformers makes up a tokenizer that knows next to nothing but the special tokens.
    if len(tokenizer) <= len(tokenizer.all_special_ids) + 1:
        raise InputError(f"{name} has no tokenizer; save one there, or use TransformersAdapter(model, tokenizer)")
    return tokenizer


def load_image_processor(name: str) -> Any:
    with _loading(_named(name, "image processor"), "image processor"):
        return transformers.AutoImageProcessor.from_pretrained(name, trust_remote_code=False)


def checked_device(device: str | torch.device) -> torch.device:
    try:
        return torch.empty(0, device=device).device
    except (AssertionError, ImportError, RuntimeError) as error:
        raise DeviceError(f"device {str(device)!r} does not open: {first_line(error)}") from error


def checked_dtype(dtype: str | torch.dtype) -> torch.dtype:
    found = getattr(torch, dtype, None) if isinstance(dtype, str) else dtype
    if not isinstance(found, torch.dtype) or not found.is_floating_point or found.itemsize < 2:
        raise StudyError(f"dtype: unknown value {dtype!r}; expected one of float16, bfloat16, float32, float64")
    return found


def _named(name: str, part: str) -> str:
    if not name:
        raise StudyError(f"the model has no name to find its {part} by; give it to TransformersAdapter(model, …)")
    return name


@contextmanager
def _loading(name: str, part: str) -> Iterator[None]:
    try:
        yield
    # The hub, the tokenizers and the readers of weights have no base in common.
    except Exception as error:
        raise InputError(f"{name}: cannot load the {part}: {first_line(error)}") from error
