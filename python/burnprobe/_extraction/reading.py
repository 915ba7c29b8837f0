"""Reduces one batch's states to rows."""

from collections import defaultdict
from collections.abc import Sequence
from typing import Any

import torch
from torch import Tensor

from burnprobe._errors import StudyError
from burnprobe._extraction.tables import Columns
from burnprobe._models.pooling import Pool, pooled
from burnprobe._models.protocol import Batch


class TextRows:
    """A row for each item."""

    def __init__(self, batch: Batch, items: Sequence[Any], pool: Pool) -> None:
        self._batch, self._count, self._pool = batch, len(items), pool
        self._mask = None if batch.mask is None else batch.mask.bool()
        self._tokens: int | None = None

    def read(self, layer: str, state: Tensor) -> Tensor:
        _check(layer, state, self._count, self._mask)
        if state.ndim == 2:
            return (
                state if self._mask is None else state.masked_fill(~self._mask.any(1, True).to(state.device), torch.nan)
            )
        self._tokens = self._tokens or state.shape[1]
        among = torch.ones(state.shape[:2], dtype=torch.bool) if self._mask is None else self._mask
        return pooled(state, among.to(state.device), self._pool).to(state.dtype)

    def found(self) -> Columns:
        found: Columns = {}
        if self._mask is not None:
            places = [flags.nonzero().flatten().tolist() for flags in self._mask.cpu()]
        else:
            places = [list(range(self._tokens or 1))] * self._count
        if self._mask is not None or self._tokens is not None:
            found["length"] = [len(own) for own in places]
            # Among the text's own tokens, whichever side an adapter pads.
            found["position"] = [_read(range(len(own)), self._pool) for own in places]
        return found | _tokens(self._batch, list(enumerate(places)), self._pool)


class WordRows:
    """A row for each word."""

    def __init__(self, batch: Batch, items: Sequence[Any], pool: Pool) -> None:
        if batch.words is None or [len(words) for words in batch.words] != [len(item) for item in items]:
            raise StudyError("a row per word needs an adapter whose Batch.words has the tokens of every word")
        self._batch, self._count, self._pool = batch, len(items), pool
        self._words = [(item, places) for item, words in enumerate(batch.words) for places in words]
        # Words of one length are gathered together, so that a long address does not pad all the others.
        by_length = defaultdict(list)
        for row, (item, places) in enumerate(self._words):
            if places:
                by_length[len(places)].append([row, item, *places])
        self._groups = [torch.tensor(group) for group in by_length.values()]

    def read(self, layer: str, state: Tensor) -> Tensor:
        _check(layer, state, self._count, self._batch.mask)
        if state.ndim == 2:
            raise StudyError(f"layer {layer!r} has no tokens, so it has no row for a word; leave it out of `layers`")
        rows = state.new_full((len(self._words), state.shape[2]), torch.nan)
        for group in self._groups:
            group = group.to(state.device)
            pieces = state[group[:, 1:2], group[:, 2:]]
            among = torch.ones(pieces.shape[:2], dtype=torch.bool, device=state.device)
            rows[group[:, 0]] = pooled(pieces, among, self._pool).to(state.dtype)
        return rows

    def found(self) -> Columns:
        return {"subwords": [len(places) for _, places in self._words]} | _tokens(self._batch, self._words, self._pool)


def _read(places: Sequence[int], pool: Pool) -> int | None:
    """The place that stands for a row: the one read, or the last of those pooled."""
    return places[0 if pool == "first" else -1] if places else None


def _tokens(batch: Batch, rows: Sequence[tuple[int, Sequence[int]]], pool: Pool) -> Columns:
    found: Columns = {}
    if batch.tokens is not None:
        read = [(item, _read(places, pool)) for item, places in rows]
        found["token"] = [None if place is None else batch.tokens[item][place] for item, place in read]
    found["truncated"] = [batch.truncated is not None and bool(batch.truncated[item]) for item, _ in rows]
    return found | {"has_token": [bool(places) for _, places in rows]}


def _check(layer: str, state: Tensor, items: int, mask: Tensor | None) -> None:
    has = f"layer {layer!r} has shape {list(state.shape)}"
    if state.ndim not in (2, 3) or len(state) != items or not state.is_floating_point():
        raise StudyError(f"{has} of {state.dtype}; expected floats, [{items}, token, width] or [{items}, width]")
    if state.ndim == 3 and mask is not None and mask.shape != state.shape[:2]:
        raise StudyError(f"{has}, which does not fit the mask, {list(mask.shape)}")
