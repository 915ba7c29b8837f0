"""Frozen activations, and the results of probing them. A sweep gives results, and their erasers give activations."""

import inspect
import json
from collections.abc import Callable, Iterator, Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any, Literal

import numpy as np
import pandas as pd

from burnprobe import _engine
from burnprobe._data.arrays import Array, borrowed, mask_array
from burnprobe._data.choosing import layer_name, layer_names, row_numbers, token_rows
from burnprobe._data.columns import Columns
from burnprobe._data.inputs import Stored, lent_alone
from burnprobe._data.outputs import is_output_array, numbered_rows, with_transfer_outputs
from burnprobe._data.pairs import add_pairs, have_both, with_transfer_pairs
from burnprobe._data.sequences import SEQUENCE, extracted_tokens, numbering, reads_tokens
from burnprobe._data.sparse import as_scipy
from burnprobe._editing.edit import Edit, edited_layers
from burnprobe._editing.saved import saved_eraser
from burnprobe._errors import InputError, StudyError
from burnprobe._extraction.folder import ACTIVATIONS, ROWS, UNTRAINED
from burnprobe._extraction.layer_file import is_extracted, layer_order
from burnprobe._feedback import needing_no_controls, warn
from burnprobe._options import StrPath, as_json, path_of
from burnprobe._output.folders import folder_for
from burnprobe._output.results_folder import ResultsFolder
from burnprobe._probes.probe_result import ProbeResult
from burnprobe._studies.execution import run_study
from burnprobe._studies.study import spelled_out
from burnprobe._studies.sweep_arguments import (
    RUN_KEYS,
    conditions,
    further_keys,
    in_callers_terms,
    label_columns,
    refuse_unknown,
    with_penalty,
    with_transfer_labels,
)
from burnprobe._studies.view import spaces_of, view_checks

Layers = str | int | slice | Sequence[str | int]


class Results(ResultsFolder):
    """What `run`, `sweep`, `merge`, `compare` and `load` give. In a notebook it shows as its report."""

    __module__ = "burnprobe"

    def probe(
        self, task: str | None = None, *, probe: str | None = None, layer: str | int | None = None
    ) -> ProbeResult:
        """A fitted probe: by default the study's first, on the selected layer. A lone task needs no name."""
        layer = None if layer is None else layer_name(layer, self._layers)
        names = _engine.chosen_row(self._folder, as_json({"task": task, "probe": probe, "layer": layer}))
        summary = self.summary
        return ProbeResult(self, summary[(summary[["task", "probe", "layer"]] == names).all(axis=1)].iloc[0])

    def eraser(self, task: str | None = None, *, method: str | None = None, layer: str | int | None = None) -> Edit:
        """One of the study's erasers, by default on the selected layer. A lone task or method needs no name."""
        chosen = self.probe(task)
        name = chosen.layer if layer is None else layer_name(layer, self._layers)
        return Edit([saved_eraser(self, chosen.summary["task"], name, method)])

    def erase(
        self,
        activations: Any,
        task: str | None = None,
        *,
        method: str | None = None,
        layers: Layers | None = None,
        out: StrPath | None = None,
    ) -> "LatentSpace":
        """Applies the study's erasers to arrays, a `LatentSpace` or a file. `out` is a safetensors file to keep."""
        rows, names = getattr(activations, "rows", None), layer_names(layers, self._layers) or []
        is_array = hasattr(activations, "shape") and not isinstance(activations, LatentSpace)
        if is_array and len(lone := names or self._layers) == 1:
            activations = {lone[0]: activations}
        path, keep = folder_for(out)
        file = path if keep is None else path / "erased.safetensors"
        warn(_engine.erase(self._folder, (_name(task), _name(method), names), *lent_alone(activations), file))
        space = LatentSpace.open(file)
        space.rows, space._keep = rows, keep
        return space


