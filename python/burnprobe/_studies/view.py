"""The checks of a picture that the user has made of a layer."""

import json
from typing import Any

import numpy as np
import pandas as pd

from burnprobe import _engine
from burnprobe._data import columns
from burnprobe._data.arrays import as_features
from burnprobe._data.sparse import is_sparse
from burnprobe._errors import InputError

# Among fewer rows, ten neighbours are kept by chance.
LEAST_ROWS = 21


def spaces_of(points: Any, layer: Any) -> dict[str, Any]:
    """The picture and the layer, as dense arrays of the same rows."""
    places = as_features("points", points)
    whole = layer.toarray() if is_sparse(layer) else layer
    if places.ndim != 2 or len(places) != len(whole) or not places.size:
        raise InputError(f"points have shape {list(places.shape)}; expected [{len(whole)}, 2], a place for each row")
    has_row = np.isfinite(whole).all(1)
    if len(unplaced := np.flatnonzero(has_row & ~np.isfinite(places).all(1))):
        raise InputError(f"points: row {unplaced[0]} (counting from 0) has NaN or infinity")
    if has_row.sum() < LEAST_ROWS:
        raise InputError(f"a view needs {LEAST_ROWS} rows, and there are {has_row.sum()}")
    return {"picture": places, "full": whole}


def view_checks(spaces: dict[str, Any], summary: pd.DataFrame, table: Any, classes: Any, groups: Any) -> pd.DataFrame:
    """`summary` has a linear probe's scores in both `spaces`. `classes` is `None` for a regression.

    It and `groups` may name columns of the `table`.
    """
    if summary["task"].nunique() > 1:
        raise InputError("labels: a view is checked against one column")
    classes, groups = (table[given] if isinstance(given, str) else given for given in (classes, groups))
    has_row = np.isfinite(spaces["full"]).all(1)
    class_codes = None if classes is None else [code if code >= 0 else None for code in _codes(classes, has_row)]
    group_codes = list(range(has_row.sum())) if groups is None else _codes(groups, has_row)
    layer, points = (np.ascontiguousarray(spaces[name][has_row], np.float32) for name in ("full", "picture"))
    lines = [
        [figure["keys"][0], figure["measure"], figure["value"], *(figure["interval"] or [None, None])]
        for figure in json.loads(_engine.check_view(layer, points, class_codes, group_codes))
    ]
    score = "r2" if classes is None else "accuracy"
    scores = summary.set_index("layer")[[score, f"{score}_low", f"{score}_high"]]
    lines[1:1] = [[name, score, *scores.loc[name]] for name in spaces]
    checks: pd.DataFrame = pd.DataFrame(lines, columns=["variant", "measure", "value", "low", "high"])
    return checks.astype(dict.fromkeys(["value", "low", "high"], np.float64))


def _codes(column: Any, has_row: Any) -> list[int]:
    """A missing value has −1."""
    names = columns.texts("labels", column)
    # A digest is the same for all spellings of a value, as a study's classes and groups are.
    digests = pd.Series(_engine.group_digests(names)).mask(pd.Series(names) == "")
    return list(map(int, pd.factorize(digests[has_row])[0]))
