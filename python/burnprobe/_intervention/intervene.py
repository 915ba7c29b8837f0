"""Testing whether a model uses what a probe reads."""

import json
import math
import os
import zlib
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import replace
from numbers import Real
from typing import Any, Literal

import pandas as pd

from burnprobe import _engine
from burnprobe._data import columns
from burnprobe._data.pairs import require_single_rows
from burnprobe._editing.edit import Change, split_layer
from burnprobe._editing.saved import saved_eraser
from burnprobe._errors import InputError, StudyError
from burnprobe._extraction.corpus import Corpus, listed_items, read_corpus
from burnprobe._feedback import progress_bar, warn
from burnprobe._intervention.effects import Effects
from burnprobe._intervention.side_effects import SideEffects
from burnprobe._intervention.site import Behaviour, Site, Texts, batched_safely
from burnprobe._intervention.trials import Design, Subspaces, Trials
from burnprobe._models.blocks import site_of
from burnprobe._models.items import rough_length
from burnprobe._models.pooling import Pool, check_pool
from burnprobe._models.protocol import ModelAdapter
from burnprobe._models.resolve import as_adapter, at_site
from burnprobe._models.selection import Selection
from burnprobe._models.support import unknown
from burnprobe._models.transformers_adapter import TransformersAdapter
from burnprobe._options import whole
from burnprobe._probes.live import check_model
from burnprobe._probes.probe_result import ProbeResult


