"""A results folder can be run again, and checked against its digests."""

import json
import pickle
import shutil
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from needles import BARE, Needles
from safetensors.numpy import save_file

import burnprobe
from burnprobe import LatentSpace, StudyError, StudyWarning

STORED = Path(__file__).parents[1] / "stored"
QUICK = {"controls": {"tasks": 2, "permutations": 2}, "backend": "cpu", "progress": False}
STUDY = """
controls = { permutations = 2 }
data = { activations = "x/{layer}.npy", labels = "y.csv", group = "doc" }
task = [{ label = "y" }]
baseline = [{ name = "other", activations = "other.safetensors" }]
erasure = { methods = "leace", repeats = 1 }
"""


def results_of(folder):
    return {name: (folder / name).read_bytes() for name in burnprobe.load(folder).manifest["files"]}


@pytest.fixture
def project(layers, table, tmp_path, monkeypatch):
    """A folder with a study's files and its results in `out`, which is left for another working directory."""
    folder = tmp_path / "project"
    (folder / "x").mkdir(parents=True)
    for name, values in layers.items():
        np.save(folder / f"x/{name}.npy", values)
    save_file({"other": layers["noise"][::-1].copy()}, folder / "other.safetensors")
    table.to_csv(folder / "y.csv", index=False)
    (folder / "study.toml").write_text(STUDY)
    monkeypatch.chdir(folder)
    burnprobe.run("study.toml", "out", backend="cpu")
    monkeypatch.chdir(tmp_path)
    return folder


def test_a_folder_runs_again_after_it_moves_with_its_inputs_or_alone(project, tmp_path):
    expected = results_of(project / "out")
    assert str(tmp_path) not in (project / "out/study.toml").read_text()
    alone = shutil.copytree(project / "out", tmp_path / "far/away/out")
    assert results_of(burnprobe.run(alone, tmp_path / "alone").folder) == expected
    moved = project.rename(tmp_path / "moved")
    for place, study in enumerate(["out", "out/run.json", "out/study.toml"]):
        again = burnprobe.run(moved / study, tmp_path / str(place), backend="cpu")
        assert results_of(again.folder) == expected and burnprobe.verify(again.folder)
        assert again.manifest["fingerprint"] == burnprobe.load(alone).manifest["fingerprint"]


def test_the_command_takes_inputs_that_have_moved(project, command, tmp_path):
    (project / "x").rename(tmp_path / "elsewhere")
    (project / "other.safetensors").rename(tmp_path / "other.safetensors")
    assert "--activations: is needed" in command("run", "project/out", code=2).stderr
    assert "baseline.other.activations is needed" in command("verify", "project/out", code=1).stdout
    given = ["--activations", "elsewhere", "--inputs", "baseline.other.activations=other.safetensors"]
    assert "a refit gives the same" in command("verify", "project/out", "--refit", *given).stdout
    command("run", "project/out", *given)
    assert results_of(tmp_path / "results/out-again") == results_of(project / "out")
    assert "did you mean" in command("run", "project/out", "--inputs", "activation=x", code=2).stderr
    assert "goes with a results folder" in command("run", "project/study.toml", *given, code=2).stderr


def test_verify_names_each_file_that_is_edited_or_missing(project):
    out = project / "out"
    for file in [file for file in out.rglob("*") if file.is_file() and not file.name.startswith(".")]:
        content = file.read_bytes()
        file.write_bytes(content + b" ")
        (difference,) = burnprobe.verify(out).differences
        assert ("units" if file.suffix == ".bin" else file.name) in difference
        file.unlink()
        assert file.name.startswith("unit-") or not burnprobe.verify(out)
        file.write_bytes(content)
    found = burnprobe.verify(out, refit=True)
    assert found and not found.unchecked and len(found.passed) == 3


