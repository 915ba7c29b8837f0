"""The adapter for any torch module."""

import copy
from collections.abc import Callable, Collection, Mapping, Sequence
from dataclasses import replace
from typing import Any, Self

import torch
from torch import Tensor, nn

from burnprobe._errors import InputError, StudyError
from burnprobe._feedback import warn
from burnprobe._models.channels import ChannelAxis, Channels
from burnprobe._models.hooks import Site, evaluating, visiting
from burnprobe._models.padding import padding_mask
from burnprobe._models.placement import input_device, is_quantised, is_spread
from burnprobe._models.protocol import Batch, Output, Visit
from burnprobe._models.support import first_line, unknown

FRESH_DEVIATION = 0.02


class ModuleAdapter:
    """Any torch module, whose layers are the outputs of the submodules named.

    Args:
        module: The model.
        layers: Names as `module.named_modules()` gives them. Each must run once in a pass, and give [item, width],
            [item, token, width] or a feature map, [item, channel, height, width]; or a tuple that starts with one.
        encode: Makes the module's input of a list of items: one argument, a tuple of them or a dict of keywords,
            or a `Batch` of that with a mask. An `attention_mask`, a `key_padding_mask` or `lengths` among them
            masks the padding too. By default, items are arrays or tensors of one shape, and are stacked.
        channel_axis: -1 for maps that are [item, height, width, channel], 1 for [item, channel, time], or a dict
            of either by layer.
    """

    def __init__(
        self,
        module: nn.Module,
        layers: Sequence[str],
        *,
        encode: Callable[[Sequence[Any]], Any] | None = None,
        channel_axis: ChannelAxis = None,
    ) -> None:
        if not isinstance(module, nn.Module):
            raise StudyError(f"module is a {type(module).__name__}; expected a torch.nn.Module")
        if isinstance(layers, str) or not isinstance(layers, Collection) or len(layers) == 0:
            raise StudyError(f"layers is {layers!r}; expected a list of the names of submodules")
        known = [name for name, _ in module.named_modules(remove_duplicate=False) if name]
        self._channels = Channels(channel_axis)
        for layer in (*layers, *self._channels.named_layers):
            if layer not in known:
                raise StudyError(f"layers: {unknown('submodule', layer, known)}")
        self.model = module
        self.name = type(module).__name__
        self._sites = {layer: Site(layer) for layer in layers}
        self._encode = encode
        self._has_warned = False

    def encode(self, items: Sequence[Any]) -> Batch:
        """Prepares items with the function given, or stacks them."""
        encoded = (self._encode or self._stacked)(items)
        batch = encoded if isinstance(encoded, Batch) else Batch(inputs=encoded)
        if self._encode is None or batch.mask is not None:
            return batch
        mask, suspects = padding_mask(self.model, batch.inputs)
        if suspects and not self._has_warned:
            self._has_warned = True
            message = (
                f"encode gives {suspects[0]!r}, which may flag tokens or padding, so pooling does not use it; "
                "if it is a mask, return Batch(inputs=…, mask=…) with True for each token"
            )
            warn([message])
        return replace(batch, mask=mask)

    def forward(self, batch: Batch, visit: Visit) -> Output:
        """Runs the model, and goes on from `visit(name, state)` in place of each layer's state."""
        # The copy keeps a later `ReLU(inplace=True)` from changing what the visitor holds.
        hooks = visiting(self.model, self._sites, lambda layer, state: visit(layer, state).clone(), self._channels)
        with evaluating(self.model), hooks as calls:
            if isinstance(batch.inputs, Mapping):
                raw = self.model(**batch.inputs)
            else:
                raw = self.model(*batch.inputs) if isinstance(batch.inputs, tuple) else self.model(batch.inputs)
        layer, most = calls.most_common(1)[0]
        if most > 1:
            raise StudyError(f"layer {layer!r} ran {most} times in one pass; name a module that runs once")
        logits = getattr(raw, "logits", raw)
        return Output(raw=raw, logits=logits if isinstance(logits, Tensor) and logits.ndim == 2 else None)

    def untrained(self, seed: int) -> Self:
        """A copy after each part's `reset_parameters`. A parameter that none of them sets is drawn from N(0, 0.02²)."""
        device = input_device(self.model)
        if device is None or is_spread(self.model) or is_quantised(self.model):
            raise StudyError(f"untrained needs {self.name} to have parameters, on one device and not quantised")
        twin = copy.copy(self)
        twin.model = copy.deepcopy(self.model)
        with torch.random.fork_rng(devices=[]), torch.no_grad():
            torch.default_generator.manual_seed(seed)
            for weight in twin.model.cpu().parameters():
                if weight.is_floating_point():
                    weight.normal_(std=FRESH_DEVIATION)
            # Children first, as when they were built: a parent may set their weights again.
            twin.model.apply(_reset)
        twin.model.to(device)
        return twin

    def _stacked(self, items: Sequence[Any]) -> Tensor:
        try:
            stacked = torch.stack([torch.as_tensor(item) for item in items])
        except (TypeError, ValueError, RuntimeError) as error:
            cause = first_line(error)
            raise InputError(f"items are not arrays of one shape, so ModuleAdapter needs `encode`: {cause}") from error
        weight = next((weight for weight in self.model.parameters() if weight.is_floating_point()), stacked)
        return stacked.to(
            input_device(self.model) or stacked.device, weight.dtype if stacked.is_floating_point() else stacked.dtype
        )


def _reset(module: nn.Module) -> None:
    # Attention keeps its method private.
    if reset := getattr(module, "reset_parameters", None) or getattr(module, "_reset_parameters", None):
        reset()
