"""What a release wrote must open in every later one. `tests/stored/README.md` says how it was made."""

import json
import pickle
import re
import shutil
import tomllib
from collections import OrderedDict
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
import torch
from safetensors.numpy import load_file
from sklearn.base import clone

import burnprobe


@pytest.fixture
def stored(tmp_path):
    return shutil.copytree(Path(__file__).parents[1] / "stored/edited-1", tmp_path / "stored")


def test_an_extraction_opens_whole(stored):
    space = burnprobe.LatentSpace.open(stored / "extraction")
    assert space.layers == ["inner", "head"] and len(space.rows) == 160
    for opened, name in [(space, "activations"), (space.untrained, "untrained")]:
        for layer, values in load_file(stored / f"extraction/{name}.safetensors").items():
            assert np.array_equal(opened[layer], values)


def test_an_extraction_of_marked_tokens_opens_whole():
    folder = Path(__file__).parents[1] / "stored/extraction-2"
    space, saved = burnprobe.LatentSpace.open(folder), load_file(folder / "activations.safetensors")
    assert space.layers == ["layer_1", "layer_2"] and np.array_equal(space["layer_2"], saved["layer_2"])
    assert np.array_equal(space["layer_1"][tuple(saved["layer_1.indices"])], saved["layer_1.values"])
    assert space.rows.token[space.rows.marked].tolist() == ["▁cat", "▁dogs"]


def test_a_newer_extraction_is_refused_by_name(stored):
    file = stored / "extraction/activations.safetensors"
    file.write_bytes(file.read_bytes().replace(b'"format_version": "1"', b'"format_version": "9"'))
    with pytest.raises(burnprobe.InputError, match="activations.safetensors: format_version is 9"):
        burnprobe.LatentSpace.open(stored / "extraction")


@pytest.mark.parametrize("is_in_memory", [False, True])
def test_an_unfinished_run_keeps_its_order_of_hooks(is_in_memory, tmp_path, monkeypatch):
    monkeypatch.chdir(shutil.copytree(Path(__file__).parents[1] / "stored/splits-1", tmp_path / "stored"))
    study = tomllib.loads(Path("rows.toml").read_text())
    if is_in_memory:
        study["data"]["activations"] = dict(sorted(load_file("x.safetensors").items()))
    Path("rows/probes.csv").unlink()
    next(Path("rows").glob("units-*/unit-1-0.bin")).unlink()
    layers = burnprobe.run(study, out="rows", backend="cpu").summary.layer.unique()
    assert layers.tolist() == ["blocks.0.hook_resid_mid", "blocks.0.hook_resid_pre"]


@pytest.mark.parametrize("name", ["unit", "multilabel", "pairs", "trees"])
def test_a_folder_of_format_2_opens_whole(name, tmp_path):
    stored = shutil.copytree(Path(__file__).parents[1] / "stored/format-2", tmp_path / "stored")
    results = burnprobe.load(stored / name)
    assert results.manifest["format_version"] == 2 and burnprobe.verify(stored / name)
    merged = burnprobe.merge([stored / name], tmp_path / "merged")
    for table in (Path(file).stem for file in results.manifest["files"] if file.endswith(".csv")):
        earlier = results.table(table)
        pd.testing.assert_frame_equal(merged.table(table)[earlier.columns], earlier)
    assert merged.report().exists()

    keys = {"pairs": [[0, 1], [5, 2]]} if name == "pairs" else {}
    for probe in (results.probe(), burnprobe.load_probe(stored / f"{name}.safetensors")):
        outputs = probe.decision_function(np.load(stored / "x.npy")[:6], **keys)
        np.testing.assert_allclose(outputs, np.load(stored / f"{name}.npy"), atol=1e-5)


def test_erasers_apply(stored):
    rows = load_file(stored / "extraction/activations.safetensors")["inner"]
    saved = load_file(stored / "results/erasers.safetensors")
    mean, read, write = (saved[f"y/inner/leace.{part}"] for part in ("mean", "read", "write"))
    erased = burnprobe.load(stored / "results").erase(rows)["inner"]
    assert np.allclose(erased, rows - (rows - mean) @ read @ write, atol=1e-5) and not np.allclose(erased, rows)