class LatentSpace:
    """Layers that have the same rows.

    Args:
        layers: NumPy arrays or torch tensors by name, a list of them, or a lone one. They are not copied, so they
            must not change during a call.
        axes, pool, mask, bits: As in a study's `[data]`. `mask` may be an array too, or a tokenizer's output.
            With `pool`, arrays of three axes are [row, token, feature] by default, as a model's `hidden_states` are.
        offsets: If rows are tokens: 0 and then where each sequence ends, or the name of the tensor that lists that.
    """

    __module__ = "burnprobe"

    rows: pd.DataFrame | None = None
    """What `extract` found out about each row, beside the input's own columns."""
    untrained: "LatentSpace | None" = None
    """The same rows in an untrained model, if `extract` was asked for that."""
    _keep: object = None

    def __init__(
        self,
        layers: Any,
        *,
        axes: Sequence[str] | None = None,
        pool: str | None = None,
        mask: Any = None,
        offsets: Any = None,
        bits: str | None = None,
    ) -> None:
        stored = Stored.of(layers)
        source = stored.source
        if axes is None and pool is not None and isinstance(source, dict):
            has_tokens = max((array.values.ndim for array in source.values()), default=0) == 3
            axes = ["row", "token", "feature"] if has_tokens else None
        keys = {"axes": json.loads(as_json(axes)) or None, "pool": pool, "mask": mask, "offsets": offsets, "bits": bits}
        for key in (key for key in ("mask", "offsets") if not isinstance(keys[key], str | None)):
            if isinstance(source, Path):
                raise StudyError(f"{key}: for a file, it is the name of one of its tensors")
            source, keys[key] = source | {key: mask_array(mask) if key == "mask" else borrowed(key, offsets)}, key
        given = Stored(source, {key: value for key, value in keys.items() if value is not None})
        lent, (path, reading) = lent_alone(given)
        self._shapes = dict(_engine.layer_shapes(lent, path, reading))
        # Named axes keep it from being read as the study's other activations are.
        self._stored = Stored(source, {"axes": ["row", "feature"]} | given.keys, stored.extraction)

    @classmethod
    def open(
        cls,
        path: StrPath,
        *,
        axes: Sequence[str] | None = None,
        pool: str | None = None,
        mask: str | None = None,
        offsets: str | None = None,
        bits: str | None = None,
    ) -> "LatentSpace":
        """A file, a folder or a pattern, as a study takes them; or the folder that `extract` wrote."""
        path = path_of("path", path)
        if is_extracted(path / ACTIVATIONS) and (path / ROWS).exists():
            return cls._extracted(path, None)
        return cls(path, axes=axes, pool=pool, mask=mask, offsets=offsets, bits=bits)

    @classmethod
    def _extracted(cls, folder: Path, keep: object) -> "LatentSpace":
        try:
            with (folder / ROWS).open(encoding="utf-8") as lines:
                rows = pd.DataFrame(map(json.loads, lines))
        except (OSError, ValueError) as error:
            raise InputError(f"{folder / ROWS}: is damaged: {error}") from error

        def opened(name: str) -> "LatentSpace":
            space = cls((folder / name).absolute())
            space._stored.keys["layers"] = order = [
                layer for layer in layer_order(folder / name) if layer in space._shapes
            ]
            space._shapes, space.rows, space._keep = {layer: space._shapes[layer] for layer in order}, rows, keep
            return space

        space = opened(ACTIVATIONS)
        space.untrained = opened(UNTRAINED) if (folder / UNTRAINED).exists() else None
        return space

    @property
    def layers(self) -> list[str]:
        return list(self._shapes)

    @property
    def shape(self) -> tuple[int, int, int | None]:
        """The numbers of layers, rows and features. The last is `None` if the layers differ in width."""
        widths = {width for _, width in self._shapes.values()}
        return len(self._shapes), len(self), widths.pop() if len(widths) == 1 else None

    def __len__(self) -> int:
        """The number of rows, as for a DataFrame."""
        return next(iter(self._shapes.values()))[0]

    def __iter__(self) -> Iterator[str]:
        return iter(self._shapes)

    def __getitem__(self, layer: str | int) -> Any:
        """[rows, width]: the array itself where that will do, or else a copy in f32 or f64. A sparse one is SciPy's."""
        source, is_plain = self._stored.source, self._stored.keys["axes"] == ["row", "feature"]
        is_plain &= "offsets" not in self._stored.keys
        if isinstance(layer, slice | list) or getattr(layer, "ndim", 0) > 0:
            raise InputError("space[...] takes one layer's name or number; for some of the rows, use space.take(rows)")
        name = layer_name(layer, self.layers)
        if (
            isinstance(source, dict)
            and is_plain
            and name in self._shapes.keys() & source
            and source[name].values.dtype.kind == "f"
            and not any(key.endswith("indices") for key in source)
        ):
            return source[name].values
        lent, (path, reading) = lent_alone(self)
        if parts := _engine.read_sparse_layer(lent, path, reading, name):
            return as_scipy(parts, self._shapes[name])
        values, (rows, width) = _engine.read_layer(lent, path, reading, name)
        return np.frombuffer(values, f"f{len(values) // (rows * width)}").reshape(rows, width)

    def take(self, rows: Any) -> "LatentSpace":
        """A copy in memory of some rows, and of their lines of `rows`. It takes a mask, a slice or row numbers."""
        chosen, keys = row_numbers(rows, len(self)), self._stored.keys
        if (tokens := token_rows(self._stored, chosen)) is not None:
            space = LatentSpace(tokens, **{key: keys.get(key) for key in ("axes", "pool", "mask", "offsets", "bits")})
        else:
            space = LatentSpace({name: self[name][chosen] for name in self})
        space._stored = replace(space._stored, extraction=self._stored.recorded())
        space._stored.keys["layers"] = self.layers
        space._shapes = {name: space._shapes[name] for name in self}
        space.rows = None if self.rows is None else self.rows.iloc[chosen].reset_index(drop=True)
        space.untrained = None if self.untrained is None else self.untrained.take(chosen)
        return space

    def edit(self, edit: Edit | Sequence[Edit]) -> "LatentSpace":
        """A copy in memory of the pooled rows, after an edit. Later layers stay as they are, since no model runs."""
        space = LatentSpace(edited_layers(edit, {name: self[name] for name in self}))
        space._stored = replace(space._stored, extraction=self._stored.recorded())
        space._stored.keys["layers"] = self.layers
        space._shapes = {name: space._shapes[name] for name in self}
        space.rows = self.rows
        return space

    def check_view(
        self,
        points: Any,
        labels: Any,
        layer: str | int | None = None,
        *,
        groups: Any = None,
        target: Literal["classes", "values"] = "classes",
    ) -> pd.DataFrame:
        """The checks of `view.csv` for your own picture of a layer, such as t-SNE's or UMAP's [rows, 2] `points`.

        `variant` says whether a `measure` is of the `picture` or of the `full` layer. The rest is as for `sweep`.
        """
        if layer is None and len(self.layers) > 1:
            raise StudyError(f"layer: name the one of these {len(self.layers)} that the picture shows")
        spaces = spaces_of(points, self[self.layers[0] if layer is None else layer])
        both = LatentSpace(spaces)
        both.rows = self.rows
        with needing_no_controls():
            results = both.sweep(labels, groups=groups, target=target, controls=False, output={"report": False})
        groups = self._text_numbers() if groups is None else groups
        return view_checks(spaces, results.summary, self.rows, labels if target == "classes" else None, groups)

    def sweep(
        self,
        labels: Any,
        *,
        groups: Any = None,
        types: Any = None,
        split: Any = None,
        sequence: Any = None,
        pairs: Any = None,
        combine: str | Sequence[str] | None = None,
        layers: Layers | None = None,
        where: Any = None,
        target: Literal["classes", "values", "multilabel", "tree"] = "classes",
        positive: Any = None,
        l2: float | Sequence[float] | None = None,
        C: float | Sequence[float] | None = None,
        table: Any = None,
        **study: Any,
    ) -> Results:
        """Probes every layer, with controls. Columns meet the rows by order.

        Args:
            labels: A value for each row, or a column's name. A DataFrame or a matrix makes a task of each column,
                or for values one task with several outputs. `None` and NaN are missing.
            groups: Rows of one group, such as a document or a template, stay on one side of the split. By default,
                the words or tokens of one extracted text do, and copies.
            types: Control tasks give each type, such as a word, a random label.
            split: "train", "val" or "test" for each row; shares, as a dict; or `{"folds": 5}`. A dict
                may have `"repeats"`.
            sequence: If rows are tokens, each run of one value is one example. A probe that reads every token takes
                those of `extract(..., unit="token")` by default.
            pairs: [pairs, 2] row numbers, or the names of two columns of `table`. Every other column is then by pair.
            combine: "concatenate", "difference" or "product", or a list of them.
            layers: Names or numbers, where 3 is `layer_3` and -1 the last. By default, all.
            where: The rows to use: a mask, or the values to keep in some columns, such as `{"language": "en"}`.
            target: "values" for regression. "multilabel" makes one task of lists, or of columns of 0 and 1.
                "tree" takes the labels for the heads of words.
            positive: Of two classes, the one that recall, AUPRC and the direction are about.
            l2: The penalty, or a list for validation to choose from.
            C: scikit-learn's inverse penalty, or a list of them, in place of `l2`.
            table: A DataFrame with the columns that are named here or in `study`. By default, `rows`.
            study: Any section of a study, such as `probe="mlp"`, `controls=False` or `curves={"repeats": 5}`, and any
                argument of `run`.
        """
        refuse_unknown(study, list(inspect.signature(LatentSpace.sweep).parameters)[1:-1])
        study["probe"] = spelled_out("probe", study.get("probe"))
        further_data = dict(further_keys(study, "data"))
        pairs = further_data.pop("pairs", pairs)
        columns = Columns(self.rows if table is None and pairs is None else table)
        outputs = labels if is_output_array(labels, target, study["probe"]) else None
        label = columns.add_labels(labels) if outputs is None else "label"
        task = {"label": label, "outputs": outputs, "target": target, "positive": positive}
        data: dict[str, Any] = {"layers": layer_names(layers, self.layers)}
        data["group"] = None if groups is None else columns.add("group", groups)
        data["split"] = split if isinstance(split, dict | None) else columns.add("split", split)
        if sequence is None and extracted_tokens(self) and reads_tokens(study.get("probe")):
            column = numbering(self._stored.recorded())
            sequence = self.rows[column] if self.rows is not None and table is not None else column
        data["sequence"] = None if sequence is None else columns.add("sequence", sequence)
        if types is not None:
            task["type"] = columns.add("type", types)
        data |= {"pairs": None if pairs is None else add_pairs(columns, pairs), "combine": combine} | further_data
        if where is not None:
            data["where"] = data.get("where", {}) | conditions(where, columns)
        if self.rows is not None and "has_token" in self.rows and not (has_token := self.rows["has_token"]).all():
            is_kept = has_token if pairs is None else have_both(has_token, columns, data["pairs"])
            data["where"] = {columns.add("has_token", is_kept): True} | data.get("where", {})
            warn([f"rows without a token were left out: {(~is_kept).sum()}"])
        task |= further_keys(study, "task")
        if task.get("sentence") is not None:
            task["sentence"] = columns.add("sentence", task["sentence"])
        if penalty := {key: value for key, value in {"l2": l2, "C": C}.items() if value is not None}:
            study["probe"] = with_penalty(study["probe"], penalty)
        if outputs is not None:
            columns.cells = columns.cells or numbered_rows(outputs)
            study["transfer"] = with_transfer_outputs(study.get("transfer"))
        study["transfer"] = with_transfer_labels(study.get("transfer"), label_columns(label, columns.cells), self)
        if pairs is not None:
            study["transfer"] = with_transfer_pairs(study["transfer"], data["pairs"])
        arguments = {key: study.pop(key) for key in RUN_KEYS & study.keys()}
        study |= {"data": data | {"activations": self, "labels": columns.cells}, "task": task}
        with in_callers_terms():
            return Results(*run_study(study, **arguments))

    def linear_probe(self, labels: Any, layer: str | int | None = None, **sweep: Any) -> ProbeResult:
        """The linear probe of one layer, or of the one that validation selects. It takes the arguments of `sweep`."""
        targets = (sweep.get("target"), further_keys(dict(sweep), "task").get("target"))
        is_one_task = "values" in targets or "multilabel" in targets
        if getattr(labels, "ndim", 1) == 2 and labels.shape[1] > 1 and not is_one_task:
            raise StudyError(
                f"labels: a probe has one column of classes, but these have {labels.shape[1]}; for one-hot labels pass "
                'labels.argmax(1), for a regression target="values", for several labels a row '
                'target="multilabel", and for a task of each column use sweep'
            )
        if layer is not None:
            sweep["layers"] = [layer_name(layer, self.layers)]
        return self.sweep(labels, **sweep).probe()

    def _text_numbers(self) -> Any:
        """The number of each row's text, if the rows are extracted words or tokens."""
        added = json.loads(self._stored.recorded().get("columns", "{}"))
        names = [added[name] for name in ("sentence", SEQUENCE) if name in added]
        return self.rows[names[0]].to_numpy() if self.rows is not None and names else None

    def __getstate__(self) -> dict[str, Any]:
        # A temporary folder ends with its process, so its layers go into the pickle.
        source = (self._stored if self._keep is None else Stored.of({name: self[name] for name in self})).source
        plain = {name: tuple(array) for name, array in source.items()} if isinstance(source, dict) else source
        extraction = self._stored.recorded() if isinstance(source, dict) else None
        return vars(self) | {"_stored": (plain, self._stored.keys), "_extraction": extraction, "_keep": None}

    def __setstate__(self, state: dict[str, Any]) -> None:
        plain, keys = state["_stored"]
        source = {name: Array(*array) for name, array in plain.items()} if isinstance(plain, dict) else plain
        extraction = state.pop("_extraction", None)
        vars(self).update(state, _stored=Stored(source, keys, extraction))

    def __repr__(self) -> str:
        return f"<burnprobe.LatentSpace of {len(self)} rows in {len(self._shapes)} layers>"


def as_space(out: StrPath | None, write: Callable[[Path], object]) -> LatentSpace:
    """Opens what `write` puts in `out`, or in a temporary folder that lasts as long as the space."""
    folder, keep = folder_for(out)
    write(folder)
    return LatentSpace._extracted(folder, keep)


def _name(given: object) -> str | None:
    return None if given is None else str(given)