def test_changed_inputs_are_named_by_verify_and_by_a_repeat(project, layers, table):
    np.save(project / "x/clear.npy", layers["clear"] + 1)
    table.assign(doc=table.doc // 2).to_csv(project / "y.csv", index=False)
    expected = ['the activations of "clear"', "the labels or their rows"]
    assert burnprobe.verify(project / "out", refit=True).differences == expected
    with pytest.warns(StudyWarning, match='no exact repeat.*"clear"'):
        burnprobe.run(project / "out")


def test_a_report_says_that_a_table_was_edited_and_a_refit_says_where(project, command):
    results = burnprobe.load(project / "out")
    assert "was edited" not in results.report().read_text()
    results.table("probes").assign(objective=9.0).to_csv(results.folder / "probes.csv", index=False)
    assert '"probes.csv" was edited' in command("report", results.folder).stderr
    with pytest.warns(StudyWarning, match="was edited"):
        assert "was edited after the run" in results.report().read_text()
    edited, refitted = burnprobe.verify(results.folder, refit=True).differences
    assert edited.startswith("probes.csv was edited") and refitted.startswith("a refit's probes.csv differs in")
    assert '"objective"' in refitted and '"layer"' not in refitted


def test_later_commands_keep_a_folder_verifiable(project, layers, tmp_path):
    results = burnprobe.load(project / "out")
    burnprobe.compare(layers, out=results.folder, metrics=["cka"])
    results.erase(layers, out=results.folder / "erased.safetensors")
    burnprobe.run(project / "study.toml", results.folder, backend="cpu")
    found = burnprobe.verify(results.folder)
    assert found and found.unchecked == ['files that have no digest: "erased.safetensors"']
    (results.folder / "similarity.csv").write_text("")
    assert not burnprobe.verify(results.folder)


def test_a_users_study_file_is_never_replaced(project):
    (project / "out/run.b3").unlink()
    (project / "out/study.toml").write_text("# mine")
    burnprobe.run(project / "out", project / "out", overwrite=True)
    assert (project / "out/study.toml").read_text() == "# mine" and burnprobe.verify(project / "out", refit=True)


def test_labels_from_memory_keep_their_types_and_order_and_only_the_used_columns(layers, table, tmp_path):
    table = table.assign(
        c_b=table.y == "yes",
        c_a=np.where(table["size"] > 1, np.nan, np.where(table["size"] > 0, 0.1, 0.7)).astype("f4"),
        c_c=np.where(table.word % 2, "1", "2"),
        word=[f"{' ' * (row % 2)}verb{word}" for row, word in enumerate(table.word)],
    )
    study = {"labels": table, "activations": layers, "group": "doc", "where": {"tag": ["NA", "007"]}}
    tasks = [{"label": "c_*", "type": "word"}, {"label": "size", "target": "values"}]
    study = {"data": study, "task": tasks, "transfer": {"name": "rest", "where": {"tag": "=x"}}}
    study["transfer"]["activations"] = shifted = {name: values + 1 for name, values in layers.items()}
    first = burnprobe.run(study | {"controls": QUICK["controls"]}, tmp_path / "first", backend="cpu")
    (file,) = first.folder.glob("labels-*.parquet")
    saved = pd.read_parquet(file)
    assert list(saved) == ["tag", "size", "doc", "word", "c_b", "c_a", "c_c"] and "verb" not in saved.to_csv()

    with pytest.raises(StudyError, match="activations: is needed.*in memory"):
        burnprobe.verify(first.folder, refit=True)
    with pytest.raises(StudyError, match="stands for what was in memory"):
        burnprobe.run(first.folder / "study.toml")
    assert "in memory" in burnprobe.verify(first.folder).unchecked[0]
    given = {"activations": layers, "inputs": {"transfer.rest.activations": shifted}}
    again = burnprobe.run(first.folder, tmp_path / "again", **given)
    assert results_of(again.folder) == results_of(first.folder)
    assert all(again.manifest[key] == first.manifest[key] for key in ("fingerprint", "tasks", "warnings"))
    assert burnprobe.run(first.folder, first.folder, **given).manifest["solver"]["flops"] == 0

    saved.assign(doc=saved.doc // 2).to_parquet(file)
    assert "the labels or their rows" in burnprobe.verify(first.folder, **given).differences
    assert burnprobe.verify(again.folder, refit=True, **given)


def test_groups_and_sequences_that_are_texts_repeat_without_their_texts(tmp_path):
    needles = Needles.draw()
    table = needles.token_table
    table = table.assign(
        sequence="swordfish " + table.sequence.astype(str), text=[f"swordfish {n // 2}" for n in table.sequence]
    )
    space = LatentSpace({"h": needles.tokens})
    results = space.sweep("y", table=table, sequence="sequence", groups="text", out=tmp_path, **BARE)
    assert "swordfish" not in pd.read_parquet(next(tmp_path.glob("labels-*"))).to_csv()
    assert "refit" in burnprobe.verify(results.folder, activations=space, refit=True).passed[-1]


@pytest.mark.parametrize(("dtype", "column"), [("int64", "next_*"), ("Int64", "next_id"), ("float32", "next_id")])
def test_the_ids_of_tokens_repeat_without_being_saved(layers, table, dtype, column):
    ids = pd.Series(50_000 + table.word).where((table.doc > 0) | (dtype == "int64")).astype(dtype)
    table = table.assign(token_id=ids, next_id=np.roll(50_000 + table.word, -1))
    baseline = {"name": "next", "categories": column}
    results = LatentSpace(layers).sweep("y", table=table, types="token_id", baseline=baseline, **QUICK)
    saved = pd.read_parquet(next(results.folder.glob("labels-*")))
    assert {"token_id", "next_id"} < set(saved) and "500" not in saved.to_csv(index=False)
    assert "refit" in burnprobe.verify(results.folder, activations=layers, refit=True).passed[-1]


def test_texts_that_a_baseline_needs_are_kept_only_if_asked_for(layers, table):
    table["note"] = table.y + " swordfish"
    study = {"table": table, "baseline": {"name": "words", "words": "note"}, **QUICK}
    withheld = LatentSpace(layers).sweep("y", **study)
    assert not list(withheld.folder.glob("labels-*"))
    with pytest.raises(StudyError, match="labels: is needed"):
        burnprobe.run(withheld.folder, activations=layers)
    assert burnprobe.verify(withheld.folder, activations=layers, labels=table, refit=True)
    asked = LatentSpace(layers).sweep("y", data={"text": "note"}, **study)
    assert burnprobe.verify(asked.folder, activations=layers, refit=True)


def test_an_array_of_outputs_is_given_again_and_checked(layers):
    outputs = layers["clear"][:, :3] + layers["noise"][:, :3]
    results = LatentSpace(layers).sweep(outputs, target="values", probe={"l2_per_output": True}, **QUICK)
    assert burnprobe.verify(results.folder, activations=layers, inputs={"task.label.outputs": outputs}, refit=True)
    assert not burnprobe.verify(results.folder, activations=layers, inputs={"task.label.outputs": -outputs})


def test_merged_and_pickled_results_run_again(layers, table, tmp_path):
    save_file(layers, tmp_path / "x.safetensors")
    space = LatentSpace.open(tmp_path / "x.safetensors")
    shards = [space.sweep(table.y, out=tmp_path / f"shards/{n}", shard=f"{n}/2", **QUICK).folder for n in range(2)]
    merged = burnprobe.merge(shards)
    shutil.rmtree(tmp_path / "shards")
    for results in (merged, pickle.loads(pickle.dumps(merged))):
        found = burnprobe.verify(results.folder, refit=True)
        assert found and not found.unchecked
    shared = pickle.loads(pickle.dumps(merged.probe())).results
    assert not list(shared.folder.glob("labels-*")) and "locations" not in shared.manifest


@pytest.mark.parametrize("name", ["agreement", "capacity", "evidence", "geometry"])
def test_a_recorded_study_resolves_to_itself(name, configs, tmp_path):
    first = burnprobe.run(configs / f"{name}.toml", tmp_path / "first", shard="999/1000", backend="cpu")
    again = burnprobe.run(tmp_path / "first/study.toml", tmp_path / "again", shard="999/1000", backend="cpu")
    assert first.manifest["fingerprint"] == again.manifest["fingerprint"]


def test_an_earlier_releases_folder_says_what_cannot_be_checked(tmp_path, monkeypatch):
    stored = shutil.copytree(STORED / "units-1", tmp_path / "stored")
    found = burnprobe.verify(stored / "results")
    assert found and not found.passed and all("earlier release" in clause for clause in found.unchecked)
    monkeypatch.chdir(stored)
    assert burnprobe.verify("results").passed == ["the inputs match their digests"]
    assert burnprobe.run("results").probes.id.equals(burnprobe.load("results").probes.id)
    Path("results/metrics.csv").unlink()
    assert burnprobe.verify("results").differences == ["metrics.csv is missing"]


def test_folds_and_seeds_of_the_second_edition_resume_and_repeat_as_they_began(tmp_path):
    stored = shutil.copytree(STORED, tmp_path / "stored") / "defaults-2"
    begun = pd.read_csv(stored / "results/probes.csv")
    (stored / "results/probes.csv").unlink()
    next(stored.glob("results/units-*/unit-0-1.bin")).unlink()
    with pytest.warns(StudyWarning, match="keeps that release's defaults"):
        resumed = burnprobe.run(stored / "study.toml", stored / "results", backend="cpu")
    for results in (resumed, burnprobe.run(resumed.folder)):
        assert list(results.probes.id) == list(begun.id)
        assert list(results.probes.objective) == pytest.approx(list(begun.objective), rel=1e-3)
    # Its older units lack some of today's scores, which is no difference.
    assert not any("metrics.csv" in clause for clause in burnprobe.verify(resumed.folder, refit=True).differences)
    assert len(burnprobe.run(stored / "study.toml", backend="cpu").probes) == len(begun) / 2


def test_only_an_earlier_releases_tables_may_lack_rows_and_columns_of_a_refit(project):
    results = burnprobe.load(project / "out")
    metrics, reliability = (
        pd.read_csv(results.folder / f"{name}.csv", dtype=str) for name in ("metrics", "reliability")
    )
    metrics[metrics.metric != "auroc"].to_csv(results.folder / "metrics.csv", index=False)
    reliability.drop(columns="n").to_csv(results.folder / "reliability.csv", index=False)
    assert sum("refit" in clause for clause in burnprobe.verify(results.folder, refit=True).differences) == 2

    manifest = results.manifest
    del manifest["edition"]
    (results.folder / "run.json").write_text(json.dumps(manifest))
    assert burnprobe.verify(results.folder, refit=True)
    metrics[1:].assign(value="0.123").to_csv(results.folder / "metrics.csv", index=False)
    assert not burnprobe.verify(results.folder, refit=True)


@pytest.mark.parametrize("name", ["files", "memory"])
def test_a_stored_record_verifies_and_runs_again(name, tmp_path):
    folder = shutil.copytree(STORED, tmp_path / "stored") / "record-1" / name
    given = {"activations": tmp_path / "stored/inputs"} if name == "memory" else {}
    found = burnprobe.verify(folder, **given)
    assert found and not found.unchecked
    assert burnprobe.run(folder, **given).probes.id.equals(burnprobe.load(folder).probes.id)
    assert burnprobe.dry_run(folder, folder, **given)["units"] == 0
