"""The functions that do what the command's `run`, `merge` and `devices` do."""

import json
from collections.abc import Iterable, Mapping
from typing import Any, Unpack

import pandas as pd

from burnprobe import _engine
from burnprobe._feedback import warn
from burnprobe._options import Options, Placement, StrPath, path_of
from burnprobe._output.folders import folder_for
from burnprobe._studies.execution import run_study
from burnprobe._studies.space import Results
from burnprobe._studies.study import Study


def run(
    study: StrPath | Mapping[str, Any],
    out: StrPath | None = None,
    *,
    activations: Any = None,
    labels: Any = None,
    inputs: Mapping[str, Any] | None = None,
    client: Any = None,
    progress: bool = True,
    **placement: Unpack[Placement],
) -> Results:
    """Fits every probe that `out` lacks, and writes its tables and report. Ctrl-C keeps the units that are finished.

    Args:
        study: A study file, a results folder to repeat, or a dict of a study's keys. There, `activations` may be
            arrays or a `LatentSpace`, and `labels` a DataFrame.
        out: The results folder. By default a temporary one, which lasts as long as the results.
        activations, labels: Those of a results folder, if they have moved or were in memory.
        inputs: Its others, by keys such as `baseline.NAME.activations` and `transfer.NAME.labels`.
        client: A Dask client, whose workers then fit the units.
        progress: Whether to show a bar in a terminal or a notebook.
        placement: The command's `backend`, `kernels`, `device`, `threads`, `memory`, `shard`, `overwrite` and `refit`.
    """
    given = Study.of(study).given(activations, labels, inputs)
    return Results(*run_study(given, out, client=client, progress=progress, **placement))


def dry_run(
    study: StrPath | Mapping[str, Any],
    out: StrPath | None = None,
    *,
    activations: Any = None,
    labels: Any = None,
    inputs: Mapping[str, Any] | None = None,
    **placement: Unpack[Placement],
) -> dict[str, Any]:
    """Checks every input, and gives the `probes` and `units` left, the `device`, and rough `memory` and `seconds`."""
    folder, _keep = folder_for(out)
    given = Study.of(study).given(activations, labels, inputs)
    forecast: dict[str, Any] = json.loads(given.checked().forecast(Options.of(folder, placement)))
    warn(forecast.pop("warnings"))
    return forecast


def merge(folders: Iterable[StrPath], out: StrPath | None = None, *, overwrite: bool = False) -> Results:
    """Joins the shards of a study into the results that one run would have given."""
    folder, keep = folder_for(out)
    given = folders if isinstance(folders, Iterable) and not isinstance(folders, str) else [folders]
    warn(_engine.merge([path_of("folders", shard) for shard in given], folder, bool(overwrite)))
    return Results(folder, keep)


def devices() -> pd.DataFrame:
    """How each adapter of CUDA and wgpu will compute, by the number that `device` takes with its `backend`."""
    table = pd.DataFrame(json.loads(_engine.devices())).dropna(subset="device")
    table.insert(3, "is_gpu", ~table.pop("software"))
    return table.astype({"device": int}).set_index("device")
