"""`burnprobe extract`. Whatever is slow to import waits until the arguments are known to be right."""

import argparse
import os
import re
import shlex
import sys
import warnings
from itertools import pairwise
from pathlib import Path
from typing import TYPE_CHECKING, NoReturn

from burnprobe._errors import Error, StudyError, StudyWarning, WriteError

if TYPE_CHECKING:
    from burnprobe._extraction.rows import RowTable

EXAMPLES = """examples:
  burnprobe extract distilbert/distilgpt2 sentences.csv --out states
  burnprobe extract google-bert/bert-base-cased treebank.conllu --out words --pool mean --untrained
  burnprobe extract HuggingFaceTB/SmolLM2-135M-Instruct chats.jsonl --out replies --roles assistant --pool mean,last
  burnprobe extract elmo.hdf5 treebank.conllu --out words"""

SITES = ["residual", "attention", "mlp", "neurons", "heads"]


class _Parser(argparse.ArgumentParser):
    def error(self, message: str) -> NoReturn:
        raise StudyError(f"{message}; see burnprobe extract --help")


def main(arguments: list[str]) -> int:
    """Takes the arguments after `extract`, and returns the exit code."""
    try:
        with warnings.catch_warnings():
            warnings.simplefilter("always", StudyWarning)
            warnings.showwarning = lambda message, *_, **__: print(f"warning: {message}", file=sys.stderr)
            _run(arguments)
    except SystemExit as done:
        return int(done.code or 0)
    except KeyboardInterrupt:
        print("interrupted", file=sys.stderr)
        return 130
    except Error as error:
        print(f"error: {error}", file=sys.stderr)
        return 1 if isinstance(error, WriteError) else 2
    return 0


def _parser() -> tuple[argparse.ArgumentParser, list[argparse.Action]]:
    """The parser, and those of its flags that only a model has use for."""
    parser = _Parser(
        prog="burnprobe extract",
        usage="%(prog)s MODEL INPUT --out DIR [flags]\n       %(prog)s FILE.hdf5 [INPUT] --out DIR",
        description="Run a model over texts and save each layer's activations, or convert an HDF5 file of them.",
        epilog=EXAMPLES,
        formatter_class=argparse.RawDescriptionHelpFormatter,
        allow_abbrev=False,
    )
    add = parser.add_argument
    add("model", metavar="MODEL", help="a transformers model's hub name or folder; or an HDF5 file")
    add(
        "input",
        metavar="INPUT",
        nargs="?",
        help="a .txt, .csv, .tsv, .json, .jsonl, .parquet or .conllu file, or a folder of images",
    )
    add("--out", metavar="DIR", type=Path, required=True, help="the folder to write")
    column = "the table's column of texts, chats or images' paths; twice for pairs (default: text or messages)"
    add("--column", metavar="NAME", action="append", help=column)
    add("--overwrite", action="store_true", help="replace an earlier extraction in DIR")
    add("--quiet", action="store_true", help="show no progress")
    add = parser.add_argument_group("for a model").add_argument
    pool = (
        "how a row's tokens become one: first, last, mean, max, patches, or a token's place "
        "(default: mean for an encoder's texts and for images, else last)"
    )
    return parser, [
        add("--unit", choices=["text", "word", "token"], help="what a row is (default: word for CoNLL-U, else text)"),
        add("--pool", metavar="A,B", help=pool),
        add("--layers", metavar="A,B", help="the layers to keep, as layer_3, 3, or -1 for the last (default: all)"),
        add("--site", choices=SITES, help="what to read of each block (default: residual)"),
        add("--roles", metavar="A,B", help="of chats, read only the messages of these roles"),
        add("--span", metavar="NAME", help="read only the substring, or the [start, end), that this column has"),
        add("--mark", metavar="NAME", help="mark the tokens of the list of [start, end) that this column has"),
        add("--tools", metavar="NAME", help="the column of each chat's tools, or '' for none (default: tools)"),
        add("--add-generation-prompt", action="store_true", default=None, help="end chats in the prompt for a reply"),
        add("--untrained", action="store_true", default=None, help="also run the architecture with fresh weights"),
        add("--seed", metavar="N", type=int, help="the seed of those weights (default: 0)"),
        add("--batch-size", metavar="N", type=int, help="texts in one pass (default: 32)"),
        add("--max-length", metavar="N", type=int, help="tokens to keep of a text (default: the model's limit)"),
        add("--device", metavar="NAME", help="cpu, cuda, cuda:1, mps, ... (default: cuda, else mps, else cpu)"),
        add("--dtype", metavar="NAME", help="float32, bfloat16, ... (default: float32 on cpu, else the checkpoint's)"),
        add("--channel-axis", type=int, choices=[1, -1], help="-1 if a vision model's maps have their channels last"),
    ]


