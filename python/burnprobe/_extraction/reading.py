"""Reduces one batch's states to rows."""

from collections import defaultdict
from collections.abc import Sequence
from typing import Any

import torch
from torch import Tensor

from burnprobe._errors import StudyError
from burnprobe._extraction.tables import Columns
from burnprobe._models.pooling import Pool, fitting, narrowed_places, pooled
from burnprobe._models.protocol import Batch
from burnprobe._models.selection import overlapping

# A row's item in the batch, and the places of its tokens.
Row = tuple[int, Sequence[int]]


class TextRows:
    """A row for each item, from the tokens that are `chosen`."""

    def __init__(self, batch: Batch, count: int, chosen: Tensor | None) -> None:
        self._batch, self._count, self._chosen = batch, count, chosen
        self._tokens: int | None = None

    def read(self, layer: str, state: Tensor, pool: Pool) -> Tensor:
        _check(layer, state, self._count, needs_tokens=self._is_narrowed())
        if state.ndim == 2:
            if self._chosen is None:
                return state
            return state.masked_fill(~self._chosen.any(1, True).to(state.device), torch.nan)
        self._tokens = self._tokens or state.shape[1]
        return pooled(state, fitting(layer, state, self._chosen), pool, self._batch).to(state.dtype)

    def rows(self, layer: str, state: Tensor) -> Sequence[Row]:
        """The tokens of each row that `read` would give."""
        _check(layer, state, self._count, needs_tokens=self._is_narrowed())
        if state.ndim == 2:
            return [
                (item, [0] * bool(item_places))
                for item, item_places in enumerate(_places(self._chosen, self._count, 1))
            ]
        self._tokens = self._tokens or state.shape[1]
        return list(enumerate(_places(fitting(layer, state, self._chosen), self._count, 1)))

    def found(self, pools: Sequence[Pool]) -> Columns:
        places = _places(self._chosen, self._count, self._tokens or 1)
        found: Columns = {}
        if self._chosen is not None or self._tokens is not None:
            unpadded = _places(self._batch.mask, self._count, self._tokens or 1)
            found["length"] = [len(item_places) for item_places in unpadded]
            # Among the text's own tokens, whichever side an adapter pads.
            read = [_read(item_places, pools[0], self._batch) for item_places in places]
            found["position"] = [
                None if at is None else item_places.index(at) for item_places, at in zip(unpadded, read, strict=True)
            ]
        return found | _tokens(self._batch, list(enumerate(places)), pools)

    def _is_narrowed(self) -> bool:
        mask = self._batch.mask
        return mask is not None and self._chosen is not None and int(self._chosen.sum()) < int(mask.bool().sum())


class WordRows:
    """A row for each word."""

    def __init__(self, batch: Batch, items: Sequence[Any]) -> None:
        if batch.words is None or [len(words) for words in batch.words] != [len(item) for item in items]:
            raise StudyError("a row per word needs an adapter whose Batch.words has the tokens of every word")
        self._batch, self._count = batch, len(items)
        self._words = [(item, places) for item, words in enumerate(batch.words) for places in words]
        # Words of one length are gathered together, so that a long address does not pad all the others.
        by_length = defaultdict(list)
        for row, (item, places) in enumerate(self._words):
            if places:
                by_length[len(places)].append([row, item, *places])
        self._groups = [torch.tensor(group) for group in by_length.values()]

    def rows(self, layer: str, state: Tensor) -> Sequence[Row]:
        _check(layer, state, self._count, needs_tokens=True)
        _check_places(layer, state, self._batch.mask)
        return self._words

    def read(self, layer: str, state: Tensor, pool: Pool) -> Tensor:
        rows = state.new_full((len(self.rows(layer, state)), state.shape[2]), torch.nan)
        for group in self._groups:
            group = group.to(state.device)
            pieces = state[group[:, 1:2], group[:, 2:]]
            among = torch.ones(pieces.shape[:2], dtype=torch.bool, device=state.device)
            rows[group[:, 0]] = pooled(pieces, among, pool).to(state.dtype)
        return rows

    def found(self, pools: Sequence[Pool]) -> Columns:
        return {"subwords": [len(places) for _, places in self._words]} | _tokens(self._batch, self._words, pools)


