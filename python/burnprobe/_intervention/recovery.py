"""Whether later layers rebuild a property that an edit has taken out, and erasers that keep them from it."""

import json
from collections.abc import Sequence
from typing import Any, Literal

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from burnprobe import _engine
from burnprobe._data import columns
from burnprobe._data.arrays import Floats, as_floats
from burnprobe._editing.edit import Change, Edit, changes_of, split_layer
from burnprobe._editing.saved import layer_digests
from burnprobe._errors import InputError, StudyError
from burnprobe._extraction.extract import extract
from burnprobe._feedback import needing_no_controls, warn
from burnprobe._models.blocks import depth_of, site_of
from burnprobe._models.resolve import as_adapter
from burnprobe._models.support import unknown
from burnprobe._models.transformers_adapter import TransformersAdapter
from burnprobe._options import as_json
from burnprobe._probes.fitted_probe import likeliest
from burnprobe._probes.probe import Probe
from burnprobe._studies.space import LatentSpace, Results

FOLDS = 5
ORDER_IN_BLOCK = ("heads", "attention", "neurons", "mlp", "residual")


def recovery(
    model: Any,
    texts: Any,
    labels: Any,
    edit: Any,
    groups: Any = None,
    *,
    target: Literal["classes", "values"] = "classes",
    seed: int = 0,
    progress: bool = True,
    **extraction: Any,
) -> pd.DataFrame:
    """Scores linear probes on the edited layer and on each later one, by five folds of the texts.

    Args:
        model, texts: As for `extract`.
        labels: A value for each row, or a column's name.
        edit: An `Edit`, or a list of them.
        groups: Each row's template or document, or a column's name. Those that an eraser has seen are left out.
        target: "values" for regression.
        extraction: Further arguments of `extract`. By default, rows are made as the edit's own were.

    Returns:
        For each `layer`, the accuracy or R² of probes without the edit (`unedited`), of those probes under it (`fixed`)
        and of new ones (`refitted`). `recovered` is (refitted − chance) / (unedited − chance), from `low` to `high`.
        It is NaN where the unedited probes are not clearly above chance.
    """
    changes, adapter = changes_of(edit), as_adapter(model)
    options: dict[str, Any] = _as_made(changes[0], adapter) | extraction | {"progress": progress}
    if changes[0].record.get("span") == "" and "span" not in options:
        raise StudyError("span: the edit's rows are of spans, so say which to edit in each text")
    edited = extract(adapter, texts, edit=edit, **options)
    natural = extract(adapter, texts, **options)
    if getattr(labels, "ndim", 1) != 1:
        raise InputError(f"labels have shape {list(labels.shape)}; expected one value for each row")
    names = None if groups is None else _group_names(_column(natural, "groups", groups), len(natural))
    layers = _from_the_edit_on(changes, natural.layers)
    study: dict[str, Any] = {"groups": names, "where": _unseen(changes, names, len(natural)), "layers": layers}
    study |= {"target": target, "split": {"folds": FOLDS}, "controls": False, "seed": seed, "progress": progress}
    study |= {"output": {"predictions": True, "report": False}, "evaluate": {"bootstrap": 0}}
    with needing_no_controls():
        before = natural.sweep(labels, **study)
        _check_unseen(changes, before, has_groups=names is not None)
        after = edited.sweep(labels, **study)

    tested = before.table("predictions").drop_duplicates("row").sort_values("row")
    rows = tested["row"].to_numpy()
    if target == "classes":
        (task,) = before.manifest["tasks"].values()
        truth = pd.Index(task["classes"]).get_indexer(pd.Index(tested["label"])).astype(np.float64)
    else:
        truth = as_floats("labels", np.asarray(_column(natural, "labels", labels))[rows].astype(np.float64))
    lines = {"unedited": (before, natural), "fixed": (before, edited), "refitted": (after, edited)}
    predicted = {name: _predicted(results, space, layers) for name, (results, space) in lines.items()}
    units = _units(natural)[rows] if names is None else np.array(_engine.group_digests(names))[rows]
    request = {
        "truth": {"labels": truth, "has_classes": target == "classes"},
        "groups": pd.factorize(units)[0],
        "layers": [{name: predicted[name][layer][rows] for name in lines} for layer in layers],
    }
    table = pd.DataFrame(json.loads(_engine.recovery(as_json(request))), dtype=np.float64)
    table.insert(0, "layer", layers)
    if (table["recovered"].notna() & table["low"].isna()).any():
        warn([f"the recovered shares have no intervals, since {len(set(units))} groups are too few"])
    return table


def fit_erasers(
    model: Any,
    texts: Any,
    labels: Any,
    layers: Sequence[str | int],
    *,
    method: str = "leace",
    groups: Any = None,
    target: Literal["classes", "values"] = "classes",
    seed: int = 0,
    progress: bool = True,
    **extraction: Any,
) -> Edit:
    """An eraser for each of several layers, fitted under those of the earlier ones, which change what it meets.

    It takes the arguments of `recovery`. Each layer has a sweep of its own.
    """
    adapter, erasers = as_adapter(model), list[Edit]()
    options: dict[str, Any] = extraction | {"progress": progress}
    study: dict[str, Any] = {"groups": groups, "target": target, "seed": seed, "progress": progress}
    study |= {"erasure": {"methods": [method], "repeats": 1}, "controls": False, "output": {"report": False}}
    natural = extract(adapter, texts, layers=layers, **options)
    for layer in natural.layers:
        space = extract(adapter, texts, layers=[layer], edit=erasers, **options) if erasers else natural
        with needing_no_controls():
            erasers.append(space.sweep(labels, layers=[layer], **study).eraser())
    return Edit(changes_of(erasers))


