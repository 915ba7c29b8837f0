"""Fitting probes on arrays, with no split, no folder and no file."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from pathlib import Path
from typing import TYPE_CHECKING, Any, Literal, NamedTuple, overload

import numpy as np
from numpy.typing import NDArray

from burnprobe import _engine
from burnprobe._data.arrays import as_floats, borrowed
from burnprobe._data.sparse import Entries, is_sparse
from burnprobe._errors import InputError, StudyError
from burnprobe._options import Options, Placement, whole

if TYPE_CHECKING:
    import pandas as pd

Floats = NDArray[np.float64]
DEFAULT_SIZES = {
    "linear": [],
    "mean-difference": [],
    "low-rank": [4],
    "mlp": [64],
    "bilinear": [32],
    "random-features": [1024],
    "sparse": [1, 2, 4, 8, 16, 32, 64, 128],
}


@dataclass(frozen=True)
class Settings:
    """As the engine reads them."""

    kind: str
    sizes: list[int]
    l2: list[float] | None
    standardize: bool
    tolerance: float | None
    max_iterations: int | None
    seed: int
    l1: list[float] | None = None
    ranking: str = "mean-difference"

    @classmethod
    def of(
        cls, kind: str, size: Any, l2: Any, standardize: bool, tolerance: Any, max_iterations: Any, seed: Any
    ) -> "Settings":
        if not isinstance(kind, str) or kind not in DEFAULT_SIZES:
            raise StudyError(f"kind: unknown value {kind!r}; the choices are {', '.join(DEFAULT_SIZES)}")
        sizes = DEFAULT_SIZES[kind] if size is None else [whole("size", each, 1) for each in np.atleast_1d(size)]
        return cls(
            kind=kind,
            sizes=sizes,
            l2=None if l2 is None else _numbers("l2", l2).ravel().tolist(),
            standardize=bool(standardize),
            tolerance=None if tolerance is None else float(_numbers("tolerance", tolerance).sum()),
            max_iterations=None if max_iterations is None else whole("max_iterations", max_iterations, 1, 10**6),
            seed=whole("seed", seed, 0),
        )


class Layer(NamedTuple):
    prefix: str
    weight: NDArray[np.float32]
    bias: NDArray[np.float32]


@dataclass(frozen=True)
class FittedProbe:
    """One probe, for raw features. It holds its own weights, so it can be pickled."""

    __module__ = "burnprobe"

    layer: int
    set: int
    l2: float | None
    objective: float | None
    iterations: int
    status: str
    classes: NDArray[Any] | None
    """In the order of its probabilities, or `None` for a regression."""
    _mean: Floats
    _layers: list[Layer]
    """For features less their mean, which keeps the digits that a large mean would take from a bias."""
    k: int | None = None
    l1: float | None = None
    _features: NDArray[np.uint32] | None = None
    """The feature of each input of a sparse probe's layer."""

    @property
    def features(self) -> NDArray[np.uint32]:
        """Those that a k-sparse or L1 probe reads: by their rank, or by the size of their standardised weight."""
        if self._features is None:
            raise AttributeError("only a sparse probe, or one with l1, chooses features")
        return self._features[self._layers[0].weight.any(0)]

    @property
    def nonzero(self) -> int:
        """How many of its first layer's weights are not 0."""
        return int(np.count_nonzero(self._layers[0].weight))

    @property
    def weight(self) -> Floats:
        """A linear probe's: a row for each class or column, or for two classes one that points to the second."""
        if len(self._layers) > 1:
            raise AttributeError("only a linear or a mean-difference probe has a single weight and bias")
        own = self._layers[0].weight
        weight = np.zeros((len(own), len(self._mean)))
        weight[:, slice(None) if self._features is None else self._features] = own
        return weight

    @property
    def bias(self) -> Floats:
        bias: Floats = self._layers[0].bias - self.weight @ self._mean
        return bias

    def decision_function(self, x: Any) -> Floats:
        """[rows, outputs] logits, or values in their own units. Two classes have one logit, that of the second."""
        x = Entries.of("x", x) if is_sparse(x) else _features(x)
        if len(x.shape) != 2 or x.shape[1] != len(self._mean):
            raise InputError(f"x: has the shape {x.shape}, and the probe takes [rows, {len(self._mean)}]")
        if not np.isfinite(x.values if isinstance(x, Entries) else x).all():
            raise InputError("x: has NaN or infinity, and every value must be finite")
        if x.shape[0] == 0:
            return np.zeros((0, len(self._layers[-1].bias)))
        if len(self._layers) == 1 and not isinstance(x, Entries):
            linear: Floats = (x - self._mean) @ self.weight.T + self._layers[0].bias
            return linear
        layers = list(self._layers)
        if self._features is not None:
            layers[0] = layers[0]._replace(weight=self.weight.astype(np.float32))
        outputs = _engine.probe_outputs(layers, self._mean, _lent(x))
        return np.frombuffer(outputs, np.float32).reshape(x.shape[0], -1).astype(np.float64)

    def predict_proba(self, x: Any) -> Floats:
        """[rows, classes] probabilities."""
        if self.classes is None:
            raise AttributeError("a regression has no probabilities; use predict")
        return probabilities(self.decision_function(x))

    def predict(self, x: Any) -> NDArray[Any]:
        """The likeliest class of each row, or its value."""
        outputs = self.decision_function(x)
        if self.classes is None:
            return outputs[:, 0] if outputs.shape[1] == 1 else outputs
        return self.classes[likeliest(outputs)]


