"""What stands in for a study's files: arrays and tables in memory."""

import os
from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from burnprobe import _engine
from burnprobe._data.arrays import Array, borrowed
from burnprobe._data.columns import Cells, Spelled, columns_of, valid_text
from burnprobe._data.sparse import is_sparse, sparse_parts
from burnprobe._errors import InputError
from burnprobe._extraction.folder import ROWS
from burnprobe._options import as_json

# The columns in which `extract` says where a word or a token stands.
TEXT_PLACES = ("sentence", "sequence", "position", "length")


@dataclass(frozen=True)
class Stored:
    """Activations in a file or in memory, with the keys of `[data]` that say how to read them."""

    source: Path | dict[str, Array]
    keys: dict[str, Any] = field(default_factory=dict)
    extraction: dict[str, str] | None = None
    """How arrays in memory were made, if they were taken from an extraction. A file says so itself."""

    @classmethod
    def of(cls, given: Any) -> "Stored":
        """Takes a `LatentSpace`, a path, a dict of arrays, a list of them, or a lone array."""
        if isinstance(stored := getattr(given, "_stored", given), Stored):
            return stored
        if isinstance(given, str | os.PathLike):
            return cls(Path(given))
        if isinstance(given, list | tuple) and all(getattr(layer, "ndim", 0) >= 2 for layer in given):
            given = dict(enumerate(given))
        arrays: dict[str, Array] = {}
        for name, layer in _flattened(given if _is_dict(given) else {"layer": given}, ""):
            if name in arrays:
                raise InputError(f"two arrays would both be called {name!r}; rename one")
            arrays |= sparse_parts(name, layer) if is_sparse(layer) else {name: borrowed(name, layer)}
        return cls(arrays)

    @property
    def reading(self) -> str:
        return as_json({key: value for key, value in self.keys.items() if key != "layers"})

    def recorded(self) -> dict[str, str]:
        """What `extract` recorded of how they were made, if anything."""
        return (_engine.read_extraction(self.source) if isinstance(self.source, Path) else self.extraction) or {}


def _is_dict(given: Any) -> bool:
    """SciPy's DOK matrix is a mapping too."""
    return isinstance(given, Mapping) and not is_sparse(given)


def _flattened(arrays: Mapping[Any, Any], prefix: str) -> Iterator[tuple[str, Any]]:
    """Nested dicts, such as a tokenizer's output, have their keys joined with dots, as in a file."""
    for key, value in arrays.items():
        name = f"layer_{key}" if isinstance(key, int) and not prefix else prefix + valid_text(str(key))
        yield from _flattened(value, f"{name}.") if _is_dict(value) else [(name, value)]


@dataclass
class Inputs:
    """A study's inputs in memory, by the names that messages use. Unlike the engine's `InMemory`, it pickles."""

    arrays: dict[str, dict[str, Array]] = field(default_factory=dict)
    tables: dict[str, dict[str, Cells]] = field(default_factory=dict)
    extractions: dict[str, dict[str, str]] = field(default_factory=dict)

    def add_activations(self, name: str, stored: Stored) -> str:
        if isinstance(stored.source, Path):
            return str(stored.source)
        self.arrays[f"<{name}>"] = stored.source
        if stored.extraction:
            self.extractions[f"<{name}>"] = stored.extraction
        return f"<{name}>"

    def add_table(self, name: str, table: Any) -> str:
        if isinstance(table, str | os.PathLike):
            return os.fspath(table)
        self.tables[f"<{name}>"] = columns_of(table)
        return f"<{name}>"

    def add_extracted_rows(self, activations: str, rows: Any) -> None:
        """Lends the columns of a space's `rows` that tell the engine which are words or tokens of one text."""
        names = [name for name in rows if str(name).replace("extracted_", "") in TEXT_PLACES]
        if numbers := columns_of(rows[names].select_dtypes("number")):
            folder = Path(activations) if activations in self.arrays else Path.cwd() / activations
            self.tables[str(folder / ROWS)] = numbers

    def lend(self, beside: _engine.InMemory | None = None) -> _engine.InMemory:
        """Lends them to the engine, alone or `beside` what it was lent before."""
        lent = _engine.InMemory() if beside is None else beside
        for path, arrays in self.arrays.items():
            lent.add_arrays(path, [(name, *array) for name, array in arrays.items()])
        for path, extraction in self.extractions.items():
            lent.add_extraction(path, extraction)
        for path, columns in self.tables.items():
            lent.add_table(path, [(name, cells, not isinstance(cells, Spelled)) for name, cells in columns.items()])
        return lent


def lent_alone(given: Any) -> tuple[_engine.InMemory, tuple[str, str]]:
    """Lends the engine one set of activations, and gives what opens them, their path and how to read them."""
    inputs, stored = Inputs(), Stored.of(given)
    path = inputs.add_activations("activations", stored)
    return inputs.lend(), (path, stored.reading)
