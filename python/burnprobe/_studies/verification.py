"""Checking a results folder against what it records."""

import json
from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Any, Unpack

from burnprobe import _engine
from burnprobe._feedback import progress_bar, showing_on
from burnprobe._options import Options, Placement, StrPath, path_of
from burnprobe._studies.study import Study


@dataclass(frozen=True)
class Verification:
    """What `verify` found. It is true if nothing differs, and prints as the command's output."""

    __module__ = "burnprobe"

    differences: list[str]
    """What is not as the folder records it."""
    unchecked: list[str]
    """What could not be checked."""
    passed: list[str]
    """What is as the folder records it."""
    _text: str = field(repr=False)

    def __bool__(self) -> bool:
        return not self.differences

    def __str__(self) -> str:
        return self._text


def verify(
    folder: StrPath,
    *,
    activations: Any = None,
    labels: Any = None,
    inputs: Mapping[str, Any] | None = None,
    progress: bool = True,
    **placement: Unpack[Placement],
) -> Verification:
    """Checks a results folder's files and inputs against their digests, and changes nothing in it.

    With `refit=True` it also fits the study again, and compares the results. The other arguments are those of `run`.
    """
    path = path_of("folder", folder)
    study = Study.of(path).given(activations, labels, inputs)
    with progress_bar(progress and bool(placement.get("refit"))) as bar:
        found, text = _engine.verify(Options.of(path, placement), study.paths, study.inputs.lend(), showing_on(bar))
    return Verification(**json.loads(found), _text=text)
