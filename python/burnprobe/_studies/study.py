"""A study, from a file or from a dict with the file's keys. The engine checks both alike."""

import os
from collections.abc import Mapping
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import pandas as pd
import tomli_w

from burnprobe import _engine
from burnprobe._data.columns import valid_text
from burnprobe._data.inputs import Inputs, Stored
from burnprobe._data.outputs import as_outputs
from burnprobe._data.sequences import extracted_tokens, numbering
from burnprobe._errors import StudyError
from burnprobe._feedback import warn
from burnprobe._options import StrPath, path_of

REPEATED_SECTIONS = ("task", "probe", "baseline", "transfer")
# A section that switches an analysis on, even when it is empty.
OPTIONAL_SECTIONS = ("curves", "mdl", "episodes", "directions", "erasure", "monitor")


@dataclass(frozen=True)
class Study:
    """A study that is not yet checked. It can be pickled, to reach a cluster's workers."""

    path: Path
    """The study file or the results folder or, if there is `toml`, the folder that paths are relative to."""
    toml: str | None
    inputs: Inputs
    paths: dict[str, str] = field(default_factory=dict)
    """Where the inputs of a results folder lie now, by their keys."""

    @classmethod
    def of(cls, study: "StrPath | Mapping[str, Any] | Study") -> "Study":
        if isinstance(study, Study):
            return study
        if isinstance(study, str | os.PathLike):
            return cls(path_of("study", study), None, Inputs())
        if not isinstance(study, Mapping):
            raise StudyError(f"a study is a path or a dict, but this is a {type(study).__name__}")
        inputs, settings = Inputs(), {key: spelled_out(key, value) for key, value in study.items()}
        settings["data"] = _with_paths(settings.get("data"), "", inputs)
        for key in REPEATED_SECTIONS:
            sections = [settings[key]] if isinstance(settings.get(key), Mapping) else settings.get(key)
            if isinstance(sections, list | tuple):
                if key == "transfer":
                    sections = [_with_extracted_rows(section, settings) for section in sections]
                settings[key] = [_with_paths(part, f" of {key} {place}", inputs) for place, part in enumerate(sections)]
        return cls(Path.cwd(), tomli_w.dumps(_plain(settings, "the study")), inputs)

    def given(self, activations: Any, labels: Any, further: Mapping[str, Any] | None) -> "Study":
        """The study of a results folder, with these inputs in place of those that it records."""
        if not isinstance(further, Mapping | None):
            raise StudyError('inputs: expected a dict, such as {"baseline.untrained.activations": arrays}')
        named = {"activations": activations, "labels": labels, **(further or {})}
        named = {str(key): value for key, value in named.items() if value is not None}
        if not named:
            return self
        if self.toml is not None:
            raise StudyError(f"{next(iter(named))}: goes with a results folder; a study names its own inputs")
        inputs, paths = Inputs(), {}
        for key, value in named.items():
            if key.endswith("labels"):
                path = inputs.add_table(key, value)
            elif key.endswith("outputs"):
                path = inputs.add_activations(key, _stored_outputs(value))
            else:
                path = _add_activations(inputs, key, value, Stored.of(value))
            paths[key] = path if path in inputs.arrays or path in inputs.tables else str(path_of(key, path))
        return Study(self.path, None, inputs, paths)

    def checked(self) -> _engine.Study:
        if self.toml is None:
            return _engine.Study.open(self.path, self.paths, self.inputs.lend())
        return _engine.Study.compose(self.toml, self.path, self.inputs.lend())


def _with_extracted_rows(section: Any, settings: Mapping[str, Any]) -> Any:
    """A transfer set of extracted tokens brings its own table, where that has its sequences or its benign replies."""
    if not isinstance(section, Mapping) or not extracted_tokens(section.get("activations")):
        return section
    has_sequences = isinstance(settings["data"], Mapping) and settings["data"].get("sequence")
    is_benign = isinstance(monitor := settings.get("monitor"), Mapping) and monitor.get("benign") == section.get("name")
    if not (has_sequences or is_benign):
        return section
    rows = section["activations"].rows
    if section.get("labels", rows) is rows and "has_token" in rows and not rows["has_token"].all():
        warn([f"transfer {section.get('name')!r}: rows without a token were left out: {(~rows['has_token']).sum()}"])
        section = {**section, "where": {"has_token": True, **section.get("where", {})}}
    column = numbering(section["activations"]._stored.recorded())
    return {"labels": rows, "sequence": column if has_sequences else None, **section}


def spelled_out(key: str, section: Any) -> Any:
    """A section as a file would have it, where Python also takes a flag or a probe's kind."""
    if key == "probe" and isinstance(section, str | Mapping | list | tuple):
        probes = section if isinstance(section, list | tuple) else [section]
        return [{"kind": probe} if isinstance(probe, str) else probe for probe in probes]
    if key == "controls" and isinstance(section, bool):
        return {} if section else {"tasks": 0, "permutations": 0}
    if key in OPTIONAL_SECTIONS and isinstance(section, bool):
        return {} if section else None
    return section


def _with_paths(section: Any, owner: str, inputs: Inputs) -> Any:
    """The section, with a name from `inputs` in place of whatever is in memory."""
    if not isinstance(section, Mapping):
        return section
    section = {key: value for key, value in section.items() if value is not None}
    if "activations" in section:
        stored = Stored.of(section["activations"])
        # A transfer set takes the study's layers, whichever it has.
        keys = {key: value for key, value in stored.keys.items() if key != "layers" or "transfer" not in owner}
        section = (
            keys
            | section
            | {"activations": _add_activations(inputs, f"activations{owner}", section["activations"], stored)}
        )
    if not isinstance(outputs := section.get("outputs", ""), str):
        section["outputs"] = inputs.add_activations(f"outputs{owner}", _stored_outputs(outputs))
    if "labels" in section:
        section["labels"] = inputs.add_table(f"labels{owner}", section["labels"])
    return section


def _stored_outputs(given: Any) -> Stored:
    return Stored.of(given if isinstance(given, str | os.PathLike | Mapping) else as_outputs(given))


def _add_activations(inputs: Inputs, name: str, given: Any, stored: Stored) -> str:
    """Lends the `given` activations, which are `stored` so, with any extracted rows, and returns their path."""
    path = inputs.add_activations(name, stored)
    if isinstance(rows := getattr(given, "rows", None), pd.DataFrame):
        inputs.add_extracted_rows(path, rows)
    return path


def _plain(value: Any, key: str) -> Any:
    """The value in TOML's types, without the keys that are `None`."""
    value = value.tolist() if hasattr(value, "tolist") else value
    if isinstance(value, Mapping):
        return {valid_text(str(name)): _plain(item, str(name)) for name, item in value.items() if item is not None}
    if isinstance(value, list | tuple | range):
        return [_plain(item, key) for item in value]
    if not isinstance(value, str | int | float):
        raise StudyError(f"the study: {key}: expected text, a number, a flag, a list or a dict, but got {value!r}")
    return valid_text(value) if isinstance(value, str) else value
