"""An edit inside a live model, at every token of every pass."""

import json
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from contextlib import ExitStack, contextmanager
from typing import Any

import torch
from torch import Tensor

from burnprobe._editing.edit import Change, applied, changes_of, split_layer
from burnprobe._errors import StudyError
from burnprobe._models.blocks import SiteKind, site_of
from burnprobe._models.faults import explained
from burnprobe._models.module_adapter import ModuleAdapter
from burnprobe._models.protocol import ModelAdapter
from burnprobe._models.resolve import as_adapter
from burnprobe._models.standing import every_pass, layer_widths
from burnprobe._models.support import unknown
from burnprobe._models.transformers_adapter import TransformersAdapter

ByLayer = Mapping[str, Sequence[Change]]


@contextmanager
def editing(model: Any, edit: Any) -> Iterator[ModelAdapter]:
    """Within the block, the model makes the edit at every token of every pass, those of `generate` included.

    An eraser of pooled rows is no eraser of each token, and may wreck the model there.

    Args:
        model: A transformers model or its name, a `TransformersAdapter` or a `ModuleAdapter`.
        edit: An `Edit`, or a list of them.

    Yields:
        The model's adapter.
    """
    changes = by_layer(changes_of(edit))
    adapter = as_adapter(model)
    if not isinstance(adapter, TransformersAdapter | ModuleAdapter):
        raise StudyError(
            f"model: editing hooks into a torch module, which a {type(adapter).__name__} does not show; "
            "use a ModuleAdapter, or extract(model, texts, edit=edit)"
        )

    def visit(layer: str, state: Tensor) -> Tensor:
        for change in changes.get(layer, ()):
            check_width(change, layer, state.shape[-1])
        edited: Tensor = applied(changes.get(layer, ()), state)
        return edited

    with ExitStack() as stack:
        if isinstance(adapter, ModuleAdapter):
            check_layers(changes, adapter._sites)
            stack.enter_context(every_pass(adapter, changes, visit))
        else:
            # All layers are found before any is edited, so that a wrong one is refused at once.
            for located, layers in locate(adapter, changes, lambda _: True):
                stack.enter_context(every_pass(located, layers, visit))
        yield adapter


def by_layer(changes: Iterable[Change]) -> ByLayer:
    """The changes of each of the model's layers, in order."""
    layers: dict[str, list[Change]] = {}
    for change in changes:
        layer = split_layer(change.layer, change.record)[0]
        if layer in json.loads(change.record.get("encoded", "[]")):
            raise StudyError(f"edit: it is of an encoder's features of {layer}, which the model does not have")
        layers.setdefault(layer, []).append(change)
    return layers


def locate(
    adapter: TransformersAdapter, changes: ByLayer, is_wanted: Callable[[SiteKind], bool]
) -> list[tuple[TransformersAdapter, list[str]]]:
    """Checks the edited layers of each wanted kind of site, and gives them with the adapter of that kind."""
    located = []
    for kind in filter(is_wanted, dict.fromkeys(map(site_of, changes))):
        of_kind = adapter if kind == adapter._kind else adapter._at(kind)
        with torch.no_grad(), explained("finding the edit's layers"):
            widths = layer_widths(of_kind)
        layers = [layer for layer in changes if site_of(layer) == kind]
        check_layers(layers, widths)
        for layer in layers:
            for change in changes[layer]:
                check_width(change, layer, widths[layer])
        located.append((of_kind, layers))
    return located


def check_layers(edited: Iterable[str], known: Iterable[str]) -> None:
    names = list(known)
    if absent := [layer for layer in edited if layer not in names]:
        raise StudyError(f"edit: the model has {unknown('layer', absent[0], names)}")


def check_width(change: Change, layer: str, width: int) -> None:
    if width != len(change.shift):
        raise StudyError(f"edit: it is {len(change.shift)} wide, but the model's layer {layer!r} is {width} wide")
