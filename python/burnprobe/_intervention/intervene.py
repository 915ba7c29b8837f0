"""Testing whether a model uses what a probe reads."""

import json
import math
import os
from collections.abc import Sequence
from numbers import Real
from typing import Any, Literal, cast

from burnprobe import _columns, _engine
from burnprobe._errors import InputError, StudyError
from burnprobe._feedback import progress_bar, warn
from burnprobe._intervention.effects import Effects
from burnprobe._intervention.site import Behaviour, Site, Texts
from burnprobe._intervention.trials import Subspaces, passes, run_trials
from burnprobe._models.pooling import Pool, check_pool
from burnprobe._models.resolve import as_adapter
from burnprobe._models.support import rough_length
from burnprobe._options import whole
from burnprobe._probe_result import ProbeResult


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
    controls: int = 19,
    pool: Pool | None = None,
    words: Any = None,
    name: str | None = None,
    batch_size: int = 32,
    seed: int = 0,
    progress: bool = True,
) -> Effects:
    """Edits a probe's subspace in the live model, and adds the effects to the probe's results folder and report.

    The tests are the gradient, steering, erasing, restoring, and inserting a counterfactual's part.

    Args:
        model: Whatever `extract` takes. It must be the model that the probe's activations came from.
        texts: A list or a column of what the model takes.
        result: A linear probe.
        behaviour: Gives a number for each text of an `Output`, such as the difference of two logits.
        doses: In standard deviations of these texts along the direction.
        groups: Each text's template or document. Those that the probe was fitted or chosen on are left out.
        prediction: What the behaviour will do as the dose rises. State it before you look.
        towards: The class, or the column of values, that a positive dose moves towards. Of two, the second.
        counterfactuals: A twin for each text. By default, the text that lies opposite it along the direction.
        controls: Random subspaces that each edit is repeated in. The audit needs 19.
        pool: The tokens that made a row, where the results do not say.
        words: For a probe of words: which one to edit in each text, which is then a list of words.
        name: The behaviour's, in results. By default, the function's.
    """
    if not isinstance(result, ProbeResult):
        raise StudyError(f"result is a {type(result).__name__}; expected a ProbeResult, such as results.probe()")
    if not callable(behaviour):
        raise StudyError("behaviour: expected a function from an Output to a number for each text")
    if prediction not in (None, "increase", "decrease"):
        raise StudyError(f"prediction: expected 'increase' or 'decrease', but got {prediction!r}")
    items, steps, readout = _items("texts", texts, None), _doses(doses), result._readout
    subspaces = Subspaces.of(readout, towards, whole("controls", controls, 1, 1000), whole("seed", seed, 0))
    known = result.results._pooling
    if (pool := pool or cast(Pool | None, known.get("pool"))) is not None:
        check_pool(pool)
    if known.get("unit") == "word" and words is None:
        raise StudyError("words: the probe's rows are words, so say which one to edit in each text")
    places = None if words is None else [whole("words", at, -(2**31)) for at in _items("words", words, len(items))]
    twins = None if counterfactuals is None else _items("counterfactuals", counterfactuals, len(items))
    names = None if groups is None else _items("groups", _columns.texts("groups", groups), len(items))
    rows = sorted(_held_out(result, names, len(items)), key=lambda row: rough_length(items[row]))

    site = Site(
        batch_size=whole("batch_size", batch_size, 1),
        adapter=as_adapter(model),
        layer=readout.layer,
        width=readout.basis.shape[1],
        pool=pool,
        words=places,
    )
    with progress_bar(progress, "edits", passes(steps, subspaces)) as bar:
        trials = run_trials(
            Texts(site, items, rows),
            None if twins is None else Texts(site, twins, rows),
            behaviour=behaviour,
            subspaces=subspaces,
            doses=steps,
            on_pass=bar.update,
        )
    name = name or getattr(behaviour, "__name__", "<lambda>").replace("<lambda>", "behaviour")
    keys = {"id": str(result.summary["id"]), "behaviour": str(name), "towards": subspaces.towards}
    record = keys | {"prediction": prediction, "groups": names and [names[row] for row in rows], "trials": trials}
    warn(_engine.record_intervention(result.results.folder, json.dumps(record)))
    return Effects(result.results, **keys)


def _items(key: str, given: Any, count: int | None) -> list[Any]:
    if isinstance(given, str | os.PathLike) or hasattr(given, "keys") and getattr(given, "ndim", 2) != 1:
        raise InputError(f"{key} is a {type(given).__name__}; expected a list or a column, with an item for each text")
    items = list(given)
    if count not in (None, len(items)):
        raise InputError(f"{key} has {len(items)} items, but there are {count} texts")
    return items


def _doses(doses: Sequence[float]) -> list[float]:
    """Those but 0, which is the model as it is."""
    given = list(doses)
    if not all(isinstance(dose, Real) and math.isfinite(dose) for dose in given) or not any(given):
        raise StudyError(f"doses: expected finite numbers, of which some are not 0, but got {given}")
    return sorted({float(dose) for dose in given} - {0.0})


def _held_out(result: ProbeResult, groups: list[str] | None, count: int) -> list[int]:
    if groups is not None and (blank := [row for row, group in enumerate(groups) if not group.strip()]):
        raise InputError(f"groups: text {blank[0]} (counting from 0) has none, but every text needs one")
    seen = None if groups is None else _engine.seen_groups(result.results.folder, result.summary["id"], groups)
    rows = [row for row in range(count) if seen is None or not seen[row]]
    if len(rows) < 2:
        raise InputError(f"{len(rows)} of {count} texts are of groups that the probe has not seen, and two are needed")
    if seen is None:
        lacking = "`groups`" if groups is None else "groups in the study"
        warn([f"without {lacking}, nothing shows that these texts are of templates that the probe has not seen"])
    elif len(rows) < count:
        warn([f"texts of groups that the probe was fitted or chosen on were left out: {count - len(rows)}"])
    return rows
