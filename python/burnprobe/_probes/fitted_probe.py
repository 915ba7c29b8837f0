"""A probe that `fit` or an estimator has made."""

import json
from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from burnprobe import _engine
from burnprobe._data.arrays import Floats, as_features
from burnprobe._data.sparse import is_sparse
from burnprobe._errors import InputError
from burnprobe._probes.layer import Layer
from burnprobe._probes.probe import Probe, Scores


class FittedProbe(Probe):
    """A `Probe` that also knows how it was fitted. Its `layer` is a number, and its `predict` gives an array."""

    __module__ = "burnprobe"

    # The two defaults hide the properties of a `Probe` that have these names.
    layer: int = 0  # type: ignore[assignment]
    classes: NDArray[Any] | None = None
    set: int
    l2: float | None
    l1: float | None
    k: int | None
    seed: int
    objective: float | None
    iterations: int
    status: str
    nonzero: int
    """How many of its first layer's weights are not 0."""
    _record: dict[str, Any]

    def __init__(self, saved: _engine.SavedProbe, record: dict[str, Any]) -> None:
        super().__init__(saved)
        vars(self).update(record, _record=record)

    @property
    def setting(self) -> dict[str, Any]:
        """The one value of each key that it was fitted at. `fit` takes these."""
        keys = json.loads(self._record["setting"])
        return {key: value for key, value in keys.items() if value is not None and key not in ("search", "choose_seed")}

    @property
    def penalties(self) -> Floats:
        """The `l2` that each output chose, with `l2_per_output`."""
        if not self._record.get("output_l2"):
            raise AttributeError("only a probe with l2_per_output has a penalty for each output")
        return np.array(self._record["output_l2"])

    @property
    def features(self) -> NDArray[np.uint32]:
        """The features that a k-sparse or L1 probe reads, by their rank or by the size of their standardised weight."""
        if (chosen := self._saved.features()) is None:
            raise AttributeError("only a sparse probe, or one with l1, chooses features")
        features = np.frombuffer(chosen, np.uint32)
        return features[self._layers[0].weight[:, features].any(0)]

    @property
    def weight(self) -> Floats:
        """A linear probe's `direction`."""
        return self._only_layer().weight.astype(np.float64)

    @property
    def bias(self) -> Floats:
        """What is added to `x @ weight.T`."""
        return self._only_layer().bias.copy()

    def predict(self, activations: Any, **options: Any) -> NDArray[Any]:  # type: ignore[override]
        """The likeliest class of each row, its value, or for a multilabel probe [rows, labels] of 0 and 1."""
        outputs = self.decision_function(activations, **options)
        if self.classes is None:
            return outputs[:, 0] if outputs.shape[1] == 1 else outputs
        return (outputs > 0).astype(int) if self._is_multilabel else self.classes[likeliest(outputs)]

    def score(self, activations: Any, labels: Any, **options: Any) -> float:
        """The accuracy on new rows, the mean of the columns' R², or the macro AUPRC. Missing labels are left out."""
        if self.classes is None or self._is_multilabel:
            return super().score(activations, labels, **options)
        # `fit` takes any value for a class, even an empty text, which a study's table takes for a missing label.
        predicted = pd.Series(self.predict(activations, **options))
        given = pd.Series(np.asarray(labels, object if isinstance(labels, list | tuple) else None))
        if len(given) != len(predicted):
            raise InputError(f"there are {len(given)} labels for {len(predicted)} rows of activations")
        if not given.isin(self.classes).any():
            raise InputError(f"none of the labels is a class of this probe, which has {', '.join(self._outputs)}")
        return float((predicted == given)[given.notna()].mean())

    def _only_layer(self) -> Layer:
        if len(self._layers) > 1:
            raise AttributeError("only a linear or a mean-difference probe has a single weight and bias")
        return self._layers[0]

    def _scores(
        self, activations: Any, mask: Any, backend: str, kernels: str | None, *, check: bool, pairs: Any
    ) -> Scores:
        """An array of rows is taken as `fit` takes it, so it may hold integers or have no row."""
        is_array = hasattr(activations, "__array__") or isinstance(activations, list | tuple) or is_sparse(activations)
        has_rows = is_array and not self._description["reading"].get("offsets")
        if has_rows:
            activations = activations if is_sparse(activations) else as_features("x", activations)
            shape, width = tuple(activations.shape), self._saved.width()
            if shape[1:] != (width,):
                raise InputError(f"x: has the shape {shape}, and the probe takes [rows, {width}]")
            if shape[0] == 0:
                return Scores(np.zeros((0, len(self._layers[-1].bias))), np.zeros((0, len(self._outputs))), None)
        scores = super()._scores(activations, mask, backend, kernels, check=check, pairs=pairs)
        if has_rows and not is_sparse(activations) and self.classes is None and len(self._layers) == 1:
            # The engine's outputs are f32, which would round away a small spread about a large mean.
            values = activations @ self.weight.T + self.bias
            return Scores(values, values, None)
        return scores

    def __getstate__(self) -> dict[str, Any]:
        return super().__getstate__() | {"record": self._record}

    def __setstate__(self, state: dict[str, Any]) -> None:
        super().__setstate__(state)
        vars(self).update(state["record"], _record=state["record"])

    def __repr__(self) -> str:
        about = f"{self.status}: {self.setting}{self._holdings}"
        return f"<burnprobe.FittedProbe of set {self.set} in layer {self.layer}, {about}>"


def likeliest(logits: Floats) -> NDArray[np.intp]:
    return (logits[:, 0] > 0).astype(np.intp) if logits.shape[1] == 1 else logits.argmax(1)
