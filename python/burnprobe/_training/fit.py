"""Fitting probes on arrays, with no split, no folder and no file."""

import json
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import cached_property
from itertools import accumulate
from pathlib import Path
from typing import Any, Literal, NamedTuple, overload

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from burnprobe import _engine
from burnprobe._data.arrays import Floats, as_features, as_floats
from burnprobe._data.columns import valid_text
from burnprobe._data.sparse import Entries, is_sparse
from burnprobe._data.tags import has_lists, indicators
from burnprobe._errors import InputError, StudyError
from burnprobe._feedback import progress_bar
from burnprobe._options import Options, Placement, as_json, whole
from burnprobe._probes.fitted_probe import FittedProbe


@dataclass(frozen=True)
class Settings:
    """What to fit, in the form that the engine reads. The engine checks the keys, as it does a study's."""

    probe: str
    standardize: bool
    seed: int
    offsets: list[int] | None = None
    folds: Sequence[tuple[list[int], list[int]]] = ()
    """The training and the held-out rows by which `l2_per_output` chooses, if not fifths of the rows."""

    @classmethod
    def of(cls, keys: dict[str, Any], size: Any, standardize: Any, seed: Any, offsets: Any = None) -> "Settings":
        """`size` stands for whichever of the `keys` sets the size of their kind."""
        keys = {key: value for key, value in keys.items() if value is not None}
        if size is not None:
            defaults = defaults_of(keys.get("kind"))
            key = next((key for key in ("rank", "hidden", "features", "k") if defaults.get(key) is not None), None)
            if key is None or key in keys:
                cause = f"does not apply to a {defaults['kind']} probe" if key is None else f"and {key} are one key"
                raise StudyError(f"size: {cause}")
            keys[key] = [size] if key == "hidden" else size
        if "temperature" in keys:
            listed = np.atleast_1d(np.asarray(keys["temperature"], object))
            keys["temperature"] = ["inf" if value == np.inf else value for value in listed]
        # JSON cannot spell these two, so the engine could not name their key.
        for key, value in keys.items():
            if not isinstance(value, str) and any(word in as_json(value) for word in ("NaN", "Infinity")):
                raise StudyError(f"{key}: must be finite, but is {value!r:.80}")
        if offsets is not None:
            offsets = [whole("offsets", offset, 0) for offset in np.atleast_1d(offsets).tolist()]
        return cls(as_json(keys), bool(standardize), whole("seed", seed, 0), offsets)


def defaults_of(kind: Any) -> dict[str, Any]:
    """Each key of a kind of probe at its default, which is `None` or absent for a key that it does not take."""
    return dict(json.loads(_engine.probe_defaults(as_json({"kind": kind}))))


class Fits(Sequence[FittedProbe]):
    """What `fit` gives: by layer, label set, size, penalty from the strongest down, and seed."""

    __module__ = "burnprobe"

    def __init__(self, probes: list[FittedProbe]) -> None:
        self._probes = probes

    @cached_property
    def table(self) -> pd.DataFrame:
        """A row for each fit, with a further column for each key that varies among them."""
        columns = ["layer", "set", "l2", "objective", "iterations", "status"]
        columns += ["k", "l1", "nonzero"] * any(probe.k or probe.l1 for probe in self._probes)
        columns += ["seed"] * any(probe.seed for probe in self._probes)
        table = pd.DataFrame([[getattr(probe, name) for name in columns] for probe in self._probes], columns=columns)
        settings = pd.DataFrame([probe.setting for probe in self._probes]).drop(columns=columns, errors="ignore")
        return table.join(settings.loc[:, settings.map(repr).nunique() > 1])

    @overload
    def __getitem__(self, index: int) -> FittedProbe: ...
    @overload
    def __getitem__(self, index: slice) -> "Fits": ...
    def __getitem__(self, index: int | slice) -> "FittedProbe | Fits":
        return Fits(self._probes[index]) if isinstance(index, slice) else self._probes[index]

    def __len__(self) -> int:
        return len(self._probes)

    def __repr__(self) -> str:
        return repr(self.table)


