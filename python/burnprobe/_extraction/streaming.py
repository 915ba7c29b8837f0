"""Runs a model over a corpus, and writes each batch's rows to their places in the file."""

import json
from collections.abc import Generator, Iterable, Iterator, Mapping, Sequence
from dataclasses import replace
from itertools import accumulate
from numbers import Integral
from pathlib import Path
from typing import Any

import torch
from numpy.typing import NDArray
from torch import Tensor

from burnprobe._errors import InputError, StudyError
from burnprobe._extraction.copies import Reading, copies_of, repeated
from burnprobe._extraction.corpus import Corpus
from burnprobe._extraction.edited import RowEdit
from burnprobe._extraction.encoding import Encoder, checked_encoders, digest
from burnprobe._extraction.folder import writing
from burnprobe._extraction.layer_file import Layer, LayerFile
from burnprobe._extraction.passes import Passes
from burnprobe._extraction.progress import showing_progress
from burnprobe._extraction.tables import Columns
from burnprobe._feedback import warn
from burnprobe._models.batching import safe_batch_size
from burnprobe._models.blocks import SiteKind, checked_site
from burnprobe._models.default_pool import default_pool
from burnprobe._models.items import is_chat, rough_length
from burnprobe._models.messages import Chat
from burnprobe._models.pooling import Pool, check_pool
from burnprobe._models.protocol import ModelAdapter
from burnprobe._models.resolve import at_site
from burnprobe._models.selection import Selection
from burnprobe._models.support import listed
from burnprobe._models.texts import TextEncoder


class Streamer:
    """Its options are checked before any model is loaded. `prepare` comes before `write`."""

    def __init__(
        self,
        corpus: Corpus,
        *,
        pool: Any,
        layers: Any,
        roles: Any,
        span: Any,
        batch_size: Any,
        progress: bool,
        site: Any = "residual",
        encoder: Any = None,
        mark: Any = None,
        edit: Any = None,
    ) -> None:
        if not isinstance(batch_size, Integral) or batch_size < 1:
            raise StudyError(f"batch_size is {batch_size!r}; expected a whole number from 1 up")
        if mark is not None and corpus.unit != "token":
            raise StudyError("mark labels tokens, so it needs a row for each; set unit to 'token'")
        self._marks: list[Any] | None = corpus.spans(mark, "mark")
        self.corpus: Corpus = (
            replace(corpus, text_columns=[*corpus.text_columns, mark]) if isinstance(mark, str) else corpus
        )
        self._batch_size: int = int(batch_size)
        self._progress: bool = progress
        self._edit: RowEdit | None = None if edit is None else RowEdit(edit)
        if self._edit is not None and pool is None and corpus.unit != "token":
            pool = self._edit.pool
        self._pools: list[Pool] = _pools(pool, corpus.unit)
        """Empty until `prepare`, if the model decides."""
        if self._edit is not None and len(self._pools) > 1:
            raise StudyError("pool: an edit moves the tokens that a row is pooled from, so give one pooling")
        self.site: SiteKind = checked_site(site)
        self._encoders: dict[str, Encoder] = checked_encoders(encoder)
        self._layers: list[str | int] | None = [*(_layers(layers) or ()), *self._encoders] or None
        self._spans: list[Any] | None = corpus.spans(span)
        self._selection: Selection = Selection(roles, self._spans)
        if corpus.unit == "word" and not self._selection.is_all:
            raise StudyError("roles and span choose tokens for a unit of 'text' or 'token', and not of 'word'")
        self.metadata: dict[str, str] = {"unit": corpus.unit} | self._selection.metadata(span)
        if any(isinstance(item, Chat) and item.add_generation_prompt for item in corpus.items):
            self.metadata["add_generation_prompt"] = "true"
        if self._edit is not None:
            self.metadata |= self._edit.metadata
        if self.site != "residual":
            self.metadata["site"] = self.site
        if self._encoders:
            self.metadata["encoded"] = json.dumps(list(self._encoders))
        self.sizes: list[int] = corpus.sizes()
        """Each item's number of rows."""
        self._visited: list[str] = []
        self._copies: dict[int, list[int]] = {number: [] for number in range(len(self.sizes))}
        """The items that are run, each with those that get its rows."""

    def placed(self, adapter: ModelAdapter) -> ModelAdapter:
        """The adapter that visits the sites to be read. An encoder is trained on the stream before any final norm."""
        return at_site(adapter, self.site, list(self._encoders))

    def prepare(self, adapter: ModelAdapter) -> None:
        """Finds what can be found before the long run: faulty items, and rows that batches or chance would change."""
        # States are compared, and not features: rounding alone can move a feature across an encoder's threshold.
        passes, items = self._passes(adapter, {}), self.corpus.items
        if not self._selection.is_all or self._marks is not None or any(map(is_chat, items)):
            with showing_progress(self._progress, "checking", len(items)) as advance:
                # One at a time and in order, so that the first faulty row is the one named.
                for number in range(len(items)):
                    passes.check([number])
                    advance(1)
            warn(self._selection.cautions())
        passes.pools = self._pools = self._pools or [default_pool(adapter, items)]
        if self.corpus.unit != "token":
            self.metadata["pool"] = ",".join(self._pools)
        self._batch_size = safe_batch_size(
            adapter, lambda numbers: passes.read(numbers)[0], dict(enumerate(items)), self._batch_size
        )
        # Other models may add noise on purpose, or take items that cannot be compared.
        if self._batch_size > 1 and isinstance(getattr(adapter, "_encoder", None), TextEncoder):
            self._copies = copies_of(items, self._spans, self._marks)
        if self.corpus.unit == "token":
            for numbers in self._batches("counting tokens"):
                for number, size in zip(numbers, passes.count_tokens(numbers), strict=True):
                    for alike in (number, *self._copies[number]):
                        self.sizes[alike] = size
        self._visited = passes.visited
        if self._encoders:
            digests = {
                layer: digest(layer, encoder, passes.examples[layer]) for layer, encoder in self._encoders.items()
            }
            self.metadata["encoders"] = json.dumps(digests)

    def write(self, adapter: ModelAdapter, path: Path, metadata: Mapping[str, str]) -> Columns:
        """Returns what was found out about each row."""
        passes, starts = self._passes(adapter, self._encoders), [0, *accumulate(self.sizes)]
        found: Columns = {}
        file, out = None, path.parent.parent
        batches = self._batches(path.stem)
        # Not a `with` block: only this file's faults, and not the adapter's, are faults of writing.
        with writing(out):
            stream = path.open("wb")
        try:
            for numbers, tensors, facts in self._readings(passes, batches):
                rows = [row for number in numbers for row in range(starts[number], starts[number + 1])]
                _check_rows(tensors, facts["has_token"], rows)
                states = {name: _bits(values) for name, values in tensors.items() if not values.is_sparse}
                layers = {
                    name: Layer(tensor.shape[1], states[name].dtype if name in states else None)
                    for name, tensor in tensors.items()
                }
                with writing(out):
                    file = file or LayerFile(stream, layers, starts[-1], metadata, path.parent)
                    _check_same(file.layers, layers)
                    done = 0
                    for number in numbers:
                        start, done = done, done + self.sizes[number]
                        for name, values in states.items():
                            file.write(name, starts[number], values[start:done])
                    for name in tensors.keys() - states.keys():
                        (entry_rows, features), entries = tensors[name].indices(), tensors[name].values()
                        file.add_entries(
                            name, torch.tensor(rows)[entry_rows].numpy(), features.numpy(), entries.numpy()
                        )
                for name, cells in facts.items():
                    column = found[name] = found.get(name) or [None] * starts[-1]
                    for row, cell in zip(rows, cells, strict=True):
                        column[row] = cell
            if file is not None:
                with writing(out):
                    file.finish()
        finally:
            batches.close()
            with writing(out):
                stream.close()
        return found

    def _readings(self, passes: Passes, batches: Iterable[list[int]]) -> Iterator[Reading]:
        for numbers in batches:
            reading = Reading(numbers, *passes.read(numbers))
            yield reading
            yield from repeated(reading, self.sizes, self._copies)

    def _passes(self, adapter: ModelAdapter, encoders: Mapping[str, Encoder]) -> Passes:
        if self._edit is not None:
            self._edit.prepare(adapter)
        return Passes(
            adapter=adapter,
            corpus=self.corpus,
            selection=self._selection,
            pools=self._pools,
            layers=self._layers,
            marks=self._marks,
            edit=self._edit,
            encoders=encoders,
            visited=self._visited,
        )

    def _batches(self, title: str) -> Generator[list[int], None, None]:
        """The items' numbers, with progress shown under `title`."""
        # Texts of like length waste little on padding, and if memory is short the longest show it at once.
        order = sorted(self._copies, key=lambda number: -rough_length(self.corpus.items[number]))
        with showing_progress(self._progress, title, len(self.sizes)) as advance:
            for first in range(0, len(order), self._batch_size):
                numbers = order[first : first + self._batch_size]
                yield numbers
                advance(sum(1 + len(self._copies[number]) for number in numbers))


