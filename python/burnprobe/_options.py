"""Where and how work runs. None of it changes what is fitted."""

import json
import os
from collections.abc import Sequence
from dataclasses import dataclass
from numbers import Integral
from pathlib import Path
from typing import Any, TypedDict

from burnprobe._errors import StudyError

StrPath = str | os.PathLike[str]
MAX_THREADS = 4096


class Placement(TypedDict, total=False):
    """The flags of `burnprobe run` that say where to compute."""

    backend: str
    kernels: str | None
    device: int | Sequence[int] | None
    threads: int | None
    memory: int | str | None
    shard: str | None
    overwrite: bool
    refit: bool


@dataclass(frozen=True)
class Options:
    """The placement and the folder, checked, in the form that the engine reads."""

    out: Path
    backend: str
    kernels: str | None
    devices: list[int]
    threads: int | None
    memory: str | None
    shard: str | None
    overwrite: bool
    refit: bool

    @classmethod
    def of(cls, out: Path, placement: Placement) -> "Options":
        if unknown := sorted(placement.keys() - Placement.__annotations__.keys()):
            raise StudyError(f"unknown option {unknown[0]!r}; the choices are {', '.join(Placement.__annotations__)}")
        device, threads, memory, shard = (placement.get(key) for key in ("device", "threads", "memory", "shard"))
        devices = [] if device is None else device if isinstance(device, list | tuple | range) else [device]
        return cls(
            out=out,
            backend=str(placement.get("backend", "auto")),
            kernels=None if placement.get("kernels") is None else str(placement["kernels"]),
            devices=[whole("device", number, 0) for number in devices],
            threads=None if threads is None else whole("threads", threads, 1, MAX_THREADS),
            memory=None if memory is None else memory if isinstance(memory, str) else f"{whole('memory', memory, 1)}B",
            shard=None if shard is None else str(shard),
            overwrite=bool(placement.get("overwrite")),
            refit=bool(placement.get("refit")),
        )


def path_of(key: str, value: Any) -> Path:
    """The value as an absolute path, so that it outlasts a change of directory."""
    try:
        if b"\0" not in os.fsencode(value):
            return Path(value).absolute()
    except (TypeError, UnicodeError):
        pass
    raise StudyError(f"{key}: must be a path, but is {value!r:.80}")


def as_json(settings: Any) -> str:
    """The settings as JSON for the engine, which checks what they say."""
    try:
        return json.dumps(settings, default=lambda value: value.tolist() if hasattr(value, "tolist") else list(value))
    except (TypeError, ValueError, RuntimeError) as error:
        raise StudyError(f"expected text, numbers or lists of those, but got {settings!r:.200}") from error


def whole(key: str, value: Any, least: int, most: int = 2**63 - 1) -> int:
    if isinstance(value, bool) or not isinstance(value, Integral) or not least <= int(value) <= most:
        limit = f" to {most}" if most < 2**63 - 1 else ""
        raise StudyError(f"{key}: must be a whole number from {least}{limit}, but is {value!r}")
    return int(value)
