"""Writes a safetensors file of [rows, width] layers, a few rows at a time and in any order.

The safetensors library writes only tensors that are whole in memory.
"""

import json
from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Any, BinaryIO

import numpy as np
from numpy.typing import NDArray
from safetensors import SafetensorError, safe_open

from burnprobe._errors import InputError

MADE_BY = "burnprobe extract"
FORMAT_VERSION = "1"
# NumPy has no bf16, so its bits travel as integers.
BFLOAT16 = np.dtype("int16")
TYPE_NAMES = {BFLOAT16: "BF16", np.dtype("float16"): "F16", np.dtype("float32"): "F32", np.dtype("float64"): "F64"}


@dataclass(frozen=True)
class Layer:
    width: int
    dtype: np.dtype[Any]

    @property
    def row_bytes(self) -> int:
        return self.width * self.dtype.itemsize

    def __str__(self) -> str:
        return f"{self.width} × {TYPE_NAMES[self.dtype].lower()}"


class LayerFile:
    def __init__(self, file: BinaryIO, layers: Mapping[str, Layer], rows: int, metadata: Mapping[str, str]) -> None:
        self.layers = layers
        self._file = file
        header: dict[str, Any] = {"__metadata__": {"made_by": MADE_BY, "format_version": FORMAT_VERSION, **metadata}}
        # The widest type first, so that every tensor is aligned.
        stored = dict(sorted(layers.items(), key=lambda named: -named[1].dtype.itemsize))
        if list(stored) != list(layers):
            header["__metadata__"]["layers"] = json.dumps(list(layers))
        end = 0
        for name, layer in stored.items():
            offsets = [end, end := end + rows * layer.row_bytes]
            header[name] = {"dtype": TYPE_NAMES[layer.dtype], "shape": [rows, layer.width], "data_offsets": offsets}
        text = json.dumps(header).encode()
        text += b" " * (-len(text) % 8)
        file.write(len(text).to_bytes(8, "little") + text)
        self._starts = {name: file.tell() + header[name]["data_offsets"][0] for name in layers}

    def write(self, name: str, first_row: int, values: NDArray[Any]) -> None:
        layer = self.layers[name]
        self._file.seek(self._starts[name] + first_row * layer.row_bytes)
        self._file.write(values.astype(layer.dtype.newbyteorder("<"), copy=False).tobytes())


def is_extracted(path: Path) -> bool:
    try:
        with safe_open(path, "numpy") as file:
            return bool((file.metadata() or {}).get("made_by") == MADE_BY)
    except (OSError, SafetensorError):
        return False


def layer_order(path: Path) -> list[str]:
    """That of depth, which names of a module's own need not show."""
    with safe_open(path, "numpy") as file:
        metadata = file.metadata() or {}
        if (found := metadata.get("format_version", FORMAT_VERSION)) != FORMAT_VERSION:
            cause = f"format_version is {found}, and this burnprobe reads up to {FORMAT_VERSION}; upgrade it"
            raise InputError(f"{path}: {cause}")
        return list(json.loads(metadata["layers"]) if "layers" in metadata else file.offset_keys())
