"""Reading a results folder."""

import html
import json
import os
import shutil
from pathlib import Path
from typing import TYPE_CHECKING, Any

import pandas as pd
from numpy.typing import NDArray
from safetensors import SafetensorError
from safetensors.numpy import load_file

from burnprobe import _engine
from burnprobe._errors import FolderError, WriteError
from burnprobe._feedback import warn
from burnprobe._options import StrPath, path_of
from burnprobe._output.folders import read_files, temporary_copy
from burnprobe._output.plots import Request, draw
from burnprobe._output.tables import read_table

if TYPE_CHECKING:
    from matplotlib.axes import Axes

# What a results folder can have beside the files that its manifest lists.
UNLISTED_FILES = ["run.json", "report.html", "audit.json", "interventions.csv", "similarity.csv"]
# These let a folder be run again and verified.
RECORD_FILES = ["run.b3", "study.toml", "labels-????????????.parquet"]


class ResultsFolder:
    """The tables, tensors and report of a folder. `Results` adds what applies its probes and erasers."""

    def __init__(self, folder: Path, _keep: object) -> None:
        self._folder, self._keep = folder, _keep
        if (folder / "run.json").exists() or not (folder / "similarity.csv").exists():
            _engine.check_results(folder)

    @property
    def folder(self) -> Path:
        return self._folder

    @property
    def summary(self) -> pd.DataFrame:
        """For each task, probe and layer: the hyperparameters that validation chose, scored on test rows."""
        return self.table("summary")

    @property
    def probes(self) -> pd.DataFrame:
        """Every fit of the grid."""
        return self.table("probes")

    @property
    def manifest(self) -> dict[str, Any]:
        """The content of `run.json`."""
        file = self._file("run", ".json")
        try:
            manifest: dict[str, Any] = json.loads(file.read_bytes())
        except (OSError, ValueError) as error:
            raise FolderError(f"{file}: {error}") from error
        return manifest

    @property
    def audit(self) -> pd.DataFrame:
        """The seven steps from decodable to used: a row for each, with its mark, figure and rule."""
        _, text = _engine.render(self._folder)
        audits = json.loads(text)["audits"] if text else []
        keys = ("task", "probe", "layer", "behaviour", "towards")
        return pd.DataFrame([{key: audit[key] for key in keys} | step for audit in audits for step in audit["steps"]])

    def table(self, name: str) -> pd.DataFrame:
        """Any CSV table of the folder, such as `"metrics"` or `"curves"`."""
        table = read_table(self._file(name, ".csv"))
        # pandas reads each column as a block, and warns whoever adds to over a hundred. A copy joins them.
        return table.copy() if name == "summary" else table

    def tensors(self, name: str) -> dict[str, NDArray[Any]]:
        """The tensors of `"weights"`, `"directions"` or `"erasers"`."""
        file = self._file(name, ".safetensors")
        try:
            return load_file(file)
        except (OSError, SafetensorError) as error:
            raise FolderError(f"{file}: {error}") from error

    def plot(
        self,
        metric: str | None = None,
        ax: "Axes | None" = None,
        *,
        kind: str | None = None,
        task: str | None = None,
        probe: str | None = None,
        layer: str | int | None = None,
        label: str | None = None,
        color: Any = None,
        depth: str | None = None,
    ) -> "Axes":
        """Draws a figure with matplotlib, on `ax` or on a new figure, and returns its axes.

        Args:
            metric: A column of the figure's table, such as "auroc". By default accuracy, or R² for a regression.
            kind: "depth", "tasks", "transfer", "curves", "shots", "capacity" or "similarity". By default the first
                that the results have, or "tasks" for more than twelve.
            task, probe: Draw only this one. By default each has a line.
            layer: The layer of "curves", "shots" and "capacity". By default, the selected one.
            label, color: The name and the colour of its lines, to tell them from those of other results on `ax`.
            depth: "relative" divides each layer's number by the study's highest, for models of different depths.
        """
        has_study = (self._folder / "run.json").exists()
        request = Request(
            self.table,
            self._layers if has_study else [],
            (self.manifest.get("baselines") or []) if has_study else [],
            metric=metric,
            task=task,
            probe=probe,
            layer=layer,
            label=label,
            color=color,
            depth=depth,
        )
        return draw(kind, request, ax)

    def report(self) -> Path:
        """Makes `report.html` and `audit.json` again, and gives the path of the first."""
        warn(_engine.warn_of_edits(self._folder))
        return _engine.write_report(self._folder)

    def save(self, folder: StrPath) -> None:
        """Copies the results to a new folder, which they then stand for."""
        target = path_of("folder", folder)
        if target.exists() and not (target.is_dir() and not any(target.iterdir())):
            raise FolderError(f"{target}: is not empty; choose another folder")
        try:
            shutil.copytree(self._folder, target, dirs_exist_ok=True)
        except OSError as error:
            raise WriteError(f"cannot write {target}: {error}") from error
        self._folder, self._keep = target, None

    @property
    def _layers(self) -> list[str]:
        """The study's layers, in order of depth."""
        return list(self.manifest["study"]["data"]["layers"])

    def _file(self, name: str, suffix: str) -> Path:
        file = self._folder / f"{str(name).removesuffix(suffix)}{suffix}"
        if not os.path.isfile(file):
            known = ", ".join(sorted(other.stem for other in self._folder.glob(f"*{suffix}"))) or "none"
            raise FolderError(f"{self._folder}: has no {file.name}; its {suffix} files are: {known}")
        return file

    def _contents(self) -> dict[str, bytes]:
        """Reads the folder's files, without the units, which only a run needs."""
        listed = self.manifest["files"] if (self._folder / "run.json").exists() else []
        return read_files(self._folder, listed + UNLISTED_FILES)

    def __getstate__(self) -> dict[str, Any]:
        # A temporary folder ends with its process, so its files go into the pickle.
        if self._keep is None:
            return vars(self)
        record = [file.name for pattern in RECORD_FILES for file in self._folder.glob(pattern)]
        return {"files": self._contents() | read_files(self._folder, record)}

    def __setstate__(self, state: dict[str, Any]) -> None:
        self._folder, self._keep = temporary_copy(state["files"]) if "files" in state else (state["_folder"], None)

    def __str__(self) -> str:
        """The table that the command prints."""
        if (self._folder / "summary.csv").exists():
            return _engine.results_table(self._folder)
        return str(self.table("similarity")) if (self._folder / "similarity.csv").exists() else repr(self)

    def __repr__(self) -> str:
        return f"<burnprobe.Results in {self._folder}>"

    def _repr_html_(self) -> str:
        page = html.escape(_engine.render(self._folder)[0])
        frame = 'sandbox="allow-scripts allow-downloads" style="width:100%;height:45rem;border:0"'
        return f'<iframe title="burnprobe report" {frame} srcdoc="{page}"></iframe>'
