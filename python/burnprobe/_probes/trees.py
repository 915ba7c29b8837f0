"""The trees that a structural or depth probe gives new sentences."""

from dataclasses import replace
from typing import Any

import numpy as np
import pandas as pd

from burnprobe import _engine
from burnprobe._data.inputs import Stored
from burnprobe._data.sequences import concatenated, lent
from burnprobe._feedback import warn
from burnprobe._options import Options
from burnprobe._output.tables import typed_classes


def end_to_end(arrays: Any, layer: str) -> tuple[Stored, Any]:
    """A list of [words, width] arrays as one layer, and the number of each word's sentence."""
    words, lengths = concatenated(arrays)
    numbers = np.repeat(np.arange(len(lengths)), lengths)
    return Stored({layer: words}, {"axes": ["row", "feature"]}), numbers


def predict_trees(
    saved: _engine.SavedProbe, stored: Stored, rows: Any, sentences: Any, options: Options, *, check: bool
) -> pd.DataFrame:
    """`sentences` has a value for each word, or names a column of `rows`. Without it the engine looks for one."""
    if sentences is not None:
        is_name = isinstance(sentences, str)
        stored = replace(stored, keys=stored.keys | {"sequence": sentences if is_name else "sentences"})
        rows = rows if is_name else {"sentences": sentences}
    names, lengths, heads, depths, notices = saved.predict_trees(*lent(stored, rows), options, bool(check))
    warn(notices)
    is_given = sentences is not None and not isinstance(sentences, str)
    typed = typed_classes(pd.Series(names), list(set(names)))
    table = {
        "sentence": list(sentences) if is_given else typed.repeat(lengths).to_numpy(),
        "place": np.concatenate([np.arange(1, length + 1) for length in lengths]),
    }
    return pd.DataFrame(table | ({"depth": depths} if heads is None else {"head": heads})).rename_axis("row")