class Target(NamedTuple):
    """One label set: [rows] codes of its `classes`, or [rows, columns] values if it has none."""

    labels: NDArray[Any]
    classes: NDArray[Any] | None
    is_multilabel: bool = False
    """Then its `labels` are [rows, classes] of 0 and 1."""
    balance: bool = False
    """Whether the rows that have each of those classes weigh as much as the rows that lack it."""

    def lent(self) -> "Target":
        """The same labels in the type by which the engine tells the three kinds apart."""
        floats = np.float32 if self.labels.dtype == np.float32 else np.float64
        dtype = floats if self.classes is None else np.uint8 if self.is_multilabel else np.uint32
        return self._replace(labels=_lent(self.labels, dtype))

    @property
    def names(self) -> list[str]:
        """Its classes or columns, as a probe's file has them."""
        names = range(self.labels.shape[1]) if self.classes is None else self.classes.tolist()
        return [valid_text(name if isinstance(name, bytes) else str(name)) for name in names]

    @property
    def is_text(self) -> bool:
        return self.classes is not None and any(isinstance(name, str | bytes) for name in self.classes.tolist())


def fit(
    x: Any,
    labels: Any,
    l2: float | Sequence[float] | None = None,
    kind: str = "linear",
    standardize: bool = True,
    sample_weight: Any = None,
    backend: str = "auto",
    *,
    C: float | Sequence[float] | None = None,
    target: Literal["classes", "values", "multilabel"] | None = None,
    size: int | Sequence[int] | None = None,
    offsets: Any = None,
    seed: int = 0,
    kernels: str | None = None,
    threads: int | None = None,
    progress: bool = True,
    **keys: Any,
) -> Fits:
    """Fit every label set on every layer at every setting, all together.

    `x` is [rows, width], [layers, rows, width] or a sparse matrix, and `labels` is [rows] or [rows, sets]. Floats are
    values to regress on, and anything else is classes, unless `target` says otherwise. `keys` are any further keys of a
    study's probe, and `size` stands for the kind's `rank`, `features`, `k` or one network's `hidden` widths.

    `C` is scikit-learn's, in place of `l2`. Each fit's `l2` is then 1 / (C * the total weight of its rows).

    With `target="multilabel"`, `labels` is one set: [rows, labels] of 0 and 1, or a list of labels for each row.

    With `l2_per_output=True`, `labels` is one set of [rows, outputs] values. Each output chooses its `l2` by holding
    out each fifth of the rows in turn, and one probe is fitted to all rows.

    With `offsets`, which list 0 and then where each sequence ends, the rows are tokens and the labels are by sequence.
    A kind that reads every token also takes a list of [tokens, width] arrays.
    """
    if offsets is None and isinstance(x, list | tuple) and kind in _engine.TOKEN_KINDS:
        x, offsets = _end_to_end(x)
    settings = Settings.of(keys | {"kind": kind, "l2": l2, "C": C}, size, standardize, seed, offsets)
    x = Entries.of("x", x) if is_sparse(x) else as_features("x", x)
    if len(x.shape) not in (2, 3):
        raise InputError(f"x: has the shape {x.shape}; expected [rows, width] or [layers, rows, width]")
    rows = x.shape[-2] if settings.offsets is None else len(settings.offsets) - 1
    if keys.get("l2_per_output") and target in (None, "values"):
        targets = [_outputs_target(labels, rows)]
    elif target == "multilabel" or (target != "values" and _are_lists(labels)):
        targets = [multilabel_target(labels, rows)]
    else:
        targets = [_target(column, target) for column in _label_columns(labels, rows)]
    placement = Placement(backend=backend, kernels=kernels, threads=threads)
    layers = [x] if len(x.shape) == 2 else list(x)
    with progress_bar(progress) as bar:

        def show(done: int, total: int) -> None:
            bar.total = total or None
            bar.update(max(done - bar.n, 0))

        return Fits(fit_targets(layers, targets, sample_weight, settings, placement, show))


def fit_targets(
    layers: list[Any],
    targets: list[Target],
    sample_weight: Any,
    settings: Settings,
    placement: Placement,
    show: Callable[[int, int], None] = lambda done, total: None,
) -> list[FittedProbe]:
    """`layers` are `float32`, `float64` or sparse. `show` is told how much of the work is done, and all of it."""
    weights = None if sample_weight is None else _numbers("sample_weight", sample_weight)
    if weights is not None and weights.ndim != 1:
        raise InputError(f"sample_weight: has the shape {weights.shape}; expected one weight for each row")
    found = _engine.fit(
        [_lent(layer) for layer in layers],
        [target.lent() for target in targets],
        None if weights is None else _lent(weights),
        settings,
        Options.of(Path(), placement),
        show,
    )
    return [FittedProbe(saved, record | {"classes": targets[record["set"]].classes}) for saved, record in found]


