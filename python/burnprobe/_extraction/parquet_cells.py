"""Undoes what Parquet does to the nested values of chats and tools, so that a template sees what was written."""

from collections.abc import Sequence
from typing import Any

import numpy as np


def restored(cells: Sequence[Any], *, through_pandas: bool) -> list[Any]:
    """The cells of one column. Those at one place in them, such as one argument of all calls, share a type."""
    found = list(cells)
    lists = {row: list(cell) for row, cell in enumerate(cells) if isinstance(cell, list | np.ndarray)}
    # pandas gives a map as a list of pairs.
    if any(isinstance(item, tuple) for items in lists.values() for item in items):
        return [dict(_pairs(lists[row], through_pandas)) if row in lists else cell for row, cell in enumerate(cells)]
    if lists:
        items = iter(restored([item for items in lists.values() for item in items], through_pandas=through_pandas))
        for row, before in lists.items():
            found[row] = [next(items) for _ in before]
        return found
    records = {row: cell for row, cell in enumerate(cells) if isinstance(cell, dict)}
    if not records:
        return _numbers(found) if through_pandas else found
    for row in records:
        found[row] = {}
    # Each record has the keys of all, as nulls.
    for key in dict.fromkeys(key for record in records.values() for key in record):
        column = [cell.get(key) if isinstance(cell, dict) else None for cell in cells]
        for row, value in enumerate(restored(column, through_pandas=through_pandas)):
            if value is not None:
                found[row][key] = value
    return found


def _pairs(pairs: Sequence[Any], through_pandas: bool) -> list[tuple[Any, Any]]:
    values = restored([value for _, value in pairs], through_pandas=through_pandas)
    return [(key, value) for (key, _), value in zip(pairs, values, strict=True)]


def _numbers(cells: Sequence[Any]) -> list[Any]:
    """pandas makes floats of whole numbers that stand beside a null, and NumPy's scalars of those in a list."""
    plain = [cell.item() if isinstance(cell, np.generic) else cell for cell in cells]
    present = [cell for cell in plain if cell is not None]
    if len(present) < len(plain) and all(isinstance(cell, float) and cell.is_integer() for cell in present):
        return [None if cell is None else int(cell) for cell in plain]
    return plain
