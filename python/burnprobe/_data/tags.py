"""The labels of a multilabel task, of which a row may have several. They come as lists, or as a matrix of 0 and 1."""

from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from burnprobe._data.arrays import Floats
from burnprobe._errors import InputError


def items_of(cell: Any) -> list[Any] | None:
    """The plain values in a list, a tuple, a set or a vector. Any other cell gives `None`."""
    if getattr(cell, "ndim", 0) == 1:
        return list(cell.tolist())
    if not isinstance(cell, list | tuple | set | frozenset):
        return None
    items = [item.item() if getattr(item, "ndim", None) == 0 else item for item in cell]
    return items if isinstance(cell, list | tuple) else sorted(items, key=str)


def has_lists(column: Any) -> bool:
    """Whether some cell is a list of several items or of none. A tuple may be one class, as in a `MultiIndex`."""
    if not isinstance(column, list | tuple) and getattr(column, "dtype", None) != np.dtype(object):
        return False
    kinds = (list, set, frozenset, np.ndarray)
    lists = (items_of(cell) for cell in column if isinstance(cell, kinds))
    return getattr(column, "ndim", 1) == 1 and any(items is not None and len(items) != 1 for items in lists)


def indicators(labels: Any, names: NDArray[Any] | None = None) -> tuple[Floats, NDArray[Any]]:
    """[rows, labels] of 0 and 1, with NaN where one is missing; and the labels' names, unless they are given."""
    labels = labels.toarray() if hasattr(labels, "toarray") else labels
    labels = labels.detach().cpu().numpy() if hasattr(labels, "detach") else labels
    if hasattr(labels, "columns"):
        has_names = names is not None and set(names.tolist()) <= set(labels.columns)
        table = labels[names.tolist()] if names is not None and has_names else labels
        return _checked(pd.DataFrame(table).to_numpy(object, na_value=np.nan), np.asarray(table.columns), names)
    if getattr(labels, "ndim", 1) == 2:
        return _checked(labels, np.arange(labels.shape[1]), names)
    if isinstance(labels, str) or not hasattr(labels, "__len__"):
        raise InputError("labels: expected a list of labels for each row, or [rows, labels] of 0 and 1")
    lists = [items_of(cell) for cell in labels]
    for row, (cell, items) in enumerate(zip(labels, lists, strict=True)):
        if items is None and not pd.isna(cell):
            raise InputError(f"labels: row {row} is {cell!r:.60}; expected a list, or [rows, labels] of 0 and 1")
    known = [items for items in lists if items is not None]
    if len(lengths := set(map(len, known))) == 1 and all(item in (0, 1) for items in known for item in items):
        count = lengths.pop()
        return _checked([[np.nan] * count if items is None else items for items in lists], np.arange(count), names)
    return _of_lists(lists, names)


def _checked(matrix: Any, found: NDArray[Any], names: NDArray[Any] | None) -> tuple[Floats, NDArray[Any]]:
    try:
        flags = np.asarray(matrix, np.float64)
    except (TypeError, ValueError) as error:
        raise InputError(f"labels: the columns of a multilabel task hold 0 and 1: {error}") from error
    if len(wrong := np.argwhere((flags != 0) & (flags != 1) & ~np.isnan(flags))):
        row, column = wrong[0]
        raise InputError(f"labels: row {row} has {flags[row, column]:g} in column {found[column]}; expected 0 or 1")
    if names is not None and len(names) != len(found):
        raise InputError(f"the labels have {len(found)} columns, but the probe predicts {len(names)}")
    return flags, found if names is None else names


def _of_lists(lists: list[list[Any] | None], names: NDArray[Any] | None) -> tuple[Floats, NDArray[Any]]:
    try:
        items = {item for items in lists for item in items or ()}
        names = np.array(sorted(items)) if names is None else names
    except TypeError as error:
        raise InputError(f"labels: the items of the lists cannot be put in order: {error}") from error
    if fractions := [item for item in items if isinstance(item, float) and not item.is_integer()]:
        raise InputError(
            f"labels: the lists hold {fractions[0]}, which is no label; to regress on vectors, pass np.stack(labels)"
        )
    places = {name: place for place, name in enumerate(names.tolist())}
    if unknown := items - places.keys():
        raise InputError(f"labels: {min(unknown, key=str)!r} is not a label of this probe")
    flags = np.zeros((len(lists), len(names)))
    for row, row_items in enumerate(lists):
        if row_items is None:
            flags[row] = np.nan
        else:
            flags[row, [places[item] for item in row_items]] = 1
    return flags, names
