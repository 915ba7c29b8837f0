"""Opening saved results and probes."""

from burnprobe import _engine
from burnprobe._options import StrPath, path_of
from burnprobe._probes.probe import Probe
from burnprobe._studies.space import Results


def load(folder: StrPath) -> Results:
    """Opens the folder of a run, or of `compare`."""
    return Results(path_of("folder", folder), None)


def load_probe(file: StrPath) -> Probe:
    """Reads what a probe's `save` wrote. Of a results folder, it gives the probe that `Results.probe` does."""
    path = path_of("file", file)
    return load(path).probe() if path.is_dir() else Probe(_engine.SavedProbe.from_file(path))
