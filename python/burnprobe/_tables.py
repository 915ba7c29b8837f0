"""Reading burnprobe's CSV tables into DataFrames."""

from collections import defaultdict
from pathlib import Path

import pandas as pd

from burnprobe._engine import TEXT_COLUMNS
from burnprobe._errors import FolderError

FLAG_COLUMNS = ("selected", "foreseen", "held_out")


def read_table(file: Path) -> pd.DataFrame:
    """Names stay text, less the `'` that guards them from spreadsheets, and numbers keep every digit."""
    is_all_text = file.name == "assignments.csv"
    try:
        table = pd.read_csv(
            file,
            dtype=defaultdict(lambda: "str") if is_all_text else dict.fromkeys(TEXT_COLUMNS, "str"),
            keep_default_na=False,
            na_values=[""],
            skip_blank_lines=False,
            float_precision="round_trip",
        )
    except (OSError, ValueError) as error:
        raise FolderError(f"{file}: {error}") from error
    for column in table.columns if is_all_text else table.columns.intersection(TEXT_COLUMNS):
        table[column] = table[column].str.removeprefix("'")
        if column in FLAG_COLUMNS and not is_all_text:
            flags = table[column].map({"true": True, "false": False})
            table[column] = flags.astype("boolean" if flags.isna().any() else "bool")
    return table.rename(columns=lambda name: name.removeprefix("'"))
