"""The folder that extraction writes. Its files appear whole, and nobody else's are replaced."""

import os
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from tempfile import TemporaryDirectory

from burnprobe._errors import FolderError, WriteError
from burnprobe._extraction.layer_file import is_extracted

ACTIVATIONS, UNTRAINED, ROWS = FILES = ("activations.safetensors", "untrained.safetensors", "rows.jsonl")


def check_free(out: Path, overwrite: bool) -> None:
    if os.path.lexists(out) and not out.is_dir():
        raise FolderError(f"{out} is a file; expected a folder")
    present = [name for name in FILES if os.path.lexists(out / name)]
    for name in present:
        # A table has no metadata, so it is known by the activations beside it.
        if not is_extracted(out / (ACTIVATIONS if name == ROWS else name)):
            raise FolderError(f"{out / name} was not written by burnprobe extract; move it or choose another folder")
    if present and not overwrite:
        raise FolderError(f"{out} already holds an extraction; choose another folder, or replace it with `overwrite`")


@contextmanager
def staged(out: Path, overwrite: bool) -> Iterator[Path]:
    """A hidden folder to write in. Its files move to `out` if all goes well, and vanish if not."""
    made = [folder for folder in (out, *out.parents) if not folder.exists()]
    try:
        with writing(out):
            out.mkdir(parents=True, exist_ok=True)
            stage = TemporaryDirectory(prefix=".extracting-", dir=out)
        with stage:
            yield Path(stage.name)
            check_free(out, overwrite)
            with writing(out):
                _publish(Path(stage.name), out)
    except BaseException:
        for folder in made:
            with suppress(OSError):
                folder.rmdir()
        raise


@contextmanager
def writing(out: Path) -> Iterator[None]:
    try:
        yield
    except OSError as error:
        raise WriteError(f"cannot write in {out}: {error.strerror or error}") from error


def _publish(stage: Path, out: Path) -> None:
    written = [name for name in FILES if (stage / name).exists()]
    for name in written:
        with (stage / name).open("r+b") as file:
            os.fsync(file.fileno())
    # The table goes first and comes last, so files of two extractions never stand together.
    for name in (ROWS, UNTRAINED):
        (out / name).unlink(missing_ok=True)
    for name in written:
        (stage / name).replace(out / name)
