"""Texts go into results only if `data.text` names their column, and never into a probe."""

import pickle

import pandas as pd
import pytest
from needles import BARE, Needles

import burnprobe
from burnprobe import LatentSpace, _engine

SECRET = "swordfish"


def files_with_secret(folder):
    def content(file):
        return pd.read_parquet(file).to_csv().encode() if file.suffix == ".parquet" else file.read_bytes()

    names = (file.name for file in folder.rglob("*") if file.is_file() and SECRET.encode() in content(file))
    return sorted("labels" if name.startswith("labels-") else name for name in names)


def assert_probe_keeps_the_secret(results, file):
    results.probe().save(file)
    pickled = pickle.dumps(results.probe())
    assert SECRET.encode() not in file.read_bytes() + pickled
    return pickled


@pytest.mark.parametrize("is_asked", [False, True])
def test_tokens_are_copied_only_if_they_are_asked_for(tmp_path, is_asked):
    needles = Needles.draw()
    study = {"table": needles.token_table.assign(token=SECRET), "sequence": "sequence", "split": "split"}
    study |= {"probe": {"kind": "token-linear", "l2": 0.1}, "data": {"text": "token"} if is_asked else {}}
    results = LatentSpace({"h": needles.tokens}).sweep("y", **BARE | study)
    assert files_with_secret(results.folder) == (
        ["examples.json", "labels", "report.html", "unit-0-0.bin"] if is_asked else []
    )
    probe = pickle.loads(assert_probe_keeps_the_secret(results, tmp_path / "probe"))
    page = probe.results.report().read_text(encoding="utf-8")
    assert "Most wrong" in page and SECRET not in page


@pytest.mark.parametrize(
    ("column", "words", "data", "is_kept"),
    [("text", 2, {}, False), ("prompt", 13, {}, False), ("text", 2, {"text": "text"}, True), ("author", 2, {}, True)],
)
def test_groups_that_are_texts_are_known_by_digests(layers, table, tmp_path, column, words, data, is_kept):
    table[column] = [f"{SECRET} " * (words - 1) + str(doc) for doc in table.doc]
    results = LatentSpace(layers).sweep("y", table=table, groups=column, data=data, l2=0.1, **BARE)
    assert files_with_secret(results.folder) == (["group_splits.csv", "labels", "plan.bin"] if is_kept else [])

    probe = pickle.loads(assert_probe_keeps_the_secret(results, tmp_path / "probe"))
    names = [*table[column].unique(), "a new group"]
    expected = [*(results.table("group_splits").split != "test"), False]
    for folder in (results.folder, probe.results.folder):
        assert _engine.seen_groups(folder, probe.summary["id"], names) == expected


def test_a_pickled_probe_has_no_refits_that_are_named_after_groups(layers, table, tmp_path):
    table["author"] = [f"{SECRET} {doc % 6}" for doc in table.doc]
    directions = {"methods": "probe", "resamples": 1, "by": "author"}
    results = LatentSpace(layers).sweep("y", table=table, groups="author", directions=directions, l2=0.1, **BARE)
    assert "stability.csv" in files_with_secret(results.folder)
    probe = pickle.loads(assert_probe_keeps_the_secret(results, tmp_path / "probe"))
    assert isinstance(probe.results, burnprobe.Results) and "resample" in set(
        probe.results.table("stability").variation
    )
