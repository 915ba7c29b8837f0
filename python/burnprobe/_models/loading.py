"""Loads a transformers model, and its tokenizer or image processor, by hub name or from a folder."""

import json
import re
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import torch
import transformers
from torch import nn
from transformers.utils.hub import cached_file, extract_commit_hash
from transformers.utils.peft_utils import find_adapter_config_file

from burnprobe._errors import InputError, StudyError
from burnprobe._feedback import warn
from burnprobe._models.placement import default_device
from burnprobe._models.support import ELSEWHERE, first_line, listed, require

# No layer and no logit of a plain pass depends on these, and many checkpoints leave them out.
UNUSED_WEIGHT = re.compile(r"pooler|mask_token")


def load_model(name: str, device: torch.device | None, dtype: torch.dtype | None) -> Any:
    """The model with the head that its config names."""
    device = device or default_device()
    if Path(name).is_file() or (name.startswith((".", "/")) and not Path(name).is_dir()):
        raise InputError(f"{name}: not a folder; a model is a hub name, or a folder that save_pretrained wrote")
    with _loading(name, "model"):
        config = transformers.AutoConfig.from_pretrained(_base_of(name), trust_remote_code=False)
        model_class = getattr(transformers, (config.architectures or ["AutoModel"])[0], transformers.AutoModel)
        model, report = model_class.from_pretrained(
            name,
            # Sixteen bits are slow on most processors, and their rounding depends on the shape of the batch.
            dtype=dtype or (torch.float32 if device.type == "cpu" else "auto"),
            trust_remote_code=False,
            output_loading_info=True,
        )
    missing = sorted(key for key in report["missing_keys"] if not UNUSED_WEIGHT.search(key))
    if lacking := _of_layers(model, missing):
        strays = sorted(report["unexpected_keys"])
        instead = f". It has others that the model has no place for: {listed(strays, 2)}" if strays else ""
        raise InputError(f"{name} lacks these weights, so its layers would be random: {listed(lacking, 3)}{instead}")
    if missing:
        warn([f"{name} lacks these weights of its head, so its predictions are random: {listed(missing)}"])
    return model.to(device)


def revision_of(name: str) -> str | None:
    """The commit of the hub that a model was just loaded from. A folder of the user's has none."""
    with _loading(name, "model"):
        config = find_adapter_config_file(name) or cached_file(name, "config.json", local_files_only=True)
    return extract_commit_hash(config, None)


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


def unwrapped(model: Any) -> Any:
    """The model inside the wrappers of torch.compile, DataParallel and PEFT. LoRA's weights are part of it."""
    if isinstance(model, nn.DataParallel | nn.parallel.DistributedDataParallel):
        return unwrapped(model.module)
    if hasattr(model, "_orig_mod"):
        return unwrapped(model._orig_mod)
    if isinstance(model, transformers.PreTrainedModel) or not hasattr(model, "get_base_model"):
        return model
    config = model.active_peft_config
    needs_wrapper = config.peft_type in ("XLORA", "POLY") or getattr(config, "alora_invocation_tokens", None)
    if config.is_prompt_learning or needs_wrapper:
        raise StudyError(f"{type(config).__name__} acts from outside the model that it tunes; {ELSEWHERE}")
    return unwrapped(model.get_base_model())


def _of_layers(model: Any, keys: list[str]) -> list[str]:
    """The keys of the weights that the hidden states depend on."""
    has_decoder = model.config.is_encoder_decoder and hasattr(model.base_model, "decoder")
    used = {
        id(weight)
        for weight in (model.get_encoder() if has_decoder else model.base_model).state_dict(keep_vars=True).values()
    }
    weights = model.state_dict(keep_vars=True)
    return [key for key in keys if key not in weights or id(weights[key]) in used]


def _base_of(name: str) -> str:
    """A PEFT checkpoint has only its own weights, and names the model that they tune."""
    if (file := find_adapter_config_file(name)) is None:
        return name
    require("peft", "peft")
    return str(json.loads(Path(file).read_bytes())["base_model_name_or_path"])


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
