"""Turns marked spans of characters into labels of tokens."""

import ast
import json
import reprlib
from collections.abc import Mapping, Sequence
from contextlib import suppress
from typing import Any

import numpy as np

from burnprobe._errors import InputError, StudyError
from burnprobe._extraction.tables import Columns
from burnprobe._models.characters import DROPPED, Characters, is_bounds
from burnprobe._models.faults import item_at
from burnprobe._models.items import is_list, is_missing
from burnprobe._models.protocol import Alignment, Batch
from burnprobe._models.selection import overlapping


def marked_tokens(batch: Batch, cells: Sequence[Any], roles: Sequence[str] | None) -> list[Columns]:
    """For each item, the columns that `mark` adds, with a cell for the token at each place."""
    if batch.alignments is None:
        raise StudyError("mark needs a TransformersAdapter whose tokenizer gives character offsets")
    columns = []
    for place, (alignment, cell) in enumerate(zip(batch.alignments, cells, strict=True)):
        with item_at(place):
            columns.append(_columns(alignment, _spans(cell), roles))
    return columns


def _columns(alignment: Alignment, spans: Sequence[Any], roles: Sequence[str] | None) -> Columns:
    characters = Characters(alignment, roles)
    count = len(alignment.offsets)
    found: Columns = {name: [None] * count for name in ("marked_span", "start", "end", "message")}
    # Where spans share a token, the first has it.
    for number, bounds in reversed(list(enumerate(spans))):
        for token in overlapping(alignment.offsets, [characters.located(bounds)]).nonzero().flatten().tolist():
            found["marked_span"][token] = number
    offsets = np.array(alignment.offsets, np.int64).reshape(-1, 2)
    for content in alignment.contents:
        places = characters.places(content)
        kept = np.flatnonzero(places != DROPPED)
        firsts, ends = np.searchsorted(places[kept], offsets.T)
        for token in np.flatnonzero(firsts < ends):
            found["start"][token] = int(kept[firsts[token]])
            found["end"][token] = int(kept[ends[token] - 1]) + 1
            found["message"][token] = content.message
    if len(alignment.contents) == 1 and alignment.contents[0].role is None:
        del found["message"]
    return {"marked": [number is not None for number in found["marked_span"]]} | found


def _spans(cell: Any) -> list[Any]:
    spans = _parsed(cell) if isinstance(cell, str) else cell
    if is_missing(spans):
        return []
    if is_list(spans) or getattr(spans, "ndim", 0) == 2:
        spans = [[span.get("start"), span.get("end")] if isinstance(span, Mapping) else span for span in spans]
        if all(map(is_bounds, spans)):
            return list(spans)
    raise InputError(f"mark is {reprlib.repr(cell)}; expected a list of [start, end), such as [[0, 4], [9, 12]] or []")


def _parsed(cell: str) -> Any:
    """A table of text cells holds lists as JSON or pandas spell them."""
    for parse in (json.loads, ast.literal_eval):
        with suppress(ValueError, TypeError, SyntaxError, RecursionError, MemoryError):
            return parse(cell.strip() or "[]")
    return cell
