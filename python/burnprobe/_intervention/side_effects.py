"""What an edit does to the rows of its layer: whether they stay natural, and what becomes of other properties."""

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from burnprobe import _engine
from burnprobe._data import columns
from burnprobe._data.arrays import Floats
from burnprobe._errors import InputError
from burnprobe._probes.fitted_probe import likeliest
from burnprobe._training.fit import fit

FOLDS = 5
KEPT_PENALTY = 0.1
# As in a study's `keep`, a column of more different numbers than this holds values, and any other holds classes.
FEW_VALUES = 20


class SideEffects:
    """Each of the `natural` rows is judged by what was fitted on the other folds, without any edit."""

    def __init__(self, layer: str, natural: Floats, groups: Sequence[str] | None, kept: Mapping[str, Any]) -> None:
        codes = np.arange(len(natural)) if len(set(groups or ())) < 2 else pd.factorize(pd.Series(groups))[0]
        folds = codes % FOLDS
        self._manifold = _engine.Manifold(layer, _lent(natural), folds.tolist())
        self._kept = [Kept(column, cells, natural, folds) for column, cells in kept.items()]

    @property
    def kept(self) -> list[dict[str, Any]]:
        return [{"column": kept.column, "has_classes": kept.has_classes} for kept in self._kept]

    def of(self, edited: Floats) -> dict[str, Any]:
        """As `Outcome` in `crates/analysis` has them."""
        return {
            "off_manifold": [float(flag) for flag in self._manifold.is_beyond(_lent(edited))],
            "kept": [kept.credit(edited).tolist() for kept in self._kept],
        }


class Kept:
    """A property that should survive, with a linear probe of it for each fold."""

    def __init__(self, column: str, cells: Any, natural: Floats, folds: NDArray[np.intp]) -> None:
        names = pd.Series(columns.texts(f"keep: {column!r}", cells))
        if (names == "").any():
            raise InputError(
                f"keep: {column!r} has no value for {(names == '').sum()} of the texts, and each needs one"
            )
        numbers = pd.to_numeric(names, errors="coerce").to_numpy(np.float64)
        self.column = column
        self.has_classes = not (np.isfinite(numbers).all() and len(set(numbers)) > FEW_VALUES)
        self._labels = pd.factorize(names)[0] if self.has_classes else numbers
        self._folds = [folds == fold for fold in range(folds.max() + 1)]
        if any(len(set(self._labels[~is_held_out])) < 2 for is_held_out in self._folds):
            raise InputError(
                f"keep: {column!r} varies in too few of the texts or their groups for a probe to be fitted"
            )
        self._probes = [
            fit(natural[~is_held_out], self._labels[~is_held_out], l2=KEPT_PENALTY, backend="cpu")[0]
            for is_held_out in self._folds
        ]

    def credit(self, rows: Floats) -> Floats:
        """Each row's term of the accuracy, or of R²."""
        predicted = np.zeros(len(rows))
        for is_held_out, probe in zip(self._folds, self._probes, strict=True):
            outputs = rows[is_held_out] @ probe.weight.T + probe.bias
            predicted[is_held_out] = outputs[:, 0] if probe.classes is None else probe.classes[likeliest(outputs)]
        if self.has_classes:
            return np.where(predicted == self._labels, 1.0, 0.0)
        credit: Floats = 1 - (predicted - self._labels) ** 2 / self._labels.var()
        return credit


def _lent(rows: Floats) -> NDArray[np.float32]:
    return np.ascontiguousarray(rows, np.float32)
