"""The files of results that go with a pickled probe. Probes are passed on, so they hold no text and no group's name."""

import csv
import io
import json
from collections.abc import Callable

from burnprobe import _engine

Rows = list[list[str]]


def without_texts(files: dict[str, bytes]) -> dict[str, bytes]:
    """The report is left out, since it shows what the other files lose. `Results.report` makes it again."""
    kept = {name: content for name, content in files.items() if name != "report.html"}
    manifest = json.loads(files["run.json"])
    group = manifest["study"]["data"].get("group")
    if manifest.pop("locations", None):
        kept["run.json"] = json.dumps(manifest).encode()
    if "examples.json" in kept:
        sets = json.loads(kept["examples.json"])
        for example in (example for examples in sets for example in examples["examples"]):
            example["tokens"] = []
        kept["examples.json"] = json.dumps(sets).encode()
    if "tree_examples.csv" in kept:
        kept["tree_examples.csv"] = _edited(kept["tree_examples.csv"], "word", _with_places)
    if "group_splits.csv" in kept:
        kept["group_splits.csv"] = _edited(kept["group_splits.csv"], "group", _with_digests)
    if "stability.csv" in kept:
        kept["stability.csv"] = _edited(
            kept["stability.csv"], "variation", lambda rows, at: [row for row in rows if row[at] != f"by:{group}"]
        )
    return kept


def _with_places(rows: Rows, at: int) -> Rows:
    """A word's place, in the column before it, stands for it."""
    return [[*row[:at], row[at - 1], *row[at + 1 :]] for row in rows]


def _with_digests(rows: Rows, at: int) -> Rows:
    """`intervene` still knows a group by its digest."""
    digests = _engine.group_digests([row[at].removeprefix("'") for row in rows])
    return [[*row[:at], digest, *row[at + 1 :]] for row, digest in zip(rows, digests, strict=True)]


def _edited(table: bytes, column: str, edit: Callable[[Rows, int], Rows]) -> bytes:
    """`edit` takes the rows and the place of `column` in them."""
    header, *rows = csv.reader(io.StringIO(table.decode(), newline=""))
    out = io.StringIO()
    csv.writer(out, lineterminator="\n").writerows([header, *edit(rows, header.index(column))])
    return out.getvalue().encode()