def intervene(
    model: Any,
    texts: Any,
    result: ProbeResult,
    *,
    behaviour: Behaviour,
    doses: Sequence[float] = (-2, -1, 0, 1, 2),
    groups: Any = None,
    prediction: Literal["increase", "decrease"] | None = None,
    towards: object = None,
    counterfactuals: Any = None,
    erasers: Sequence[str] = (),
    keep: Sequence[str] | Mapping[str, Any] = (),
    controls: int = 19,
    pool: str | int | None = None,
    words: Any = None,
    span: Any = None,
    tools: Any = None,
    name: str | None = None,
    check: bool = True,
    batch_size: int = 32,
    seed: int = 0,
    progress: bool = True,
) -> Effects:
    """Edits a probe's subspace in the live model, and adds the effects to the probe's results folder and report.

    The tests are the gradient, steering, erasing, restoring, and inserting a counterfactual's part. Each edit comes
    with its side effects.

    Args:
        model: Whatever `extract` takes. It must be the model that the probe's activations came from.
        texts: A list or a column of what the model takes; or a DataFrame or a file, as for `extract`.
        result: A linear probe.
        behaviour: Gives a number for each text of an `Output`, such as the difference of two logits.
        doses: In standard deviations of these texts along the direction.
        groups: Each text's template or document. Those that the probe was fitted or chosen on are left out.
        prediction: What the behaviour will do as the dose rises. State it before you look.
        towards: The class, or the column of values, that a positive dose moves towards. Of two, the second.
        counterfactuals: A twin for each text, in any form that `texts` has. By default, the text that lies opposite
            it along the direction.
        erasers: Methods of the study's `[erasure]`, such as "leace", to erase by as well.
        keep: Properties that the edits should leave alone: columns of `texts`, or a dict with a value for each text.
        controls: Random subspaces that each edit is repeated in. The audit needs 19.
        pool: The tokens that made a row, where the results do not say.
        words: For a probe of words: which one to edit in each text, which is then a list of words.
        span: The part of each text to edit, as for `extract`. By default, the column that the probe's rows came from.
        tools: The tools of the chats, as for `extract`.
        name: The behaviour's, in results. By default, the function's.
        check: Whether to hold the model and `pool` against how the probe's activations were made.
    """
    if not isinstance(result, ProbeResult):
        raise StudyError(f"result is a {type(result).__name__}; expected a ProbeResult, such as results.probe()")
    if not callable(behaviour):
        raise StudyError("behaviour: expected a function from an Output to a number for each text")
    if prediction not in (None, "increase", "decrease"):
        raise StudyError(f"prediction: expected 'increase' or 'decrease', but got {prediction!r}")
    manifest = result.results.manifest
    require_single_rows(manifest["study"]["data"], "an intervention")
    extraction = manifest.get("extraction") or {}
    made = extraction if "made_by" in extraction else manifest["study"]["data"]
    if made.get("unit") == "token" and (data := manifest["study"]["data"]).get("sequence"):
        made = made | {"pool": data.get("pool") or "mean"}
    chats = {"tools": tools, "add_generation_prompt": made.get("add_generation_prompt") == "true"}
    corpus = _corpus("texts", texts, words, chats)
    if isinstance(groups, str):
        if groups not in corpus.columns:
            raise InputError(f"texts has {unknown('column', groups, corpus.columns)}")
        groups = texts[groups] if isinstance(texts, pd.DataFrame) else corpus.columns[groups]
    items, steps, readout = corpus.items, _doses(doses), result._editable_readout
    subspaces = Subspaces.of(readout, towards, whole("controls", controls, 1, 1000), whole("seed", seed, 0))
    layer, pool = _layer_and_pool(result.layer, made, pool, check)
    if layer in json.loads(made.get("encoded", "[]")):
        raise StudyError(f"result: the probe reads an encoder's features of {layer}, which the model does not have")
    design = Design(subspaces=subspaces, doses=steps, erasers=_erasers(result, erasers), seed=seed)
    span = _span(made, span, words)
    roles = json.loads(made["roles"]) if "roles" in made else None
    places = None if words is None else [whole("words", at, -(2**31)) for at in _items("words", words, len(items))]
    kept = _kept(keep, corpus, places)
    twins = None if counterfactuals is None else _corpus("counterfactuals", counterfactuals, words, chats)
    if twins is not None:
        _items("counterfactuals", twins.items, len(items))
    names = None if groups is None else _items("groups", columns.texts("groups", groups), len(items))
    rows = sorted(_held_out(result, names, len(items)), key=lambda row: rough_length(items[row]))

    site = Site(
        batch_size=whole("batch_size", batch_size, 1),
        adapter=_adapter(model, layer),
        layer=layer,
        width=readout.basis.shape[1],
        pool=pool,
        words=places,
        selection=Selection(roles, corpus.spans(span)),
    )
    site = batched_safely(site, items, rows)
    check_model(result, site.adapter, check=check)
    encoded, encoded_twins = Texts(site, items, rows), None
    warn(encoded.cautions())
    if twins is not None:
        # A twin usually differs in the very span, so a table of twins may have its own.
        spans = (twins if isinstance(span, str) and span in twins.columns else corpus).spans(span)
        encoded_twins = Texts(replace(site, selection=Selection(roles, spans)), twins.items, rows)
        warn(encoded_twins.cautions())
    held_out = names and [names[row] for row in rows]
    planned = Trials(encoded, encoded_twins, behaviour, design)
    kept = {column: [cells[row] for row in rows] for column, cells in kept.items()}
    side_effects = SideEffects(layer, planned.rows.numpy(), held_out, kept)
    with progress_bar(progress, "edits", planned.passes) as bar:
        trials = planned.run(side_effects, bar.update)
    keys = {"id": str(result.summary["id"]), "behaviour": str(name or _name(behaviour)), "towards": subspaces.towards}
    record = keys | {"prediction": prediction, "groups": held_out, "trials": trials}
    warn(_engine.record_intervention(result._folder, json.dumps(record)))
    return Effects(result.results, **keys)


def _adapter(model: Any, layer: str) -> ModelAdapter:
    """Another adapter than that of transformers may call its own layers by any name."""
    adapter = as_adapter(model)
    return at_site(adapter, site_of(layer)) if isinstance(adapter, TransformersAdapter) else adapter


def _corpus(key: str, given: Any, words: Any, chats: Mapping[str, Any]) -> Corpus:
    if not isinstance(given, str | os.PathLike | pd.DataFrame):
        given = listed_items(key, given)
        if words is not None:
            return Corpus(given, {})
    return read_corpus(given, None, "text" if words is None else "word", **chats)


def _erasers(result: ProbeResult, methods: Sequence[str]) -> dict[str, Change | None]:
    """The probe's own needs nothing of the study."""
    names = list(methods) if isinstance(methods, Iterable) and not isinstance(methods, str) else [methods]
    if not all(isinstance(name, str) for name in names):
        raise StudyError(
            f"erasers: expected methods of the study's [erasure], such as ['leace'], but got {methods!r:.60}"
        )
    task = result.summary["task"]
    return {name: None if name == "probe" else saved_eraser(result.results, task, result.layer, name) for name in names}


