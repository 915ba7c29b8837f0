"""One chosen probe."""

import json
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from burnprobe import _engine
from burnprobe._arrays import as_floats
from burnprobe._errors import FolderError, InputError
from burnprobe._feedback import warn
from burnprobe._folders import read_files, temporary_copy
from burnprobe._inputs import lent_alone
from burnprobe._results_folder import ResultsFolder
from burnprobe._tables import read_table, typed_classes


@dataclass(frozen=True)
class Readout:
    """`Readout` in `crates/study` says what each holds."""

    outputs: list[str]
    has_classes: bool
    weight: NDArray[np.float64]
    basis: NDArray[np.float64]
    mean: NDArray[np.float64]


class ProbeResult:
    """What `linear_probe` and `Results.probe` give. A figure that is undefined is NaN."""

    def __init__(self, results: ResultsFolder, summary: "pd.Series[Any]") -> None:
        self.results: Any = results
        """The `Results` that it is from."""
        self.summary = summary
        """Its row of the summary, with every metric and interval."""
        self._fingerprint = results.manifest["fingerprint"]

    @cached_property
    def layer(self) -> str:
        """That of its weights. Where folds choose different layers, the summary pools them and this is the first's."""
        fits = read_table(self._folder / "probes.csv")
        return str(fits["layer"][fits["id"] == self.summary["id"]].iloc[0])

    @property
    def accuracy(self) -> float:
        """On test rows, at the setting that validation chose. For values, see `summary["r2"]`."""
        return float(self.summary["accuracy"])

    @property
    def selectivity(self) -> float:
        """The test score less that on the controls."""
        return float(self.summary["selectivity"])

    @property
    def direction(self) -> NDArray[np.float64]:
        """W, for raw activations: a row for each class or column, or for two classes one that points to the second."""
        return self._readout.weight.copy()

    def decompose(self, activations: Any) -> tuple[NDArray[np.float64], NDArray[np.float64]]:
        """The part of each [..., width] activation that the probe reads, and the rest. They are orthogonal."""
        whole, basis = as_floats("activations", activations), self._readout.basis
        if whole.shape[-1] != basis.shape[1]:
            raise InputError(f"activations have shape {whole.shape}, but {self.layer} is {basis.shape[1]} wide")
        concept = whole @ basis.T @ basis
        return concept, whole - concept

    def predict(self, activations: Any, *, backend: str = "cpu") -> pd.DataFrame:
        """A row of predictions for each row of an array of its layer, or of a `LatentSpace` or a file that has that.

        `predicted` has integers, flags or floats if the labels did.
        """
        if hasattr(activations, "shape"):
            activations = {self.layer: activations}
        found = _engine.predict(self._folder, self.summary["id"], *lent_alone(activations), str(backend))
        names, values, codes, notices = found
        warn(notices)
        columns = [f"{'predicted' if codes is None else 'p'}/{name}" for name in names]
        scores = np.frombuffer(values).reshape(-1, len(names))
        predictions = pd.DataFrame(np.where(np.isfinite(scores), scores, np.nan), columns=columns).rename_axis("row")
        if codes is not None:
            # The code -1 is a row without a prediction.
            classes = pd.Series(np.array([*names, None], object)[np.frombuffer(codes, np.int64)])
            is_text = self.results.manifest["tasks"][self.summary["task"]].get("typed_text")
            predictions.insert(0, "predicted", classes if is_text else typed_classes(classes, names))
        return predictions

    @property
    def _folder(self) -> Path:
        # Another study's probes may have the same ids.
        if self.results.manifest["fingerprint"] != self._fingerprint:
            raise FolderError(f"{self.results.folder}: another study has replaced the one that this probe is from")
        return Path(self.results.folder)

    @cached_property
    def _readout(self) -> Readout:
        outputs, has_classes, arrays = _engine.readout(self._folder, self.summary["id"])
        weight, basis, mean = (np.frombuffer(values).copy() for values in arrays)
        return Readout(outputs, has_classes, weight.reshape(-1, len(mean)), basis.reshape(-1, len(mean)), mean)

    def __getstate__(self) -> dict[str, Any]:
        """With the files of its results, since their folder may be gone or hold another study when it is loaded."""
        folder, is_temporary = self._folder, self.results._keep is not None
        state = {"summary": self.summary, "_fingerprint": self._fingerprint, "files": self.results._contents()}
        return state | {"folder": None if is_temporary else folder, "results_type": type(self.results)}

    def __setstate__(self, state: dict[str, Any]) -> None:
        self.summary, self._fingerprint = state["summary"], state["_fingerprint"]
        if "files" not in state:
            self.results = state["results"]
        elif state["folder"] is not None and _has_files(state["folder"], state["files"]):
            self.results = state["results_type"](state["folder"], None)
        else:
            self.results = state["results_type"](*temporary_copy(state["files"]))

    def __repr__(self) -> str:
        task, score = self.summary["task"], "r2" if self.summary["target"] == "values" else "accuracy"
        figures = f"{score} {self.summary[score]:.3f}, selectivity {self.selectivity:.3f}"
        return f"<burnprobe.ProbeResult of {task!r} in {self.summary['layer']}: {figures}>"


def _has_files(folder: Path, files: dict[str, bytes]) -> bool:
    """Whether `folder` still has the probes that are in `files`."""
    names = ["probes.csv", "weights.safetensors"]
    try:
        found = read_files(folder, [*names, "run.json"])
        fingerprints = {json.loads(own["run.json"])["fingerprint"] for own in (found, files)}
    except (FolderError, KeyError, ValueError):
        return False
    return len(fingerprints) == 1 and all(found.get(name) == files.get(name) for name in names)
