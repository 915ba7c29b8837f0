"""What stands in for a study's files: arrays and tables in memory."""

import json
import os
from collections.abc import Mapping
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from burnprobe import _engine
from burnprobe._arrays import Array, borrowed
from burnprobe._columns import Cells, columns_of


@dataclass(frozen=True)
class Stored:
    """Activations in a file or in memory, with the keys of `[data]` that say how to read them."""

    source: Path | dict[str, Array]
    keys: dict[str, Any] = field(default_factory=dict)

    @classmethod
    def of(cls, given: Any) -> "Stored":
        """From a `LatentSpace`, a path, a dict of arrays, a list of them, or a lone array."""
        if isinstance(stored := getattr(given, "_stored", given), Stored):
            return stored
        if isinstance(given, str | os.PathLike):
            return cls(Path(given))
        if isinstance(given, list | tuple) and all(getattr(layer, "ndim", 0) >= 2 for layer in given):
            given = dict(enumerate(given))
        layers = given if isinstance(given, Mapping) else {"layer": given}
        named = {f"layer_{name}" if isinstance(name, int) else str(name): layer for name, layer in layers.items()}
        return cls({name: borrowed(name, layer) for name, layer in named.items()})

    @property
    def reading(self) -> str:
        return json.dumps({key: value for key, value in self.keys.items() if key != "layers"})


@dataclass
class Inputs:
    """It can be pickled, which the engine's own `Lent` cannot. Each input's name stands for it in messages."""

    arrays: dict[str, dict[str, Array]] = field(default_factory=dict)
    tables: dict[str, dict[str, Cells]] = field(default_factory=dict)

    def add_activations(self, name: str, stored: Stored) -> str:
        if isinstance(stored.source, Path):
            return str(stored.source)
        self.arrays[f"<{name}>"] = stored.source
        return f"<{name}>"

    def add_table(self, name: str, table: Any) -> str:
        if isinstance(table, str | os.PathLike):
            return os.fspath(table)
        self.tables[f"<{name}>"] = columns_of(table)
        return f"<{name}>"

    def lend(self) -> _engine.Lent:
        lent = _engine.Lent()
        for path, arrays in self.arrays.items():
            lent.add_arrays(path, [(name, *array) for name, array in arrays.items()])
        for path, columns in self.tables.items():
            lent.add_table(path, list(columns.items()))
        return lent


def lent_alone(given: Any) -> tuple[_engine.Lent, tuple[str, str]]:
    """For a call that takes one set of activations: what opens them, their path, and how to read them."""
    inputs, stored = Inputs(), Stored.of(given)
    path = inputs.add_activations("activations", stored)
    return inputs.lend(), (path, stored.reading)
