"""Reads a folder of images, with a folder inside it for each class."""

from pathlib import Path

from burnprobe._errors import InputError
from burnprobe._extraction.tables import Columns
from burnprobe._feedback import warn
from burnprobe._models.support import listed

SUFFIXES = (".avif", ".bmp", ".gif", ".jpeg", ".jpg", ".pgm", ".png", ".ppm", ".tif", ".tiff", ".webp")
SPLITS = {"train": "train", "val": "val", "valid": "val", "validation": "val", "test": "test"}


def read_image_folder(folder: Path) -> Columns:
    """Each image's `path` within the folder, its `label`, and its `split` if the classes lie in train, val and test."""
    files = [file.relative_to(folder) for inner in sorted(folder.iterdir()) for file in _files(inner)]
    files = [file for file in files if not any(part.startswith(".") for part in file.parts)]
    images = [file for file in files if file.suffix.lower() in SUFFIXES]
    if not images:
        raise InputError(f"{folder}: has no images; expected a folder of them for each class, or a file of texts")
    if others := [file for file in files if file.suffix.lower() not in SUFFIXES]:
        warn([f"{folder}: {len(others):,} files are not named as images, and were left out: {listed(others)}"])
    columns: Columns = {"path": [image.as_posix() for image in images]}
    folders = [image.parts[:-1] for image in images]
    if all(names and names[0].lower() in SPLITS for names in folders):
        columns["split"] = [SPLITS[names[0].lower()] for names in folders]
        folders = [names[1:] for names in folders]
    if all(folders):
        columns["label"] = [names[0] for names in folders]
    elif any(folders):
        raise InputError(f"{folder / images[folders.index(())]}: is in no class's folder, although other images are")
    return columns


def _files(path: Path) -> list[Path]:
    """In the order of their names. Unlike `rglob`, this follows links to folders, of which data sets are often made."""
    return [file for inner in sorted(path.iterdir()) for file in _files(inner)] if path.is_dir() else [path]
