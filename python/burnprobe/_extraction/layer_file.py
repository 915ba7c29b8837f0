"""Writes a safetensors file of [rows, width] layers, a few rows at a time and in any order.

The safetensors library writes only tensors that are whole in memory.
"""

import json
import shutil
from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path
from tempfile import TemporaryFile
from typing import Any, BinaryIO

import numpy as np
from numpy.typing import NDArray
from safetensors import SafetensorError, safe_open

from burnprobe._errors import InputError

MADE_BY = "burnprobe extract"
FORMAT_VERSION = "2"
KNOWN_FORMATS = ("1", FORMAT_VERSION)
# NumPy has no bf16, so its bits travel as integers.
BFLOAT16 = np.dtype("int16")
TYPE_NAMES = {BFLOAT16: "BF16", np.dtype("float16"): "F16", np.dtype("float32"): "F32", np.dtype("float64"): "F64"}
# The most that a tensor takes in the header, beside its layer's name.
ENTRY_BYTES = 136
# The room in the header for what is known only once all rows are written.
AMENDMENT_BYTES = 2048


@dataclass(frozen=True)
class Layer:
    width: int
    dtype: np.dtype[Any] | None
    """A sparse layer has none."""

    @property
    def value_bytes(self) -> int:
        return 0 if self.dtype is None else self.dtype.itemsize

    @property
    def row_bytes(self) -> int:
        return self.width * self.value_bytes

    def __str__(self) -> str:
        return f"{self.width} × {'sparse' if self.dtype is None else TYPE_NAMES[self.dtype].lower()}"


class LayerFile:
    """Sparse layers wait in nameless files in `scratch`, since their sizes are known only at `finish`."""

    def __init__(
        self,
        file: BinaryIO,
        layers: Mapping[str, Layer],
        rows: int,
        metadata: Mapping[str, str],
        scratch: Path | None = None,
    ) -> None:
        self.layers = layers
        self._file, self._rows = file, rows
        self._header: dict[str, Any] = {
            "__metadata__": {"made_by": MADE_BY, "format_version": FORMAT_VERSION, **metadata}
        }
        self._end = 0
        # The widest type first, so that every dense tensor is aligned.
        stored = dict(sorted(layers.items(), key=lambda named: -named[1].value_bytes))
        # Each has a file of rows, one of features and one of values.
        self._spools = {
            name: [TemporaryFile(dir=scratch) for _ in range(3)]  # noqa: SIM115
            for name, layer in layers.items()
            if layer.dtype is None
        }
        if list(stored) != list(layers) or self._spools:
            self._header["__metadata__"]["layers"] = json.dumps(list(layers))
        for name, layer in stored.items():
            if layer.dtype is not None:
                self._list(name, TYPE_NAMES[layer.dtype], [rows, layer.width], rows * layer.row_bytes)
        room = AMENDMENT_BYTES + sum(3 * (len(json.dumps(name)) + ENTRY_BYTES) for name in self._spools)
        self._start = 8 + -(-(len(json.dumps(self._header)) + room) // 8) * 8
        self._write_header()

    def write(self, name: str, first_row: int, values: NDArray[Any]) -> None:
        layer = self.layers[name]
        self._file.seek(self._start + self._header[name]["data_offsets"][0] + first_row * layer.row_bytes)
        self._file.write(values.astype(np.dtype(layer.dtype).newbyteorder("<"), copy=False).tobytes())

    def add_entries(self, name: str, rows: NDArray[Any], features: NDArray[Any], values: NDArray[Any]) -> None:
        for spool, part, dtype in zip(self._spools[name], (rows, features, values), ("<i4", "<i4", "<f4"), strict=True):
            spool.write(part.astype(dtype).tobytes())

    def finish(self) -> None:
        """Appends each sparse layer, as `NAME.indices`, `NAME.values` and `NAME.shape`."""
        self._file.seek(self._start + self._end)
        for name, spools in self._spools.items():
            count = spools[0].tell() // 4
            self._list(f"{name}.indices", "I32", [2, count], 8 * count)
            self._list(f"{name}.values", "F32", [count], 4 * count)
            self._list(f"{name}.shape", "I32", [2], 8)
            for spool in spools:
                with spool:
                    spool.seek(0)
                    shutil.copyfileobj(spool, self._file)
            self._file.write(np.array([self._rows, self.layers[name].width], "<i4").tobytes())
        self._write_header()

    def _list(self, name: str, dtype: str, shape: list[int], size: int) -> None:
        self._header[name] = {"dtype": dtype, "shape": shape, "data_offsets": [self._end, self._end + size]}
        self._end += size

    def _write_header(self) -> None:
        self._file.seek(0)
        length = self._start - 8
        self._file.write(length.to_bytes(8, "little") + json.dumps(self._header).encode().ljust(length))


def amend(path: Path, metadata: Mapping[str, str]) -> None:
    """Adds to the metadata of a finished file, in the room that its header keeps free."""
    with path.open("r+b") as file:
        length = int.from_bytes(file.read(8), "little")
        header = json.loads(file.read(length))
        header["__metadata__"] |= metadata
        amended = json.dumps(header).encode()
        if len(amended) > length:
            raise InputError("the input has too many columns whose names start with 'extracted_'; rename them")
        file.seek(8)
        file.write(amended.ljust(length))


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
        if (found := metadata.get("format_version", FORMAT_VERSION)) not in KNOWN_FORMATS:
            cause = f"format_version is {found}, and this burnprobe reads up to {FORMAT_VERSION}; upgrade it"
            raise InputError(f"{path}: {cause}")
        return list(json.loads(metadata["layers"]) if "layers" in metadata else file.offset_keys())
