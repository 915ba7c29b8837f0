"""Reads a treebank in CoNLL-U. Its words are the lines with a whole number: not ranges, and not empty nodes."""

import re
import sys
from collections.abc import Iterator
from dataclasses import dataclass, field
from itertools import accumulate, pairwise
from pathlib import Path
from typing import Any, NamedTuple

from burnprobe._errors import InputError
from burnprobe._extraction.tables import Columns, read_lines
from burnprobe._feedback import warn
from burnprobe._models.items import Sentence, Span
from burnprobe._models.support import listed

FIELDS = ("id", "form", "lemma", "upos", "xpos", "feats", "head", "deprel", "deps", "misc")
RANGE, EMPTY_NODE = re.compile(r"([0-9]+)-([0-9]+)"), re.compile(r"[0-9]+\.[0-9]+")

Word = dict[str, Any]


class Token(NamedTuple):
    """What is written for the words up to `last`, counted from 1. French "du" stands for "de" and "le"."""

    form: str
    misc: str
    last: int


@dataclass
class Block:
    """The lines of one sentence."""

    line: int
    comments: dict[str, str] = field(default_factory=dict)
    words: list[Word] = field(default_factory=list)
    tokens: list[Token] = field(default_factory=list)


def read_conllu(path: Path) -> tuple[Columns, dict[str, list[list[Any]]]]:
    """The columns of the sentences, and those of their words."""
    columns: Columns = {"sent_id": [], "document": [], "text": []}
    word_columns: dict[str, list[list[Any]]] = {name: [] for name in FIELDS}
    document, blank = None, []
    for index, block in enumerate(_blocks(path)):
        comments, sentence = block.comments, _as_written(block)
        if "newdoc" in comments or "newdoc id" in comments:
            document = comments.get("newdoc id") or f"document_{index}"
        columns["sent_id"].append(comments.get("sent_id"))
        columns["document"].append(document)
        columns["text"].append(comments.get("text") or sentence.text)
        for name in FIELDS:
            word_columns[name].append(sentence if name == "form" else [word[name] for word in block.words])
        if set(sentence) == {"_"}:
            blank.append(block.line)
    if blank:
        message = (
            f"{path}: in {len(blank):,} of {len(columns['text']):,} sentences every form is an underscore, from "
            f"lines {listed(blank)}. Some treebanks are published without their words; restore them first"
        )
        warn([message])
    if document is not None:
        # Every row needs a group, those before the first `newdoc` too.
        columns["document"] = [name or "document_0" for name in columns["document"]]
    columns = {name: cells for name, cells in columns.items() if name == "text" or any(cells)}
    return columns, word_columns | _features(word_columns["feats"])


def _blocks(path: Path) -> Iterator[Block]:
    block = Block(1)
    for number, line in enumerate([*read_lines(path), ""], 1):
        if line.startswith("#"):
            key, _, value = line[1:].partition("=")
            block.comments[key.strip()] = value.strip()
        elif line.strip():
            _add(block, line.split("\t"), f"{path}, line {number}")
        elif block.words:
            if (last := block.tokens[-1].last) > len(block.words):
                raise InputError(f"{path}, line {number}: a range runs to word {last}, but the sentence ends before it")
            yield block
            block = Block(number + 1)


def _add(block: Block, cells: list[str], place: str) -> None:
    if len(cells) != len(FIELDS):
        raise InputError(f"{place}: {len(cells)} fields; CoNLL-U has {len(FIELDS)}, with tabs between them")
    expected = len(block.words) + 1
    is_in_range = bool(block.tokens) and block.tokens[-1].last >= expected
    if bounds := RANGE.fullmatch(cells[0]):
        first, last = map(int, bounds.groups())
        if first != expected or last < first or is_in_range:
            cause = "; a blank line must end each sentence" if first == 1 < expected else ""
            raise InputError(f"{place}: the range {cells[0]} is not of the words that follow, from {expected}{cause}")
        block.tokens.append(Token(cells[1], cells[-1], last))
    elif not EMPTY_NODE.fullmatch(cells[0]):
        block.words.append(_word(cells, expected, place))
        if not is_in_range:
            block.tokens.append(Token(cells[1], cells[-1], expected))


def _as_written(block: Block) -> Sentence:
    forms = [word["form"] for word in block.words]
    text, space = "", ""
    spans: list[Span] = []
    for token in block.tokens:
        words, written = [form.strip() for form in forms[len(spans) : token.last]], token.form.strip()
        text += space
        if sum(map(len, words)) == len(written):
            spans += pairwise(accumulate(map(len, words), initial=len(text)))
        else:
            # A contraction cannot be cut into its words, so each has the whole of it.
            spans += [(len(text), len(text) + len(written))] * len(words)
        text += written
        space = "" if "SpaceAfter=No" in token.misc.split("|") else " "
    return Sentence(forms, text, spans)


def _word(cells: list[str], expected: int, place: str) -> Word:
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
