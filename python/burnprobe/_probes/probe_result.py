"""One chosen probe of a study."""

import json
from functools import cached_property
from pathlib import Path
from typing import Any

import pandas as pd

from burnprobe import _engine
from burnprobe._editing.edit import Change
from burnprobe._editing.saved import with_seen
from burnprobe._errors import FolderError
from burnprobe._options import as_json
from burnprobe._output.folders import read_files, temporary_copy
from burnprobe._output.results_folder import ResultsFolder
from burnprobe._output.tables import read_table
from burnprobe._probes.probe import Probe
from burnprobe._probes.shared_files import without_texts


class ProbeResult(Probe):
    """What `linear_probe` and `Results.probe` give: a `Probe` that also knows the results that it is from."""

    __module__ = "burnprobe"

    def __init__(self, results: ResultsFolder, summary: "pd.Series[Any]") -> None:
        self.results: Any = results
        """The `Results` that it is from."""
        self.summary = summary
        self._fingerprint = results.manifest["fingerprint"]

    @cached_property
    def layer(self) -> str:
        """The layer that its weights read. Where folds choose different layers, this is the first fold's."""
        fits = read_table(self._folder / "probes.csv")
        return str(fits["layer"][fits["id"] == self.summary["id"]].iloc[0])

    @cached_property
    def _saved(self) -> _engine.SavedProbe:  # type: ignore[override]
        """It is read at first use, since a baseline has metrics but no weights."""
        choice = {key: self.summary[key] for key in ("task", "probe", "layer")}
        return _engine.SavedProbe.from_folder(self._folder, as_json(choice))

    @property
    def _folder(self) -> Path:
        # Another study's probes may have the same ids.
        manifest = self.results.manifest
        # A growth keeps each layer's probes, but may change which layers the folds choose.
        grown_from = [] if self.summary["layer"] == "per-fold" else manifest.get("grown_from", [])
        if self._fingerprint not in (manifest["fingerprint"], *grown_from):
            raise FolderError(f"{self.results.folder}: another study has replaced the one that this probe is from")
        return Path(self.results.folder)

    def _with_seen(self, change: Change) -> Change:
        return with_seen(change, ResultsFolder(self._folder, None))

    def __getstate__(self) -> dict[str, Any]:
        """The state has the files of its results, since their folder may be gone or replaced when it is loaded."""
        folder, is_temporary = self._folder, self.results._keep is not None
        files = without_texts(self.results._contents())
        state = {"summary": self.summary, "_fingerprint": self._fingerprint, "files": files}
        return state | {"folder": None if is_temporary else folder, "results_type": type(self.results)}

    def __setstate__(self, state: dict[str, Any]) -> None:
        self.summary, self._fingerprint = state["summary"], state["_fingerprint"]
        if state["folder"] is not None and _has_files(state["folder"], state["files"]):
            self.results = state["results_type"](state["folder"], None)
        else:
            self.results = state["results_type"](*temporary_copy(state["files"]))


def _has_files(folder: Path, files: dict[str, bytes]) -> bool:
    """Whether `folder` still has the probes that are in `files`."""
    names = ["probes.csv", "weights.safetensors"]
    try:
        found = read_files(folder, [*names, "run.json"])
        fingerprints = {json.loads(copy["run.json"])["fingerprint"] for copy in (found, files)}
    except (FolderError, KeyError, ValueError):
        return False
    return len(fingerprints) == 1 and all(found.get(name) == files.get(name) for name in names)
