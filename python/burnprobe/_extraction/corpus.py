"""The items to extract from, with the columns that came with them."""

import os
import reprlib
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from burnprobe._errors import InputError, StudyError
from burnprobe._extraction.conllu import read_conllu
from burnprobe._extraction.tables import READERS, Columns
from burnprobe._feedback import warn
from burnprobe._models.faults import explained
from burnprobe._models.items import Pair, is_chat, is_words, with_pairs
from burnprobe._models.support import unknown

UNITS = ("text", "word", "token")
# Tables of chats usually have the second.
TEXT_COLUMNS = ("text", "messages")

Column = str | Sequence[str] | None


@dataclass(frozen=True)
class Corpus:
    items: list[Any]
    """For a row per word, each is a list of words."""
    columns: Columns
    """A cell for each item."""
    word_columns: dict[str, list[list[Any]]] = field(default_factory=dict)
    """For each item, a cell for each word."""
    unit: str = "text"
    text_columns: Sequence[str] = ("text",)
    """Those that the items came from."""

    def sizes(self) -> list[int]:
        """Each item's number of rows. Only a model can count tokens, so here each item has one."""
        return [len(item) if self.unit == "word" else 1 for item in self.items]

    def spans(self, span: Any) -> list[Any] | None:
        """From a column's name, or a cell for each item."""
        if span is None:
            return None
        if isinstance(span, str):
            if span not in self.columns:
                raise InputError(f"span: the texts have {unknown('column', span, self.columns)}")
            return self.columns[span]
        if not isinstance(span, Iterable) or len(cells := list(span)) != len(self.items):
            raise StudyError(f"span: expected a column's name, or a span for each of the {len(self.items)} texts")
        return cells


def read_corpus(texts: Any, column: Column, unit: str | None) -> Corpus:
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
        first = column[0] if isinstance(column, list | tuple) and column else column
        corpus = _from_table(READERS[suffix](Path(source), first), column, source)
    elif is_file:
        kinds = ", ".join([*READERS, ".conllu"])
        raise InputError(f"{source}: expected a file whose name ends in one of {kinds}, or a list of texts")
    elif isinstance(texts, pd.DataFrame | pd.Series):
        corpus = _from_pandas(texts, column)
    else:
        items = listed_items("texts", texts)
        corpus = _from_table({"text": items}, None, source) if items else Corpus([], {})
    if unit == "word" and corpus.unit != "word":
        corpus = _by_word(corpus, source)
    elif corpus.unit != "word":
        corpus = replace(corpus, items=with_pairs(corpus.items), unit=unit or "text")
    if not sum(corpus.sizes()):
        raise InputError(f"{source} has no {'words' if corpus.unit == 'word' else 'texts'}")
    return corpus


def listed_items(key: str, given: Any) -> list[Any]:
    if not isinstance(given, Iterable) or isinstance(given, Mapping | set | frozenset | bytes):
        raise InputError(f"{key} is a {type(given).__name__}; expected a list, a pandas table or column, or a path")
    with explained(f"reading {key}"):
        return list(given)


def _from_treebank(path: Path, unit: str) -> Corpus:
    columns, word_columns = read_conllu(path)
    if unit != "word":
        return Corpus(columns["text"], columns)
    del columns["text"]
    return Corpus(word_columns.pop("form"), columns, word_columns, unit)


def _from_pandas(texts: "pd.DataFrame | pd.Series[Any]", column: Column) -> Corpus:
    if isinstance(texts, pd.Series):
        column = "text" if texts.name is None else str(texts.name)
        texts = texts.to_frame(column)
    columns = {str(name): cells.tolist() for name, cells in texts.items()}
    if len(columns) < len(texts.columns):
        raise InputError(f"texts has two columns of one name: {', '.join(map(str, texts.columns))}")
    return _from_table(columns, column, "texts")


def _from_table(columns: Columns, column: Column, source: str) -> Corpus:
    if not columns:
        raise InputError(f"{source} has no texts")
    if isinstance(column, list | tuple) and len(column) != 1:
        return _from_two_columns(columns, column, source)
    name = _text_column(columns, column[0] if isinstance(column, list | tuple) else column, source)
    items = ["" if _is_missing(cell) else cell for cell in columns[name]]
    is_text = [isinstance(item, str | os.PathLike) or is_words(item) or is_chat(item) for item in items]
    if all(is_text):
        return Corpus(items, columns, text_columns=[name])
    if source != "texts":
        row = is_text.index(False)
        cell = reprlib.repr(items[row])
        raise InputError(f"{source}: row {row} of {name!r} is {cell}; expected a text, a list of words or a chat")
    # Images and tensors have no place in a table.
    return Corpus(items, {other: cells for other, cells in columns.items() if other != name})


def _from_two_columns(columns: Columns, given: Sequence[str], source: str) -> Corpus:
    if len(given) != 2:
        raise StudyError(f"column is {given!r}; expected a name, or two for pairs of texts")
    names = [_text_column(columns, name, source) for name in given]
    texts = [["" if _is_missing(cell) else cell for cell in columns[name]] for name in names]
    for name, cells in zip(names, texts, strict=True):
        for row, cell in enumerate(cells):
            if not isinstance(cell, str):
                raise InputError(f"{source}: row {row} of {name!r} is {reprlib.repr(cell)}; expected a text")
    return Corpus(list(map(Pair, *texts)), columns, text_columns=names)


def _text_column(columns: Columns, given: object, source: str) -> str:
    wanted = TEXT_COLUMNS if given is None else [str(given)]
    for name in wanted:
        alike = [other for other in columns if other.casefold() == name.casefold()]
        if name in columns or len(alike) == 1:
            return name if name in columns else alike[0]
    raise InputError(f"{source}: {unknown('column', wanted[0], columns)}. Say which has the texts with `column`")


def _is_missing(cell: Any) -> bool:
    return cell is None or cell is pd.NA or (isinstance(cell, float) and np.isnan(cell))


def _by_word(corpus: Corpus, source: str) -> Corpus:
    """Splits texts at spaces, and spreads each column of lists over the words."""
    sentences = []
    for row, item in enumerate(corpus.items):
        if is_chat(item) or isinstance(item, Pair):
            kind = "pair" if isinstance(item, Pair) else "chat"
            raise InputError(f"{source}: row {row} is a {kind}, which has no row for a word; set unit to 'token'")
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
