"""Opening results. Pickles of earlier releases look for `Results` in this module."""

from burnprobe._options import StrPath, path_of
from burnprobe._space import Results

__all__ = ["Results", "load"]


def load(folder: StrPath) -> Results:
    """Opens the folder of a run, or of `compare`."""
    return Results(path_of("folder", folder), None)