def outputs_of(probes: list[FittedProbe], x: Any) -> list[Floats]:
    """Each probe's `decision_function`. Those of one fit share a product, or a search for neighbours."""
    found = _engine.outputs([probe._saved for probe in probes], _lent(x))
    return [np.frombuffer(outputs, np.float32).reshape(x.shape[0], -1).astype(np.float64) for outputs in found]


def _lent(array: Any, dtype: Any = None) -> Any:
    if is_sparse(array):
        return Entries.of("x", array)
    return array if isinstance(array, Entries) else np.require(array, dtype, ["C", "A"])


def _end_to_end(sequences: Sequence[Any]) -> tuple[NDArray[Any], list[int]]:
    """The tokens of all `sequences`, and their offsets."""
    arrays = [as_features(f"sequence {row}", sequence) for row, sequence in enumerate(sequences)]
    if len({array.shape[1:] for array in arrays}) != 1 or arrays[0].ndim != 2:
        raise InputError("x: a list of sequences must have [tokens, width] arrays of one width")
    return np.concatenate(arrays), [0, *accumulate(map(len, arrays))]


def _numbers(name: str, given: Any) -> Floats:
    return as_floats(name, given if hasattr(given, "shape") and given.shape else np.atleast_1d(given))


def _outputs_target(labels: Any, rows: int) -> Target:
    values = as_features("labels", labels)
    if values.ndim > 2 or len(values) != rows:
        raise InputError(f"labels: have the shape {values.shape}; expected [{rows}, outputs]")
    values = values.reshape(rows, -1)
    if (is_missing := np.isnan(values).any(1)).any():
        raise InputError(
            f"labels: row {is_missing.argmax()} has a NaN; leave it out, or give it a weight of 0 and any values"
        )
    return Target(values, None)


def _label_columns(labels: Any, rows: int) -> list[NDArray[Any]]:
    if hasattr(labels, "columns"):
        columns = [np.asarray(column) for _, column in labels.items()]
    else:
        try:
            table = np.asarray(labels.detach().cpu() if hasattr(labels, "detach") else labels)
        except (TypeError, ValueError) as error:
            raise InputError(f"labels: cannot be read as an array: {error}") from error
        if table.ndim not in (1, 2):
            raise InputError(f"labels: have the shape {table.shape}; expected [rows] or [rows, sets]")
        columns = [table] if table.ndim == 1 else list(table.T)
    if columns and len(columns[0]) != rows:
        raise InputError(f"labels: there are {len(columns[0])} for {rows} rows of x")
    return columns


def _are_lists(labels: Any) -> bool:
    """Whether each row has a list of labels. A nested list whose rows have one length is a matrix of label sets."""
    if not has_lists(labels):
        return False
    is_nested = isinstance(labels, list | tuple) and all(isinstance(row, list | np.ndarray) for row in labels)
    return not is_nested or len(set(map(len, labels))) > 1


def multilabel_target(labels: Any, rows: int) -> Target:
    flags, names = indicators(labels)
    if len(flags) != rows:
        raise InputError(f"labels: there are {len(flags)} for {rows} rows of x")
    if (is_missing := np.isnan(flags).any(axis=1)).any():
        raise _missing(int(is_missing.argmax()))
    return Target(flags, names, is_multilabel=True)


def _missing(row: int) -> InputError:
    return InputError(f"labels: row {row} is NaN or None; leave it out, or give it a weight of 0 and any label")


def _target(column: NDArray[Any], target: str | None) -> Target:
    if target not in (None, "classes", "values"):
        raise StudyError(f'target: must be "classes", "values" or "multilabel", but is {target!r}')
    if (is_missing := pd.isna(column)).any():
        raise _missing(int(is_missing.argmax()))
    if target == "values" or (target is None and column.dtype.kind == "f"):
        return Target(_numbers("labels", column)[:, None], None)
    try:
        classes, codes = np.unique(column, return_inverse=True)
    except TypeError as error:
        raise InputError(f"labels: the classes cannot be put in order: {error}") from error
    return Target(codes, classes)