def likeliest(logits: Floats) -> NDArray[np.intp]:
    return (logits[:, 0] > 0).astype(np.intp) if logits.shape[1] == 1 else logits.argmax(1)


def probabilities(logits: Floats) -> Floats:
    if logits.shape[1] == 1:
        logits = np.hstack([np.zeros_like(logits), logits])
    odds: Floats = np.exp(logits - logits.max(1, keepdims=True))
    odds /= odds.sum(1, keepdims=True)
    return odds


class Fits(Sequence[FittedProbe]):
    """What `fit` gives: by layer, then by label set, then by k, then by penalty from the strongest down."""

    __module__ = "burnprobe"

    def __init__(self, probes: list[FittedProbe]) -> None:
        self._probes = probes

    @cached_property
    def table(self) -> "pd.DataFrame":
        """A row for each fit."""
        import pandas as pd

        columns = ["layer", "set", "l2", "objective", "iterations", "status"]
        columns += ["k", "l1", "nonzero"] * any(probe._features is not None for probe in self._probes)
        return pd.DataFrame([[getattr(probe, name) for name in columns] for probe in self._probes], columns=columns)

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


def fit(
    x: Any,
    labels: Any,
    l2: float | Sequence[float] | None = None,
    kind: str = "linear",
    standardize: bool = True,
    sample_weight: Any = None,
    backend: str = "auto",
    *,
    target: Literal["classes", "values"] | None = None,
    size: int | Sequence[int] | None = None,
    k: int | Sequence[int] | None = None,
    ranking: Literal["mean-difference", "f-statistic", "l1"] = "mean-difference",
    l1: float | Sequence[float] | None = None,
    tolerance: float | None = None,
    max_iterations: int | None = None,
    seed: int = 0,
    kernels: str | None = None,
    threads: int | None = None,
) -> Fits:
    """Fit every label set on every layer at every penalty, all together.

    `x` is [rows, width] or [layers, rows, width], and `labels` is [rows] or [rows, sets]. Floats are values to regress
    on, and anything else is classes, unless `target` says otherwise. `size` is the kind's rank, hidden widths or number
    of random features. A probe of the kind "sparse" reads the first `k` features of a `ranking`, and a linear one may
    have `l1` penalties. `x` may be a sparse matrix.
    """
    if kind != "sparse" and (k is not None or ranking != "mean-difference"):
        raise StudyError('k and ranking: apply to the kind "sparse"')
    settings = Settings.of(kind, size if k is None else k, l2, standardize, tolerance, max_iterations, seed)
    settings = replace(settings, l1=None if l1 is None else _numbers("l1", l1).ravel().tolist(), ranking=str(ranking))
    x = Entries.of("x", x) if is_sparse(x) else _features(x)
    if len(x.shape) not in (2, 3):
        raise InputError(f"x: has the shape {x.shape}; expected [rows, width] or [layers, rows, width]")
    targets = [_target(column, target) for column in _label_columns(labels, x.shape[-2])]
    placement = Placement(backend=backend, kernels=kernels, threads=threads)
    return Fits(fit_targets([x] if len(x.shape) == 2 else list(x), targets, sample_weight, settings, placement))


