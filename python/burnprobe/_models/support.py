"""What the adapters and readers share, none of which needs torch."""

import difflib
import importlib.util
from collections.abc import Iterable, Sequence
from typing import Any

import numpy as np

from burnprobe._errors import StudyError


def require(package: str, install: str) -> None:
    if importlib.util.find_spec(package) is None:
        raise StudyError(f"this needs {package}, which is not installed: pip install '{install}'")


def unknown(kind: str, name: object, known: Iterable[str]) -> str:
    """Says that there is no such thing, and what there is."""
    names = list(known)
    nearest = difflib.get_close_matches(str(name), names, n=1)
    hint = f"did you mean {nearest[0]!r}? There" if nearest else "there"
    return f"no {kind} named {name!r}; {hint} are: {listed(names, 20)}"


def listed(names: Sequence[object], most: int = 5) -> str:
    more = f" and {len(names) - most:,} more" if len(names) > most else ""
    return ", ".join(map(str, names[:most])) + more


def first_line(error: Exception) -> str:
    return str(error).strip().partition("\n")[0] or type(error).__name__


def is_words(item: Any) -> bool:
    is_list = isinstance(item, list | tuple) or (isinstance(item, np.ndarray) and item.ndim == 1)
    return is_list and all(isinstance(word, str) for word in item)


def rough_length(item: Any) -> int:
    """Batches of like lengths waste little on padding."""
    return len(item) if isinstance(item, str) else len(" ".join(item)) if is_words(item) else 0
