"""The items to extract from, with the columns that came with them."""

import os
from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from burnprobe._errors import InputError, StudyError
from burnprobe._extraction.conllu import read_conllu
from burnprobe._extraction.tables import READERS, Columns
from burnprobe._feedback import warn
from burnprobe._models.support import is_words, unknown

UNITS = ("text", "word")


@dataclass(frozen=True)
class Corpus:
    items: list[Any]
    """For a row per word, each is a list of words."""
    columns: Columns
    """A cell for each item."""
    word_columns: dict[str, list[list[Any]]] = field(default_factory=dict)
    """For each item, a cell for each word."""
    unit: str = "text"

    def first_rows(self) -> list[int]:
        """The row at which each item starts, and then the number of rows."""
        sizes = [len(item) if self.unit == "word" else 1 for item in self.items]
        return [0, *np.cumsum(sizes).tolist()]


def read_corpus(texts: Any, column: str | None, unit: str | None) -> Corpus:
    if unit is not None and unit not in UNITS:
        raise StudyError(f"unit: unknown value {unit!r}; expected one of {', '.join(UNITS)}")
    is_file = isinstance(texts, str | os.PathLike)
    source = os.fspath(texts) if is_file else "texts"
    suffix = Path(source).suffix.lower()
    if column is not None and not isinstance(texts, pd.DataFrame) and suffix in ("", ".txt", ".conllu"):
        raise StudyError(f"column is {column!r}, but {source} is not a table")
    if suffix == ".conllu":
        corpus = _from_treebank(Path(source), unit or "word")
    elif suffix in READERS:
        corpus = _from_table(READERS[suffix](Path(source)), column, source)
    elif is_file:
        kinds = ", ".join([*READERS, ".conllu"])
        raise InputError(f"{source}: expected a file whose name ends in one of {kinds}, or a list of texts")
    elif isinstance(texts, pd.DataFrame | pd.Series):
        corpus = _from_pandas(texts, column)
    elif isinstance(texts, Iterable) and not isinstance(texts, Mapping | set | frozenset | bytes):
        items = list(texts)
        corpus = _from_table({"text": items}, None, source) if items else Corpus([], {})
    else:
        raise InputError(f"texts is a {type(texts).__name__}; expected a list, a pandas table or column, or a path")
    if unit == "word" and corpus.unit != "word":
        corpus = _by_word(corpus, source)
    if not corpus.first_rows()[-1]:
        raise InputError(f"{source} has no {corpus.unit}s")
    return corpus


def _from_treebank(path: Path, unit: str) -> Corpus:
    columns, word_columns = read_conllu(path)
    if unit == "text":
        return Corpus(columns["text"], columns)
    del columns["text"]
    return Corpus(word_columns.pop("form"), columns, word_columns, unit)


def _from_pandas(texts: "pd.DataFrame | pd.Series[Any]", column: str | None) -> Corpus:
    if isinstance(texts, pd.Series):
        column = "text" if texts.name is None else str(texts.name)
        texts = texts.to_frame(column)
    columns = {str(name): cells.tolist() for name, cells in texts.items()}
    if len(columns) < len(texts.columns):
        raise InputError(f"texts has two columns of one name: {', '.join(map(str, texts.columns))}")
    return _from_table(columns, column, "texts")


def _from_table(columns: Columns, column: str | None, source: str) -> Corpus:
    name = "text" if column is None else str(column)
    if not columns:
        raise InputError(f"{source} has no texts")
    alike = [other for other in columns if other.casefold() == name.casefold()]
    name = alike[0] if len(alike) == 1 else name
    if name not in columns:
        raise InputError(f"{source}: {unknown('column', name, columns)}. Say which has the texts with `column`")
    items = ["" if _is_missing(cell) else cell for cell in columns[name]]
    is_text = [isinstance(item, str | os.PathLike) or is_words(item) for item in items]
    if all(is_text):
        return Corpus(items, columns)
    if source != "texts":
        row = is_text.index(False)
        raise InputError(f"{source}: row {row} of {name!r} is {items[row]!r}; expected a text or a list of words")
    # Images and tensors have no place in a table.
    return Corpus(items, {other: cells for other, cells in columns.items() if other != name})


def _is_missing(cell: Any) -> bool:
    return cell is None or cell is pd.NA or (isinstance(cell, float) and np.isnan(cell))


def _by_word(corpus: Corpus, source: str) -> Corpus:
    """Splits texts at spaces, and spreads each column of lists over the words."""
    sentences = []
    for row, item in enumerate(corpus.items):
        if not isinstance(item, str) and not is_words(item):
            raise InputError(f"{source}: row {row} is a {type(item).__name__}, which has no words")
        sentences.append(item.split() if isinstance(item, str) else [str(word) for word in item])
    columns, word_columns = {}, {}
    for name, cells in corpus.columns.items():
        lists = [list(cell) if isinstance(cell, list | tuple | np.ndarray) else None for cell in cells]
        if all(found is None for found in lists):
            columns[name] = cells
            continue
        spread = [
            sentence if cell is item else found or []
            for sentence, cell, item, found in zip(sentences, cells, corpus.items, lists, strict=True)
        ]
        uneven = next((row for row, found in enumerate(spread) if len(found) != len(sentences[row])), None)
        if uneven is not None:
            counts = f"{len(spread[uneven])} values for {len(sentences[uneven])} words"
            warn([f"{source}: column {name!r} is left out: row {uneven} has {counts}"])
        elif spread != sentences or name not in ("text", "word"):
            word_columns[name] = spread
    return replace(corpus, items=sentences, columns=columns, word_columns=word_columns, unit="word")
