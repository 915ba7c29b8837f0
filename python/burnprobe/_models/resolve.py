"""Makes an adapter of whatever was given as the model."""

import inspect
import os
import sys
from collections.abc import Collection
from typing import Any

from torch import nn

from burnprobe._errors import StudyError
from burnprobe._models.blocks import SiteKind
from burnprobe._models.protocol import ModelAdapter
from burnprobe._models.support import ELSEWHERE
from burnprobe._models.transformers_adapter import TransformersAdapter


def as_adapter(model: Any) -> ModelAdapter:
    """Takes a hub name, a folder, a loaded transformers model or an adapter."""
    if isinstance(model, str | os.PathLike) or _is_transformers(model):
        return TransformersAdapter(model)
    # An autoencoder has `encode` and `forward` too, but takes no visitor.
    if isinstance(model, nn.Module) and "visit" not in inspect.signature(model.forward).parameters:
        raise StudyError(f"{type(model).__name__} is a torch module; name its layers: ModuleAdapter(model, layers)")
    if isinstance(model, ModelAdapter):
        return model
    raise StudyError(
        f"model is a {type(model).__name__}; expected a hub name, a folder, a transformers model or a ModelAdapter"
    )


def at_site(adapter: ModelAdapter, site: SiteKind, unnormalized: Collection[str] = ()) -> ModelAdapter:
    """The adapter whose layers are the sites of that kind. Those `unnormalized` come before any final norm."""
    if site == "residual" and not (unnormalized and isinstance(adapter, TransformersAdapter)):
        return adapter
    if not isinstance(adapter, TransformersAdapter):
        raise StudyError(f"site: only a transformers model has the site {site!r}; for any other, {ELSEWHERE}")
    return adapter._at(site, unnormalized)


def _is_transformers(model: Any) -> bool:
    if "transformers" not in sys.modules or not isinstance(model, nn.Module):
        return False
    from burnprobe._models.loading import unwrapped

    return isinstance(unwrapped(model), sys.modules["transformers"].PreTrainedModel)
