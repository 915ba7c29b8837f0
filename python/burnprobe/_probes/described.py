"""What streams and watches need of a probe."""

from typing import Any, Protocol

from burnprobe import _engine


class Described(Protocol):
    """Any `Probe` is one."""

    @property
    def _saved(self) -> _engine.SavedProbe: ...

    @property
    def _description(self) -> dict[str, Any]: ...

    @property
    def _outputs(self) -> list[str]: ...
