"""Reads files of texts. Cells of CSV and TSV stay text, whatever they look like."""

import codecs
import csv
import io
import json
from collections.abc import Callable
from pathlib import Path
from typing import Any

from burnprobe._errors import InputError
from burnprobe._models.support import first_line, require

Columns = dict[str, list[Any]]
# Each row's line number and cells.
Rows = list[tuple[int, list[str]]]


def read_lines(path: Path) -> list[str]:
    """The file's lines, without their ends or the blank ones that close it."""
    try:
        data = path.read_bytes()
    except OSError as error:
        raise InputError(f"{path}: {error.strerror}") from error
    try:
        text = data.decode("utf-16" if data.startswith((codecs.BOM_UTF16_LE, codecs.BOM_UTF16_BE)) else "utf-8-sig")
    except UnicodeDecodeError as error:
        line = error.object.count(b"\n", 0, error.start) + 1
        raise InputError(f"{path}, line {line}: not UTF-8; save the file as UTF-8") from error
    if "\0" in text:
        line = text.count("\n", 0, text.index("\0")) + 1
        raise InputError(f"{path}, line {line}: a zero byte; save the file as UTF-8 text")
    # Not `splitlines`, which also breaks at characters that a text may hold.
    lines = [line.removesuffix("\n") for line in io.StringIO(text, newline=None)]
    while lines and not lines[-1].strip():
        lines.pop()
    return lines


def _read_plain(path: Path) -> Columns:
    return {"text": read_lines(path)}


def _read_delimited(path: Path) -> Columns:
    lines = read_lines(path)
    header = next((line for line in lines if line.strip()), None)
    if header is None:
        return {}
    usual = "\t" if path.suffix.lower() == ".tsv" else ","
    delimiters = [mark for mark in dict.fromkeys(usual + "\t;,|") if mark in header] or [usual]
    faults = []
    for delimiter in delimiters:
        try:
            return _columns(path, _rows(path, lines, delimiter)[lines.index(header) :])
        except InputError as fault:
            faults.append(fault)
    raise faults[0]


def _rows(path: Path, lines: list[str], delimiter: str) -> Rows:
    plain = [(number, line.split(delimiter)) for number, line in enumerate(lines, 1)]
    # Corpora in TSV seldom escape their quotation marks, and CSV quoting would then break or join rows.
    may_be_plain = delimiter == "\t" and len({len(cells) for _, cells in plain if cells != [""]}) == 1
    # A space before a text changes its tokens, so it goes if the header shows it to be part of the separator.
    is_spaced = delimiter != "\t" and f"{delimiter} " in next(filter(str.strip, lines))
    reader = csv.reader((line + "\n" for line in lines), delimiter=delimiter, skipinitialspace=is_spaced, strict=True)
    rows: Rows = []
    start, limit = 1, csv.field_size_limit(2**31 - 1)
    try:
        for cells in reader:
            rows.append((start, cells or [""]))
            start = reader.line_num + 1
    except csv.Error as error:
        if not may_be_plain:
            raise InputError(f"{path}, line {start}: a quotation mark is not closed or not doubled") from error
    finally:
        csv.field_size_limit(limit)
    return plain if may_be_plain and len(rows) != len(plain) else rows


def _columns(path: Path, rows: Rows) -> Columns:
    (first, header), *body = rows
    names = [name.strip() or f"column_{place}" for place, name in enumerate(header)]
    if twice := [name for name in names if names.count(name) > 1]:
        raise InputError(f"{path}, line {first}: two columns are named {twice[0]!r}")
    # With one column, a blank line is an empty text.
    body = [(line, cells) for line, cells in body if len(names) == 1 or any(map(str.strip, cells))]
    for line, cells in body:
        if len(cells) != len(names):
            raise InputError(f"{path}, line {line}: {len(cells)} cells, but the header, line {first}, has {len(names)}")
    columns = {name: [cells[place] for _, cells in body] for place, name in enumerate(names)}
    return {name: cells for (name, cells), given in zip(columns.items(), header, strict=True) if given or any(cells)}


def _read_json_lines(path: Path) -> Columns:
    records = []
    for number, line in enumerate(read_lines(path), 1):
        if not line.strip():
            continue
        try:
            records.append(json.loads(line))
        except (ValueError, RecursionError) as error:
            raise InputError(f"{path}, line {number}: not JSON: {getattr(error, 'msg', error)}") from error
        if not isinstance(records[-1], dict):
            raise InputError(f'{path}, line {number}: expected an object, such as {{"text": "…"}}')
    names = dict.fromkeys(name for record in records for name in record)
    return {name: [record.get(name) for record in records] for name in names}


def _read_parquet(path: Path) -> Columns:
    require("pyarrow", "pyarrow")
    from pyarrow import ArrowException, parquet

    try:
        with path.open("rb") as file:
            return dict(parquet.read_table(file).to_pydict())
    except (OSError, ArrowException) as error:
        raise InputError(f"{path}: {getattr(error, 'strerror', None) or first_line(error)}") from error


READERS: dict[str, Callable[[Path], Columns]] = {
    ".txt": _read_plain,
    ".csv": _read_delimited,
    ".tsv": _read_delimited,
    ".jsonl": _read_json_lines,
    ".parquet": _read_parquet,
}
