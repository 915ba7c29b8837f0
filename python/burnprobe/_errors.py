"""What the package raises and warns of."""


class Error(Exception):
    """The base of burnprobe's exceptions."""


class StudyError(Error, ValueError):
    """A setting or an argument is wrong."""

    _parts: tuple[str, str] | None = None
    """The study's key and the cause, if the engine found the fault."""


class InputError(Error, ValueError):
    """Activations, labels or texts are wrong."""


class FolderError(Error):
    """A results folder cannot be used, or lacks what was asked of it."""


class BudgetError(Error):
    """The study cannot run within the memory budget."""


class DeviceError(Error):
    """The device did not open, or failed."""


class WriteError(Error, OSError):
    """A result could not be saved."""


class StudyWarning(UserWarning):
    """Something was assumed, left out or found that changes how results should be read."""
