"""One layer of a live model, where each text's row can be read and moved."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, replace
from typing import Any, NamedTuple

import torch
from torch import Tensor

from burnprobe._errors import InputError, StudyError
from burnprobe._models.batching import safe_batch_size
from burnprobe._models.faults import explained
from burnprobe._models.pooling import Pool, fitting, narrowed, pooled
from burnprobe._models.protocol import Batch, ModelAdapter, Output
from burnprobe._models.selection import Selection
from burnprobe._models.support import listed, unknown

Behaviour = Callable[[Output], Any]
OnVisit = Callable[[bool], object]
"""It is told at each layer whether that is the edited one."""


@dataclass(frozen=True, kw_only=True)
class Site:
    adapter: ModelAdapter
    layer: str
    width: int
    pool: Pool | None
    words: Sequence[int] | None
    """For each text, the word whose tokens make its row."""
    selection: Selection
    batch_size: int


class Chunk(NamedTuple):
    rows: Sequence[int]
    batch: Batch
    chosen: Tensor | None
    """[text, token]: all but the padding, or those of the roles or the span."""


class Texts:
    """Some texts at a site, encoded once. `rows` are their places among all that the user gave."""

    def __init__(self, site: Site, items: Sequence[Any], rows: Sequence[int]) -> None:
        self.site = site
        batches = [rows[first : first + site.batch_size] for first in range(0, len(rows), site.batch_size)]
        self.chunks = [_encoded(site, items, batch) for batch in batches]

    def cautions(self) -> Iterator[str]:
        flags = [zip(chunk.rows, chunk.batch.truncated or (), strict=False) for chunk in self.chunks]
        if cut := [row for chunk_flags in flags for row, is_cut in chunk_flags if is_cut]:
            yield f"{len(cut)} texts were cut to fit the model: {listed(cut)} (counting from 0)"
        yield from self.site.selection.cautions()

    def read(self) -> Tensor:
        """[text, width] in f64, as extraction would give them."""
        return torch.cat([_unedited(self.site, chunk)[0].cpu().double() for chunk in self.chunks])

    def unedited(self, behaviour: Behaviour) -> tuple[Tensor, Tensor]:
        """What `read` gives, and each text's behaviour."""
        rows, values = [], []
        for chunk in self.chunks:
            found, output = _unedited(self.site, chunk)
            rows.append(found.cpu().double())
            with torch.no_grad():
                values.append(behaviour_of(behaviour, output, chunk).cpu().double())
        return torch.cat(rows), torch.cat(values)


def moved_output(site: Site, chunk: Chunk, steps: Sequence[Tensor], on_visit: OnVisit | None = None) -> Output:
    """What the model gives after each text's row has been moved by each [text, width] step in turn."""

    def move(state: Tensor, among: Tensor) -> Tensor:
        # Moving every token that is pooled by a step moves their mean and their maximum by that step too.
        moved = narrowed(among, site.pool or "last", chunk.batch)[..., None]
        # Rounded once, or half precision alone would keep an erased part from being restored.
        wide = state.to(torch.promote_types(state.dtype, torch.float32))
        for step in steps:
            wide = wide + moved * step.to(wide.dtype).to(state.device)[:, None]
        return wide.to(state.dtype)

    return _forward(site, chunk, move, on_visit)


def behaviour_of(behaviour: Behaviour, output: Output, chunk: Chunk) -> Tensor:
    lacking = ", on an Output that has `raw` but no `logits`," * (output.logits is None)
    with explained(f"behaviour{lacking}", chunk.rows):
        given = behaviour(replace(output, rows=list(chunk.rows)))
    return _numbers(given, chunk.rows)


def batched_safely(site: Site, items: Sequence[Any], rows: Sequence[int]) -> Site:
    """The site, with batches of one if a text's row or logits depend on its batch."""

    def read(some: Sequence[int]) -> dict[str, Tensor]:
        found, output = _unedited(site, _encoded(site, items, some))
        return {site.layer: found} | ({} if output.logits is None else {"logits": output.logits})

    size = safe_batch_size(site.adapter, read, {row: items[row] for row in rows}, site.batch_size)
    return replace(site, batch_size=size)


