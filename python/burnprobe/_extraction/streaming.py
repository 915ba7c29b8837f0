"""Runs a model over a corpus, and writes each batch's rows to their places in the file."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from numbers import Integral
from pathlib import Path
from typing import Any

import torch
from numpy.typing import NDArray
from torch import Tensor

from burnprobe._errors import InputError, StudyError
from burnprobe._extraction.corpus import Corpus
from burnprobe._extraction.folder import writing
from burnprobe._extraction.layer_file import Layer, LayerFile
from burnprobe._extraction.reading import TextRows, WordRows
from burnprobe._extraction.tables import Columns
from burnprobe._feedback import progress_bar
from burnprobe._models.pooling import Pool, check_pool
from burnprobe._models.protocol import ModelAdapter
from burnprobe._models.support import listed, rough_length, unknown


@dataclass(frozen=True, kw_only=True)
class Streamer:
    corpus: Corpus
    pool: Pool
    layers: Sequence[str] | None
    batch_size: int
    progress: bool

    def __post_init__(self) -> None:
        check_pool(self.pool)
        if not isinstance(self.batch_size, Integral) or self.batch_size < 1:
            raise StudyError(f"batch_size is {self.batch_size!r}; expected a whole number from 1 up")
        if self.layers is not None and (isinstance(self.layers, str) or len(self.layers) == 0):
            raise StudyError(f"layers is {self.layers!r}; expected a list of names, such as ['layer_1']")

    def write(self, adapter: ModelAdapter, path: Path, metadata: Mapping[str, str]) -> Columns:
        """Returns what was found out about each row."""
        items, starts = self.corpus.items, self.corpus.first_rows()
        # Texts of like length waste little on padding, and if memory is short the longest show it at once.
        order = sorted(range(len(items)), key=lambda item: -rough_length(items[item]))
        found: Columns = {}
        file, out = None, path.parent.parent
        bar = progress_bar(self.progress, path.stem, len(items))
        # Not a `with` block: only this file's faults, and not the adapter's, are faults of writing.
        with writing(out):
            stream = path.open("wb")
        try:
            for first in range(0, len(order), self.batch_size):
                chosen = order[first : first + self.batch_size]
                rows = [row for item in chosen for row in range(starts[item], starts[item + 1])]
                states, facts = self._read(adapter, [items[item] for item in chosen], rows)
                layers = {name: Layer(values.shape[1], values.dtype) for name, values in states.items()}
                with writing(out):
                    file = file or LayerFile(stream, layers, starts[-1], metadata)
                    _check_same(file.layers, layers)
                    done = 0
                    for item in chosen:
                        start, done = done, done + starts[item + 1] - starts[item]
                        for name, values in states.items():
                            file.write(name, starts[item], values[start:done])
                for name, cells in facts.items():
                    column = found[name] = found.get(name) or [None] * starts[-1]
                    for row, cell in zip(rows, cells, strict=True):
                        column[row] = cell
                bar.update(len(chosen))
        finally:
            bar.close()
            with writing(out):
                stream.close()
        return found

    def _read(
        self, adapter: ModelAdapter, items: list[Any], rows: list[int]
    ) -> tuple[dict[str, NDArray[Any]], Columns]:
        states: dict[str, Tensor] = {}
        seen: list[str] = []

        def visit(layer: str, state: Tensor) -> Tensor:
            if layer in seen:
                raise StudyError(f"the adapter visits layer {layer!r} twice in one pass")
            seen.append(layer)
            if self.layers is None or layer in self.layers:
                states[layer] = reader.read(layer, state).detach().to("cpu", copy=True)
            return state

        with torch.no_grad():
            batch = adapter.encode(items)
            reader = (WordRows if self.corpus.unit == "word" else TextRows)(batch, items, self.pool)
            adapter.forward(batch, visit)
        for layer in self.layers or ():
            if layer not in seen:
                raise StudyError(f"layers: {unknown('layer', layer, seen)}")
        if not states:
            raise StudyError("the adapter's forward pass visits no layer")
        facts = reader.found()
        for layer, state in states.items():
            faulty = ~state.isfinite().all(1) & torch.tensor(facts["has_token"], dtype=torch.bool)
            if faulty.any():
                hint = "; float16 may have overflowed, so try bfloat16 or float32" * (state.dtype == torch.float16)
                row = rows[int(faulty.nonzero()[0])]
                raise InputError(f"the model gives NaN or infinity in layer {layer!r}, row {row}{hint}")
        return {layer: _bits(state) for layer, state in states.items()}, facts


def _bits(state: Tensor) -> NDArray[Any]:
    return (state.view(torch.int16) if state.dtype == torch.bfloat16 else state).numpy()


def _check_same(first: Mapping[str, Layer], now: Mapping[str, Layer]) -> None:
    if changed := [name for name in {**first, **now} if first.get(name) != now.get(name)]:
        was, became = first.get(changed[0], "absent"), now.get(changed[0], "absent")
        raise StudyError(f"layers differ between batches: {listed(changed)}. The first was {was}, then {became}")