def _as_made(change: Change, adapter: Any) -> dict[str, Any]:
    """The arguments of `extract` that made the rows of a change."""
    layer, pool = split_layer(change.layer, change.record)
    roles = json.loads(change.record.get("roles", "null"))
    known: dict[str, Any] = {
        "pool": pool,
        "unit": change.record.get("unit"),
        "roles": roles,
        "span": change.record.get("span"),
    }
    known["add_generation_prompt"] = change.record.get("add_generation_prompt") == "true"
    known["site"] = site_of(layer) if isinstance(adapter, TransformersAdapter) else None
    return {key: value for key, value in known.items() if value}


def _column(space: LatentSpace, key: str, given: Any) -> Any:
    assert space.rows is not None
    if isinstance(given, str) and given not in space.rows:
        raise InputError(f"{key}: the texts have {unknown('column', given, space.rows.columns)}")
    return space.rows[given] if isinstance(given, str) else given


def _group_names(groups: Any, count: int) -> list[str]:
    if len(names := columns.texts("groups", groups)) != count:
        raise InputError(f"groups has {len(names)} items, but there are {count} rows")
    return names


def _from_the_edit_on(changes: Sequence[Change], layers: Sequence[str]) -> list[str]:
    """Layers of another site than the edit's, or a choice of layers, are placed by their numbers."""
    edited = [split_layer(change.layer, change.record)[0] for change in changes]
    first = min(filter(None, map(_place, edited)), default=())
    is_reached = [layer in edited or _place(layer) > first > () for layer in layers]
    if first and not any(is_reached) and all(map(_place, layers)):
        raise StudyError(f"layers: all of them come before the edit of {edited[0]}")
    return list(layers[is_reached.index(True) if any(is_reached) else 0 :])


def _place(layer: str) -> tuple[int, ...]:
    """It sorts layers as a pass meets them, and is empty if the name does not say."""
    depth = depth_of(layer)
    return () if depth is None else (depth, ORDER_IN_BLOCK.index(site_of(layer)))


def _check_unseen(changes: Sequence[Change], unedited: Results, *, has_groups: bool) -> None:
    """Where no groups leave an eraser's own rows out, a digest shows at least if they are the very same."""
    unchecked = [change for change in changes if change.is_eraser and (not has_groups or change.seen_groups is None)]
    digests = set(layer_digests(unedited).values())
    if fitted := [change for change in unchecked if change.seen_rows in digests]:
        remedy = "give other texts" + ", or `groups` to leave those out" * (fitted[0].seen_groups is not None)
        raise InputError(f"texts: the eraser was fitted on these, where it leaves nothing by construction; {remedy}")
    if unchecked:
        lacking = "the groups of the eraser's study" if has_groups else "`groups`"
        warn([f"without {lacking}, nothing shows that the eraser has not seen these texts, on which it does too well"])


def _unseen(changes: Sequence[Change], groups: list[str] | None, count: int) -> list[bool]:
    """On its own rows an eraser may leave nothing by construction, so those show nothing."""
    if groups is None:
        return [True] * count
    seen = {group for change in changes for group in change.seen_groups or ()}
    names = _engine.group_digests(groups)
    if len(fresh := set(names) - seen) < FOLDS:
        raise InputError(
            f"groups: {len(fresh)} are new to the edit, and {FOLDS} are needed; give texts of further groups"
        )
    is_unseen = [name in fresh for name in names]
    if not all(is_unseen):
        warn([f"rows of groups that the eraser was fitted or chosen on were left out: {count - sum(is_unseen)}"])
    return is_unseen


def _units(space: LatentSpace) -> NDArray[Any]:
    """Without groups, the words or tokens of one text stand together, and so do the copies of a text."""
    if (texts := space._text_numbers()) is not None:
        return np.asarray(texts)
    return pd.factorize(np.array([row.tobytes() for row in space[-1]], object))[0]


def _predicted(results: Results, space: LatentSpace, layers: Sequence[str]) -> dict[str, Floats]:
    """For each layer, the class or value that each row of `space` gets from the probe of the fold that tests it."""
    predicted = {}
    tested = results.table("predictions")
    for layer in layers:
        values = space[layer]
        predicted[layer] = np.full(len(space), np.nan)
        for id, rows in tested[tested["layer"] == layer].groupby("id")["row"]:
            probe = Probe(_engine.SavedProbe.from_folder(results.folder, as_json({"id": id})))
            outputs = probe.decision_function(values[rows.to_numpy()])
            predicted[layer][rows.to_numpy()] = outputs[:, 0] if probe.classes is None else likeliest(outputs)
    return predicted