def fit_targets(
    layers: list[Any],
    targets: list[Target],
    sample_weight: Any,
    settings: Settings,
    placement: Placement,
) -> list[FittedProbe]:
    """`layers` are `float32`, `float64` or sparse."""
    weights = None if sample_weight is None else _numbers("sample_weight", sample_weight)
    if weights is not None and weights.ndim != 1:
        raise InputError(f"sample_weight: has the shape {weights.shape}; expected one weight for each row")
    found, means = _engine.fit(
        [_lent(layer) for layer in layers],
        [np.require(own.labels, np.float64 if own.classes is None else np.uint32, ["C", "A"]) for own in targets],
        None if weights is None else np.require(weights, requirements=["C", "A"]),
        settings,
        Options.of(Path(), placement),
    )
    centres = [np.frombuffer(mean, np.float64) for mean in means]
    return [
        FittedProbe(
            layer,
            own,
            l2,
            objective,
            steps,
            status,
            targets[own].classes,
            centres[layer],
            layers_of(parts),
            *_sparsity(sparse),
        )
        for layer, own, l2, objective, steps, status, parts, sparse in found
    ]


def _lent(x: Any) -> Any:
    if is_sparse(x):
        return Entries.of("x", x)
    return x if isinstance(x, Entries) else np.require(x, requirements=["C", "A"])


def _sparsity(found: tuple[int | None, float | None, bytes] | None) -> tuple[Any, ...]:
    return () if found is None else (*found[:2], np.frombuffer(found[2], np.uint32))


def layers_of(parts: list[tuple[str, bytes, bytes]]) -> list[Layer]:
    arrays = (
        (prefix, np.frombuffer(weight, np.float32), np.frombuffer(bias, np.float32)) for prefix, weight, bias in parts
    )
    return [Layer(prefix, weight.reshape(len(bias), -1), bias) for prefix, weight, bias in arrays]


def _features(x: Any) -> NDArray[Any]:
    """Borrowed if it is `float32` or `float64` already."""
    type_name, values = borrowed("x", x)
    if type_name == "bf16":
        return (values.astype(np.int32) << 16).view(np.float32)
    return values if type_name in ("f32", "f64") else values.astype(np.float32 if type_name == "f16" else np.float64)


def _numbers(name: str, given: Any) -> Floats:
    return as_floats(name, given if hasattr(given, "shape") and given.shape else np.atleast_1d(given))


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


def _target(column: NDArray[Any], target: str | None) -> Target:
    import pandas as pd

    if target not in (None, "classes", "values"):
        raise StudyError(f'target: must be "classes" or "values", but is {target!r}')
    if (is_missing := pd.isna(column)).any():
        raise InputError(
            f"labels: row {is_missing.argmax()} is NaN or None; leave it out, or give it a weight of 0 and any label"
        )
    if target == "values" or (target is None and column.dtype.kind == "f"):
        return Target(_numbers("labels", column)[:, None], None)
    try:
        classes, codes = np.unique(column, return_inverse=True)
    except TypeError as error:
        raise InputError(f"labels: the classes cannot be put in order: {error}") from error
    return Target(codes, classes)
