"""Reads the HDF5 files of older probing code, which hold a dataset for each sentence."""

import json
import os
import re
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np

from burnprobe._errors import Error, InputError, StudyError
from burnprobe._extraction import record, rows
from burnprobe._extraction.corpus import Column, Corpus, read_corpus
from burnprobe._extraction.folder import ACTIVATIONS, ROWS, check_free, staged, writing
from burnprobe._extraction.layer_file import Layer, LayerFile, amend
from burnprobe._extraction.tables import Columns
from burnprobe._feedback import warn
from burnprobe._models.support import first_line, listed, require
from burnprobe._options import path_of

if TYPE_CHECKING:
    from burnprobe._studies.space import LatentSpace

INDEX = "sentence_to_index"
# NeuroX marks a sentence that it has met before.
REPEAT = re.compile(r" \(Occurrence \d+\)$")


def read_hdf5(
    path: str | os.PathLike[str],
    texts: Any = None,
    *,
    column: str | None = None,
    out: str | os.PathLike[str] | None = None,
    overwrite: bool = False,
) -> "LatentSpace":
    """Reads datasets "0", "1", …, each a sentence's [layers, words, width] or [words, width], as a row per word.

    Args:
        path: The HDF5 file.
        texts: The same sentences in the same order, in any form that `extract` takes. Their columns join the rows.
        column: The table's column of texts. By default, `text`.
        out: The folder to write. By default a temporary one, which lasts as long as the space.
        overwrite: Whether to replace an earlier extraction in `out`.
    """
    # The command needs no `LatentSpace`, and so starts without pandas.
    from burnprobe._studies.space import as_space

    file = path_of("path", path)
    return as_space(out, lambda folder: convert(file, texts, folder, column=column, overwrite=overwrite))


def convert(path: Path, texts: Any, out: Path, *, column: Column, overwrite: bool) -> rows.RowTable:
    """Writes the folder, and returns the table of rows."""
    require("h5py", "burnprobe[hdf5]")
    import h5py

    if texts is None and column is not None:
        raise StudyError(f"column is {column!r}, but no texts are given")
    corpus = None if texts is None else read_corpus(texts, column, "word")
    check_free(out, overwrite)
    with _reading(path):
        source = h5py.File(path, "r")
    with source, staged(out, overwrite) as stage:
        with _reading(path):
            lengths, layers = _survey(path, source)
            corpus = _sentences(path, corpus, _stored_sentences(path, source), lengths)
        metadata = {"model": path.name, "pool": "none", "unit": "word"} | record.versions(["h5py"])
        with writing(out), (stage / ACTIVATIONS).open("wb") as stream:
            file, row = LayerFile(stream, layers, sum(lengths), metadata), 0
            for sentence, length in enumerate(lengths):
                with _reading(path):
                    values = source[str(sentence)][()]
                for name, layer in zip(layers, values if values.ndim == 3 else [values], strict=True):
                    file.write(name, row, layer)
                row += length
        found: Columns = {"truncated": [False] * row, "has_token": [True] * row}
        if corpus is None:
            columns = rows.word_places(lengths) | found
            table = rows.RowTable(columns, {name: name for name in columns})
        else:
            table = rows.joined(corpus, lengths, found)
        with writing(out):
            amend(stage / ACTIVATIONS, record.added_columns(table.added))
            rows.write_rows(stage / ROWS, table.columns)
    return table


def _survey(path: Path, source: Any) -> tuple[list[int], dict[str, Layer]]:
    """Each sentence's number of words, and the layers that all have."""
    names = set(source) - {INDEX}
    if strays := sorted(names - {str(sentence) for sentence in range(len(names))}, key=str):
        absent = next(sentence for sentence in range(len(names)) if str(sentence) not in names)
        hint = ", one for each sentence; if these are layers, give them to LatentSpace as a dict of arrays"
        raise InputError(f'{path} has no dataset "{absent}", but has {listed(strays)}; expected "0", "1", "2", …{hint}')
    shapes: list[tuple[int, ...]] = []
    types = set()
    for sentence in range(len(names)):
        dataset = source[str(sentence)]
        shape: tuple[int, ...] = tuple(getattr(dataset, "shape", None) or ())
        if len(shape) not in (2, 3) or dataset.dtype.kind != "f" or dataset.dtype.itemsize > 8:
            group = f"a group of {listed(list(dataset))}" if hasattr(dataset, "keys") else "not an array"
            found = f"{dataset.dtype} {list(shape)}" if shape else group
            raise InputError(f"{path}: sentence {sentence} is {found}; expected floats, [layers, words, width]")
        shapes.append(shape)
        types.add(dataset.dtype.itemsize)
        if (shape[:-2], shape[-1]) != (shapes[0][:-2], shapes[0][-1]):
            raise InputError(
                f"{path}: sentence {sentence} is {list(shape)} and sentence 0 is {list(shapes[0])}; "
                "only the words of [layers, words, width] may differ"
            )
    if not any(np.prod(shape) for shape in shapes):
        raise InputError(f"{path} has no words")
    layer = Layer(shapes[0][-1], np.dtype(f"f{max(types)}"))
    depth = shapes[0][0] if len(shapes[0]) == 3 else 1
    return [shape[-2] for shape in shapes], {f"layer_{index}": layer for index in range(depth)}


def _stored_sentences(path: Path, source: Any) -> dict[int, list[str]]:
    if INDEX not in source:
        return {}
    try:
        index = json.loads(np.ravel(source[INDEX][()])[0])
        return {int(number): REPEAT.sub("", sentence).split() for sentence, number in index.items()}
    except (AttributeError, IndexError, TypeError, ValueError) as error:
        raise InputError(f"{path}: {INDEX} is not a JSON object from sentences to their numbers") from error


def _sentences(path: Path, corpus: Corpus | None, stored: dict[int, list[str]], lengths: list[int]) -> Corpus | None:
    """The texts given, once they are known to fit, or else the file's own."""
    if corpus is None:
        unfit = [number for number, length in enumerate(lengths) if len(stored.get(number, ())) != length]
        if stored and unfit:
            message = f"{path}: rows have no `word`, as {INDEX} lacks or does not fit sentences {listed(unfit)}"
            warn([message])
        return None if unfit else Corpus([stored.get(number, []) for number in range(len(lengths))], {}, unit="word")
    for number, (words, length) in enumerate(zip(corpus.items, lengths, strict=False)):
        if len(words) != length:
            hint = "; rows of sub-words or special tokens cannot be aligned, so extract again" * (length > len(words))
            text = " ".join(words)[:60]
            raise InputError(f"{path}: sentence {number} has {length} rows but {len(words)} words ({text!r}){hint}")
    if len(corpus.items) != len(lengths):
        raise InputError(f"{path} has {len(lengths):,} sentences, but the texts have {len(corpus.items):,}")
    other = [number for number, words in enumerate(corpus.items) if _bare(stored.get(number, words)) != _bare(words)]
    if other:
        message = f"{path}: {INDEX} has other words than the texts in sentences {listed(other)}; check their order"
        warn([message])
    return corpus


def _bare(words: list[str]) -> str:
    return "".join(words).replace(" ", "").casefold()


@contextmanager
def _reading(path: Path) -> Iterator[None]:
    try:
        yield
    except (Error, Warning):
        raise
    except (OSError, KeyError, RuntimeError, TypeError, ValueError) as error:
        cause = os.strerror(error.errno) if isinstance(error, OSError) and error.errno else first_line(error)
        raise InputError(f"{path}: cannot read it as HDF5: {cause}") from error
