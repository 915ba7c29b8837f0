"""A fitted probe that holds its own weights."""

import json
import os
from functools import cached_property
from numbers import Real
from pathlib import Path
from typing import TYPE_CHECKING, Any, NamedTuple, cast

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from burnprobe import _engine
from burnprobe._data.arrays import Floats, as_floats, borrowed, mask_array
from burnprobe._data.columns import texts
from burnprobe._data.inputs import Stored
from burnprobe._data.pairs import require_single_rows, with_pairs
from burnprobe._data.sequences import Lent, as_sequences, is_list_of_sequences, lent
from burnprobe._data.sparse import is_sparse
from burnprobe._data.tags import indicators
from burnprobe._editing.edit import Change, Edit, as_read
from burnprobe._editing.readout import Readout
from burnprobe._errors import InputError, StudyError
from burnprobe._feedback import warn
from burnprobe._options import Options, StrPath, path_of
from burnprobe._output.tables import typed_classes, typed_row
from burnprobe._probes.layer import Layer
from burnprobe._probes.stream import Stream, stream_threshold
from burnprobe._probes.tested import Tested
from burnprobe._probes.trees import end_to_end, predict_trees

if TYPE_CHECKING:
    import torch

    from burnprobe._probes.watch import Watch


class Scores(NamedTuple):
    """`Scores` in `crates/study` says what each holds. The class -1 is a row without a prediction."""

    logits: Floats
    values: Floats
    predicted: NDArray[np.int64] | None


