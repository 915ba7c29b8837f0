"""A probe stands alone: as one file, in a pickle, and as a torch module."""

import json
import pickle
import shutil
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
import torch
from safetensors import safe_open
from safetensors.numpy import load_file, save_file
from sklearn.metrics import accuracy_score, r2_score

import burnprobe
from burnprobe import LatentSpace, load_probe

BARE = {"controls": {"tasks": 0, "permutations": 0}, "evaluate": {"bootstrap": 0}, "backend": "cpu"}
STORED = Path(__file__).parents[1] / "stored"
KINDS = [
    {"kind": "linear"},
    {"kind": "mean-difference"},
    {"kind": "low-rank", "rank": 1},
    {"kind": "mlp", "hidden": [[6, 5]]},
    {"kind": "bilinear", "rank": 3},
    {"kind": "random-features", "features": 16},
]


@pytest.fixture
def saved(layers, table, tmp_path):
    LatentSpace(layers).linear_probe(table.y, **BARE).save(tmp_path / "probe.safetensors")
    return tmp_path / "probe.safetensors"


@pytest.mark.parametrize("kind", KINDS, ids=lambda kind: kind["kind"])
def test_every_kind_outlives_its_folder_and_is_the_same_in_torch(layers, table, tmp_path, kind):
    rows = layers["clear"]
    probe = LatentSpace(rows).sweep(table.tag, probe=kind, **BARE).probe()
    probe.save(tmp_path / "probe.safetensors")
    expected = probe.predict(rows)
    shutil.rmtree(probe.results.folder)

    loaded = pickle.loads(pickle.dumps(load_probe(tmp_path / "probe.safetensors")))
    assert loaded.predict(rows).equals(expected) and loaded.classes.tolist() == ["007", "=x", "NA"]
    assert loaded.summary.dropna().to_dict() == probe.summary.dropna().to_dict() and loaded.accuracy > 0.5
    logits = loaded.to_torch()(torch.from_numpy(rows))
    assert np.allclose(logits, loaded.decision_function(rows), atol=1e-4)
    assert np.allclose(logits.softmax(1), loaded.predict_proba(rows), atol=1e-5)
    if kind["kind"] in ("linear", "mean-difference", "low-rank"):
        assert np.allclose(rows @ loaded.direction.T + loaded.bias, logits, atol=1e-4)


def test_the_positive_class_comes_second_and_scores_are_scikit_learns(layers, table):
    rows, labels = layers["clear"] + 2 * layers["noise"], (table.y == "yes").astype(int)
    probe = LatentSpace(rows).linear_probe(labels, task={"positive": "0"}, **BARE)
    assert probe.classes.tolist() == [1, 0] and probe.auroc == probe.summary["auroc"] and np.isnan(probe.r2)
    predicted = probe.classes[probe.predict_proba(rows).argmax(1)]
    assert 0.6 < probe.score(rows, labels) == accuracy_score(labels, predicted) < 1
    assert probe.score(rows, labels.where(table.doc < 50)) == accuracy_score(labels[:200], predicted[:200])
    with pytest.raises(burnprobe.InputError, match="none of the labels"):
        probe.score(rows, table.y)

    values = table[["size", "word"]]
    probe = LatentSpace(rows).linear_probe(values, target="values", **BARE)
    assert probe.classes is None and probe.r2 == probe.summary["r2"]
    assert probe.score(rows, values) == pytest.approx(r2_score(values, probe.decision_function(rows)))
    with pytest.raises(burnprobe.StudyError, match="regression has no probabilities"):
        probe.predict_proba(rows)


def test_a_probe_of_pooled_tokens_takes_tokens_rows_or_one_vector(layers, table):
    tokens, mask = np.stack([layers["clear"], layers["clear"], layers["noise"]], 1), np.tile([1, 1, 0], (600, 1))
    space = LatentSpace(tokens, axes=["row", "token", "feature"], pool="mean", mask=mask)
    probe = space.linear_probe(table.y, **BARE)
    expected = probe.predict_proba(space)
    assert np.array_equal(probe.predict_proba(tokens, mask={"attention_mask": mask}), expected)
    assert np.array_equal(probe.predict_proba(layers["clear"]), expected)
    for first in (tokens[:1, :2], layers["clear"][0], layers["clear"][:1].tolist()):
        assert np.allclose(probe.predict_proba(first), expected[:1])
    with pytest.raises(burnprobe.InputError, match="pass mask="):
        probe.predict(tokens)
    for text in ("My father is not breathing", ["Help"], [[{"role": "user", "content": "Help"}]]):
        with pytest.raises(burnprobe.InputError, match="burnprobe.extract"):
            probe.predict(text)


