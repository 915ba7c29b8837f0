"""One pass of a model over some of a corpus's items, as far as the last layer that is wanted."""

from collections.abc import Mapping, Sequence
from contextlib import nullcontext, suppress
from dataclasses import dataclass, field
from typing import Any

import torch
from torch import Tensor

from burnprobe._errors import StudyError
from burnprobe._extraction.corpus import Corpus
from burnprobe._extraction.edited import RowEdit
from burnprobe._extraction.encoding import Encoder, encoded_rows
from burnprobe._extraction.marks import marked_tokens
from burnprobe._extraction.reading import Reader, TextRows, TokenRows, WordRows
from burnprobe._extraction.tables import Columns
from burnprobe._models.blocks import depth_of
from burnprobe._models.faults import explained
from burnprobe._models.hooks import Enough
from burnprobe._models.module_adapter import ModuleAdapter
from burnprobe._models.pooling import Pool
from burnprobe._models.protocol import Batch, ModelAdapter
from burnprobe._models.selection import Selection
from burnprobe._models.support import unknown
from burnprobe._models.transformers_adapter import TransformersAdapter


@dataclass(kw_only=True)
class Passes:
    adapter: ModelAdapter
    corpus: Corpus
    selection: Selection
    pools: Sequence[Pool]
    layers: Sequence[str | int] | None
    marks: Sequence[Any] | None = None
    """For each item, the spans whose tokens are marked."""
    edit: RowEdit | None = None
    encoders: Mapping[str, Encoder] = field(default_factory=dict)
    """The rows of these layers are sparse."""
    visited: list[str] = field(default_factory=list)
    """The layers of the first pass, which runs to the end."""
    examples: dict[str, Tensor] = field(default_factory=dict)
    """For each layer, an empty tensor of its states' width, type and device."""

    def read(self, numbers: Sequence[int]) -> tuple[dict[str, Tensor], Columns]:
        """The rows of the items of these numbers in each layer, and what was found out about them."""
        batch, reader = self._prepare(numbers)
        with explained("the model", numbers):
            return self._run(batch, reader), reader.found(self.pools)

    def check(self, numbers: Sequence[int]) -> None:
        """Raises the faults of these items that need no pass of the model to show."""
        self._prepare(numbers)

    def count_tokens(self, numbers: Sequence[int]) -> list[int]:
        """Each item's number of rows, where a row is a token. Only items without a mask need a pass."""
        batch, reader = self._prepare(numbers)
        assert isinstance(reader, TokenRows)
        if reader.sizes() is None:
            with explained("the model", numbers):
                self._run(batch, reader)
        return reader.sizes() or []

    def _prepare(self, numbers: Sequence[int]) -> tuple[Batch, Reader]:
        items = [self.corpus.items[number] for number in numbers]
        with torch.no_grad(), explained("encoding", numbers):
            batch = self.adapter.encode(items)
            if self.corpus.unit == "word":
                return batch, WordRows(batch, items)
            chosen = self.selection.tokens(batch, numbers)
            if self.corpus.unit == "text":
                return batch, TextRows(batch, len(items), chosen)
            if self.marks is None:
                return batch, TokenRows(batch, len(items), chosen)
            marks = marked_tokens(batch, [self.marks[number] for number in numbers], self.selection.roles)
            return batch, TokenRows(batch, len(items), chosen, marks)

    def _run(self, batch: Batch, reader: Reader) -> dict[str, Tensor]:
        wanted = self._wanted(self.visited) if self.visited and self.layers is not None else None
        # Another adapter may not take its hooks off again if its pass is cut short.
        may_stop = self.visited and isinstance(self.adapter, TransformersAdapter | ModuleAdapter)
        last = (wanted or self.visited)[-1] if may_stop else None
        rows: dict[tuple[Pool, str], Tensor] = {}
        seen: list[str] = []

        def visit(layer: str, state: Tensor) -> Tensor:
            if layer in seen:
                raise StudyError(f"the adapter visits layer {layer!r} twice in one pass")
            seen.append(layer)
            state = state if move is None else move(layer, state)
            self.examples[layer] = state.new_empty((0, *state.shape[-1:]))
            if layer in wanted if wanted else self._may_want(layer):
                for pool in self.pools:
                    if layer in self.encoders:
                        tokens = reader.rows(layer, state)
                        layer_rows = encoded_rows(layer, self.encoders[layer], state, tokens, pool, batch)
                    else:
                        layer_rows = reader.read(layer, state, pool).detach().to("cpu", copy=True)
                    rows[pool, layer] = layer_rows
            if layer == last and set(wanted or self.visited) <= set(seen):
                raise Enough
            return state

        editing = nullcontext() if self.edit is None else self.edit.during(batch, reader, self.pools[0])
        with torch.no_grad(), suppress(Enough), editing as move:
            self.adapter.forward(batch, visit)
        if not seen:
            raise StudyError("the adapter's forward pass visits no layer")
        if self.edit is not None:
            self.edit.check(self.visited or seen)
        layers = wanted or self._wanted(seen)
        if missed := [layer for layer in layers if layer not in seen]:
            raise StudyError(f"layers differ between batches: this one lacks {missed[0]!r}")
        self.visited = self.visited or seen
        return {
            layer if len(self.pools) == 1 else f"{pool}/{layer}": rows[pool, layer]
            for pool in self.pools
            for layer in layers
        }

    def _may_want(self, layer: str) -> bool:
        """Before the end of the model is known, a negative number may stand for any layer."""
        return self.layers is None or any(
            (isinstance(asked, int) and asked < 0) or asked in (layer, depth_of(layer)) for asked in self.layers
        )

    def _wanted(self, visited: Sequence[str]) -> list[str]:
        """In order of depth, whatever order they were asked for in."""
        # A number stands for all the heads of a block.
        by_depth: dict[int | str, list[str]] = {}
        for name in visited:
            by_depth.setdefault(name if (depth := depth_of(name)) is None else depth, []).append(name)
        names, known = set(), set(visited)
        for layer in visited if self.layers is None else self.layers:
            if isinstance(layer, int) and (layer in by_depth or -len(by_depth) <= layer < 0):
                names.update(by_depth[layer] if layer >= 0 else list(by_depth.values())[layer])
            elif isinstance(layer, str) and layer in known:
                names.add(layer)
            else:
                stem = "layer" if depth_of(visited[0]) is None else visited[0].partition("_")[0]
                name = f"{stem}_{layer}" if isinstance(layer, int) else layer
                raise StudyError(f"layers: {unknown('layer', name, visited)}")
        return [layer for layer in visited if layer in names]
