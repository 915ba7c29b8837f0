"""Counts characters in a text or a message as it was given, whatever a template has trimmed or dropped of it."""

import re
import reprlib
from collections.abc import Sequence
from difflib import SequenceMatcher
from numbers import Integral
from typing import Any

import numpy as np
from numpy.typing import NDArray

from burnprobe._errors import InputError
from burnprobe._models.items import Span, is_list
from burnprobe._models.protocol import Alignment, Content

WORD_OR_SIGN = re.compile(r"\w+|\S")
DROPPED = -1


class Characters:
    """The characters of one item. `roles` says which of a chat's messages a plain [start, end) may count in."""

    def __init__(self, alignment: Alignment, roles: Sequence[str] | None) -> None:
        self._text = alignment.text
        self._contents = alignment.contents
        self._chosen = [content for content in alignment.contents if roles is None or content.role in roles]
        self._places: dict[int, NDArray[np.int64]] = {}

    def places(self, content: Content) -> NDArray[np.int64]:
        """For each character that was given, its place in the text that the model reads, or `DROPPED`."""
        if content.message not in self._places:
            within = _places(content.given, self._text[content.start : content.end])
            self._places[content.message] = np.where(within == DROPPED, DROPPED, within + content.start)
        return self._places[content.message]

    def located(self, bounds: Any) -> Span:
        """Where [start, end), or [message, start, end), stands in the text that the model reads."""
        if not is_bounds(bounds):
            raise InputError(f"the span is {reprlib.repr(bounds)}; expected [start, end), or [message, start, end)")
        *number, start, end = map(int, bounds)
        content = self._numbered(number[0]) if number else self._only()
        length = len(content.given)
        if not 0 <= start < end <= length:
            raise InputError(f"the span [{start}, {end}) is empty or not within the text's {length} characters")
        places = self.places(content)[start:end]
        if not len(kept := places[places != DROPPED]):
            said = reprlib.repr(content.given[start:end])
            raise InputError(f"the model's chat template leaves out the span [{start}, {end}), which is {said}")
        return int(kept[0]), int(kept[-1]) + 1

    def _only(self) -> Content:
        # A message that only calls a tool has nothing to count in.
        contents = [content for content in self._chosen if content.given] or self._chosen[:1]
        if len(contents) > 1:
            raise InputError(
                f"[start, end) needs one text or message to count in, and there are {len(contents)}; "
                "choose it with `roles`, or give [message, start, end)"
            )
        return contents[0]

    def _numbered(self, number: int) -> Content:
        count = len(self._contents)
        if not -count <= number < count:
            raise InputError(f"the span is in message {number} (counting from 0), but there are only {count}")
        content = self._contents[number]
        if content not in self._chosen:
            raise InputError(f"the span is in message {number}, whose role {content.role!r} is not among `roles`")
        return content


def is_bounds(given: Any) -> bool:
    return is_list(given) and len(given) in (2, 3) and all(isinstance(bound, Integral) for bound in given)


def _places(given: str, rendered: str) -> NDArray[np.int64]:
    """For each character of `given`, its place in what a template made of it."""
    places = np.full(len(given), DROPPED, np.int64)
    # Templates drop a message's thoughts, which come first. So of two matches the later is taken.
    if (start := given.rfind(rendered)) >= 0:
        places[start : start + len(rendered)] = np.arange(len(rendered))
        return places
    # Words are matched first, which is quicker, and which keeps a dropped word from lending its letters.
    before, after = (list(WORD_OR_SIGN.finditer(text))[::-1] for text in (given, rendered))
    words = SequenceMatcher(None, [word[0] for word in before], [word[0] for word in after], autojunk=False)
    for change, first, end, moved_first, moved_end in words.get_opcodes():
        old, new = _characters(before[first:end]), _characters(after[moved_first:moved_end])
        if change == "equal":
            places[old] = new
        elif change == "replace":
            letters = SequenceMatcher(None, [given[at] for at in old], [rendered[at] for at in new], autojunk=False)
            for start, moved, count in letters.get_matching_blocks():
                places[old[start : start + count]] = new[moved : moved + count]
    return places


def _characters(words: Sequence[re.Match[str]]) -> list[int]:
    """The places of the characters of some words, from the last to the first as the words are."""
    return [place for word in words for place in reversed(range(*word.span()))]
