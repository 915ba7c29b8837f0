"""Reads a treebank in CoNLL-U. Its words are the lines with a whole number: not ranges, and not empty nodes."""

import re
import sys
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from burnprobe._errors import InputError
from burnprobe._extraction.tables import Columns, read_lines

FIELDS = ("id", "form", "lemma", "upos", "xpos", "feats", "head", "deprel", "deps", "misc")
RANGE_OR_EMPTY_NODE = re.compile(r"\d+[-.]\d+")

Word = dict[str, Any]


def read_conllu(path: Path) -> tuple[Columns, dict[str, list[list[Any]]]]:
    """The columns of the sentences, and those of their words."""
    columns: Columns = {"sent_id": [], "document": [], "text": []}
    word_columns: dict[str, list[list[Any]]] = {name: [] for name in FIELDS}
    document = None
    for index, (comments, words) in enumerate(_sentences(path)):
        if "newdoc" in comments or "newdoc id" in comments:
            document = comments.get("newdoc id") or f"document_{index}"
        columns["sent_id"].append(comments.get("sent_id"))
        columns["document"].append(document)
        columns["text"].append(comments.get("text") or " ".join(word["form"] for word in words))
        for name in FIELDS:
            word_columns[name].append([word[name] for word in words])
    if document is not None:
        # Every row needs a group, those before the first `newdoc` too.
        columns["document"] = [name or "document_0" for name in columns["document"]]
    columns = {name: cells for name, cells in columns.items() if name == "text" or any(cells)}
    return columns, word_columns | _features(word_columns["feats"])


def _sentences(path: Path) -> Iterator[tuple[dict[str, str], list[Word]]]:
    comments: dict[str, str] = {}
    words: list[Word] = []
    for number, line in enumerate([*read_lines(path), ""], 1):
        if line.startswith("#"):
            key, _, value = line[1:].partition("=")
            comments[key.strip()] = value.strip()
        elif line.strip():
            if word := _word(line, len(words) + 1, f"{path}, line {number}"):
                words.append(word)
        elif words:
            yield comments, words
            comments, words = {}, []


def _word(line: str, expected: int, place: str) -> Word | None:
    cells = line.split("\t")
    if len(cells) != len(FIELDS):
        raise InputError(f"{place}: {len(cells)} fields; CoNLL-U has {len(FIELDS)}, with tabs between them")
    if RANGE_OR_EMPTY_NODE.fullmatch(cells[0]):
        return None
    if cells[0] != str(expected):
        cause = "; a blank line must end each sentence" if cells[0] == "1" else ""
        raise InputError(f"{place}: the id is {cells[0]!r} where {expected} is due{cause}")
    word: Word = {name: "" if cell == "_" else sys.intern(cell) for name, cell in zip(FIELDS, cells, strict=True)}
    if word["head"] and not word["head"].isdecimal():
        raise InputError(f"{place}: the head is {word['head']!r}; expected a word's id, 0 or _")
    # An underscore means "not given", except where it is the word itself.
    lemma = cells[2] if cells[1] == "_" else word["lemma"]
    return word | {
        "id": expected,
        "form": cells[1],
        "lemma": lemma,
        "head": int(word["head"]) if word["head"] else None,
    }


def _features(feats: list[list[str]]) -> dict[str, list[list[Any]]]:
    """A column for each feature, such as `feats_Number`."""
    parsed = {
        cell: dict(pair.split("=", 1) for pair in cell.split("|") if "=" in pair)
        for cell in {cell for sentence in feats for cell in sentence}
    }
    names = sorted({name for features in parsed.values() for name in features})
    return {f"feats_{name}": [[parsed[cell].get(name, "") for cell in cells] for cells in feats] for name in names}