def test_the_command_applies_a_file(saved, layers, command, tmp_path):
    save_file(layers, tmp_path / "new.safetensors")
    arguments = ["predict", saved, "--activations", "new.safetensors", "--out", "scores.csv"]
    command(*arguments)
    assert np.allclose(pd.read_csv(tmp_path / "scores.csv")[["p/no", "p/yes"]], load_probe(saved).predict_proba(layers))
    assert "is one probe" in command(*arguments, "--layer", "noise", code=2).stderr


def test_saving_replaces_only_a_probe(saved, layers, tmp_path):
    before, probe = saved.read_bytes(), load_probe(saved)
    probe.save(saved)
    save_file(layers, tmp_path / "activations.safetensors")
    with pytest.raises(burnprobe.FolderError, match="will not be replaced"):
        probe.save(tmp_path / "activations.safetensors")
    with pytest.raises(burnprobe.InputError, match="activations.safetensors: is not a saved probe"):
        load_probe(tmp_path / "activations.safetensors")
    assert saved.read_bytes() == before and load_file(tmp_path / "activations.safetensors").keys() == layers.keys()


@pytest.mark.parametrize(
    ("change", "message"),
    [
        (lambda tensors, text: (tensors, text.replace('"format_version":1', '"format_version":9')), "is 9.*upgrade"),
        (lambda tensors, text: (tensors, text.replace('"no",', '"no","maybe",')), "do not fit its classes"),
        (lambda tensors, text: (tensors, text[:-9]), "description cannot be read"),
        (lambda tensors, text: (tensors | {"bias": np.zeros(2, "f4")}, text), "not those of a linear probe"),
        (lambda tensors, text: (tensors | {"mean": np.zeros(12)}, text), 'no tensor "mean"'),
    ],
)
def test_a_damaged_or_newer_file_is_refused_by_name(saved, change, message):
    with safe_open(saved, "numpy") as file:
        tensors, text = change(load_file(saved), file.metadata()["burnprobe_probe"])
    save_file(tensors, other := saved.with_name("other"), {"burnprobe_probe": text})
    with pytest.raises(burnprobe.InputError, match=f"other: .*{message}"):
        load_probe(other)


def test_a_stored_probe_gives_the_scores_that_it_gave():
    probe, expected = load_probe(STORED / "probe-1.safetensors"), pd.read_csv(STORED / "format-1-scores.csv")
    assert np.allclose(probe.predict_proba(STORED / "inputs"), expected.filter(like="p/"), atol=1e-6)
    assert probe.accuracy == burnprobe.load(STORED / "format-1").probe("y", probe="mlp").accuracy


def test_a_stored_multilabel_probe_gives_the_labels_that_it_gave():
    row = load_probe(STORED / "probe-2.safetensors").predict(np.array([[2, -1, 2]], "f4")).iloc[0]
    assert row.predicted == ["a", "c"] and list(row.filter(like="p/")) == pytest.approx(
        [0.772675, 0.156814, 0.829812], abs=1e-6
    )


@pytest.mark.parametrize(
    "keys",
    [
        *KINDS,
        {"kind": "sparse", "k": 2},
        {"kind": "attention", "heads": 2, "hidden": [[3]], "window": 2},
        {"kind": "attention", "heads": 3},
        {"kind": "multimax", "heads": 2},
        {"kind": "token-linear", "aggregate": "rolling", "window": 3},
        {"kind": "token-linear", "aggregate": "ema"},
    ],
    ids=lambda keys: keys["kind"],
)
def test_a_file_without_its_architecture_is_read_as_the_first_release_wrote_it(tmp_path, keys):
    tokens = np.random.default_rng(0).normal(size=(240, 5)).astype("f4")
    labels, sequences = tokens[::4, :3].argmax(1), list(tokens.reshape(60, 4, 5))
    steps = None if keys["kind"] == "mean-difference" else 20
    fit = burnprobe.fit(tokens, labels, offsets=range(0, 241, 4), max_iterations=steps, backend="cpu", **keys)[-1]
    fit.save(tmp_path / "probe")
    with safe_open(tmp_path / "probe", "numpy") as file:
        description = json.loads(file.metadata()["burnprobe_probe"])
    assert None not in description.pop("architecture").values()
    tensors = {name: part for name, part in load_file(tmp_path / "probe").items() if "centre" not in name}
    save_file(tensors, tmp_path / "earlier", {"burnprobe_probe": json.dumps(description)})
    expected = fit.decision_function(sequences)
    assert np.allclose(load_probe(tmp_path / "earlier").decision_function(sequences), expected, atol=1e-4)
    assert np.ptp(expected, axis=0).min() > 1e-3