def _run(arguments: list[str]) -> None:
    parser, model_flags = _parser()
    # argparse would take a value such as -2,-1 for a flag.
    for place, (flag, value) in reversed(list(enumerate(pairwise(arguments)))):
        if flag in ("--layers", "--pool") and re.match("-[0-9]", value):
            arguments = [*arguments[:place], f"{flag}={value}", *arguments[place + 2 :]]
    options = parser.parse_intermixed_args(arguments)
    source = Path(options.model)
    if source.suffix.lower() in (".h5", ".hdf5", ".hdf") and not source.is_dir():
        if given := [flag.option_strings[0] for flag in model_flags if getattr(options, flag.dest) is not None]:
            parser.error(f"{given[0]} is for a model, not for an HDF5 file")
        from burnprobe._extraction.hdf5 import convert

        table = convert(source, options.input, options.out, column=options.column, overwrite=options.overwrite)
    elif options.input is None:
        parser.error("a model needs INPUT, the file of texts")
    else:
        table = _extract(options)
    _report(options.out, table)


def _extract(options: argparse.Namespace) -> "RowTable":
    from burnprobe._extraction.corpus import read_corpus
    from burnprobe._extraction.extract import write_folder
    from burnprobe._models.support import require

    corpus = read_corpus(
        options.input,
        options.column,
        options.unit,
        tools=options.tools,
        add_generation_prompt=bool(options.add_generation_prompt),
    )
    require("torch", "burnprobe[transformers]")
    os.environ.setdefault("TRANSFORMERS_VERBOSITY", "error")
    if options.quiet or not sys.stderr.isatty():
        os.environ.setdefault("HF_HUB_DISABLE_PROGRESS_BARS", "1")
    from burnprobe._extraction.streaming import Streamer
    from burnprobe._models.transformers_adapter import TransformersAdapter

    layers = _names(options.layers)
    streamer = Streamer(
        corpus,
        pool=_names(options.pool),
        layers=layers and [int(name) if re.fullmatch("-?[0-9]+", name) else name for name in layers],
        roles=_names(options.roles),
        span=options.span,
        mark=options.mark,
        site=options.site or "residual",
        batch_size=32 if options.batch_size is None else options.batch_size,
        progress=not options.quiet,
    )
    return write_folder(
        lambda: TransformersAdapter(
            options.model,
            device=options.device,
            dtype=options.dtype,
            max_length=options.max_length,
            channel_axis=options.channel_axis,
        ),
        streamer,
        options.out,
        untrained_seed=(options.seed or 0) if options.untrained else None,
        overwrite=options.overwrite,
    )


def _names(given: str | None) -> list[str] | None:
    return None if given is None else [name.strip() for name in given.split(",")]


def _report(out: Path, rows: "RowTable") -> None:
    from safetensors import safe_open

    from burnprobe._extraction.folder import ACTIVATIONS, ROWS, UNTRAINED

    table = rows.columns
    for path in filter(Path.exists, (out / ACTIVATIONS, out / UNTRAINED)):
        with safe_open(path, "numpy") as file:
            layers, unit = len(file.keys()), file.metadata()["unit"]
        size = path.stat().st_size / 2**20
        print(f"{path}: {len(table['has_token']):,} {unit}s, {layers} layer{'s' * (layers > 1)}, {size:,.1f} MiB")
    print(f"{out / ROWS}: {', '.join(table)}\n")
    flags = ["--activations", str(out / ACTIVATIONS), "--labels", str(out / ROWS)]
    flags += [
        "--label",
        rows.added.get("marked") or next((name for name in ("upos", "label") if name in table), "COLUMN"),
    ]
    if unit == "word":
        flags += ["--group", "document" if "document" in table else rows.added["sentence"]]
        flags += ["--type", rows.added["word"]] if "word" in rows.added else []
    elif unit == "token":
        flags += ["--group", rows.added["sequence"]]
    if all(table["has_token"]):
        print(f"Next: {shlex.join(['burnprobe', 'run', *flags])}")
    else:
        print("Next: burnprobe run study.toml, with this there to leave out the rows without a token:\n")
        print(_study(dict(zip(flags[::2], flags[1::2], strict=True))))


def _study(flags: dict[str, str]) -> str:
    import tomli_w

    keys = {flag.removeprefix("--"): value for flag, value in flags.items()}
    task: dict[str, str] = {key: keys.pop(key) for key in ("label", "type") if key in keys}
    return f"[data]\n{tomli_w.dumps(keys)}where = {{ has_token = true }}\n\n[[task]]\n{tomli_w.dumps(task)}".rstrip()
