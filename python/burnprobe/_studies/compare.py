"""Similarity between layers."""

from collections.abc import Iterable, Sequence
from typing import Any

from burnprobe import _engine
from burnprobe._data.choosing import layer_names
from burnprobe._data.columns import Columns
from burnprobe._data.inputs import Inputs, Stored
from burnprobe._errors import InputError
from burnprobe._feedback import warn
from burnprobe._options import Options, StrPath, as_json, whole
from burnprobe._output.folders import folder_for
from burnprobe._studies.space import LatentSpace, Layers, Results


def compare(
    a: Any,
    b: Any = None,
    *,
    metrics: Sequence[str] = (),
    layers: Layers | None = None,
    by: Any = None,
    components: int | None = None,
    out: StrPath | None = None,
    backend: str = "auto",
    kernels: str | None = None,
    threads: int | None = None,
    memory: int | str | None = None,
    overwrite: bool = False,
) -> Results:
    """How alike all layers of `a` are, or each of `a` to each of `b`. The figures are in `table("similarity")`.

    Args:
        a, b: Arrays, a `LatentSpace` or a path, of the same rows.
        metrics: Some of cka, cka_unbiased, cca, procrustes and rsa. By default, all.
        layers: Names, or numbers as `a` has them. By default, all.
        by: A value for each row. The rows of each value are compared again.
        components: The principal components that CCA keeps.
        out: A folder to keep, which may be a study's.
        memory: The budget to plan for, in bytes or such as "8GiB".
    """
    if isinstance(a, Results) or isinstance(b, Results):
        raise InputError(
            "compare measures how alike activations are, so it takes no Results. To draw two, use "
            'b.plot(ax=a.plot(label="a"), label="b"). For a paired test, sweep one model with the other as '
            'baseline={"name": "other", "activations": ...} and read table("comparisons"); see the recipes'
        )
    inputs, columns = Inputs(), Columns()
    sets = {name: Stored.of(given) for name, given in (("a", a), ("b", b)) if name == "a" or given is not None}
    activations = [(inputs.add_activations(name, stored), stored.reading) for name, stored in sets.items()]
    column = None if by is None else columns.add("by", by)
    # Names need no look at `a`, and may be of tensors that a `LatentSpace` would leave out.
    is_named = layers is None or (isinstance(layers, Iterable) and all(isinstance(layer, str) for layer in layers))
    names = [] if is_named else (a if isinstance(a, LatentSpace) else LatentSpace(a)).layers
    settings = {
        "metrics": [metrics] if isinstance(metrics, str) else metrics,
        "layers": layer_names(layers, names),
        "stimuli": column and (inputs.add_table("by", columns.cells), column),
        "components": None if components is None else whole("components", components, 1),
    }
    folder, keep = folder_for(out)
    options = Options.of(
        folder, {"backend": backend, "kernels": kernels, "threads": threads, "memory": memory, "overwrite": overwrite}
    )
    warn(_engine.compare(inputs.lend(), activations, as_json(settings), options))
    return Results(folder, keep)
