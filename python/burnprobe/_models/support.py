"""What the adapters and readers share, none of which needs torch."""

import difflib
import importlib.util
from collections.abc import Iterable, Sequence

from burnprobe._errors import StudyError

ELSEWHERE = "name its layers with burnprobe.ModuleAdapter"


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
