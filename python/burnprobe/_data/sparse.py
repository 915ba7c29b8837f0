"""SciPy's and torch's sparse matrices, as the arrays that the engine reads them from."""

import sys
from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from burnprobe._data.arrays import Array, borrowed
from burnprobe._errors import InputError
from burnprobe._models.support import require


def is_sparse(given: Any) -> bool:
    scipy, torch = sys.modules.get("scipy.sparse"), sys.modules.get("torch")
    if torch is not None and isinstance(given, torch.Tensor):
        return bool(given.layout != torch.strided)
    return scipy is not None and bool(scipy.issparse(given))


def sparse_parts(name: str, given: Any) -> dict[str, Array]:
    """`NAME.indices`, `NAME.values` and `NAME.shape`, and `NAME.indptr` for compressed rows.

    Indices are passed on as they lie, since neither library checks them before it converts a matrix.
    """
    parts = _of_scipy(given) if hasattr(given, "tocoo") else _of_torch(name, given.detach().cpu())
    parts["shape"] = np.array(given.shape)
    return {f"{name}.{part}": borrowed(name, array) for part, array in parts.items()}


class Entries(NamedTuple):
    """A sparse matrix as the trainer takes it."""

    shape: tuple[int, int]
    rows: NDArray[np.int64]
    features: NDArray[np.int64]
    values: NDArray[np.float32]

    @classmethod
    def of(cls, name: str, given: Any) -> "Entries":
        if given.ndim != 2:
            raise InputError(f"{name}: has the shape {tuple(given.shape)}; a sparse one must be [rows, width]")
        parts = sparse_parts(name, given)
        indices, (type_name, values) = parts[f"{name}.indices"].values, parts[f"{name}.values"]
        if f"{name}.indptr" in parts:
            rows, features = np.repeat(np.arange(given.shape[0]), np.diff(parts[f"{name}.indptr"].values)), indices
        else:
            rows, features = indices
        values = (values.astype(np.int32) << 16).view(np.float32) if type_name == "bf16" else values
        rows, features = (np.require(index, np.int64, ["C", "A"]) for index in (rows, features))
        return cls(tuple(given.shape), rows, features, np.require(values, np.float32, ["C", "A"]))


def as_scipy(parts: Sequence[bytes], shape: Sequence[int]) -> Any:
    """Makes a SciPy matrix of what `_engine.read_sparse_layer` gives."""
    require("scipy", "scipy")
    from scipy import sparse

    starts, features, values = (np.frombuffer(*part) for part in zip(parts, ("i8", "i4", "f4"), strict=True))
    return sparse.csr_array((values, features, starts), shape=tuple(shape), copy=True)


def _of_scipy(matrix: Any) -> dict[str, Any]:
    if matrix.format == "csr":
        return {"indptr": matrix.indptr, "indices": matrix.indices, "values": matrix.data}
    if matrix.format == "csc":
        return _of_columns(matrix.indptr, matrix.indices, matrix.data)
    matrix = matrix.tocoo()
    coordinates = matrix.coords if hasattr(matrix, "coords") else (matrix.row, matrix.col)
    return {"indices": np.stack(coordinates), "values": matrix.data}


def _of_torch(name: str, tensor: Any) -> dict[str, Any]:
    layout = str(tensor.layout).removeprefix("torch.sparse_")
    if layout == "coo" and not tensor.dense_dim():
        return {"indices": tensor._indices(), "values": tensor._values()}
    if layout == "csr" and tensor.ndim == 2:
        return {"indptr": tensor.crow_indices(), "indices": tensor.col_indices(), "values": tensor.values()}
    if layout == "csc" and tensor.ndim == 2:
        return _of_columns(tensor.ccol_indices().numpy(), tensor.row_indices().numpy(), tensor.values())
    raise InputError(f"{name!r} is sparse in blocks or batches; convert it with .to_sparse_coo(), sparse on every axis")


def _of_columns(starts: Any, rows: Any, values: Any) -> dict[str, Any]:
    columns = np.repeat(np.arange(len(starts) - 1), np.diff(starts))
    return {"indices": np.stack([rows[: len(columns)], columns]), "values": values[: len(columns)]}