def _pools(given: Any, unit: str) -> list[Pool]:
    if given is None:
        return [] if unit == "text" else ["last"]
    pools = list(given) if isinstance(given, list | tuple | range) and given else [given]
    if unit != "token":
        return list(dict.fromkeys(map(check_pool, pools)))
    if pools not in (["last"], ["none"]):
        raise StudyError(f"pool is {given!r}, but a row for each token pools nothing; pool them in the study instead")
    return ["last"]


def _layers(given: Any) -> list[str | int] | None:
    if given is None:
        return None
    layers = list(given) if isinstance(given, Iterable) and not isinstance(given, str) else []
    if not layers or any(isinstance(layer, bool) or not isinstance(layer, str | Integral) for layer in layers):
        raise StudyError(f"layers is {given!r}; expected a list of names or numbers, such as ['layer_1'] or [1, -1]")
    return [layer if isinstance(layer, str) else int(layer) for layer in layers]


def _check_rows(states: Mapping[str, Tensor], has_token: Sequence[bool], rows: Sequence[int]) -> None:
    if len(has_token) != len(rows):
        raise StudyError(f"a batch had {len(rows)} tokens, and then {len(has_token)}; `encode` must repeat itself")
    for layer, state in states.items():
        faulty = torch.tensor(has_token, dtype=torch.bool)
        if state.is_sparse:
            faulty &= state.indices()[0][~state.values().isfinite()].bincount(minlength=len(state)) > 0
        else:
            faulty &= ~state.isfinite().all(1)
        if faulty.any():
            hint = "; float16 may have overflowed, so try bfloat16 or float32" * (state.dtype == torch.float16)
            row = rows[int(faulty.nonzero()[0])]
            raise InputError(f"the model gives NaN or infinity in layer {layer!r}, row {row}{hint}")


def _bits(state: Tensor) -> NDArray[Any]:
    return (state.view(torch.int16) if state.dtype == torch.bfloat16 else state).numpy()


def _check_same(first: Mapping[str, Layer], now: Mapping[str, Layer]) -> None:
    if changed := [name for name in {**first, **now} if first.get(name) != now.get(name)]:
        was, became = first.get(changed[0], "absent"), now.get(changed[0], "absent")
        raise StudyError(f"layers differ between batches: {listed(changed)}. The first was {was}, then {became}")
