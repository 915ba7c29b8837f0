"""A regression's outputs as one array, which the engine reads where it lies."""

from collections.abc import Mapping
from typing import Any

import numpy as np

from burnprobe._data.arrays import as_features, borrowed
from burnprobe._data.columns import is_table
from burnprobe._errors import InputError

# A table has at most so many columns.
MOST_COLUMNS = 100_000


def is_output_array(labels: Any, target: object, probes: Any) -> bool:
    """Whether a sweep's `labels` are a matrix of values that stays an array, and does not become columns."""
    if target != "values" or is_table(labels) or getattr(labels, "ndim", 0) != 2:
        return False
    sections = probes if isinstance(probes, list) else []
    chooses_per_output = any(isinstance(probe, Mapping) and probe.get("l2_per_output") for probe in sections)
    return chooses_per_output or labels.shape[1] >= MOST_COLUMNS


def as_outputs(given: Any) -> Any:
    """[rows, outputs] floats. Those that are floats already are not copied."""
    type_name, values = borrowed("outputs", given)
    if values.ndim != 2:
        raise InputError(f"outputs: have the shape {values.shape}; expected [rows, outputs]")
    return given if type_name in ("bf16", "f16", "f32", "f64") else as_features("outputs", given)


def with_transfer_outputs(transfer: Any) -> Any:
    """A sweep's transfer sets, in which `labels` that are an array are its `outputs`."""
    if isinstance(transfer, list | tuple):
        return [with_transfer_outputs(one) for one in transfer]
    if not isinstance(transfer, Mapping) or is_table(labels := transfer.get("labels")) or not hasattr(labels, "ndim"):
        return transfer
    return {**transfer, "outputs": labels, "labels": numbered_rows(labels)}


def numbered_rows(outputs: Any) -> dict[str, Any]:
    """The table of outputs that come without one."""
    return {"row": np.arange(len(outputs))}
