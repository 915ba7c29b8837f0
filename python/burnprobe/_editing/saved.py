"""The erasers that a study has saved."""

from collections.abc import Iterable
from dataclasses import replace

import numpy as np

from burnprobe import _engine
from burnprobe._data.pairs import require_single_rows
from burnprobe._editing.edit import Change, as_read
from burnprobe._errors import FolderError, StudyError
from burnprobe._models.support import listed, unknown
from burnprobe._output.results_folder import ResultsFolder


def saved_eraser(results: ResultsFolder, task: str, layer: str, method: object) -> Change:
    """`method` may be `None` if the study has only one."""
    manifest = results.manifest
    require_single_rows(manifest["study"]["data"], "an eraser")
    if not (erasure := manifest["study"].get("erasure")):
        raise FolderError(f"{results.folder}: has no erasers; a study makes them under [erasure], or with erasure=True")
    methods = [erasure["methods"]] if isinstance(erasure["methods"], str) else erasure["methods"]
    method = _one_of(method, methods)
    if layer not in results._layers:
        raise StudyError(f"layer: the study has {unknown('layer', layer, results._layers)}")
    tensors, name = results.tensors("erasers"), f"{task}/{layer}/{method}"
    if f"{name}.mean" not in tensors:
        raise FolderError(f"{results.folder}: has no {method} eraser of task {task!r} in {layer}; erasure.csv says why")
    mean, read, write = (tensors[f"{name}.{part}"].astype(np.float64) for part in ("mean", "read", "write"))
    record = as_read(manifest.get("extraction"), manifest["study"]["data"])
    change = Change(layer=layer, shift=np.zeros_like(mean), mean=mean, read=read, write=write, record=record)
    return with_seen(change, results)


def with_seen(change: Change, results: ResultsFolder) -> Change:
    """The change, with what is known of the rows that the study of these `results` fitted it on."""
    return replace(change, seen_groups=_seen_groups(results), seen_rows=layer_digests(results).get(change.layer))


def layer_digests(results: ResultsFolder) -> dict[str, str]:
    return {layer["name"]: layer["digest"] for layer in results.manifest["inputs"]["layers"]}


def _seen_groups(results: ResultsFolder) -> list[str] | None:
    """The digests of those that the first fold trains or validates on, if the study names its groups."""
    if "group_splits.csv" not in results.manifest["files"]:
        return None
    splits = results.table("group_splits")
    return _engine.group_digests(list(splits["group"][(splits["fold"] == 0) & (splits["split"] != "test")]))


def _one_of(method: object, methods: Iterable[str]) -> str:
    known = list(methods)
    if method is None and len(known) > 1:
        raise StudyError(f"method: the study has several erasers, so name one of {listed(known)}")
    if method is not None and method not in known:
        raise StudyError(f"the study has {unknown('eraser', method, known)}. `methods` under [erasure] lists them")
    return known[0] if method is None else str(method)
