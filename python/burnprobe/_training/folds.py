"""Folds and seeds, from what scikit-learn's conventions allow for them."""

from numbers import Integral
from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import NDArray
from sklearn.model_selection import GroupKFold, StratifiedGroupKFold, check_cv

from burnprobe._errors import InputError
from burnprobe._options import whole

DEFAULT_FOLDS = 5
Codes = NDArray[np.intp]


def group_codes(groups: Any, rows: int) -> Codes | None:
    """Numbers the group of each row from 0."""
    if groups is None:
        return None
    names = np.asarray(groups)
    if names.shape != (rows,):
        raise InputError(f"groups: have the shape {names.shape}; expected one for each of the {rows} rows")
    codes: Codes = pd.factorize(names, sort=True)[0]
    if (is_missing := codes < 0).any():
        raise InputError(f"groups: row {is_missing.argmax()} is NaN or None")
    return codes


def splitter_of(cv: Any, labels: NDArray[Any], groups: Codes | None, has_classes: bool) -> Any:
    """A number of folds keeps each group whole, whereas scikit-learn's would ignore the groups."""
    if groups is None or not (cv is None or isinstance(cv, Integral)):
        return check_cv(cv, labels, classifier=has_classes)
    folds = DEFAULT_FOLDS if cv is None else int(cv)
    if (count := len(np.unique(groups))) < folds:
        raise InputError(f"cv: {folds} folds need as many groups, and there are {count}")
    return StratifiedGroupKFold(folds) if has_classes else GroupKFold(folds)


def seed_of(random_state: Any) -> int:
    """A generator is drawn from, so that its next use differs, as in scikit-learn."""
    if isinstance(random_state, np.random.RandomState | np.random.Generator):
        return int.from_bytes(random_state.bytes(4), "little")
    return whole("random_state", random_state or 0, 0)
