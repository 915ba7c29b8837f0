"""Sequences of tokens, as a probe that was fitted on some is given others."""

import json
from collections.abc import Mapping
from dataclasses import replace
from typing import Any

import numpy as np

from burnprobe import _engine
from burnprobe._data.arrays import Array, borrowed, mask_array
from burnprobe._data.inputs import Inputs, Stored
from burnprobe._errors import InputError

# The column in which `extract(..., unit="token")` numbers its texts.
SEQUENCE = "sequence"

Lent = tuple[_engine.InMemory, tuple[str, str, str | None]]


def reads_tokens(probes: Any) -> bool:
    """Whether a study's `probe` section, a dict or a list of them, has a kind that reads every token."""
    sections = probes if isinstance(probes, list | tuple) else [probes]
    return any(isinstance(probe, Mapping) and probe.get("kind") in _engine.TOKEN_KINDS for probe in sections)


def has_own_sequences(stored: Stored) -> bool:
    return "token" in stored.keys.get("axes", ()) or "offsets" in stored.keys


def extracted_tokens(space: Any) -> bool:
    """Whether it is a `LatentSpace` whose `rows` number the sequences."""
    return getattr(space, "rows", None) is not None and SEQUENCE in space.rows and not has_own_sequences(space._stored)


def numbering(record: Mapping[str, str]) -> str:
    """The column that numbers an extraction's texts. It has another name if the input had a `sequence` of its own."""
    return str(json.loads(record.get("columns", "{}")).get(SEQUENCE, SEQUENCE))


def lent(stored: Stored, table: Any = None) -> Lent:
    """What opens the activations, and their path, how to read them and the path of any table of their sequences."""
    inputs = Inputs()
    path = inputs.add_activations("activations", stored)
    labels = None if table is None else inputs.add_table("rows", table)
    return inputs.lend(), (path, stored.reading, labels)


def as_sequences(given: Any, mask: Any, description: Mapping[str, Any], *, stream_pool: str | None) -> Lent | None:
    """Lends `given` as sequences for the described probe, or gives `None` if it is read as the study's were.

    There is a `stream_pool` if each prefix is to be scored.
    """
    layer, reading = description["layer"], description["reading"]
    needs_tokens = stream_pool is not None or description["kind"] in _engine.TOKEN_KINDS
    has_runs = bool(reading.get("sequence") or reading.get("offsets"))
    if not (needs_tokens or has_runs):
        return None
    pool = stream_pool or reading["pool"] or "mean"
    if getattr(given, "rows", None) is not None and mask is None and not has_own_sequences(stored := Stored.of(given)):
        is_of_texts = reading.get("sequence") == numbering(description["extraction"] or {})
        names = [None if is_of_texts else reading.get("sequence"), numbering(stored.recorded())]
        column = next((name for name in names if name in given.rows), None)
        if column is None and needs_tokens:
            raise InputError('these activations are pooled, but every token is needed; extract them with unit="token"')
        if column is None:
            return None
        if "has_token" in given.rows and len(empty := given.rows[column][~given.rows["has_token"]]):
            raise InputError(f"sequence {empty.iloc[0]} (counting from 0) has no token, so it has no score")
        return lent(replace(stored, keys=stored.keys | {"sequence": column, "pool": pool}), given.rows[[column]])

    axes = getattr(given, "ndim", 0)
    if is_list_of_sequences(given):
        return _end_to_end(given, mask, layer, pool)
    if axes == 2 and needs_tokens and mask is None:
        return _end_to_end([given], mask, layer, pool)
    if axes == 3 and "token" not in (reading["axes"] or ()):
        if mask is None and len(given) > 1:
            raise InputError("activations of [rows, tokens, width] need mask=; without padding, pass list(activations)")
        arrays = {layer: borrowed("activations", given)} | ({} if mask is None else {"mask": mask_array(mask)})
        keys = {"axes": ["row", "token", "feature"], "pool": pool, "mask": "" if mask is None else "mask"}
        return lent(Stored(arrays, keys))
    return None


def is_list_of_sequences(given: Any) -> bool:
    return isinstance(given, list | tuple) and bool(given) and all(getattr(item, "ndim", 0) == 2 for item in given)


def concatenated(sequences: Any) -> tuple[Array, list[int]]:
    """A list of [tokens, width] arrays as one array, and the length of each."""
    arrays = [borrowed(f"sequence {row}", sequence) for row, sequence in enumerate(sequences)]
    if len({(array.type_name, array.values.shape[1]) for array in arrays}) > 1:
        raise InputError("the arrays of a list of sequences must have one type and one width")
    tokens = arrays[0]._replace(values=np.concatenate([array.values for array in arrays]))
    return tokens, [len(array.values) for array in arrays]


def _end_to_end(sequences: Any, mask: Any, layer: str, pool: str) -> Lent:
    """Lends a list of [tokens, width] arrays as one array with offsets."""
    if mask is not None:
        raise InputError("a list of sequences takes no mask")
    tokens, lengths = concatenated(sequences)
    offsets = borrowed("offsets", np.cumsum([0, *lengths]))
    keys = {"axes": ["row", "feature"], "offsets": "offsets", "pool": pool}
    return lent(Stored({layer: tokens, "offsets": offsets}, keys))
