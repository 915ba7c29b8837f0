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
from burnprobe._extraction.image_folder import read_image_folder
from burnprobe._extraction.parquet_cells import restored
from burnprobe._extraction.tables import READERS, Columns
from burnprobe._feedback import warn
from burnprobe._models.faults import explained, item_at
from burnprobe._models.items import Pair, is_chat, is_missing, is_words, with_pairs
from burnprobe._models.messages import Chat
from burnprobe._models.support import unknown

UNITS = ("text", "word", "token")
# Tables of chats usually have one of the last two.
TEXT_COLUMNS = ("text", "messages", "conversations")
TOOLS = "tools"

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
    """Those that the items came from, a chat's tools included."""

    def sizes(self) -> list[int]:
        """Each item's number of rows. Only a model can count tokens, so here each item has one."""
        return [len(item) if self.unit == "word" else 1 for item in self.items]

    def spans(self, span: Any, key: str = "span") -> list[Any] | None:
        """From a column's name, or a cell for each item. `key` is the argument that gave it."""
        if span is None:
            return None
        if isinstance(span, str):
            if span not in self.columns:
                raise InputError(f"{key}: the texts have {unknown('column', span, self.columns)}")
            return self.columns[span]
        if not isinstance(span, Iterable) or len(cells := list(span)) != len(self.items):
            raise StudyError(f"{key}: expected a column's name, or a {key} for each of the {len(self.items)} texts")
        return cells


def read_corpus(
    texts: Any, column: Column, unit: str | None, *, tools: Any = None, add_generation_prompt: bool = False
) -> Corpus:
    if unit is not None and unit not in UNITS:
        raise StudyError(f"unit: unknown value {unit!r}; expected one of {', '.join(UNITS)}")
    is_file = isinstance(texts, str | os.PathLike)
    source = os.fspath(texts) if is_file else "texts"
    is_folder = is_file and Path(source).is_dir()
    suffix = "" if is_folder else Path(source).suffix.lower()
    if column is not None and not isinstance(texts, pd.DataFrame) and suffix in ("", ".txt", ".conllu"):
        raise StudyError(f"column is {column!r}, but {source} is not a table")
    if is_folder:
        with explained(f"reading {source}"):
            columns = read_image_folder(Path(source))
        corpus = Corpus([Path(source) / path for path in columns["path"]], columns, text_columns=())
    elif suffix == ".conllu":
        corpus = _from_treebank(Path(source), unit or "word")
    elif suffix in READERS:
        first = column[0] if isinstance(column, list | tuple) and column else column
        columns = READERS[suffix](Path(source), first)
        if suffix == ".parquet":
            columns |= {
                name: restored(cells, through_pandas=False) for name, cells in columns.items() if _has_records(cells)
            }
        corpus = _from_table(columns, column, source)
    elif is_file:
        kinds = ", ".join([*READERS, ".conllu"])
        raise InputError(f"{source}: expected a file whose name ends in one of {kinds}, a folder of images, or a list")
    elif isinstance(texts, pd.DataFrame | pd.Series):
        corpus = _from_pandas(texts, column)
    else:
        items = _as_written(listed_items("texts", texts), None)
        corpus = _from_table({"text": items}, None, source) if items else Corpus([], {})
    if unit == "word" and corpus.unit != "word":
        corpus = _by_word(corpus, source)
    elif corpus.unit != "word":
        corpus = replace(corpus, items=with_pairs(corpus.items), unit=unit or "text")
    if not sum(corpus.sizes()):
        raise InputError(f"{source} has no {'words' if corpus.unit == 'word' else 'texts'}")
    return _with_chat_options(corpus, tools, add_generation_prompt)


def listed_items(key: str, given: Any) -> list[Any]:
    if not isinstance(given, Iterable) or isinstance(given, Mapping | set | frozenset | bytes):
        raise InputError(f"{key} is a {type(given).__name__}; expected a list, a pandas table or column, or a path")
    with explained(f"reading {key}"):
        return list(given)


def _has_records(cells: Sequence[Any]) -> bool:
    """Whether some cells are lists of records, as chats and tools are."""
    return any(is_chat(cell) for cell in cells if not isinstance(cell, str))


def _as_written(cells: list[Any], dtype: object) -> list[Any]:
    """Cells that came from Parquet through pandas are arrays, or have a type of Arrow's."""
    if any(isinstance(cell, np.ndarray) and is_chat(cell) for cell in cells):
        return restored(cells, through_pandas=True)
    return restored(cells, through_pandas=False) if isinstance(dtype, pd.ArrowDtype) and _has_records(cells) else cells


def _with_chat_options(corpus: Corpus, tools: Any, add_generation_prompt: bool) -> Corpus:
    """Gives each chat its tools, which are a column's or the same for all, and the prompt for a reply."""
    has_chats = any(map(is_chat, corpus.items))
    if tools is None and has_chats and TOOLS in corpus.columns:
        tools = TOOLS
    is_column = isinstance(tools, str)
    if (tools is None or (is_column and not tools)) and not add_generation_prompt:
        return corpus
    if not has_chats:
        raise StudyError("tools and add_generation_prompt are for chats, and these texts are none")
    if is_column and tools:
        cells = corpus.spans(tools, "tools") or []
        corpus = replace(corpus, text_columns=[*corpus.text_columns, tools])
    else:
        cells = [tools] * len(corpus.items)
    items = list(corpus.items)
    for row, cell in enumerate(cells):
        if is_chat(items[row]):
            with explained("reading a chat", [row]), item_at(0):
                chat_tools = None if is_missing(cell) else cell
                items[row] = Chat.of(items[row], chat_tools, add_generation_prompt=add_generation_prompt)
    return replace(corpus, items=items)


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
    columns = {str(name): _as_written(cells.tolist(), cells.dtype) for name, cells in texts.items()}
    if len(columns) < len(texts.columns):
        raise InputError(f"texts has two columns of one name: {', '.join(map(str, texts.columns))}")
    return _from_table(columns, column, "texts")


def _from_table(columns: Columns, column: Column, source: str) -> Corpus:
    if not columns:
        raise InputError(f"{source} has no texts")
    if isinstance(column, list | tuple) and len(column) != 1:
        return _from_two_columns(columns, column, source)
    name = _text_column(columns, column[0] if isinstance(column, list | tuple) else column, source)
    items = ["" if is_missing(cell) else cell for cell in columns[name]]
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
    texts = [["" if is_missing(cell) else cell for cell in columns[name]] for name in names]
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