class TokenRows:
    """A row for each token that is `chosen`. An item with none keeps one row, of NaN.

    `marks` has, for each item, further columns with a cell for the token at each place.
    """

    def __init__(self, batch: Batch, count: int, chosen: Tensor | None, marks: Sequence[Columns] = ()) -> None:
        self._batch, self._count, self._chosen = batch, count, chosen
        self._marks = marks

    def rows(self, layer: str, state: Tensor) -> Sequence[Row]:
        self._fit(layer, state)
        return self._rows()

    def read(self, layer: str, state: Tensor, pool: Pool) -> Tensor:
        chosen = self._fit(layer, state).to(state.device)
        kept = chosen.clone()
        kept[:, 0] |= ~chosen.any(1)
        return state[kept].masked_fill(~chosen[kept][:, None], torch.nan)

    def sizes(self) -> list[int] | None:
        """Each item's number of rows. Without a mask, it is known only once a state has been read."""
        return None if self._chosen is None else self._chosen.sum(1).clamp(min=1).tolist()

    def found(self, pools: Sequence[Pool]) -> Columns:
        places, rows = _places(self._chosen, self._count, 1), self._rows()
        unpadded = places if self._batch.mask is None else _places(self._batch.mask, self._count, 1)
        positions = [{at: position for position, at in enumerate(item_places)} for item_places in unpadded]
        found: Columns = {
            "length": [len(unpadded[item]) for item, _ in rows],
            "position": [positions[item][row_places[0]] if row_places else None for item, row_places in rows],
        }
        roles: dict[tuple[int, int], str] = {}
        for item, alignment in enumerate(self._batch.alignments or ()):
            for role, start, end in alignment.parts:
                if role is not None:
                    within = overlapping(alignment.offsets, [(start, end)]).nonzero().flatten().tolist()
                    roles |= {(item, at): role for at in within}
        if roles:
            found["role"] = [roles.get((item, row_places[0])) if row_places else None for item, row_places in rows]
        for name in dict.fromkeys(name for columns in self._marks for name in columns):
            absent = False if name == "marked" else None
            found[name] = [
                self._marks[item][name][row_places[0]] if row_places and name in self._marks[item] else absent
                for item, row_places in rows
            ]
        return found | _tokens(self._batch, rows, pools)

    def _fit(self, layer: str, state: Tensor) -> Tensor:
        """The flags of the chosen tokens, checked against a state."""
        _check(layer, state, self._count, needs_tokens=True)
        if self._chosen is None:
            self._chosen = torch.ones(state.shape[:2], dtype=torch.bool)
        _check_places(layer, state, self._chosen)
        return self._chosen

    def _rows(self) -> list[Row]:
        places = _places(self._chosen, self._count, 1)
        return [(item, row) for item, item_places in enumerate(places) for row in [[at] for at in item_places] or [[]]]


Reader = TextRows | WordRows | TokenRows


def _places(flags: Tensor | None, items: int, tokens: int) -> list[list[int]]:
    if flags is None:
        return [list(range(tokens))] * items
    return [item_flags.nonzero().flatten().tolist() for item_flags in flags.cpu()]


def _read(places: Sequence[int], pool: Pool, batch: Batch) -> int | None:
    """The place that stands for a row: the one read, or the last of those pooled."""
    return read[-1] if (read := narrowed_places(places, pool, batch)) else None


def _tokens(batch: Batch, rows: Sequence[Row], pools: Sequence[Pool]) -> Columns:
    found: Columns = {}
    if batch.tokens is not None:
        read = [(item, _read(places, pools[0], batch)) for item, places in rows]
        found["token"] = [None if place is None else batch.tokens[item][place] for item, place in read]
    for name, flags in (("truncated", batch.truncated), ("all_unknown", batch.all_unknown)):
        found[name] = [flags is not None and bool(flags[item]) for item, _ in rows]
    return found | {"has_token": [all(narrowed_places(places, pool, batch) for pool in pools) for _, places in rows]}


def _check(layer: str, state: Tensor, items: int, *, needs_tokens: bool) -> None:
    if state.ndim not in (2, 3) or len(state) != items or not state.is_floating_point():
        raise StudyError(
            f"layer {layer!r} has shape {list(state.shape)} of {state.dtype}; "
            f"expected floats, [{items}, token, width] or [{items}, width]"
        )
    if needs_tokens and state.ndim == 2:
        raise StudyError(f"layer {layer!r} has no tokens, so it has no row for some of them; leave it out of `layers`")


def _check_places(layer: str, state: Tensor, flags: Tensor | None) -> None:
    if flags is not None and flags.shape != state.shape[:2]:
        raise StudyError(
            f"layer {layer!r} has shape {list(state.shape)}, which does not fit the tokens, {list(flags.shape)}; "
            "leave it out of `layers`"
        )
