"""Gives equal texts equal rows. In different batches they would differ by rounding, and no study would see copies."""

import json
from collections.abc import Iterator, Mapping, Sequence
from itertools import accumulate, pairwise
from typing import Any, NamedTuple

import numpy as np
import torch
from torch import Tensor

from burnprobe._extraction.tables import Columns


class Reading(NamedTuple):
    """The rows of some items in each layer, and what was found out about them."""

    numbers: Sequence[int]
    tensors: dict[str, Tensor]
    facts: Columns


def copies_of(items: Sequence[Any], spans: Sequence[Any] | None, marks: Sequence[Any] | None) -> dict[int, list[int]]:
    """The number of each text that comes for the first time, with those of the later ones that are read alike."""
    alike: dict[str, list[int]] = {}
    for number, item in enumerate(items):
        # A chat has its tools as attributes, and a treebank's sentence its spacing.
        described = [type(item).__name__, item, getattr(item, "__dict__", None)]
        described += [cells[number] for cells in (spans, marks) if cells is not None]
        alike.setdefault(json.dumps(described, default=_comparable, skipkeys=True), []).append(number)
    return {first: later for first, *later in alike.values()}


def repeated(reading: Reading, sizes: Sequence[int], copies: Mapping[int, Sequence[int]]) -> Iterator[Reading]:
    """A reading for each copy of the items that were read. `sizes` has every item's number of rows."""
    bounds = pairwise([0, *accumulate(sizes[number] for number in reading.numbers)])
    for number, (start, end) in zip(reading.numbers, bounds, strict=True):
        if copies[number]:
            tensors = {name: _rows(tensor, start, end) for name, tensor in reading.tensors.items()}
            facts = {name: cells[start:end] for name, cells in reading.facts.items()}
            yield from (Reading([copy], tensors, facts) for copy in copies[number])


def _comparable(value: object) -> object:
    """What JSON cannot hold, such as a tool that is a function, equals only itself."""
    return value.tolist() if isinstance(value, np.ndarray | np.generic) else {"object": id(value)}


def _rows(tensor: Tensor, start: int, end: int) -> Tensor:
    return tensor.index_select(0, torch.arange(start, end)).coalesce() if tensor.is_sparse else tensor[start:end]
