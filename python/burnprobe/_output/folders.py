"""A folder to write to, whether or not the user names one."""

import os
import shutil
import tempfile
import weakref
from pathlib import Path

from burnprobe._errors import FolderError, WriteError
from burnprobe._options import StrPath, path_of


class _Lease:
    """A claim on a temporary folder, which is removed once nothing refers to it, or at exit."""


def folder_for(out: StrPath | None) -> tuple[Path, object]:
    """Gives `out`, or else a temporary folder with what keeps that from being removed."""
    if out is not None:
        return path_of("out", out), None
    try:
        folder, lease = tempfile.mkdtemp(prefix="burnprobe-"), _Lease()
    except OSError as error:
        raise WriteError(f"cannot make a temporary folder ({error}); set TMPDIR, or name `out`") from error
    weakref.finalize(lease, _remove, folder, os.getpid())
    return Path(folder), lease


def _remove(folder: str, owner: int) -> None:
    # A forked child has a copy of the lease, but its parent still needs the folder.
    if os.getpid() == owner:
        shutil.rmtree(folder, ignore_errors=True)


def read_files(folder: Path, names: list[str]) -> dict[str, bytes]:
    """The content of each named file that the folder has."""
    try:
        return {name: (folder / name).read_bytes() for name in names if (folder / name).is_file()}
    except OSError as error:
        raise FolderError(f"{folder}: cannot be read: {error}") from error


def temporary_copy(files: dict[str, bytes]) -> tuple[Path, object]:
    """A temporary folder with what `read_files` gave."""
    folder, lease = folder_for(None)
    try:
        for name, content in files.items():
            (folder / Path(name).name).write_bytes(content)
    except OSError as error:
        raise WriteError(f"cannot write {folder}: {error}") from error
    return folder, lease
