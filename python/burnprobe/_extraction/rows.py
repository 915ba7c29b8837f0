"""Writes `rows.jsonl`: the input's columns, and what extraction found out about each row."""

import json
import math
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from itertools import accumulate, pairwise
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from burnprobe._extraction.corpus import Corpus
from burnprobe._extraction.tables import Columns
from burnprobe._feedback import warn
from burnprobe._models.support import listed


@dataclass(frozen=True)
class RowTable:
    """What `rows.jsonl` holds."""

    columns: Columns
    added: dict[str, str]
    """For each column that extraction adds, its name in `columns`."""


def word_places(lengths: Sequence[int]) -> Columns:
    """The columns that say where each word stands."""
    return {
        "sentence": [sentence for sentence, length in enumerate(lengths) for _ in range(length)],
        "position": [position for length in lengths for position in range(length)],
        "length": [length for length in lengths for _ in range(length)],
    }


def joined(corpus: Corpus, sizes: Sequence[int], found: Columns) -> RowTable:
    """A cell for each row, in the input's columns and then in those found. `sizes` has each item's number of rows."""
    # A text beside each of its tokens would take room that grows with the square of its length.
    dropped = corpus.text_columns if corpus.unit == "token" else ()
    table = {name: _repeated(cells, sizes) for name, cells in corpus.columns.items() if name not in dropped}
    if corpus.unit == "word":
        table |= {name: [cell for cells in lists for cell in cells] for name, lists in corpus.word_columns.items()}
        found = {"word": [word for words in corpus.items for word in words]} | word_places(sizes) | found
    elif corpus.unit == "token":
        found = {"sequence": _repeated(range(len(sizes)), sizes)} | found
    if not any(found.get("all_unknown", ())):
        found = {name: cells for name, cells in found.items() if name != "all_unknown"}
    # Sweeps choose their rows by this column, so here it is the input's that yields.
    if "has_token" in table:
        table[_free_name("has_token", "input_", table, "the input's")] = table.pop("has_token")
    added = {}
    for name, cells in found.items():
        added[name] = _free_name(name, "extracted_", table, "burnprobe's") if name in table else name
        table[added[name]] = cells
    return RowTable(table, added)


def write_rows(path: Path, columns: Columns) -> None:
    with path.open("w", encoding="utf-8", errors="replace", newline="\n") as file:
        for cells in zip(*columns.values(), strict=True):
            print(json.dumps(dict(zip(columns, map(_plain, cells), strict=True)), ensure_ascii=False), file=file)


def flagged_items(sizes: Sequence[int], flags: Sequence[bool]) -> list[int]:
    """The numbers of the items whose rows are flagged. `sizes` has each item's number of rows."""
    return [item for item, (start, end) in enumerate(pairwise([0, *accumulate(sizes)])) if any(flags[start:end])]


def cautions(corpus: Corpus, sizes: Sequence[int], found: Columns) -> Iterator[str]:
    """What the reader must know about rows that were cut, are unknown to the tokenizer or have no token."""
    starts = [0, *accumulate(sizes)]
    if cut := flagged_items(sizes, found["truncated"]):
        yield (
            f"{len(cut):,} of {len(corpus.items):,} texts were cut to fit the model, and have `truncated` true: "
            f"{listed(cut)} (counting from 0)"
        )
    if unknown := flagged_items(sizes, found["all_unknown"]):
        yield (
            f"{len(unknown):,} of {len(corpus.items):,} texts are all unknown tokens to the model, and have "
            f"`all_unknown` true: {listed(unknown)} (counting from 0)"
        )
    names = [word for words in corpus.items for word in words] if corpus.unit == "word" else corpus.items
    has_token = [found["has_token"][start] for start in starts[:-1]] if corpus.unit == "token" else found["has_token"]
    empty = [f"{place} ({str(names[place])[:30]!r})" for place, flag in enumerate(has_token) if not flag]
    if empty:
        yield (
            f"{len(empty):,} of {len(names):,} {'texts' if corpus.unit == 'token' else 'rows'} have no token, "
            f"and stay in place as NaN with `has_token` false: {listed(empty)} (counting from 0)"
        )


def _repeated(cells: Iterable[Any], sizes: Sequence[int]) -> list[Any]:
    return [cell for cell, size in zip(cells, sizes, strict=True) for _ in range(size)]


def _free_name(name: str, prefix: str, taken: Columns, whose: str) -> str:
    free = prefix + name
    while free in taken:
        free = prefix + free
    warn([f"the input has a column {name!r}, so {whose} is named {free!r}"])
    return free


def _plain(cell: Any) -> Any:
    """The cell as JSON can hold it."""
    if isinstance(cell, np.generic | np.ndarray):
        cell = cell.tolist()
    if isinstance(cell, str | int):
        return cell
    if cell is None or cell is pd.NA or cell is pd.NaT:
        return None
    if isinstance(cell, float):
        return cell if math.isfinite(cell) else None if math.isnan(cell) else str(cell)
    if isinstance(cell, list | tuple):
        return [_plain(part) for part in cell]
    return {str(key): _plain(part) for key, part in cell.items()} if isinstance(cell, dict) else str(cell)
