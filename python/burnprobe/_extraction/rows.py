"""Writes `rows.jsonl`: the input's columns, and what extraction found out about each row."""

import json
import math
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from burnprobe._extraction.corpus import Corpus
from burnprobe._extraction.tables import Columns
from burnprobe._feedback import warn
from burnprobe._models.support import listed


def word_places(lengths: Sequence[int]) -> Columns:
    """The columns that say where each word stands."""
    return {
        "sentence": [sentence for sentence, length in enumerate(lengths) for _ in range(length)],
        "position": [position for length in lengths for position in range(length)],
        "length": [length for length in lengths for _ in range(length)],
    }


def joined(corpus: Corpus, found: Columns) -> Columns:
    """A cell for each row, in the input's columns and then in those found."""
    own = dict(corpus.columns)
    if corpus.unit == "word":
        own = {
            name: [cell for cell, words in zip(cells, corpus.items, strict=True) for _ in words]
            for name, cells in own.items()
        }
        own |= {name: [cell for cells in lists for cell in cells] for name, lists in corpus.word_columns.items()}
        words = [word for words in corpus.items for word in words]
        found = {"word": words} | word_places([len(words) for words in corpus.items]) | found
    # Sweeps choose their rows by this column, so here it is the input's that yields.
    if "has_token" in own:
        own[_free_name("has_token", "input_", own, "the input's")] = own.pop("has_token")
    for name, cells in found.items():
        own[_free_name(name, "extracted_", own, "burnprobe's") if name in own else name] = cells
    return own


def write_rows(path: Path, columns: Columns) -> None:
    with path.open("w", encoding="utf-8", errors="replace", newline="\n") as file:
        for cells in zip(*columns.values(), strict=True):
            print(json.dumps(dict(zip(columns, map(_plain, cells), strict=True)), ensure_ascii=False), file=file)


def cautions(corpus: Corpus, found: Columns) -> Iterator[str]:
    """What the reader must know about rows that were cut or have no token."""
    starts = corpus.first_rows()
    cut = [item for item, start in enumerate(starts[:-1]) if start < starts[item + 1] and found["truncated"][start]]
    if cut:
        yield (
            f"{len(cut):,} of {len(corpus.items):,} texts were cut to fit the model, and have `truncated` true: "
            f"{listed(cut)} (counting from 0)"
        )
    names = [word for words in corpus.items for word in words] if corpus.unit == "word" else corpus.items
    empty = [f"{row} ({str(names[row])[:30]!r})" for row, has_token in enumerate(found["has_token"]) if not has_token]
    if empty:
        yield (
            f"{len(empty):,} of {starts[-1]:,} rows have no token, and stay in place as NaN with `has_token` false: "
            f"{listed(empty)} (counting from 0)"
        )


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