class Probe(Tested):
    """A probe that needs no results folder, as `load_probe` gives. A metric that is undefined is NaN.

    Its methods take raw activations: an array of its layer, or a `LatentSpace` or a file that has that layer.
    One that was fitted on sequences also takes a list of [tokens, width] arrays. Activations that are known to have
    another pooling, roles, site or encoder than its own are refused, unless `check` is false. One that was fitted on
    pairs also needs `pairs`: their [pairs, 2] row numbers, or a table with the study's two columns.
    """

    __module__ = "burnprobe"

    def __init__(self, saved: _engine.SavedProbe) -> None:
        self._saved = saved

    @cached_property
    def summary(self) -> "pd.Series[Any]":
        """Its row of the study's summary, with every metric and interval."""
        return typed_row(self._description["summary"])

    @property
    def kind(self) -> str:
        """The kind of probe that it was fitted as."""
        return str(self._description["kind"])

    @property
    def layer(self) -> str:
        """The name of the layer that its weights read."""
        return str(self._description["layer"])

    @property
    def normalize(self) -> str | None:
        """This is "unit" if it divides each row by its length. `direction` and `bias` are then for such rows."""
        return cast(str | None, self._description.get("normalize"))

    @property
    def classes(self) -> NDArray[Any] | None:
        """In the order of its probabilities, or `None` for a regression. Of two, the second is the positive class.

        A multilabel probe has its labels here.
        """
        names = self._description["classes"] or self._description.get("tags")
        return self._typed(np.arange(len(names))).to_numpy() if names else None

    @property
    def threshold(self) -> float | None:
        """The probability of the positive class above which a row is flagged, if its study had a `[monitor]`."""
        return self._probability(self._description["threshold"])

    @property
    def false_positive_rate(self) -> float | None:
        """The rate that `threshold` holds: the one asked for, or 1 / (n + 1) if its n benign groups were too few."""
        return cast(float | None, self._description["false_positive_rate"])

    @property
    def stream_threshold(self) -> float | None:
        """The probability above which any prefix flags its sequence, if its study had sequences or replies."""
        return self._probability(self._description["stream_threshold"])

    @property
    def stream_false_positive_rate(self) -> float | None:
        """The share of benign sequences that `stream_threshold` flags."""
        return cast(float | None, self._description["stream_false_positive_rate"])

    def with_threshold(self, threshold: float) -> "Probe":
        """A copy that flags rows and streams above this probability, and claims no rate. At 1.0 it never does."""
        if isinstance(threshold, bool) or not isinstance(threshold, Real):
            raise StudyError(f"threshold is {threshold!r}; expected a probability from 0 to 1")
        return Probe(self._saved.with_threshold(float(threshold)))

    @property
    def direction(self) -> Floats:
        """W, for raw activations: a row for each class or column, or for two classes one that points to the second."""
        # The basis of the readout is costly for many outputs, and a linear probe's weights need none.
        return np.array(self._layers[0].weight if self.kind == "linear" else self._readout.weight, np.float64)

    @property
    def bias(self) -> Floats:
        """What is added to `activations @ direction.T` to give the logits, or a regression's values."""
        outputs = len(self.direction)
        bias = np.zeros(self._saved.width())
        for layer in self._layers:
            bias = layer.weight @ bias + layer.bias
        return bias.reshape(outputs)

    def predict(
        self,
        activations: Any,
        *,
        mask: Any = None,
        pairs: Any = None,
        sentences: Any = None,
        backend: str = "cpu",
        kernels: str | None = None,
        check: bool = True,
    ) -> pd.DataFrame:
        """A table with the `predicted` class of each row and each class's probability, or a regression's values.

        `predicted` has integers, flags or floats if the labels did, and for a multilabel probe it has lists of those.
        `mask` marks the padding of an array of tokens.

        A probe of trees gives each word's `head` or `depth`. It takes extracted words, a list of [words, width] arrays,
        or rows with their `sentences`: a value for each, or the name of a column of the space's `rows`.
        """
        if self._saved.gives_trees():
            if pairs is not None:
                raise StudyError("pairs: a probe of trees makes the pairs itself")
            if is_list_of_sequences(activations) and sentences is None:
                activations, sentences = end_to_end(activations, self.layer)
            options = Options.of(Path(), {"backend": backend, "kernels": kernels})
            stored = activations if isinstance(activations, Stored) else self._stored(activations, mask)
            return predict_trees(
                self._saved, stored, getattr(activations, "rows", None), sentences, options, check=check
            )
        if sentences is not None:
            raise StudyError("sentences: applies to a probe of trees")
        scores = self._scores(activations, mask, backend, kernels, check=check, pairs=pairs)
        columns = [f"{'predicted' if self.classes is None else 'p'}/{name}" for name in self._outputs]
        predictions = pd.DataFrame(scores.values, columns=columns).rename_axis("row")
        if scores.predicted is not None:
            predictions.insert(0, "predicted", self._typed(scores.predicted))
        elif self._is_multilabel:
            names = np.asarray(self.classes)
            lists = [names[row > 0].tolist() if np.isfinite(row).all() else None for row in scores.logits]
            predictions.insert(0, "predicted", pd.Series(lists, dtype=object))
        threshold = self._description["threshold"]
        return predictions if threshold is None else predictions.assign(flagged=scores.logits[:, 0] > threshold)

    def predict_tokens(
        self,
        activations: Any,
        *,
        mask: Any = None,
        backend: str = "cpu",
        kernels: str | None = None,
        check: bool = True,
    ) -> pd.DataFrame:
        """A table with each token's `contribution` to its sequence's logit, and the `score` of the sequence so far.

        `row` is the sequence and `token` the place in it, without padding. With more outputs than one, as for many
        classes, each has its own two columns. A monitor's `flagged` stays up once a score is above `stream_threshold`.
        """
        options = Options.of(Path(), {"backend": backend, "kernels": kernels})
        found = self._saved.predict_tokens(
            *self._lent(activations, mask, self._saved.stream_pool()), options, bool(check)
        )
        lengths, logits, contributions, flags, notices = found
        warn(notices)
        scores = np.frombuffer(self._saved.scores_of(logits)).reshape(sum(lengths), -1)
        parts = np.full(scores.size, np.nan) if contributions is None else np.frombuffer(contributions, np.float32)
        table = {
            "row": np.repeat(np.arange(len(lengths)), lengths),
            "token": np.concatenate([*map(np.arange, lengths)]),
        }
        suffixes = [""] if scores.shape[1] == 1 else [f"/{name}" for name in self._outputs]
        by_stem: dict[str, NDArray[Any]] = {"contribution": parts.reshape(scores.shape), "score": scores}
        for stem, values in by_stem.items():
            table |= {
                stem + suffix: column.astype(np.float64) for suffix, column in zip(suffixes, values.T, strict=True)
            }
        return pd.DataFrame(table if flags is None else table | {"flagged": np.frombuffer(flags, bool).copy()})

    def stream(self, batch: int | None = None, *, check: bool = True) -> Stream:
        """A scorer for one sequence, or for a `batch` of so many, which takes their tokens as they come."""
        return Stream(self, batch, stream_threshold(self), check=check)

    def watch(self, model: Any, *, chats: Any = None, check: bool = True) -> "Watch":
        """A context in which it scores the model's `generate`, and a stopping criterion for that.

        Args:
            model: The transformers model that generates, or its `TransformersAdapter`.
            chats: For a probe of some roles: each prompt's messages, as `extract` takes them. Without them, one of
                the assistant's tokens reads only the reply.
            check: Whether to refuse a probe of anything but the model's own states at its tokens.
        """
        from burnprobe._probes.watch import Watch

        return Watch(self, model, chats, check=check)

    def predict_proba(
        self,
        activations: Any,
        *,
        mask: Any = None,
        pairs: Any = None,
        backend: str = "cpu",
        kernels: str | None = None,
        check: bool = True,
    ) -> Floats:
        """[rows, classes] probabilities, in the order of `classes`."""
        if self.classes is None:
            which = "a probe of trees" if self._saved.gives_trees() else "a regression"
            raise StudyError(f"{which} has no probabilities; use predict or decision_function")
        return self._scores(activations, mask, backend, kernels, check=check, pairs=pairs).values

    def decision_function(
        self,
        activations: Any,
        *,
        mask: Any = None,
        pairs: Any = None,
        backend: str = "cpu",
        kernels: str | None = None,
        check: bool = True,
    ) -> Floats:
        """[rows, outputs] logits, or values in their own units. Two classes have one logit, that of the second."""
        return self._scores(activations, mask, backend, kernels, check=check, pairs=pairs).logits

    def score(
        self,
        activations: Any,
        labels: Any,
        *,
        mask: Any = None,
        pairs: Any = None,
        backend: str = "cpu",
        kernels: str | None = None,
        check: bool = True,
    ) -> float:
        """The accuracy on new rows, the mean of the columns' R², or the macro AUPRC. Missing labels are left out."""
        if self._saved.gives_trees():
            raise StudyError("to score new trees, give their words to the study as a `transfer` set")
        scores = self._scores(activations, mask, backend, kernels, check=check, pairs=pairs)
        labels = indicators(labels, self.classes)[0] if self._is_multilabel else labels
        if len(labels) != len(scores.values):
            raise InputError(f"there are {len(labels)} labels for {len(scores.values)} rows of activations")
        if self._is_multilabel:
            return _macro_auprc(scores.logits, labels)
        if scores.predicted is None:
            return _r2(scores.values, labels)
        given = pd.Series(texts("labels", labels), dtype=object)
        given = given[given != ""]
        if not self._description["typed_text"]:
            given = typed_classes(given, list(given.unique()))
        if given.empty or not given.isin(self._typed(np.arange(len(self._outputs)))).any():
            raise InputError(f"none of the labels is a class of this probe, which has {', '.join(self._outputs)}")
        return float((self._typed(scores.predicted)[given.index] == given).mean())

    def decompose(self, activations: Any) -> tuple[Floats, Floats]:
        """The part of each [..., width] activation that the probe reads, and the rest. They are orthogonal."""
        whole, basis = as_floats("activations", activations), self._readout.basis
        if whole.shape[-1] != basis.shape[1]:
            layer = self._description["layer"]
            raise InputError(f"activations have shape {whole.shape}, but {layer} is {basis.shape[1]} wide")
        concept = whole @ basis.T @ basis
        return concept, whole - concept

    def steering(self, dose: float, *, towards: object = None, activations: Any = None) -> Edit:
        """A step of `dose` along the direction, in deviations of the training rows along it, or of `activations`.

        `towards` is the class or column that a positive dose moves towards. Of two classes, it is the second.
        """
        # The difference of two rows lies among the rows themselves.
        if self._description["reading"].get("combine") != ["difference"]:
            require_single_rows(self._description["reading"], "steering")
        readout, deviations = self._editable_readout, self._description["deviations"]
        if activations is not None:
            if self._description["reading"].get("pairs"):
                raise StudyError("activations: a probe of pairs takes its dose from its training pairs; leave them out")
            deviations = readout.deviations(self.decision_function(activations))
        shift = readout.shift(dose, towards, deviations)
        record = as_read(self._description["extraction"], self._description["reading"])
        return Edit([Change.shifting(self._description["layer"], shift, record)])

    def eraser(self) -> Edit:
        """The projection off the subspace that it reads, about the mean of the training rows."""
        require_single_rows(self._description["reading"], "an eraser")
        record = as_read(self._description["extraction"], self._description["reading"])
        return Edit([self._with_seen(self._editable_readout.projection(self._description["layer"], record))])

    def save(self, file: StrPath) -> None:
        """Writes one safetensors file, for `load_probe` and `burnprobe predict`. It replaces only an earlier probe.

        That of a k-NN probe holds its training rows and their labels.
        """
        self._saved.save(path_of("file", file))

    def to_torch(self) -> "torch.nn.Module":
        """A frozen module from [..., width] raw activations to what `decision_function` gives.

        That of a probe that reads every token takes [..., tokens, width] and a mask, and also has `by_token`.
        """
        from burnprobe._probes.torch_probe import as_module

        if self._description["reading"].get("pairs"):
            raise StudyError("to_torch: a module reads single rows, and this probe was fitted on pairs of them")
        return as_module(
            self._layers, self._saved.torch_activation(), self._description["architecture"], self.normalize
        )

    @cached_property
    def _description(self) -> dict[str, Any]:
        """`ProbeDescription` in `crates/results` says what it holds."""
        return dict(json.loads(self._saved.description()))

    @property
    def _outputs(self) -> list[str]:
        return list(self._description["classes"] or self._description.get("tags") or self._description["columns"])

    @property
    def _is_multilabel(self) -> bool:
        return "tags" in self._description

    @cached_property
    def _layers(self) -> list[Layer]:
        arrays = ((np.frombuffer(weight, np.float32), np.frombuffer(bias)) for weight, bias in self._saved.layers())
        return [Layer(weight.reshape(len(bias), -1), bias) for weight, bias in arrays]

    @cached_property
    def _readout(self) -> Readout:
        weight, basis, mean = (np.frombuffer(values).copy() for values in self._saved.readout())
        has_classes = bool(self._description["classes"])
        return Readout(self._outputs, has_classes, weight.reshape(-1, len(mean)), basis.reshape(-1, len(mean)), mean)

    @property
    def _editable_readout(self) -> Readout:
        """The readout, if it is in the units of the model's own states, which edits are made in."""
        if self.normalize:
            raise StudyError(
                "this probe reads rows of length 1, so its mean and its doses are not in the units of the model's "
                "states; to edit those, fit it without `normalize`"
            )
        return self._readout

    def _with_seen(self, change: Change) -> Change:
        """Only its results know the rows that it was fitted and chosen on."""
        return change

    def _typed(self, codes: NDArray[np.int64]) -> "pd.Series[Any]":
        """The classes that `codes` number, in the type that the labels had."""
        names = self._outputs
        classes = pd.Series(np.array([*names, None], object)[codes])
        return classes if self._description["typed_text"] else typed_classes(classes, names)

    def _probability(self, logit: float | None) -> float | None:
        return None if logit is None else float(np.frombuffer(self._saved.scores_of(np.float32(logit).tobytes()))[0])

    def _lent(self, activations: Any, mask: Any, stream_pool: str | None = None) -> Lent:
        sequences = as_sequences(activations, mask, self._description, stream_pool=stream_pool)
        return sequences or lent(self._stored(activations, mask))

    def _scores(
        self, activations: Any, mask: Any, backend: str, kernels: str | None, *, check: bool, pairs: Any
    ) -> Scores:
        options = Options.of(Path(), {"backend": backend, "kernels": kernels})
        found = self._saved.predict(
            *with_pairs(self._lent(activations, mask), pairs, self._description["reading"]), options, bool(check)
        )
        logits, values, codes, notices = found
        warn(notices)
        scores = np.frombuffer(values).reshape(-1, len(self._outputs))
        return Scores(
            logits=np.frombuffer(logits, np.float32).reshape(len(scores), -1).astype(np.float64),
            values=np.where(np.isfinite(scores), scores, np.nan),
            predicted=None if codes is None else np.frombuffer(codes, np.int64),
        )

    def _stored(self, activations: Any, mask: Any) -> Stored:
        """The activations, with whatever must be said of how to read them."""
        layer = self._description["layer"]
        if _is_text(activations):
            raise InputError(
                f"{activations!r:.60} is no file of activations; for texts, pass burnprobe.extract(model, texts)"
            )
        is_array = hasattr(activations, "__array__") or _is_list_of_numbers(activations)
        if not is_array or is_sparse(activations):
            if mask is not None:
                raise StudyError("mask: goes with an array; a LatentSpace takes its own")
            return Stored.of({layer: activations} if is_sparse(activations) else activations)

        array, reading = borrowed("activations", activations), self._description["reading"]
        axes = reading["axes"] or ["row", "feature"]
        if array.values.ndim == 1:
            array = array._replace(values=array.values[None])
        if array.values.ndim == 2 and (len(axes) > 2 or reading.get("sequence") or reading.get("offsets")):
            axes, keys = ["row", "feature"], {"axes": ["row", "feature"]}
        else:
            keys = {}
        if "token" not in axes:
            if mask is not None or array.values.ndim != len(axes):
                raise InputError(
                    f"activations have shape {array.values.shape}, but this probe takes [{', '.join(axes)}] and no "
                    'mask; to pool tokens, pass LatentSpace(activations, pool="mean", mask=mask)'
                )
            return Stored({layer: array}, keys)
        if mask is not None:
            return Stored({layer: array, "mask": mask_array(mask)}, {"mask": "mask"})
        if reading["mask"] and array.values.shape[axes.index("row")] > 1:
            raise InputError('this probe was fitted with a mask, so pass mask=, or LatentSpace(..., mask="") for none')
        return Stored({layer: array}, {"mask": ""})

    def __getstate__(self) -> dict[str, Any]:
        return {"content": self._saved.to_bytes()}

    def __setstate__(self, state: dict[str, Any]) -> None:
        self._saved = _engine.SavedProbe.from_bytes(state["content"], "<pickled probe>")

    def __repr__(self) -> str:
        # A probe that `fit` made has no summary, and a baseline's has nothing else.
        about = self._description if self.summary.empty else self.summary
        figures = [f"{name} {self._metric(name):.3f}" for name in (self._primary, "selectivity")]
        known = ", ".join(figure for figure in figures if not figure.endswith("nan")) or "not tested"
        if (self.n_fits or 1) > 1 and not np.isnan(self.first_fit_score):
            known += (
                f" as the mean of {self.n_fits} fits; these weights have {self._primary} {self.first_fit_score:.3f}"
            )
        return f"<burnprobe.{type(self).__name__} of {about['task']!r} in {about['layer']}: {known}{self._holdings}>"

    @property
    def _holdings(self) -> str:
        """A clause on any training rows that it holds, once its weights have been read."""
        rows = self._description.get("holds_training_rows") if "_saved" in vars(self) else None
        return f"; it holds {rows:,} training rows" if rows else ""


