"""An edit of one layer or several. It needs no model, and no torch."""

import sys
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from numbers import Integral
from typing import Any, Self

import numpy as np

from burnprobe._data.arrays import Floats, as_features, as_floats
from burnprobe._data.choosing import layer_name
from burnprobe._data.sparse import is_sparse
from burnprobe._errors import InputError, StudyError
from burnprobe._models.support import listed, unknown


@dataclass(frozen=True, kw_only=True, eq=False)
class Change:
    """It takes a row h of one layer to h + shift − (h − mean) · read · write."""

    layer: str
    shift: Floats
    mean: Floats
    read: Floats
    """[width, rank]. A change that only shifts has the rank 0."""
    write: Floats
    """[rank, width]"""
    record: Mapping[str, str] = field(default_factory=dict)
    """How the activations that it was fitted on were extracted, as far as that is known."""
    seen_groups: Sequence[str] | None = None
    """The digests of the groups that an eraser was fitted or chosen on, if its study named any."""
    seen_rows: str | None = None
    """The digest of the layer in an eraser's study."""

    @classmethod
    def shifting(cls, layer: str, shift: Floats, record: Mapping[str, str]) -> Self:
        nothing = np.zeros((0, len(shift)))
        return cls(layer=layer, shift=shift, mean=np.zeros_like(shift), read=nothing.T, write=nothing, record=record)

    @property
    def is_eraser(self) -> bool:
        return len(self.write) > 0

    def step(self, rows: Any) -> Any:
        """What is added to each [..., width] row of an array or a tensor of floats."""
        if rows.shape[-1] != len(self.shift):
            width, shape = len(self.shift), list(rows.shape)
            raise InputError(f"the edit of {self.layer!r} is {width} wide, but the activations have shape {shape}")
        parts: Sequence[Any] = [self.shift, self.mean, self.read, self.write]
        shift, mean, read, write = parts if isinstance(rows, np.ndarray) else map(rows.new_tensor, parts)
        return shift - (rows - mean) @ read @ write


def applied(changes: Sequence[Change], activations: Any) -> Any:
    """A tensor keeps its type, its device and its gradient. Anything else becomes an array of f32 or f64."""
    torch = sys.modules.get("torch")
    if is_sparse(activations):
        activations = activations.toarray() if hasattr(activations, "toarray") else activations.to_dense()
    is_tensor = torch is not None and isinstance(activations, torch.Tensor) and activations.is_floating_point()
    given: Any = activations if is_tensor else as_features("activations", activations)
    # Half precision is rounded once, after all the changes.
    rows = given.float() if given.dtype.itemsize < 4 else given
    for change in changes:
        rows = rows + change.step(rows)
    return rows.to(given.dtype) if is_tensor else rows.astype(given.dtype)


def split_layer(layer: str, record: Mapping[str, Any]) -> tuple[str, str | None]:
    """The model's name for a layer of an extraction, and the pooling of its rows if the `record` has one."""
    pool = record.get("pool")
    if pool and "," in pool:
        pool, _, layer = layer.partition("/")
    return layer, None if pool == "none" else pool


def as_read(record: Mapping[str, str] | None, reading: Mapping[str, Any]) -> dict[str, str]:
    """The `record` of an extraction, with the pooling of a study that made its rows from tokens by that `reading`."""
    known = dict(record or {})
    pool = reading.get("pool") or ("mean" if reading.get("sequence") or reading.get("offsets") else "none")
    is_pooled = pool != "none" and known.get("unit", "token") == "token"
    return known | {"unit": "text", "pool": pool} if is_pooled else known


class Edit:
    """An eraser, a step of steering or any vector, at one layer or several. `a + b` makes `a` and then `b`.

    `Results.eraser`, `Probe.steering`, `Probe.eraser`, `fit_erasers` and `Edit.add` make one. Call it on an array, or
    pass it to `LatentSpace.edit`, `extract`, `editing` or `recovery`.
    """

    __module__ = "burnprobe"

    def __init__(self, changes: Iterable[Change]) -> None:
        self._changes = tuple(changes)

    @classmethod
    def add(cls, layer: str | int | Sequence[str | int], vector: Any) -> Self:
        """Adds `vector` to a layer, or to each of several. 3 is `layer_3`."""
        shift = as_floats("vector", vector)
        if shift.size != shift.shape[-1] or not shift.size:
            raise InputError(f"vector has shape {list(shift.shape)}; expected one number for each feature")
        if not np.isfinite(shift).all():
            raise InputError("vector has NaN or infinity")
        layers = [layer] if isinstance(layer, str) or not isinstance(layer, Iterable) else list(layer)
        if not layers:
            raise StudyError("layer: the list is empty")
        return cls(Change.shifting(_name(each), shift.flatten(), {}) for each in layers)

    @property
    def layers(self) -> list[str]:
        return list(dict.fromkeys(change.layer for change in self._changes))

    def __call__(self, activations: Any, layer: str | int | None = None) -> Any:
        """An edited copy of [..., width] activations. An edit of several layers must be told which `layer` they are."""
        if hasattr(activations, "layers"):
            raise InputError("an edit is called on an array; for a LatentSpace, use space.edit(edit)")
        if layer is None and len(self.layers) > 1:
            raise StudyError(f"layer: the edit has several, so name the one of {listed(self.layers, 20)} to apply")
        name = self.layers[0] if layer is None else layer_name(layer, self.layers)
        if name not in self.layers:
            raise StudyError(f"layer: the edit has {unknown('layer', name, self.layers)}")
        return applied([change for change in self._changes if change.layer == name], activations)

    def __add__(self, other: "Edit") -> "Edit":
        return Edit(self._changes + other._changes) if isinstance(other, Edit) else NotImplemented

    def __getstate__(self) -> dict[str, Any]:
        return {"changes": [vars(change) for change in self._changes]}

    def __setstate__(self, state: dict[str, Any]) -> None:
        self._changes = tuple(Change(**fields) for fields in state["changes"])

    def __repr__(self) -> str:
        parts = [f"{'erases in' if change.is_eraser else 'adds to'} {change.layer}" for change in self._changes]
        return f"<burnprobe.Edit that {listed(parts)}>"


def changes_of(edit: Any) -> list[Change]:
    """Those of an edit, or of a list of edits in turn."""
    edits = list(edit) if isinstance(edit, list | tuple) else [edit]
    if not edits or not all(isinstance(each, Edit) for each in edits):
        raise StudyError(f"edit is {edit!r:.60}; expected an Edit or a list of them, such as results.eraser()")
    return [change for each in edits for change in each._changes]


def edited_layers(edit: Any, layers: Mapping[str, Any]) -> dict[str, Any]:
    """The saved `layers` after an edit. Those that it leaves alone are not copied."""
    edited = dict(layers)
    for change in changes_of(edit):
        name = change.layer if change.layer in layers else split_layer(change.layer, change.record)[0]
        if name not in layers:
            raise StudyError(f"edit: these activations have {unknown('layer', change.layer, layers)}")
        edited[name] = applied([change], edited[name])
    return edited


def _name(layer: object) -> str:
    if isinstance(layer, str):
        return layer
    if isinstance(layer, bool) or not isinstance(layer, Integral) or int(layer) < 0:
        raise StudyError(f"layer is {layer!r:.60}; expected a name, or a number from 0 up")
    return f"layer_{int(layer)}"
