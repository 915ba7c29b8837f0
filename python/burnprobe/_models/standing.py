"""Hooks that stand in a model for as long as a block lasts, whoever calls the model."""

from collections.abc import Collection, Iterator
from contextlib import ExitStack, contextmanager
from typing import Any

import torch
from torch import Tensor, nn

from burnprobe._models.blocks import depth_of
from burnprobe._models.channels import Channels
from burnprobe._models.hooks import hooking
from burnprobe._models.module_adapter import ModuleAdapter
from burnprobe._models.protocol import Batch, Visit
from burnprobe._models.transformers_adapter import TransformersAdapter

USUAL_IMAGE_SIZE = 224


def layer_widths(adapter: TransformersAdapter) -> dict[str, int]:
    """Finds the layers by a pass over one short text or one blank image."""
    config, widths = adapter._network.config, {}
    item: Any = "a"
    if adapter._network.main_input_name == "pixel_values":
        size = getattr(config, "image_size", None) or USUAL_IMAGE_SIZE
        item = torch.zeros(getattr(config, "num_channels", 3), *([size, size] if isinstance(size, int) else size))

    def visit(layer: str, state: Tensor) -> Tensor:
        widths[layer] = state.shape[-1]
        return state

    adapter.forward(adapter.encode([item]), visit)
    return widths


@contextmanager
def every_pass(
    adapter: TransformersAdapter | ModuleAdapter, layers: Collection[str], visit: Visit, only: Batch | None = None
) -> Iterator[None]:
    """Goes on from `visit` at `layers`, and at the other heads of their blocks. The layers must have been found.

    An adapter makes passes of its own, as to try the padding. With `only`, just that batch is visited.
    """
    sites = {name: site for name, site in adapter._sites.items() if name in layers}
    channels = adapter._channels
    network: Any = adapter._network if isinstance(adapter, TransformersAdapter) else adapter.model
    wanted = None if only is None else only.inputs[network.main_input_name]
    if isinstance(adapter, TransformersAdapter) and (inner := adapter._inner) is not None:
        blocks = set(map(depth_of, layers))
        sites = {name: site for name, site in inner.sites.items() if int(name.rpartition("_")[2]) in blocks}
        visit, channels = inner.visitor(visit, 1 if wanted is None else len(wanted)), Channels(-1)
    is_on = only is None

    def note_batch(_module: nn.Module, _args: Any, inputs: dict[str, Any]) -> None:
        nonlocal is_on
        is_on = inputs.get(network.main_input_name) is wanted

    if isinstance(adapter, TransformersAdapter):
        starts = {network, network.base_model}
    else:
        starts = {network.get_submodule(site.module) for site in sites.values()}
    with ExitStack() as stack:
        hooks = hooking(network, sites, lambda name, state: visit(name, state) if is_on else state, channels)
        calls = stack.enter_context(hooks)
        # Layers that share a module are told apart by the count of its calls, which begins again with each pass.
        for module in starts:
            stack.enter_context(module.register_forward_pre_hook(lambda *_: calls.clear()))
        if only is not None:
            stack.enter_context(network.register_forward_pre_hook(note_batch, with_kwargs=True))
        yield
