"""Choosing layers by name or number, and rows by mask or position."""

import re
from collections.abc import Iterable, Sequence
from numbers import Integral
from typing import Any

import numpy as np
from numpy.typing import NDArray

from burnprobe._data.arrays import Array, borrowed
from burnprobe._data.columns import valid_text
from burnprobe._data.inputs import Stored
from burnprobe._errors import InputError, StudyError


def _matching(wanted: Any, names: Sequence[str]) -> list[str]:
    """A name stands for itself, and the engine checks it. A number may fit several layers, as 3 fits `head_3_*`."""
    wanted = wanted.item() if getattr(wanted, "ndim", None) == 0 else wanted
    if isinstance(wanted, str):
        return [valid_text(wanted)]
    if isinstance(wanted, bool) or not isinstance(wanted, Integral):
        raise StudyError(f"a layer is a name or a whole number, but got {wanted!r:.60}")
    number = int(wanted)
    for name in (f"layer_{number}", str(number)):
        if name in names:
            return [name]
    numbers = {name: int(found[0]) for name in names if (found := re.search("[0-9]+", name))}
    # Counting positions among numbered layers would quietly give `mlp_4` for 3.
    if number >= 0 and numbers:
        fitting = [name for name, depth in numbers.items() if depth == number]
    else:
        fitting = [names[number]] if -len(names) <= number < len(names) else []
    if not fitting:
        span = ", ".join(names) if len(names) <= 8 else f"{names[0]} to {names[-1]}"
        raise InputError(f"there is no layer {number}; the layers are {span}")
    return fitting


def layer_name(wanted: Any, names: Sequence[str]) -> str:
    """The one of `names` that is meant: 3 is `layer_3`, and -1 the last."""
    first, *others = _matching(wanted, names)
    if others:
        raise InputError(f"{wanted} fits several layers, such as {first!r} and {others[0]!r}; give one's name")
    return first


def layer_names(wanted: Any, names: Sequence[str]) -> list[str] | None:
    """Does what `layer_name` does, for one layer, several or a slice of them. `None` stays, and means all."""
    if wanted is None:
        return None
    if isinstance(wanted, slice):
        return list(names[wanted])
    is_lone = isinstance(wanted, str) or not isinstance(wanted, Iterable) or getattr(wanted, "ndim", None) == 0
    return [name for each in ([wanted] if is_lone else wanted) for name in _matching(each, names)]


def row_numbers(rows: Any, count: int) -> NDArray[np.intp]:
    """The positions among `count` rows that a mask, a slice or a list of row numbers picks."""
    try:
        index = rows if isinstance(rows, slice) else np.asarray(rows.cpu() if hasattr(rows, "cpu") else rows)
        if not isinstance(index, slice) and index.size and (index.ndim != 1 or index.dtype.kind not in "biu"):
            raise InputError(f"rows: expected a mask, a slice or row numbers, but got {index.dtype} {index.shape}")
        chosen = np.arange(count)[index] if isinstance(index, slice) or index.size else np.arange(0)
    except (IndexError, TypeError) as error:
        raise InputError(f"rows: do not suit a space of {count} rows: {error}") from error
    if not len(chosen):
        raise InputError("rows: none was chosen")
    return chosen


def token_rows(stored: Stored, chosen: NDArray[np.intp]) -> Stored | None:
    """Some rows of dense arrays in memory with all their tokens, or `None` if `stored` has no such rows."""
    source, axes, mask, offsets = (
        stored.source,
        stored.keys["axes"],
        stored.keys.get("mask"),
        stored.keys.get("offsets"),
    )
    if not isinstance(source, dict) or stored.keys.get("pool") == "none" or axes.count("row") > 1:
        return None
    is_sparse = any(name.endswith(".indices") for name in source)
    if is_sparse or ("token" not in axes and not offsets):
        return None
    arrays: dict[str, Array] = {}
    if mask:
        arrays[mask] = source[mask]._replace(values=source[mask].values[chosen])
    if offsets:
        starts, ends = source[offsets].values[chosen], source[offsets].values[chosen + 1]
        arrays[offsets] = borrowed(offsets, np.cumsum([0, *(ends - starts).tolist()]))
        chosen = np.concatenate([np.arange(start, end, dtype=np.intp) for start, end in zip(starts, ends, strict=True)])
    for name, array in source.items():
        if array.values.ndim == len(axes):
            arrays[name] = array._replace(values=array.values.take(chosen, axes.index("row")))
    return Stored(arrays)
