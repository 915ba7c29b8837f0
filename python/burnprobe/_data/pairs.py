"""Pairs of rows, as the two columns that the engine reads."""

import os
from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from burnprobe._data.arrays import borrowed
from burnprobe._data.columns import Columns, columns_of, is_table
from burnprobe._data.inputs import Inputs
from burnprobe._data.sequences import Lent
from burnprobe._errors import InputError, StudyError

# The columns that an array of pairs becomes.
SIDES = ("first", "second")


def table_of(pairs: Any, names: Sequence[str]) -> Any:
    """A table as it is, or a [pairs, 2] array as columns of these `names`."""
    if is_table(pairs) or isinstance(pairs, Mapping | str | os.PathLike):
        return pairs
    rows = borrowed("pairs", pairs).values
    if rows.shape[1:] != (2,):
        raise InputError(f"pairs: has the shape {rows.shape}; expected [pairs, 2] row numbers")
    return dict(zip(names, rows.T, strict=True))


def add_pairs(columns: Columns, pairs: Any) -> list[str]:
    """Takes the names of two columns or their values, and returns their names."""
    if isinstance(pairs, list | tuple) and all(isinstance(name, str) for name in pairs):
        return list(pairs)
    return [columns.put(name, cells) for name, cells in columns_of(table_of(pairs, SIDES)).items()]


def have_both(is_usable: Any, columns: Columns, names: Sequence[str]) -> NDArray[np.bool_]:
    """Whether each pair avoids the rows that are not usable. The engine refuses what names no row."""
    unusable = np.flatnonzero(~np.asarray(is_usable))
    sides = pd.DataFrame({name: cells for name, cells in columns.cells.items() if name in names})
    return np.asarray(~sides.apply(pd.to_numeric, errors="coerce").isin(unusable).any(axis=1))


def with_transfer_pairs(transfer: Any, names: Sequence[str]) -> Any:
    """A sweep's transfer sets, with the `pairs` of each as columns of its table."""
    if isinstance(transfer, list | tuple):
        return [with_transfer_pairs(one, names) for one in transfer]
    if not isinstance(transfer, Mapping) or "pairs" not in transfer:
        return transfer
    keys = dict(transfer)
    pairs = columns_of(table_of(keys.pop("pairs"), names))
    return keys | {"labels": columns_of(keys.get("labels", {})) | pairs}


def with_pairs(activations: Lent, pairs: Any, reading: Mapping[str, Any]) -> Lent:
    """Lends the table of `pairs` beside the activations, if a probe with this `reading` takes pairs."""
    names = reading.get("pairs")
    if names is None:
        if pairs is not None:
            raise StudyError("pairs: this probe reads single rows")
        return activations
    if pairs is None:
        raise StudyError(f"pairs: this probe reads two rows; pass their [pairs, 2] numbers, or a table with {names}")
    in_memory, (path, keys, _) = activations
    inputs = Inputs()
    table = inputs.add_table("pairs", table_of(pairs, names))
    return inputs.lend(in_memory), (path, keys, table)


def require_single_rows(reading: Mapping[str, Any], what: str) -> None:
    """Refuses an edit of single rows that would come from a probe or a study of pairs."""
    if reading.get("pairs"):
        raise StudyError(f"{what} edits single rows, and this was fitted on pairs of them")
