"""What lets the pickles of earlier releases open. They name each class by the private module that held it then."""

import sys
from collections.abc import Iterator
from importlib import import_module
from types import ModuleType
from typing import Any

# For each module that is gone, the classes that a pickle can name, and the module that stands in for each of them.
MOVED = {
    "_arrays": {"Array": "_data.arrays"},
    "_estimators": {"ProbeClassifier": "_migrations", "ProbeRegressor": "_migrations"},
    "_fitting": {"Fits": "_training.fit", "FittedProbe": "_training.fit", "Layer": "_training.fit"},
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