def _is_text(given: Any) -> bool:
    """Whether it is a sentence or a list of texts or chats, where a path or an array belongs."""
    if isinstance(given, list | tuple):
        first = given[0] if given else None
        first = first[0] if isinstance(first, list) and first else first
        return isinstance(first, str | dict)
    return isinstance(given, str) and " " in given and "{" not in given and not os.path.exists(given)


def _is_list_of_numbers(given: Any) -> bool:
    """A list of matrices is several layers, and any other list is one array."""
    return isinstance(given, list | tuple) and not all(getattr(item, "ndim", 0) >= 2 for item in given)


def _macro_auprc(logits: Floats, flags: Floats) -> float:
    """Labels that all rows have, or none, are left out."""
    known = ~np.isnan(flags).any(axis=1)
    precisions = []
    for scores, is_positive in zip(logits[known].T, flags[known].T == 1, strict=True):
        if is_positive.any() and not is_positive.all():
            positives = np.sort(-scores[is_positive])
            found, flagged = (np.searchsorted(rows, positives, "right") for rows in (positives, np.sort(-scores)))
            precisions.append((found / flagged).mean())
    return float(np.mean(precisions)) if precisions else np.nan


def _r2(predicted: Floats, labels: Any) -> float:
    values = as_floats("labels", labels).reshape(len(predicted), -1)
    if values.shape != predicted.shape:
        raise InputError(f"the labels have {values.shape[1]} columns, but the probe predicts {predicted.shape[1]}")
    known = ~np.isnan(values).any(axis=1)
    values, predicted = values[known], predicted[known]
    return float(np.mean(1 - ((values - predicted) ** 2).sum(0) / ((values - values.mean(0)) ** 2).sum(0)))
