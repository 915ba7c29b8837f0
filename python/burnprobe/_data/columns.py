"""Labels, groups and types as the columns of one table. They meet activations by order, never by index."""

import json
import sys
from collections.abc import Mapping
from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from burnprobe._data.arrays import as_floats, borrowed
from burnprobe._data.tags import has_lists, items_of
from burnprobe._errors import InputError


class Spelled(list[str]):
    """The text of values that were not text, such as integers or flags. The engine notes which columns were."""


Cells = list[str] | NDArray[np.floating[Any]] | NDArray[np.int64]


NATIVE = (np.ndarray, pd.Series, pd.Index, pd.api.extensions.ExtensionArray)


def _series(name: str, given: Any) -> "pd.Series[Any]":
    given = _plain(name, given)
    if (
        isinstance(given, str | bytes | Mapping | set)
        or not hasattr(given, "__len__")
        or getattr(given, "ndim", 1) != 1
    ):
        shape = f" of shape {given.shape}" if hasattr(given, "shape") else ""
        raise InputError(f"{name} is a {type(given).__name__}{shape}; expected one value for each row")
    # Through floats, a list of large ids with a gap in it would lose digits.
    try:
        return pd.Series(given, dtype=object if isinstance(given, list | tuple) else None)
    except (TypeError, ValueError) as error:
        raise InputError(f"{name} cannot be read as one value for each row: {error}") from error


def _plain(name: str, given: Any) -> Any:
    torch = sys.modules.get("torch")
    if isinstance(given, pd.MultiIndex):
        return given.to_flat_index()
    if hasattr(given, "to_pylist") and not hasattr(given, "column_names"):
        return given.to_pylist()
    if torch is None or not isinstance(given, torch.Tensor):
        # Arrays of other libraries, such as Dask's or JAX's, may be lazy or on a device.
        is_foreign = hasattr(given, "__array__") and not isinstance(given, NATIVE) and not is_table(given)
        given = np.asarray(given) if is_foreign else given
        is_swapped = isinstance(given, np.ndarray) and not given.dtype.isnative
        return given.astype(given.dtype.newbyteorder("=")) if is_swapped else given
    return as_floats(name, given) if given.dtype == torch.bfloat16 else borrowed(name, given).values


def texts(name: str, given: Any) -> list[str]:
    """Each value's text, which is empty where it is missing."""
    column = _series(name, given)
    if column.dtype.kind == "f":
        # As the engine spells a column of floats: the fewest digits that their own type needs.
        return ["" if np.isnan(value) else np.format_float_positional(value, trim="-") for value in _floats(column)]
    values = column.astype(object).where(column.notna(), "")
    cells = [_text(value) for value in values]
    is_text = any(isinstance(value, str | bytes) and value for value in values)
    return cells if is_text else Spelled(cells)


def _text(value: Any) -> str:
    if isinstance(value, str | bytes):
        return valid_text(value)
    if isinstance(value, tuple):
        # NumPy's scalars would be spelled "np.int64(1)".
        value = tuple(items_of(value) or ())
    if getattr(value, "shape", None) in ((), (1,)):
        # Iterating over a tensor gives tensors, which would be spelled "tensor(1)".
        value = value if isinstance(value, np.generic) else value.item()
    return "" if isinstance(value, float) and np.isnan(value) else valid_text(str(value))


def valid_text(text: str | bytes) -> str:
    """The text, with an escape for what UTF-8 cannot hold, such as half of an emoji."""
    encoded = text if isinstance(text, bytes) else text.encode(errors="backslashreplace")
    return encoded.decode(errors="backslashreplace")


def is_table(given: Any) -> bool:
    return hasattr(given, "columns")


def _floats(column: "pd.Series[Any]") -> NDArray[np.floating[Any]]:
    return column.to_numpy(np.float32 if column.dtype.name.endswith(("16", "32")) else np.float64, na_value=np.nan)


def cells(name: str, given: Any) -> Cells:
    if isinstance(given, Spelled):
        return given
    column = _series(name, given)
    if isinstance(column.dtype, np.dtype) and column.dtype.kind in "iu" and np.can_cast(column.dtype, np.int64):
        return column.to_numpy(np.int64)
    if column.dtype.kind == "f":
        return _floats(column)
    return _list_cells(name, column) if has_lists(column) else texts(name, column)


def _list_cells(name: str, column: Any) -> list[str]:
    """Each list as JSON, since `str` shortens a long array and `texts` takes an array of one item for that item."""
    lists = [items_of(cell) for cell in column]
    spelled = [
        text if items is None else json.dumps([_text(item) for item in items], ensure_ascii=False)
        for text, items in zip(texts(name, column), lists, strict=True)
    ]
    is_text = any(isinstance(item, str | bytes) for items in lists for item in items or ())
    return spelled if is_text else Spelled(spelled)


def columns_of(table: Any) -> dict[str, Cells]:
    """The columns of a DataFrame, or of a mapping of names to columns."""
    table = table.to_pydict() if hasattr(table, "to_pydict") else table
    if not isinstance(table, pd.DataFrame | Mapping):
        raise InputError(f"a table is a DataFrame or a dict of columns, but this is a {type(table).__name__}")
    columns = Columns()
    for name, column in table.items():
        if (text := valid_text(str(name))) in columns.cells:
            raise InputError(f"the table has two columns named {text!r}; rename one")
        columns.put(text, cells(f"column {text!r}", column))
    return columns.cells


class Columns:
    """A table that grows by the columns that arguments bring."""

    def __init__(self, table: Any = None) -> None:
        self.cells: dict[str, Cells] = {} if table is None else columns_of(table)

    def put(self, name: str, column: Cells) -> str:
        """Adds a column and returns its name, which is changed if another column has it."""
        if self.cells and len(first := next(iter(self.cells.items()))[1]) != len(column):
            raise InputError(f"{name!r} has {len(column)} rows, but {next(iter(self.cells))!r} has {len(first)}")
        while name in self.cells and not pd.Series(self.cells[name]).equals(pd.Series(column)):
            name += "_"
        self.cells[name] = column
        return name

    def add(self, argument: str, given: Any) -> str:
        """Takes a column's name or its values, and returns its name."""
        if isinstance(given, str):
            return given
        name = given.name if isinstance(given, pd.Series) and isinstance(given.name, str) and given.name else argument
        return self.put(valid_text(name), cells(argument, given))

    def add_labels(self, given: Any) -> str | list[str]:
        """Adds columns as `add` does. A table, a matrix or a list of names brings several."""
        given = _plain("labels", given)
        rows = len(next(iter(self.cells.values()), ()))
        if (
            isinstance(given, list)
            and len(given) != rows
            and all(isinstance(name, str) and (name in self.cells or (rows and "*" in name)) for name in given)
        ):
            return given
        if isinstance(given, np.ndarray) and given.ndim == 2:
            given = {f"label_{place}": column for place, column in enumerate(given.T)}
        if isinstance(given, Mapping) or is_table(given):
            return [self.put(name, column) for name, column in columns_of(given).items()]
        return self.add("label", given)
