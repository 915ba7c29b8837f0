"""Checks, on a few items, that a row depends neither on the others in its batch nor on chance."""

from collections.abc import Callable, Mapping, Sequence
from typing import Any

import torch
from torch import Tensor, nn

from burnprobe._errors import Error
from burnprobe._feedback import warn
from burnprobe._models.faults import NeedsOneItem
from burnprobe._models.items import rough_length
from burnprobe._models.placement import is_quantised

Rows = Mapping[str, Tensor]
CHECKED_ITEMS = 4
# Sums in another order differ by a few units of the last place, which is allowed for. No smaller gap counts.
ROUNDING_UNITS, LEAST_GAP = 8, 1e-4


def safe_batch_size(
    adapter: Any, read: Callable[[Sequence[int]], Rows], items: Mapping[int, Any], batch_size: int
) -> int:
    """`batch_size`, or 1 if batches change the rows. `read` gives each layer's rows for the items of some numbers."""
    order = sorted(items, key=lambda number: -rough_length(items[number]))
    sample = _spread(
        [number for number in order if rough_length(items[number])] or order, CHECKED_ITEMS if batch_size > 1 else 1
    )
    try:
        alone = [read([number]) for number in reversed(sample)][::-1]
    except Error as error:
        if len(sample) == 1:
            raise
        # A fault that is not about being alone is raised again here.
        read(order[:batch_size])
        warn([f"rows may depend on their batch, as the model does not run on one item alone: {error}"])
        return batch_size
    allowed = max(LEAST_GAP, ROUNDING_UNITS * _rounding(adapter, alone[0]))
    if difference := _difference([read(sample[-1:])], alone[-1:], allowed / ROUNDING_UNITS):
        remedy = "switch off its noise, masking or dropout, which eval() leaves on"
        warn([f"rows depend on chance: in two passes over row {sample[-1]}, {difference}; {remedy}"])
        return batch_size
    if len(sample) == 1:
        return batch_size
    try:
        # Each is padded to the longest, in batches no larger than the user allows.
        groups = [[0, *range(len(sample))[first:][: batch_size - 1]] for first in range(1, len(sample), batch_size - 1)]
        together = [read([sample[place] for place in group]) for group in groups]
        difference = _difference(together, [alone[place] for group in groups for place in group], allowed)
        cause = difference and f"{difference}, most often through padding that no mask covers"
    except NeedsOneItem as error:
        cause = error.cause
    except Error:
        # Such items, as images of two sizes, may never meet in a real batch. If they do, that says so.
        return batch_size
    if cause:
        warn([f"rows depend on their batch, so each item is run alone, which is slower: {cause}"])
    return 1 if cause else batch_size


def _spread(order: Sequence[int], most: int) -> list[int]:
    """From the longest to the shortest, so that together they have more padding than any real batch."""
    count = min(most, len(order))
    return [order[step * (len(order) - 1) // (count - 1)] for step in range(count)] if count > 1 else [order[-1]]


def _rounding(adapter: Any, rows: Rows) -> float:
    """The last place of the narrowest type that the model computes in."""
    model = getattr(adapter, "model", adapter)
    tensors = [*rows.values(), *(model.parameters() if isinstance(model, nn.Module) else ())]
    types = {tensor.dtype for tensor in tensors if tensor.is_floating_point() and tensor.dtype.itemsize > 1}
    # CUDA rounds the factors of a float32 convolution to as few digits as float16 has.
    types |= {torch.float16 for tensor in tensors if tensor.is_cuda}
    if isinstance(model, nn.Module) and is_quantised(model):
        types.add(torch.bfloat16)
    return max((torch.finfo(dtype).eps for dtype in types), default=0.0)


def _difference(found: Sequence[Rows], expected: Sequence[Rows], allowed: float) -> str | None:
    """Of the first layer that differs. Absolute values keep a few massive features from hiding the rest."""
    for layer in expected[0]:
        one, other = (
            torch.cat([rows[layer].cpu().double().flatten() for rows in passes if layer in rows] or [torch.empty(0)])
            for passes in (found, expected)
        )
        if one.shape != other.shape:
            return f"{layer!r} differs in shape"
        gap = float((one - other).abs().nansum() / other.abs().nansum())
        if gap > allowed:
            return f"{layer!r} differs by {gap:.2%}"
    return None
