"""From a model and texts to a folder of activations."""

import os
from collections.abc import Callable, Mapping, Sequence
from numbers import Integral
from pathlib import Path
from typing import TYPE_CHECKING, Any, Literal

from burnprobe._errors import StudyError
from burnprobe._extraction import record, rows
from burnprobe._extraction.corpus import read_corpus
from burnprobe._extraction.folder import ACTIVATIONS, ROWS, UNTRAINED, check_free, staged, writing
from burnprobe._extraction.layer_file import amend
from burnprobe._feedback import warn
from burnprobe._models.faults import explained
from burnprobe._models.support import require

if TYPE_CHECKING:
    from burnprobe._extraction.streaming import Streamer
    from burnprobe._models.blocks import SiteKind
    from burnprobe._models.protocol import ModelAdapter
    from burnprobe._studies.space import LatentSpace


def extract(
    model: Any,
    texts: Any,
    *,
    pool: str | int | Sequence[str | int] | None = None,
    unit: Literal["text", "word", "token"] | None = None,
    layers: Sequence[str | int] | None = None,
    column: str | Sequence[str] | None = None,
    roles: Sequence[str] | None = None,
    span: Any = None,
    mark: Any = None,
    tools: Any = None,
    add_generation_prompt: bool = False,
    site: "SiteKind" = "residual",
    encoder: Mapping[str, Callable[[Any], Any]] | None = None,
    edit: Any = None,
    out: str | os.PathLike[str] | None = None,
    untrained: bool = False,
    batch_size: int = 32,
    seed: int = 0,
    overwrite: bool = False,
    progress: bool = True,
) -> "LatentSpace":
    """Runs a model over texts, and keeps a row of each layer for each text, word or token, in the order given.

    Args:
        model: A hub name, a folder, a loaded transformers model, or any `ModelAdapter`.
        texts: Strings, lists of words, pairs of texts, chats or whatever else the model takes; a pandas column or
            table; or the path of a .txt, .csv, .tsv, .json, .jsonl, .parquet or .conllu file, or of a folder of
            images. A chat is a list of `{"role": …, "content": …}`, or that as JSON.
        pool: How the tokens of a text, or of a word, become one row: "first", "last", "mean", "max", "patches" or
            a token's place. By default "mean" for an encoder's texts and for images, and else "last". A list gives
            layers such as `mean/layer_3`.
        unit: What a row stands for. By default a word for CoNLL-U, and a text otherwise.
        layers: The layers to keep, by name or number: 3 is `layer_3`, and -1 the last. By default, all.
        column: The table's column of texts, or its two for pairs. By default, `text`, `messages` or `conversations`.
        roles: Of chats, read only what these roles say, with their reasoning and calls.
        span: Read only a part of each text: a substring or its [start, end), in the column of this name or in a list.
        mark: For a row per token: a column, or a list, with a list of [start, end) for each text. The tokens that
            overlap one are `marked` in `rows`. In a chat, [message, start, end) says which message is meant.
        tools: The tools of all chats, or the column that has each one's. By default the column `tools`; "" for none.
        add_generation_prompt: Whether each chat ends in the template's prompt for a further reply.
        site: What to read of each block N: `layer_N`, `attention_N`, `mlp_N`, `neurons_N`, or `head_N_H` for each head.
        encoder: For some layers, a sparse autoencoder, or a function from [tokens, width] states to features.
            They are pooled and saved sparse. Other layers are then kept only if `layers` lists them.
        edit: An `Edit` or a list of them, made at the tokens that each row is pooled from. Its own pooling is then
            the default.
        out: The folder to write. By default a temporary one, which lasts as long as the space.
        untrained: Whether to run the same architecture with fresh weights too, for `space.untrained`.
        batch_size: Texts in one pass.
        seed: The seed of the fresh weights.
        overwrite: Whether to replace an earlier extraction in `out`.
        progress: Whether to show a bar in a terminal or a notebook, or else a line now and then.

    Returns:
        The activations. Its `rows` has the input's columns, and each row's length, position and token.
    """
    require("torch", "burnprobe[transformers]")
    from burnprobe._extraction.streaming import Streamer
    from burnprobe._models.resolve import as_adapter

    corpus = read_corpus(texts, column, unit, tools=tools, add_generation_prompt=add_generation_prompt)
    streamer = Streamer(
        corpus,
        pool=pool,
        layers=layers,
        roles=roles,
        span=span,
        batch_size=batch_size,
        progress=progress,
        site=site,
        encoder=encoder,
        mark=mark,
        edit=edit,
    )
    untrained_seed = seed if untrained else None
    # The command needs no `LatentSpace`, and so starts without pandas.
    from burnprobe._studies.space import as_space

    return as_space(
        out,
        lambda folder: write_folder(
            lambda: as_adapter(model), streamer, folder, untrained_seed=untrained_seed, overwrite=overwrite
        ),
    )


def write_folder(
    load: Callable[[], "ModelAdapter"], streamer: "Streamer", out: Path, *, untrained_seed: int | None, overwrite: bool
) -> rows.RowTable:
    """Returns the table of rows. The model, which is slow to load, is asked for once all else is in order."""
    if untrained_seed is not None and not (isinstance(untrained_seed, Integral) and 0 <= untrained_seed < 2**64):
        raise StudyError(f"seed is {untrained_seed!r}; expected a whole number from 0 up")
    check_free(out, overwrite)
    with staged(out, overwrite) as stage:
        adapter: Any = streamer.placed(load())
        name = str(getattr(adapter, "name", type(adapter).__name__))
        if untrained_seed is not None and not hasattr(adapter, "untrained"):
            raise StudyError(f"untrained needs a method untrained(seed) that returns an adapter, and {name} has none")
        streamer.prepare(adapter)
        metadata = {"model": record.shared_name(name)} | streamer.metadata | _model_record(adapter)
        found = streamer.write(adapter, stage / ACTIVATIONS, metadata)
        if untrained_seed is not None:
            with explained("making the untrained model"):
                fresh = adapter.untrained(int(untrained_seed))
            streamer.write(fresh, stage / UNTRAINED, metadata | {"seed": str(untrained_seed)})
        table = rows.joined(streamer.corpus, streamer.sizes, found)
        cut = rows.flagged_items(streamer.sizes, found["truncated"])
        unknown = rows.flagged_items(streamer.sizes, found["all_unknown"])
        outcome = record.added_columns(table.added) | record.counts(len(streamer.sizes), len(cut), len(unknown))
        with writing(out):
            for path in filter(Path.exists, (stage / ACTIVATIONS, stage / UNTRAINED)):
                amend(path, outcome)
            rows.write_rows(stage / ROWS, table.columns)
    warn(rows.cautions(streamer.corpus, streamer.sizes, found))
    return table


def _model_record(adapter: "ModelAdapter") -> record.Record:
    """What the record says of the model beside its name. The adapter must have run."""
    from burnprobe._models.transformers_adapter import TransformersAdapter

    if isinstance(adapter, TransformersAdapter):
        return adapter._record() | record.versions(["torch", "transformers"])
    return record.versions(["torch"])
