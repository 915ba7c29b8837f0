"""One layer of a live model, where each text's row can be read and moved."""

from collections.abc import Callable, Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from typing import Any

import torch
from torch import Tensor

from burnprobe._errors import InputError, StudyError
from burnprobe._feedback import warn
from burnprobe._models.pooling import Pool, narrowed, pooled
from burnprobe._models.protocol import Batch, ModelAdapter, Output
from burnprobe._models.support import listed, unknown

Behaviour = Callable[[Output], Any]


@dataclass(frozen=True, kw_only=True)
class Site:
    adapter: ModelAdapter
    layer: str
    width: int
    pool: Pool | None
    words: Sequence[int] | None
    """For each text, the word whose tokens make its row."""
    batch_size: int


class Texts:
    """Some texts at a site, encoded once. `rows` are their places among all that the user gave."""

    def __init__(self, site: Site, items: Sequence[Any], rows: Sequence[int]) -> None:
        self._site = site
        chunks = [rows[first : first + site.batch_size] for first in range(0, len(rows), site.batch_size)]
        self._batches = [(chunk, site.adapter.encode([items[row] for row in chunk])) for chunk in chunks]
        cut = [
            row
            for chunk, batch in self._batches
            for row, is_cut in zip(chunk, batch.truncated or (), strict=False)
            if is_cut
        ]
        warn([f"{len(cut)} texts were cut to fit the model: {listed(cut)} (counting from 0)"] if cut else [])

    def read(self) -> Tensor:
        """[text, width] in f64, as extraction would give them."""
        rows: list[Tensor] = []
        with torch.no_grad():
            for chunk, batch in self._batches:

                def keep(state: Tensor, among: Tensor) -> Tensor:
                    rows.append(pooled(state, among, self._site.pool or "last").cpu().double())
                    return state

                self._forward(chunk, batch, keep)
        return torch.cat(rows)

    def measure(self, behaviour: Behaviour, *steps: Tensor) -> Tensor:
        """Each text's behaviour after its row has been moved by each [text, width] step in turn."""
        with torch.no_grad():
            return torch.cat([values.cpu().double() for values, _ in self._moved(behaviour, steps)])

    def gradient(self, behaviour: Behaviour) -> Tensor | None:
        """[text, width]: of each text's behaviour by its row. `None` if the behaviour has none."""
        rest = torch.zeros(sum(len(chunk) for chunk, _ in self._batches), self._site.width, requires_grad=True)
        gradients = []
        # The passes before this one worked, so what fails here is the gradient: `Tensor.numpy` refuses one, say.
        with torch.enable_grad(), suppress(RuntimeError):
            for values, steps in self._moved(behaviour, [rest]):
                gradients.append(torch.autograd.grad(values.sum(), steps)[0].double())
            return torch.cat(gradients)
        return None

    def _moved(self, behaviour: Behaviour, steps: Sequence[Tensor]) -> Iterator[tuple[Tensor, list[Tensor]]]:
        for index, (chunk, batch) in enumerate(self._batches):
            own = [step[index * self._site.batch_size :][: len(chunk)] for step in steps]

            def move(state: Tensor, among: Tensor, own: list[Tensor] = own) -> Tensor:
                # Moving every token that is pooled by a step moves their mean and their maximum by that step too.
                moved = narrowed(among, self._site.pool or "last")[..., None]
                # Rounded once, or half precision alone would keep an erased part from being restored.
                wide = state.to(torch.promote_types(state.dtype, torch.float32))
                for step in own:
                    wide = wide + moved * step.to(wide.dtype).to(state.device)[:, None]
                return wide.to(state.dtype)

            output = self._forward(chunk, batch, move)
            yield _numbers(behaviour(replace(output, rows=list(chunk))), chunk), own

    def _forward(self, chunk: Sequence[int], batch: Batch, edit: Callable[[Tensor, Tensor], Tensor]) -> Output:
        site, seen = self._site, list[str]()

        def visit(name: str, state: Tensor) -> Tensor:
            seen.append(name)
            if name != site.layer:
                return state
            if state.ndim not in (2, 3) or state.shape[-1] != site.width:
                raise StudyError(
                    f"the probe is {site.width} wide, but the model's {name} has shape {list(state.shape)}"
                )
            if state.ndim == 2:
                return edit(state[:, None], state.new_ones(len(state), 1, dtype=torch.bool))[:, 0]
            return edit(state, self._tokens(chunk, batch, state))

        output = site.adapter.forward(batch, visit)
        if site.layer not in seen:
            raise StudyError(f"the model has {unknown('layer', site.layer, seen)}")
        if seen.count(site.layer) > 1:
            raise StudyError(f"the adapter visits layer {site.layer!r} twice in one pass")
        return output

    def _tokens(self, chunk: Sequence[int], batch: Batch, state: Tensor) -> Tensor:
        """[text, token]: those that each text's row is made from."""
        site = self._site
        if site.pool is None:
            raise StudyError("pool: the results do not say which tokens made a row; pass first, last, mean or max")
        among = torch.ones(state.shape[:2], dtype=torch.bool) if batch.mask is None else batch.mask.bool()
        if site.words is not None:
            if batch.words is None:
                raise StudyError("words: each text must be a list of words, and the adapter must find their tokens")
            among = torch.zeros_like(among)
            for flags, row, words in zip(among, chunk, batch.words, strict=True):
                if not -len(words) <= site.words[row] < len(words):
                    raise InputError(f"words: text {row} has {len(words)} words, so none is at {site.words[row]}")
                flags[list(words[site.words[row]])] = True
        if empty := [row for row, flags in zip(chunk, among, strict=True) if not flags.any()]:
            raise InputError(f"there is no token to edit in texts {listed(empty)} (counting from 0)")
        return among.to(state.device)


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