def _encoded(site: Site, items: Sequence[Any], rows: Sequence[int]) -> Chunk:
    with explained("encoding", rows):
        batch = site.adapter.encode([items[row] for row in rows])
        return Chunk(rows, batch, site.selection.tokens(batch, rows))


def _unedited(site: Site, chunk: Chunk) -> tuple[Tensor, Output]:
    rows: list[Tensor] = []

    def keep(state: Tensor, among: Tensor) -> Tensor:
        rows.append(pooled(state, among, site.pool or "last", chunk.batch))
        return state

    with torch.no_grad():
        output = _forward(site, chunk, keep)
    return rows[0], output


def _forward(
    site: Site, chunk: Chunk, edit: Callable[[Tensor, Tensor], Tensor], on_visit: OnVisit | None = None
) -> Output:
    seen: list[str] = []

    def visit(name: str, state: Tensor) -> Tensor:
        seen.append(name)
        if on_visit is not None:
            on_visit(name == site.layer)
        if name != site.layer:
            return state
        if state.ndim not in (2, 3) or state.shape[-1] != site.width:
            raise StudyError(f"the probe is {site.width} wide, but the model's {name} has shape {list(state.shape)}")
        if state.ndim == 2:
            return edit(state[:, None], state.new_ones(len(state), 1, dtype=torch.bool))[:, 0]
        return edit(state, _tokens(site, chunk, state))

    with explained("the model", chunk.rows):
        output = site.adapter.forward(chunk.batch, visit)
    if site.layer not in seen:
        raise StudyError(f"the model has {unknown('layer', site.layer, seen)}")
    if seen.count(site.layer) > 1:
        raise StudyError(f"the adapter visits layer {site.layer!r} twice in one pass")
    if not isinstance(output, Output):
        raise StudyError(f"the adapter's forward gives a {type(output).__name__}; expected an Output")
    return output


def _tokens(site: Site, chunk: Chunk, state: Tensor) -> Tensor:
    """[text, token]: those that each text's row is made from."""
    if site.pool is None:
        raise StudyError("pool: the results do not say which tokens made a row; pass first, last, mean or max")
    among = fitting(site.layer, state, chunk.chosen)
    if site.words is not None:
        if chunk.batch.words is None:
            raise StudyError("words: each text must be a list of words, and the adapter must find their tokens")
        among = torch.zeros_like(among)
        for flags, row, words in zip(among, chunk.rows, chunk.batch.words, strict=True):
            if not -len(words) <= site.words[row] < len(words):
                raise InputError(f"words: text {row} has {len(words)} words, so none is at {site.words[row]}")
            flags[list(words[site.words[row]])] = True
    has_tokens = narrowed(among, site.pool, chunk.batch).any(1).tolist()
    if empty := [row for row, has_token in zip(chunk.rows, has_tokens, strict=True) if not has_token]:
        raise InputError(f"there is no token to edit in texts {listed(empty)} (counting from 0)")
    return among


def _numbers(given: Any, chunk: Sequence[int]) -> Tensor:
    try:
        values = torch.as_tensor(given)
    except (TypeError, ValueError, RuntimeError) as error:
        raise StudyError(f"behaviour must return a number for each text, but gave a {type(given).__name__}") from error
    if values.shape not in ((len(chunk),), (len(chunk), 1)):
        raise StudyError(
            f"behaviour must return a number for each of {len(chunk)} texts, but gave {list(values.shape)}"
        )
    values = values.flatten()
    if faulty := [row for row, is_finite in zip(chunk, values.isfinite().tolist(), strict=True) if not is_finite]:
        raise InputError(f"behaviour is NaN or infinite for texts {listed(faulty)}; smaller doses may avoid that")
    return values