def test_a_pickled_edit_applies(stored):
    edit = pickle.loads((Path(__file__).parents[1] / "stored/edit-1.pickle").read_bytes())
    rows = load_file(stored / "extraction/activations.safetensors")["inner"]
    assert np.allclose(edit(rows), burnprobe.load(stored / "results").erase(rows)["inner"] + 1, atol=1e-5)


def test_the_audit_keeps_its_marks_and_an_intervention_outlasts_the_next(stored):
    (saved,) = json.loads((stored / "results/audit.json").read_bytes())["audits"]
    results = burnprobe.load(stored / "results")
    assert results.audit.mark.tolist() == [step["mark"] for step in saved["steps"]]
    assert "Dose response in inner" in results.report().read_text()

    earlier = results.table("interventions")
    model = burnprobe.ModuleAdapter(torch.nn.Sequential(OrderedDict(inner=torch.nn.Identity())), ["inner"])
    rows = burnprobe.LatentSpace.open(stored / "extraction")["inner"].copy()
    burnprobe.intervene(model, rows, results.probe(), behaviour=lambda output: output.logits[:, 0], name="later")
    kept = results.table("interventions").query("behaviour == 'score'")
    assert kept[earlier.columns].astype(earlier.dtypes).equals(earlier)


def test_sparse_features_and_their_results_open(tmp_path):
    stored = shutil.copytree(Path(__file__).parents[1] / "stored/units-1", tmp_path / "stored")
    space, saved = (
        burnprobe.LatentSpace.open(stored / "extraction"),
        load_file(stored / "extraction/activations.safetensors"),
    )
    assert np.array_equal(space["inner"][tuple(saved["inner.indices"])], saved["inner.values"])
    merged = burnprobe.merge([stored / "results"], tmp_path / "merged")
    for name in ("features", "conditional"):
        earlier = burnprobe.load(stored / "results").table(name)
        pd.testing.assert_frame_equal(merged.table(name)[earlier.columns], earlier)
    assert "Information beyond head" in merged.report().read_text()
    chances = merged.probe(probe="sparse", layer="both").predict_proba(space)
    assert np.mean(chances.argmax(1) == np.arange(160) % 2) > 0.9


@pytest.mark.parametrize("is_pickled_again", [False, True])
def test_pickles_open_and_give_what_they_gave(is_pickled_again):
    stored = pickle.loads((Path(__file__).parents[1] / "stored/pickles-1.pickle").read_bytes())
    x, kept, gave = stored["x"], stored["kept"], stored["gave"]
    if is_pickled_again:
        content = pickle.dumps(kept)
        # A private module may move, which would strand the pickle.
        assert not re.findall(rb"burnprobe\._\w+", content)
        kept = pickle.loads(content)
    tokens = x.reshape(10, 6, 3)
    found = {name: kept[name][-1].decision_function(x) for name in ("linear", "mlp", "sparse")}
    found["regressor"] = kept["regressor"].predict(x)
    found["result"] = kept["result"].decision_function(kept["space"])
    found["monitor"] = kept["monitor"].decision_function(list(tokens))
    found["bilinear_module"] = kept["bilinear_module"](torch.tensor(x))
    for name, values in found.items():
        assert np.allclose(values, gave[name], atol=1e-5), name
    assert np.allclose(kept["monitor_module"](torch.tensor(tokens)), gave["monitor"], atol=1e-4)
    assert np.allclose(kept["results"].probe().decision_function(x), gave["result"], atol=1e-5)
    assert kept["result"].results.summary.equals(kept["results"].summary)
    assert kept["linear"].table.l2.tolist() == [1, 0.1] and len(kept["sparse"][0].features) == 2

    classifier = kept["classifier"]
    assert classifier.backend == "cpu" and (classifier.predict(x) == gave["classifier"]).all()
    assert np.allclose(clone(classifier).fit(x, stored["y"]).coef_, classifier.coef_, atol=1e-2)
