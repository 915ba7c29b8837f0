"""Running a study here or on a cluster, which `run` and `LatentSpace.sweep` share."""

import sys
from collections.abc import Mapping
from pathlib import Path
from typing import Any, Unpack

from burnprobe._errors import StudyError
from burnprobe._feedback import progress_bar, showing_on, warn
from burnprobe._options import Options, Placement, StrPath
from burnprobe._output.folders import folder_for
from burnprobe._studies.study import Study


def run_study(
    study: StrPath | Mapping[str, Any] | Study,
    out: StrPath | None = None,
    *,
    client: Any = None,
    progress: bool = True,
    **placement: Unpack[Placement],
) -> tuple[Path, object]:
    """Does the work of `run`, and gives the results folder and whatever keeps a temporary one alive."""
    folder, keep = folder_for(out)
    composed, options = Study.of(study), Options.of(folder, placement)
    if options.shard is not None and out is None:
        raise StudyError("shard: needs `out`, a folder for `merge` to read")
    if client is not None and not _is_dask_client(client):
        raise StudyError(f"client is a {type(client).__name__}; expected a Dask Client, such as Client(cluster)")
    with progress_bar(progress) as bar:
        show = showing_on(bar)
        if client is None:
            warnings = composed.checked().run(options, show)
        else:
            from burnprobe._studies.cluster import run_on

            warnings = run_on(client, composed, options, show)
    warn(warnings)
    return folder, keep


def _is_dask_client(client: object) -> bool:
    # Whoever has one has imported Dask, which is not always installed.
    return isinstance(client, getattr(sys.modules.get("distributed"), "Client", ()))
