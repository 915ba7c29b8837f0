"""An edit during extraction. It moves the tokens that each row is pooled from, and so the row, by that row's step."""

import json
from collections.abc import Iterator, Sequence
from contextlib import ExitStack, contextmanager
from typing import Any

import torch
from torch import Tensor

from burnprobe._editing.edit import Change, changes_of, split_layer
from burnprobe._editing.live import by_layer, check_layers, check_width, locate
from burnprobe._errors import StudyError
from burnprobe._extraction.reading import Reader
from burnprobe._models.pooling import Pool, narrowed_places
from burnprobe._models.protocol import Batch, ModelAdapter, Visit
from burnprobe._models.standing import every_pass
from burnprobe._models.transformers_adapter import TransformersAdapter


class RowEdit:
    """`prepare` comes before the passes of each adapter."""

    def __init__(self, edit: Any) -> None:
        changes = changes_of(edit)
        self._changes = by_layer(changes)
        pools = {split_layer(change.layer, change.record)[1] for change in changes} - {None}
        self.pool = pools.pop() if len(pools) == 1 else None
        """That of the rows which the edit was fitted on, if they agree."""
        self._elsewhere: list[tuple[TransformersAdapter, list[str]]] = []

    @property
    def metadata(self) -> dict[str, str]:
        return {"edited": json.dumps(list(self._changes))}

    def prepare(self, adapter: ModelAdapter) -> None:
        """Finds the edited layers that are of another site than is read, since the adapter does not visit those."""
        if not isinstance(adapter, TransformersAdapter):
            return
        for layer in self._changes.keys() & adapter._unnormalized:
            if any(layer in json.loads(change.record.get("normalized", "[]")) for change in self._changes[layer]):
                raise StudyError(f"edit: it is of {layer} after the final norm, but an encoder reads that before it")
        self._elsewhere = locate(adapter, self._changes, lambda kind: kind != adapter._kind)

    def check(self, visited: Sequence[str]) -> None:
        """`visited` are the layers of a whole pass."""
        hooked = [layer for _, layers in self._elsewhere for layer in layers]
        check_layers(self._changes, [*visited, *hooked])

    @contextmanager
    def during(self, batch: Batch, reader: Reader, pool: Pool) -> Iterator[Visit]:
        """Gives what edits a layer that the adapter visits. The other layers are edited by hooks, for one pass."""

        def move(layer: str, state: Tensor) -> Tensor:
            for change in self._changes.get(layer, ()):
                check_width(change, layer, state.shape[-1])
                rows = [(item, narrowed_places(places, pool, batch)) for item, places in reader.rows(layer, state)]
                state = _moved(state, change, reader.read(layer, state, pool), rows)
            return state

        with ExitStack() as stack:
            for adapter, layers in self._elsewhere:
                stack.enter_context(every_pass(adapter, layers, move, only=batch))
            yield move


def _moved(state: Tensor, change: Change, pooled: Tensor, rows: Sequence[tuple[int, Sequence[int]]]) -> Tensor:
    """`rows` has the item and the places of each of the `pooled` rows."""
    tokens = [(row, item, place) for row, (item, places) in enumerate(rows) for place in places]
    owners, items, places = torch.tensor(tokens, dtype=torch.long, device=state.device).reshape(-1, 3).T
    wide = state.to(torch.promote_types(state.dtype, torch.float32))
    steps = change.step(pooled.to(wide.dtype))[owners]
    sums = torch.zeros_like(wide if wide.ndim == 3 else wide[:, None]).index_put((items, places), steps, True)
    # A token that two words share takes the mean of their steps.
    counts = torch.zeros_like(sums[..., :1]).index_put((items, places), torch.ones_like(steps[:, :1]), True)
    return (wide + (sums / counts.clamp(min=1)).reshape(wide.shape)).to(state.dtype)
