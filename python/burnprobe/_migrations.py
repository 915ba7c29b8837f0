"""What lets the pickles of earlier releases open. They name each class by the private module that held it then."""

import json
import sys
from collections.abc import Iterator
from importlib import import_module
from types import ModuleType
from typing import Any, NamedTuple

# For each module that is gone, the classes that a pickle can name, and the module that stands in for each of them.
MOVED = {
    "_arrays": {"Array": "_data.arrays"},
    "_estimators": {"ProbeClassifier": "_migrations", "ProbeRegressor": "_migrations"},
    "_fitting": {"Fits": "_training.fit", "FittedProbe": "_migrations", "Layer": "_migrations"},
    "_inputs": {"Stored": "_migrations"},
    "_probe": {"Probe": "_probes.probe"},
    "_probe_result": {"ProbeResult": "_migrations"},
    "_results": {"Results": "_studies.space"},
    "_space": {"LatentSpace": "_studies.space", "Results": "_studies.space"},
    "_torch_probe": {"PairProducts": "_probes.torch_probe"},
    "_torch_tokens": {"TokenProbe": "_probes.torch_tokens"},
}


class Stored:
    """A `LatentSpace` once pickled its activations as this object, and now as a pair."""

    def __iter__(self) -> Iterator[Any]:
        return iter((vars(self)["source"], vars(self)["keys"]))


class ProbeResult:
    """Turns into a `burnprobe.ProbeResult`. The earliest pickles hold its results, and later ones their files."""

    def __setstate__(self, state: dict[str, Any]) -> None:
        package = import_module("burnprobe")
        self.__class__ = package.ProbeResult
        if "files" in state:
            self.__setstate__(state | {"results_type": package.Results})
        else:
            vars(self).update({key: state[key] for key in ("results", "summary", "_fingerprint")})


class Layer(NamedTuple):
    """One layer of a `FittedProbe`, which once held its weights as arrays."""

    prefix: str
    weight: Any
    bias: Any


class FittedProbe:
    """Turns into a `burnprobe.FittedProbe`, by way of a probe file of the same release."""

    def __setstate__(self, state: dict[str, Any]) -> None:
        import numpy as np

        layers, centre, features = state["_layers"], state["_mean"], state.get("_features")
        first = layers[0]
        linear = "sparse" if state.get("k") else "mean-difference" if state["l2"] is None else "linear"
        kinds = {"down.": "low-rank", "hidden0.": "mlp", "factors.": "bilinear", "projection.": "random-features"}
        kind = kinds.get(first.prefix, linear)
        tensors = {layer.prefix + part: getattr(layer, part) for layer in layers for part in ("weight", "bias")}
        tensors |= {"mean": centre.astype("f4"), "centre": centre, "output_at_centre": first.bias}
        if features is not None:
            tensors |= {"features": features, "weight": np.zeros((len(first.bias), len(centre)), "f4")}
            tensors["weight"][:, features] = first.weight

        outputs = len(layers[-1].bias)
        labels = import_module("burnprobe._training.fit").Target(np.zeros((0, outputs)), state["classes"])
        names = {"columns": ["labels"], "classes": labels.names[: max(outputs, 2)]}
        names = {"columns": labels.names, "classes": []} if labels.classes is None else names
        description = names | {"format_version": 1, "id": "in memory", "task": "labels", "layer": "layer"}
        description |= {"probe": kind, "kind": kind, "typed_text": labels.is_text}
        description |= {"reading": {}, "is_only_layer": True, "summary": {}}

        penalties = {key: state.get(key) for key in ("l2", "l1", "k")}
        record = penalties | {
            key: state[key] for key in ("layer", "set", "objective", "iterations", "status", "classes")
        }
        record |= {
            "seed": 0,
            "nonzero": np.count_nonzero(first.weight),
            "setting": json.dumps({"kind": kind} | penalties),
        }
        self.__class__ = import_module("burnprobe").FittedProbe
        self.__setstate__({"content": _probe_file(tensors, description), "record": record})


def _probe_file(tensors: dict[str, Any], description: dict[str, Any]) -> bytes:
    """The bytes of a safetensors file, which the package has no other need to write."""
    header: dict[str, Any] = {"__metadata__": {"burnprobe_probe": json.dumps(description)}}
    content = b""
    for name, array in tensors.items():
        span = [len(content), len(content) + array.nbytes]
        dtype = f"{array.dtype.kind.upper()}{8 * array.itemsize}"
        header[name] = {"dtype": dtype, "shape": array.shape, "data_offsets": span}
        content += array.tobytes()
    text = json.dumps(header).encode()
    return len(text).to_bytes(8, "little") + text + content


class _Estimator:
    """Turns into the estimator of its name. There were no `kernels`, and `ndarray` and `flex` ran those of `cpu`."""

    def __setstate__(self, state: dict[str, Any]) -> None:
        self.__class__ = getattr(import_module("burnprobe"), type(self).__name__)
        backend = "cpu" if state["backend"] in ("ndarray", "flex") else state["backend"]
        vars(self).update(state, backend=backend, kernels=None)


class ProbeClassifier(_Estimator): ...


class ProbeRegressor(_Estimator): ...


class _FormerModule(ModuleType):
    """It imports a class only when a pickle asks for it, because some of them need torch or scikit-learn."""

    def __getattr__(self, name: str) -> Any:
        homes = MOVED[self.__name__.removeprefix("burnprobe.")]
        if name not in homes:
            raise AttributeError(f"module {self.__name__!r} has no attribute {name!r}")
        return getattr(import_module(f"burnprobe.{homes[name]}"), name)


def register_former_modules() -> None:
    """Puts them where `pickle` looks, which it does after it has imported the package."""
    for name in MOVED:
        sys.modules[f"burnprobe.{name}"] = _FormerModule(f"burnprobe.{name}")
