"""Chooses the tokens of some roles of a chat, or of a span of a text."""

import json
import re
import reprlib
from collections.abc import Iterable, Iterator, Sequence
from numbers import Integral
from typing import Any

import torch
from torch import Tensor

from burnprobe._errors import InputError, StudyError
from burnprobe._models.characters import Characters, is_bounds
from burnprobe._models.faults import item_at
from burnprobe._models.items import Span
from burnprobe._models.protocol import Alignment, Batch, Part
from burnprobe._models.support import listed

# A table of text cells holds [start, end) as pandas or JSON spell it.
BOUNDS_AS_TEXT = re.compile(r"\s*[\[(]\s*(?:(-?[0-9]+)[\s,]+)?([0-9]+)[\s,]+([0-9]+)\s*[\])]\s*")


class Selection:
    """`spans` has a substring or a [start, end) for each row."""

    def __init__(self, roles: Any, spans: Sequence[Any] | None) -> None:
        self.roles: list[str] | None = None
        if roles is not None:
            self.roles = [roles] if isinstance(roles, str) or not isinstance(roles, Iterable) else list(roles)
            if not self.roles or not all(isinstance(role, str) for role in self.roles):
                raise StudyError(f"roles is {roles!r}; expected a list of names, such as ['assistant']")
        self._spans = spans
        self._roles_met: set[str | None] = set()
        self._ambiguous: set[int] = set()

    @property
    def is_all(self) -> bool:
        return self.roles is None and self._spans is None

    def metadata(self, span: object) -> dict[str, str]:
        """What an intervention needs to choose the same tokens. A span without a column's name is an empty text."""
        roles = {} if self.roles is None else {"roles": json.dumps(self.roles)}
        return roles | ({} if span is None else {"span": span if isinstance(span, str) else ""})

    def tokens(self, batch: Batch, rows: Sequence[int]) -> Tensor | None:
        """[item, token] flags, or `None` for all the tokens of a batch without padding."""
        if self.is_all:
            return None if batch.mask is None else batch.mask.bool()
        if batch.alignments is None or batch.mask is None:
            raise StudyError("roles and span need a TransformersAdapter whose tokenizer gives character offsets")
        flags = torch.zeros(batch.mask.shape, dtype=torch.bool)
        for place, (row, alignment) in enumerate(zip(rows, batch.alignments, strict=True)):
            with item_at(place):
                parts = self._parts(alignment)
                if self._spans is None:
                    chosen = [(part.start, part.end) for part in parts]
                else:
                    chosen = [self._span(row, self._spans[row], alignment, parts)]
            # What is left of a span that was cut in two would pass for the whole.
            if self._spans is None or not overlapping(alignment.cut, chosen).any():
                flags[place, : len(alignment.offsets)] = overlapping(alignment.offsets, chosen)
        return flags

    def cautions(self) -> Iterator[str]:
        """Of the rows that `tokens` has met."""
        if absent := [repr(role) for role in self.roles or () if role not in self._roles_met]:
            yield f"roles: no message of any chat has the role {listed(absent)}"
        if rows := sorted(self._ambiguous):
            yield (
                f"span: in {len(rows):,} texts it stands more than once, and the first is read: {listed(rows)} "
                "(counting from 0); give [start, end) to choose another"
            )

    def _parts(self, alignment: Alignment) -> Sequence[Part]:
        if self.roles is None:
            return alignment.parts
        present = dict.fromkeys(part.role for part in alignment.parts)
        if None in present:
            raise InputError('roles are given, but this is no chat; a chat is a list of {"role": …, "content": …}')
        self._roles_met.update(present)
        if not (parts := [part for part in alignment.parts if part.role in self.roles]):
            wanted = " or ".join(map(repr, self.roles))
            raise InputError(f"no message has the role {wanted}; this chat has {listed(list(present))}")
        return parts

    def _span(self, row: int, given: Any, alignment: Alignment, parts: Sequence[Part]) -> Span:
        # A table may hold a year or a count as a number.
        given = str(given) if isinstance(given, Integral) else given
        if isinstance(given, str) and given.strip():
            if found := _occurrences(given, alignment.text, parts):
                if len(found) > 1:
                    self._ambiguous.add(row)
                return found[0]
            if not (bounds := BOUNDS_AS_TEXT.fullmatch(given)):
                within = "the text" if self.roles is None else f"a message of {' or '.join(map(repr, self.roles))}"
                raise InputError(f"the span {reprlib.repr(given)} is not in {within}")
            given = [int(bound) for bound in bounds.groups() if bound is not None]
        if not is_bounds(given):
            raise InputError(f"the span is {reprlib.repr(given)}; expected a part of the text, or its [start, end)")
        return Characters(alignment, self.roles).located(given)


def overlapping(offsets: Sequence[Span], spans: Sequence[Span]) -> Tensor:
    """For each token, whether it has a character of one of the spans."""
    tokens, chosen = (torch.tensor(pairs, dtype=torch.long).reshape(-1, 2) for pairs in (offsets, spans))
    chosen = chosen[chosen[:, 0] < chosen[:, 1]]
    return ((tokens[:, :1] < chosen[:, 1]) & (tokens[:, 1:] > chosen[:, 0])).any(1)


def _occurrences(substring: str, text: str, parts: Sequence[Part]) -> list[Span]:
    """Those as whole words if there are any, so that "ice" is not found in "nice ice" at 1."""
    for pattern in (rf"(?<!\w){re.escape(substring)}(?!\w)", re.escape(substring)):
        found = [
            (part.start + match.start(), part.start + match.end())
            for part in parts
            for match in re.finditer(pattern, text[part.start : part.end])
        ]
        if found:
            return found
    return []
