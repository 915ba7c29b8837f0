"""What a release wrote must open in every later one. `tests/stored/README.md` says how it was made."""

import json
import shutil
from collections import OrderedDict
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
import torch
from safetensors.numpy import load_file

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


def test_a_newer_extraction_is_refused_by_name(stored):
    file = stored / "extraction/activations.safetensors"
    file.write_bytes(file.read_bytes().replace(b'"format_version": "1"', b'"format_version": "9"'))
    with pytest.raises(burnprobe.InputError, match="activations.safetensors: format_version is 9"):
        burnprobe.LatentSpace.open(stored / "extraction")


def test_erasers_apply(stored):
    rows = load_file(stored / "extraction/activations.safetensors")["inner"]
    saved = load_file(stored / "results/erasers.safetensors")
    mean, read, write = (saved[f"y/inner/leace.{part}"] for part in ("mean", "read", "write"))
    erased = burnprobe.load(stored / "results").erase(rows)["inner"]
    assert np.allclose(erased, rows - (rows - mean) @ read @ write, atol=1e-5) and not np.allclose(erased, rows)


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
