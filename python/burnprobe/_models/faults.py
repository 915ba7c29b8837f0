"""Turns whatever a model or a library raises into an error that says what was being done, and to which rows."""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager

from burnprobe._errors import DeviceError, Error, InputError, StudyError
from burnprobe._models.support import first_line, listed


class ItemError(InputError):
    """One item of a batch is at fault. Only the caller knows which row that is."""

    def __init__(self, message: str, place: int = 0) -> None:
        super().__init__(message)
        self.place = place


class NeedsOneItem(StudyError):
    """These items would change each other's rows, so they must be run alone."""

    def __init__(self, cause: str) -> None:
        super().__init__(cause)
        self.cause = cause

    def __str__(self) -> str:
        return f"{self.cause}; set batch_size to 1"


@contextmanager
def item_at(place: int) -> Iterator[None]:
    """Lays the faults of preparing an item at its place in the batch."""
    try:
        yield
    except InputError as error:
        raise ItemError(str(error), place) from error
    except (Error, Warning):
        raise
    except Exception as error:
        raise ItemError(f"the model cannot take it: {_cause(error)}", place) from error


@contextmanager
def explained(action: str, rows: Sequence[int] = ()) -> Iterator[None]:
    """The exception that was raised stays in the traceback, as the cause."""
    try:
        yield
    except ItemError as error:
        if error.place >= len(rows):
            raise
        raise InputError(f"row {rows[error.place]} (counting from 0): {error}") from error
    except (Error, Warning):
        raise
    except Exception as error:
        where = f" on row{'s' * (len(rows) > 1)} {listed(sorted(rows))} (counting from 0)" if rows else ""
        # Only CUDA's lack of memory has a type of its own.
        if isinstance(error, MemoryError) or any(
            phrase in str(error) for phrase in ("out of memory", "allocate memory")
        ):
            remedy = "lower batch_size or max_length" if rows else "try a narrower dtype or another device"
            raise DeviceError(f"{action} ran out of memory{where}; {remedy}") from error
        raise StudyError(f"{action} failed{where}: {_cause(error)}") from error


def _cause(error: Exception) -> str:
    return f"{first_line(error)} ({type(error).__name__})"