def _kept(keep: Sequence[str] | Mapping[str, Any], corpus: Corpus, places: list[int] | None) -> dict[str, list[Any]]:
    """Each kept property's value for each text."""
    if isinstance(keep, Mapping):
        return {str(name): _items(f"keep: {name!r}", cells, len(corpus.items)) for name, cells in keep.items()}
    names = list(keep) if isinstance(keep, Iterable) and not isinstance(keep, str) else [keep]
    known = dict(corpus.columns)
    for name, lists in corpus.word_columns.items():
        # A place that a text lacks is refused when the model meets it.
        known[name] = [next(iter(cells[at:]), None) for cells, at in zip(lists, places or (), strict=True)]
    if absent := [name for name in names if not isinstance(name, str) or name not in known]:
        raise InputError(f"keep: the texts have {unknown('column', absent[0], known)}")
    return {name: known[name] for name in names}


def _name(behaviour: Behaviour) -> str:
    """A lambda is named after its code, so that another does not replace its results."""
    if (name := getattr(behaviour, "__name__", type(behaviour).__name__)) != "<lambda>":
        return name
    code = behaviour.__code__
    constants = [constant for constant in code.co_consts if not isinstance(constant, type(code))]
    return f"behaviour {zlib.crc32(repr((code.co_code, constants, code.co_names, code.co_freevars)).encode()):08x}"


def _layer_and_pool(
    layer: str, made: Mapping[str, Any], given: str | int | None, check: bool
) -> tuple[str, Pool | None]:
    """Those which made the probe's rows, as far as the results or the caller say."""
    layer, known = split_layer(layer, made)
    pool = None if given is None else check_pool(given)
    if check and pool and known and pool != known:
        raise StudyError(f"pool: the probe's rows were pooled by {known!r}, and not by {given!r}; or pass check=False")
    return layer, pool or known


def _span(made: Mapping[str, Any], span: Any, words: Any) -> Any:
    """The one given, or the column that made the probe's rows. It checks that the tokens to edit are known."""
    if words is not None and span is not None:
        raise StudyError("words and span both choose the tokens to edit; give one of them")
    if words is not None or span is not None:
        return span
    if made.get("span") == "":
        raise StudyError("span: the probe's rows are of spans, so say which to edit in each text")
    if made.get("unit") == "word" or made.get("pool") == "none":
        raise StudyError("words: the probe's rows are words or tokens, so say which one to edit in each text")
    return made.get("span")


def _items(key: str, given: Any, count: int) -> list[Any]:
    if isinstance(given, str | os.PathLike) or hasattr(given, "keys") and getattr(given, "ndim", 2) != 1:
        raise InputError(f"{key} is a {type(given).__name__}; expected a list or a column, with an item for each text")
    items = listed_items(key, given)
    if len(items) != count:
        raise InputError(f"{key} has {len(items)} items, but there are {count} texts")
    return items


def _doses(doses: Sequence[float]) -> list[float]:
    """Those but 0, which is the model as it is."""
    given = list(doses) if isinstance(doses, Iterable) else [doses]
    are_numbers = all(isinstance(dose, Real) and math.isfinite(dose) for dose in given)
    # A range of floats passes through 0 only to rounding.
    if not are_numbers or not (steps := {round(float(dose), 9) for dose in given} - {0.0}):
        raise StudyError(f"doses: expected finite numbers, of which some are not 0, but got {given}")
    return sorted(steps)


def _held_out(result: ProbeResult, groups: list[str] | None, count: int) -> list[int]:
    if groups is not None and (blank := [row for row, group in enumerate(groups) if not group.strip()]):
        raise InputError(f"groups: text {blank[0]} (counting from 0) has none, but every text needs one")
    seen = None if groups is None else _engine.seen_groups(result._folder, result.summary["id"], groups)
    rows = [row for row in range(count) if seen is None or not seen[row]]
    if len(rows) < 2:
        raise InputError(f"{len(rows)} of {count} texts are of groups that the probe has not seen, and two are needed")
    if seen is None:
        lacking = "`groups`" if groups is None else "groups in the study"
        warn([f"without {lacking}, nothing shows that these texts are of templates that the probe has not seen"])
    elif len(rows) < count:
        warn([f"texts of groups that the probe was fitted or chosen on were left out: {count - len(rows)}"])
    return rows
