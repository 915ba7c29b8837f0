"""The record of how an extraction was made, which is the metadata of its files. Every value is a text.

Studies and probes copy it, and get shared, so it holds no path. `docs/extraction.md` lists its keys. A layer's pooling
is `pool`, or the part of its name before the slash if `pool` lists several. `encoded`, `encoders` and `normalized` name
a layer without that part. Format 1 lacks `revision`, `weights`, `architecture`, `versions`, `encoders`, `normalized`,
`columns` and the counts of texts, so there an absent key means "not known".
"""

import json
import re
from collections.abc import Iterable, Mapping
from importlib import import_module
from pathlib import Path

HUB_NAME = re.compile(r"\w[\w.-]*(/[\w.-]+)?")

Record = dict[str, str]


def shared_name(name: str) -> str:
    """A model's name on the hub, or the name of its folder without the way there."""
    if Path(name).is_dir():
        return Path(name).resolve().name
    return name if HUB_NAME.fullmatch(name) else Path(name).name


def versions(libraries: Iterable[str]) -> Record:
    """The versions of burnprobe and of the libraries that made the activations."""
    return {"versions": json.dumps({name: str(import_module(name).__version__) for name in ("burnprobe", *libraries)})}


def counts(texts: int, truncated: int, all_unknown: int) -> Record:
    """How many texts there were, and how many of them the model did not read as they were written."""
    return {"texts": str(texts), "truncated": str(truncated), "all_unknown": str(all_unknown)}


def added_columns(names: Mapping[str, str]) -> Record:
    """`names` maps each column that extraction adds to its name in `rows.jsonl`, where the input's come first."""
    return {"columns": json.dumps(names)}
