"""The kinds of item that a language model reads: texts, lists of words, pairs and chats. None needs torch."""

import re
import reprlib
from collections.abc import Iterable, Mapping, Sequence, Sized
from contextlib import suppress
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from burnprobe._feedback import warn

Span = tuple[int, int]
"""The [start, end) of some characters."""
CHAT_AS_TEXT = re.compile(
    r"""\s*\[\s*\{(?:(?=.*["']role["']\s*:)(?=.*["'](?:content|tool_calls)["']\s*:)"""
    r"""|(?=.*["']from["']\s*:\s*["'](?:human|gpt|user|assistant|system)["'])(?=.*["']value["']\s*:))""",
    re.DOTALL,
)


class Pair(NamedTuple):
    """Two texts that a model reads at once, such as a premise and a hypothesis."""

    first: str
    second: str


class Sentence(list[str]):
    """Words that know how they were written: the text, and each word's characters in it."""

    def __init__(self, words: Iterable[str], text: str, spans: Sequence[Span]) -> None:
        super().__init__(words)
        self.text, self.spans = text, spans

    @classmethod
    def of(cls, words: Sequence[str]) -> "Sentence":
        """Words that do not say otherwise have one space between them."""
        if isinstance(words, Sentence):
            return words
        text, spans = "", []
        for word in map(str.strip, words):
            text += " " if text and word else ""
            spans.append((len(text), len(text) + len(word)))
            text += word
        return cls(words, text, spans)


def is_list(item: Any) -> bool:
    return isinstance(item, list | tuple) or (isinstance(item, np.ndarray) and item.ndim == 1)


def is_words(item: Any) -> bool:
    return is_list(item) and all(isinstance(word, str) for word in item)


def is_chat(item: Any) -> bool:
    """Whether it is a list of messages, or a text that spells one."""
    if isinstance(item, str):
        return CHAT_AS_TEXT.match(item) is not None
    return is_list(item) and len(item) > 0 and isinstance(item[0], Mapping)


def is_missing(cell: Any) -> bool:
    return cell is None or cell is pd.NA or (isinstance(cell, float) and np.isnan(cell))


def with_pairs(items: list[Any]) -> list[Any]:
    """Lists that all have two strings are pairs if some string has several words. Other lists are lists of words."""
    lists = [item for item in items if is_words(item)]
    if not lists or any(len(item) != 2 for item in lists) or all(isinstance(item, Pair) for item in lists):
        return items
    if any(len(text.split()) > 1 for item in lists for text in item):
        return [Pair(*map(str, item)) if is_words(item) else item for item in items]
    example = reprlib.repr(lists[0])
    warn([f"items such as {example} are read as two words; for pairs of texts, name a table's two in `column`"])
    return items


def rough_length(item: Any) -> int:
    """Batches of like lengths waste little on padding."""
    if is_words(item):
        return len(" ".join(item))
    if isinstance(item, str):
        return len(item)
    if is_chat(item):
        return len(str(list(item)))
    # An array without axes has a length that cannot be asked for.
    with suppress(TypeError):
        return len(item) if isinstance(item, Sized) else 0
    return 0
