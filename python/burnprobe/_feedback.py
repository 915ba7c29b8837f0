"""Progress bars and warnings."""

import sys
import warnings
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager
from typing import TYPE_CHECKING, Never

from tqdm.auto import tqdm

from burnprobe._errors import StudyWarning

if TYPE_CHECKING:
    from types import FrameType


def progress_bar(is_wanted: bool, title: str = "", total: int | None = None) -> "tqdm[Never]":
    """A bar that shows in a terminal or a notebook, and only for work that takes a while."""
    layout = "{desc} {percentage:3.0f}% {bar} {elapsed}, about {remaining} left"
    is_hidden = None if is_wanted and "ipykernel" not in sys.modules else not is_wanted
    return tqdm(total=total, desc=title, bar_format=layout, disable=is_hidden, leave=False, delay=0.5, smoothing=0)


def warn(messages: Iterable[str]) -> None:
    """Raises a warning for each message, placed at the line that called into the package."""
    frame: FrameType | None = sys._getframe()
    level = 1
    while frame is not None and frame.f_globals.get("__name__", "").startswith("burnprobe."):
        frame, level = frame.f_back, level + 1
    for message in messages:
        warnings.warn(message, StudyWarning, stacklevel=level)


@contextmanager
def needing_no_controls() -> Iterator[None]:
    """Silences the warning that a sweep has none, where the package only holds one score against another."""
    with warnings.catch_warnings():
        warnings.filterwarnings("ignore", ".*no controls were run", StudyWarning)
        yield


def showing_on(bar: "tqdm[Never]") -> Callable[[str, int, int], None]:
    """What tells a progress bar of the layer that is being fitted, the work that is done, and all of it."""

    def show(layer: str, done: int, total: int) -> None:
        bar.total, bar.desc = total or None, layer
        bar.update(done - bar.n)

    return show
