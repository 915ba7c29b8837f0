"""Progress on standard error: a bar in a terminal or a notebook, and a line now and then in a log."""

import sys
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager

from tqdm import tqdm

from burnprobe._feedback import progress_bar

LOG_EVERY_SECONDS = 15


@contextmanager
def showing_progress(is_wanted: bool, title: str, total: int) -> Iterator[Callable[[int], object]]:
    """Gives the function to call with the number of items that were just done."""
    with progress_bar(is_wanted, title, total) as bar:
        yield _Log(title, total).update if is_wanted and bar.disable else bar.update


class _Log:
    def __init__(self, title: str, total: int) -> None:
        self._title = title
        self._total = total
        self._done = 0
        self._start = time.monotonic()
        self._last_line = self._start
        self._say("")

    def update(self, count: int) -> None:
        self._done += count
        now = time.monotonic()
        if self._done == self._total:
            self._say(f", in {tqdm.format_interval(now - self._start)}")
        elif now - self._last_line >= LOG_EVERY_SECONDS:
            self._last_line = now
            left = (now - self._start) * (self._total - self._done) / self._done
            self._say(f", about {tqdm.format_interval(left)} left")

    def _say(self, timing: str) -> None:
        share = 100 * self._done // self._total
        print(f"{share}% {self._title}: {self._done:,} of {self._total:,}{timing}", file=sys.stderr, flush=True)
