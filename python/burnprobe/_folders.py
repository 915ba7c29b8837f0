"""A folder to write to, whether or not the user names one."""

import shutil
import tempfile
import weakref
from pathlib import Path

from burnprobe._options import StrPath


class _Lease:
    """Its folder is removed once nothing refers to it, or at exit."""


def folder_for(out: StrPath | None) -> tuple[Path, object]:
    """`out`; or else a temporary folder, and what keeps that from being removed."""
    if out is not None:
        return Path(out).absolute(), None
    folder, lease = tempfile.mkdtemp(prefix="burnprobe-"), _Lease()
    weakref.finalize(lease, shutil.rmtree, folder, ignore_errors=True)
    return Path(folder), lease
