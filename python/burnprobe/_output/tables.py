"""Reading burnprobe's CSV tables into DataFrames."""

import json
import re
from collections import defaultdict
from pathlib import Path
from typing import Any

import pandas as pd

from burnprobe._engine import TEXT_COLUMNS
from burnprobe._errors import FolderError

FLAG_COLUMNS = ("selected", "foreseen", "held_out")
# Later releases of pandas read floats exactly, and warn of this option.
EXACT: dict[str, Any] = (
    {"float_precision": "round_trip"} if tuple(map(int, pd.__version__.split(".")[:2])) < (3, 1) else {}
)


def read_table(file: Path) -> pd.DataFrame:
    """Names stay text, less the `'` that guards them from spreadsheets, and numbers keep every digit."""
    is_all_text = file.name == "assignments.csv"
    try:
        table: pd.DataFrame = pd.read_csv(
            file,
            dtype=defaultdict(lambda: "str") if is_all_text else dict.fromkeys(TEXT_COLUMNS, "str"),
            keep_default_na=False,
            na_values=[""],
            skip_blank_lines=False,
            **EXACT,
        )
    except (OSError, ValueError) as error:
        raise FolderError(f"{file}: {error}") from error
    for column in table.columns if is_all_text else table.columns.intersection(TEXT_COLUMNS):
        table[column] = table[column].str.removeprefix("'")
        if column in FLAG_COLUMNS and not is_all_text:
            flags = table[column].map({"true": True, "false": False})
            table[column] = flags.astype("boolean" if flags.isna().any() else "bool")
    return table.rename(columns=lambda name: name.removeprefix("'"))


def typed_row(cells: dict[str, str]) -> "pd.Series[Any]":
    """One row of a table from the text of its cells, with the types that `read_table` gives."""

    def typed(column: str, cell: str) -> Any:
        if not cell:
            return float("nan")
        if column in FLAG_COLUMNS:
            return cell == "true"
        return cell if column in TEXT_COLUMNS else json.loads(cell.replace("inf", "Infinity"))

    return pd.Series({column: typed(column, cell) for column, cell in cells.items()})


def typed_classes(cells: "pd.Series[Any]", classes: list[str]) -> "pd.Series[Any]":
    """Turns `cells` into flags, integers or floats, if every one of `classes` is written as one."""
    values: list[Any]
    if all(name.lower() in ("true", "false") for name in classes):
        values = [name.lower() == "true" for name in classes]
    elif all(re.fullmatch(r"0|-?[1-9][0-9]{0,99}", name) for name in classes):
        values = [int(name) for name in classes]
    elif all(re.fullmatch(r"-?(0|[1-9][0-9]*)(\.0|\.[0-9]*[1-9])?", name) for name in classes):
        values = [float(name) for name in classes]
    else:
        return cells
    # A row without a prediction must not turn the others into floats.
    typed = pd.Series(values, index=classes, dtype=object if cells.isna().any() else None)
    return typed.reindex(cells).set_axis(cells.index)
