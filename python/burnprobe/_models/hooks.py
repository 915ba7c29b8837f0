"""Runs a torch module so that it goes on from what a visitor makes of its layers' states."""

from collections import Counter
from collections.abc import Callable, Iterator, Mapping
from contextlib import ExitStack, contextmanager
from contextvars import ContextVar
from dataclasses import dataclass
from functools import partial
from typing import Any

from torch import Tensor, nn

from burnprobe._errors import StudyError
from burnprobe._models.channels import Channels
from burnprobe._models.protocol import Visit

_is_paused = ContextVar("is_paused", default=False)


class Enough(Exception):
    """Raised by a visitor that has all it wants, to spare the rest of the pass."""


@dataclass(frozen=True)
class Site:
    """Where a layer's state passes."""

    module: str
    call: int = 0
    """Which of the module's calls in a pass, as layers may share their weights."""
    argument: int | str | None = None
    """The place or keyword of an input. `None` stands for the output, or the first of several."""


@contextmanager
def visiting(model: nn.Module, sites: Mapping[str, Site], visit: Visit, channels: Channels) -> Iterator[Counter[str]]:
    """Hooks `visit` in for one pass, and counts the calls of each layer's module."""
    with hooking(model, sites, visit, channels) as calls:
        yield calls
    if missed := [layer for layer, site in sites.items() if calls[layer] <= site.call]:
        raise StudyError(f"layer {missed[0]!r}: the model's forward pass never called this module")


@contextmanager
def hooking(model: nn.Module, sites: Mapping[str, Site], visit: Visit, channels: Channels) -> Iterator[Counter[str]]:
    """The hooks of `visiting`. They serve another pass once their counts have been cleared."""
    calls: Counter[str] = Counter()

    def hook_for(layer: str, site: Site) -> Callable[..., Any]:
        def edit(value: Any) -> Any:
            calls[layer] += 1
            if calls[layer] != site.call + 1 or _is_paused.get():
                return value
            return _edited(layer, value, visit, partial(channels.axis, layer, model.get_submodule(site.module)))

        def before(_: nn.Module, args: tuple[Any, ...], kwargs: dict[str, Any]) -> Any:
            if isinstance(site.argument, int):
                return (*args[: site.argument], edit(args[site.argument]), *args[site.argument + 1 :]), kwargs
            return args, {key: edit(value) if key == site.argument else value for key, value in kwargs.items()}

        return (lambda _module, _args, output: edit(output)) if site.argument is None else before

    with ExitStack() as stack:
        for layer, site in sites.items():
            module, hook = model.get_submodule(site.module), hook_for(layer, site)
            if site.argument is None:
                stack.enter_context(module.register_forward_hook(hook))
            else:
                stack.enter_context(module.register_forward_pre_hook(hook, with_kwargs=True))
        yield calls


@contextmanager
def replacing(module: nn.Module, name: str, method: Callable[..., Any]) -> Iterator[None]:
    """Hides a method of the module's class, or whatever Accelerate or another watch has put in its place."""
    earlier = vars(module).get(name)
    vars(module)[name] = method
    try:
        yield
    finally:
        vars(module).pop(name, None)
        if earlier is not None:
            vars(module)[name] = earlier


@contextmanager
def pausing_visits() -> Iterator[None]:
    """A copy of a model has its hooks too, and those of an edit would hide how its layers are made."""
    earlier = _is_paused.set(True)
    try:
        yield
    finally:
        _is_paused.reset(earlier)


@contextmanager
def evaluating(model: nn.Module) -> Iterator[None]:
    """Switches dropout off, and leaves a model that is being trained as it was."""
    training = [module for module in model.modules() if module.training]
    if training:
        model.eval()
    try:
        yield
    finally:
        for module in training:
            module.training = True


def _edited(layer: str, value: Any, visit: Visit, channel_axis: Callable[[Tensor], int]) -> Any:
    if isinstance(value, tuple | list) and value and isinstance(value[0], Tensor):
        parts = [_edited(layer, value[0], visit, channel_axis), *value[1:]]
        return type(value)(*parts) if hasattr(value, "_fields") else type(value)(parts)
    if not isinstance(value, Tensor):
        raise StudyError(f"layer {layer!r} gives a {type(value).__name__}; expected a tensor, or a tuple led by one")
    if value.is_nested:
        raise StudyError(f"layer {layer!r} gives a nested tensor; build the encoder with enable_nested_tensor=False")
    if not value.is_floating_point() or value.ndim < 2:
        raise StudyError(f"layer {layer!r} gives {value.dtype} {list(value.shape)}; expected floats, [item, …, width]")
    if value.ndim == 2:
        return visit(layer, value).to(value)
    # A feature map has a token at each place.
    axis = channel_axis(value)
    channels_last = value.movedim(axis, -1)
    return visit(layer, channels_last.flatten(1, -2)).reshape(channels_last.shape).movedim(-1, axis).to(value)
