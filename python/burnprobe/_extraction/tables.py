"""Reads files of texts, as the engine reads label tables. Cells of CSV and TSV stay text, whatever they look like."""

import io
import json
from pathlib import Path
from typing import Any

from burnprobe import _engine
from burnprobe._feedback import warn

Columns = dict[str, list[Any]]


def read_lines(path: Path) -> list[str]:
    """The file's lines, without their ends or the blank ones that close it."""
    text, notice = _engine.read_text(path)
    warn([notice] if notice else [])
    # Not `splitlines`, which also breaks at characters that a text may hold.
    lines = [line.removesuffix("\n") for line in io.StringIO(text, newline=None)]
    while lines and not lines[-1].strip():
        lines.pop()
    return lines


def _read_plain(path: Path, _column: object = None) -> Columns:
    return {"text": read_lines(path)}


def _read_table(path: Path, column: object = None) -> Columns:
    """The name of the `column` of texts tells a lone column's header from a title."""
    table = json.loads(_engine.read_table(path, column if isinstance(column, str) else "text"))
    warn(table["notices"])
    return dict(table["columns"])


READERS = {".txt": _read_plain} | dict.fromkeys([".csv", ".tsv", ".json", ".jsonl", ".ndjson", ".parquet"], _read_table)
