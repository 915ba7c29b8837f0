"""From the arguments of `sweep` to a study's keys, and from a fault in those back to the argument."""

import difflib
import json
import os
import re
from collections.abc import Collection, Iterator, Mapping
from contextlib import contextmanager
from functools import cache
from typing import Any

from burnprobe import _engine
from burnprobe._data.columns import Columns, is_table, texts
from burnprobe._errors import StudyError
from burnprobe._options import Placement

RUN_KEYS = {"out", "client", "progress", *Placement.__annotations__}

# The argument behind each key of the study that has another name there.
ARGUMENTS = {
    "data.combine": "combine",
    "data.group": "groups",
    "data.layers": "layers",
    "data.pairs": "pairs",
    "data.sequence": "sequence",
    "data.split": "split",
    "data.split.folds": "split",
    "data.split.repeats": "split",
    "data.where": "where",
    "task.label": "labels",
    "task.outputs": "labels",
    "task.positive": "positive",
    "task.target": "target",
    "task.type": "types",
}

# What users of scikit-learn type.
EQUIVALENTS = {
    "alpha": "the penalty is `C`, which is 1 / alpha, or `l2`, which is alpha / the training rows",
    "class_weight": 'use task={"balance": True}',
    "cv": 'use split={"folds": 5}',
    "folds": 'use split={"folds": 5}',
    "max_iter": 'use probe={"max_iterations": ...}',
    "n_jobs": "did you mean `threads`?",
    "n_repeats": 'use split={"repeats": 5}',
    "repeats": 'use split={"repeats": 5}',
    "random_state": "did you mean `seed`?",
    "test_size": 'use split={"train": 0.7, "val": 0.15, "test": 0.15}',
}


@cache
def _sections() -> dict[str, set[str]]:
    """The keys of each section of a study."""
    sections = json.loads(_engine.schema())["properties"]
    return {name: set(section.get("items", section).get("properties", ())) for name, section in sections.items()}


def refuse_unknown(given: Mapping[str, Any], named: list[str]) -> None:
    """Refuses a keyword that no study has. `given` are those that are not among the function's `named` ones."""
    known = [*named, *_sections(), *sorted(RUN_KEYS)]
    for name in (name for name in given if name not in known):
        owner = next((section for section, keys in _sections().items() if name in keys), None)
        if name in EQUIVALENTS:
            advice = EQUIVALENTS[name]
        elif nearest := difflib.get_close_matches(name, known, 1, 0.85 if owner else 0.65):
            advice = f"did you mean `{nearest[0]}`?"
        elif owner:
            advice = f'use {owner}={{"{name}": ...}}'
        else:
            advice = f"the arguments are {', '.join(known)}"
        raise StudyError(f"unknown argument `{name}`; {advice}")


def with_penalty(probes: Any, penalty: dict[str, Any]) -> Any:
    """The study's probes, with the keys of `penalty` for each that has a penalty and does not give its own."""
    probes = [{}] if probes is None else probes
    if not isinstance(probes, list) or not all(isinstance(probe, Mapping) for probe in probes):
        return probes
    is_open = [
        probe.get("kind") not in ("mean-difference", "knn") and not probe.keys() & {"l2", "C"} for probe in probes
    ]
    if not any(is_open):
        raise StudyError(f"{next(iter(penalty))}: every probe has its own, or has no penalty")
    return [{**probe, **penalty} if takes else probe for probe, takes in zip(probes, is_open, strict=True)]


def conditions(where: Any, columns: Columns) -> dict[str, Any]:
    """The study's `where`, from its own form or from a mask, which becomes one of the `columns`."""
    if where is None or isinstance(where, Mapping):
        return dict(where or {})
    if isinstance(where, str) or not set(flags := texts("where", where)) <= {"True", "False"}:
        raise StudyError('where: expected True or False for each row, or a dict such as {"language": "en"}')
    return {columns.put("where", flags): True}


def label_columns(label: str | list[str], known: Collection[str]) -> list[str]:
    """The `known` columns that the engine will take for `label`, in which `*` stands for any text."""

    def matching(name: str) -> list[str]:
        pattern = ".*".join(map(re.escape, name.split("*")))
        exact = [column for column in known if re.fullmatch(pattern, column)]
        return exact or [column for column in known if re.fullmatch(pattern, column, re.IGNORECASE)]

    names = [label] if isinstance(label, str) else label
    return [column for name in names for column in ([name] if name in known else matching(name) or [name])]


def with_transfer_labels(transfer: Any, names: list[str], space: object) -> Any:
    """The transfer sets of a sweep of `space`, each with a table that has the label columns' `names`, or with none."""
    if isinstance(transfer, list | tuple):
        return [with_transfer_labels(one, names, space) for one in transfer]
    if not isinstance(transfer, Mapping):
        return transfer
    if (labels := transfer.get("labels")) is None:
        activations = transfer.get("activations")
        rows = None if activations is space else getattr(activations, "rows", None)
        needed = {*(transfer.get("where") or ()), *([transfer["split"]] if transfer.get("split") else [])}
        has_labels = rows is not None and any(name in rows for name in names) and needed <= set(rows)
        return {**transfer, "labels": rows} if has_labels else transfer
    if is_table(labels) or isinstance(labels, Mapping | str | os.PathLike):
        return transfer
    columns = Columns()
    columns.add_labels(labels)
    if len(columns.cells) != len(names):
        raise StudyError(f"transfer: its labels have {len(columns.cells)} columns, but the sweep's have {len(names)}")
    return {**transfer, "labels": dict(zip(names, columns.cells.values(), strict=True))}


def further_keys(study: dict[str, Any], name: str) -> dict[str, Any]:
    """Takes out of `study` what the caller adds to a section that `sweep` writes itself."""
    if not isinstance(section := study.pop(name, {}), dict):
        raise StudyError(f"{name}: expected a dict of further keys, but got {section!r}; `run` takes a whole study")
    return section


@contextmanager
def in_callers_terms() -> Iterator[None]:
    """Places a wrong setting by its argument, since the caller wrote no study."""
    try:
        yield
    except StudyError as error:
        if error._parts is None:
            raise
        key, cause = error._parts
        raise StudyError(f"{ARGUMENTS.get(key, key)}: {cause}") from None
