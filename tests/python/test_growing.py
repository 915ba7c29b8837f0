"""Further layers or baselines in one folder fit only what is new, and end in the bytes of a fresh run."""

import shutil
from pathlib import Path

import numpy as np
import pytest
from planted import Planted

import burnprobe
from burnprobe import FolderError, StudyWarning

CPU = {"backend": "cpu", "progress": False}
SMALL = ["layer_1", "layer_3"]


@pytest.fixture
def study(layers, table):
    """Gives a study of some of four layers. The best is not among the `SMALL` ones, and the last is narrower."""
    noise, clear = layers.values()
    arrays = {"layer_0": noise, "layer_1": noise + clear / 4, "layer_2": clear, "layer_3": (noise + clear)[:, 4:]}

    def of(names=None, data=None, **sections):
        inputs = {"activations": arrays, "labels": table, "layers": names, "group": "doc"}
        tasks = [{"label": "y", "type": "word"}, {"label": "tag"}]
        usual = {"task": tasks, "controls": {"tasks": 1, "permutations": 3}, "evaluate": {"bootstrap": 100}}
        return usual | {"data": inputs | (data or {})} | sections

    of.arrays = arrays
    return of


def contents(folder):
    """Every file, but for those that have times."""
    files = (file for file in folder.rglob("*") if file.is_file())
    timed = ("run.json", "run.b3", "report.html", ".burnprobe.lock")
    return {str(file.relative_to(folder)): file.read_bytes() for file in files if file.name not in timed}


def everything(folder):
    return {file: file.read_bytes() for file in folder.iterdir() if file.is_file()}


def stop_growth(study, out):
    """Leaves a growth in `out` as an interruption would: a shard of it fits some units, and writes no table."""
    burnprobe.run(study, out, shard="999/1000", **CPU)


SECTIONS = {
    "plain": lambda arrays: {"output": {"predictions": True, "assignments": True}},
    "folds": lambda arrays: {"data": {"split": {"folds": 3}}},
    "networks": lambda arrays: {"probe": [{"kind": "mlp", "hidden": [[4]], "seeds": 2, "max_iterations": 60}]},
    "kinds": lambda arrays: {"probe": [{"kind": "sparse", "k": [2]}, {"kind": "random-features", "features": 8}]},
    "geometry": lambda arrays: {"directions": {"resamples": 2}, "erasure": {"repeats": 1, "methods": "leace"}},
    "effort": lambda arrays: {"curves": {"sizes": [100], "repeats": 1}, "mdl": {"fractions": [0.5]}},
    "monitor": lambda arrays: {
        "monitor": {"false_positive_rate": 0.1},
        "transfer": {"name": "far", "activations": {name: values + 1 for name, values in arrays.items()}},
    },
    "protocol": lambda arrays: {
        "data": {"normalize": "unit", "split": {"repeats": 2}},
        "probe": [{"C": [1, 10]}, {"kind": "knn", "k": [5]}],
        "evaluate": {"final_fit": True, "bootstrap": 100},
    },
    "conditional": lambda arrays: {"conditional": {"given": "layer_1"}},
    "baselines": lambda arrays: {"baseline": {"name": "random", "random_subspace": 2}},
}


@pytest.mark.parametrize("name", SECTIONS)
def test_further_layers_cost_only_their_own_fits(study, name, tmp_path):
    sections = SECTIONS[name](study.arrays)
    whole = burnprobe.dry_run(study(**sections), backend="cpu")["units"]
    fresh = burnprobe.run(study(**sections), tmp_path / "fresh", **CPU)
    small = burnprobe.run(study(SMALL, **sections), tmp_path / "grown", **CPU).manifest["solver"]["flops"]
    assert burnprobe.dry_run(study(**sections), tmp_path / "grown", backend="cpu")["units"] == whole / 2
    grown = burnprobe.run(study(**sections), tmp_path / "grown", **CPU)
    assert contents(grown.folder) == contents(fresh.folder)
    assert small + grown.manifest["solver"]["flops"] == pytest.approx(fresh.manifest["solver"]["flops"], rel=0.02)
    assert grown.manifest["warnings"] == fresh.manifest["warnings"] and burnprobe.verify(grown.folder)


def test_further_baselines_are_fitted_alone_although_the_earlier_are_renamed(study, tmp_path):
    burnprobe.run(study(["layer_1"], baseline={"name": "random", "random_subspace": 2}), tmp_path / "grown", **CPU)
    baselines = [{"name": "word", "categories": "word"}, {"name": "random", "random_subspace": [1, 2]}]
    larger = study(["layer_1"], baseline=baselines)
    assert burnprobe.dry_run(larger, tmp_path / "grown", backend="cpu")["units"] == 2
    for name in ("fresh", "grown"):
        burnprobe.run(larger, tmp_path / name, **CPU)
    assert contents(tmp_path / "grown") == contents(tmp_path / "fresh")


def test_only_probes_that_meet_a_new_layer_are_fitted_again_to_be_scored_on_it(study, tmp_path):
    across = {"directions": {"methods": "probe", "resamples": 0, "across_layers": True}}
    burnprobe.run(study(SMALL, **across), tmp_path / "grown", **CPU)
    assert burnprobe.dry_run(study(**across), tmp_path / "grown", backend="cpu")["units"] == 3
    with pytest.warns(StudyWarning, match="as wide as a new one"):
        burnprobe.run(study(**across), tmp_path / "grown", **CPU)
    assert contents(tmp_path / "grown") == contents(burnprobe.run(study(**across), tmp_path / "fresh", **CPU).folder)


def test_any_other_change_is_refused_by_name_and_changes_nothing(study, table, tmp_path):
    burnprobe.run(study(SMALL), tmp_path, **CPU)
    before = contents(tmp_path), everything(tmp_path)
    for other, words in [
        (study(probe={"l2": [3]}), r"probe\.l2 \(was \[10\.0,.*now \[3\.0\]\)"),
        (study(seed=1, controls={"permutations": 4, "tasks": 1}), r"controls\.permutations \(was 3, now 4\), seed"),
        (study(task={"label": "y", "type": "word"}), r"the number of \[\[task\]\] \(was 2, now 1\)"),
        (study(data={"standardize": False}), r"data\.standardize"),
        (study(["layer_1", "layer_2"]), '"layer_3" left out'),
        (study(SMALL[::-1]), "the order of data.layers"),
        (study(data={"labels": table.assign(y=table.y[::-1].to_numpy())}), "the labels"),
        (study(data={"activations": study.arrays | {"layer_1": study.arrays["layer_0"]}}), 'activations of "layer_1"'),
    ]:
        for attempt in (burnprobe.run, burnprobe.dry_run):
            with pytest.raises(FolderError, match=words):
                attempt(other, tmp_path, backend="cpu")
    with pytest.raises(FolderError, match="the backend .was cpu with fused kernels, now flex"):
        burnprobe.run(study(), tmp_path, backend="flex")
    assert (contents(tmp_path), everything(tmp_path)) == before

    shutil.rmtree(next(tmp_path.glob("units-*")))
    for other, words in [(study(seed=1), r"seed \(was 0"), (study(), "cannot grow without its units")]:
        with pytest.raises(FolderError, match=words):
            burnprobe.run(other, tmp_path, **CPU)


def test_a_layer_that_would_redraw_the_split_is_refused(study, tmp_path):
    twice = {"group": None, "activations": study.arrays | {"layer_1": study.arrays["layer_1"][::2].repeat(2, 0)}}
    burnprobe.run(study(["layer_1"], twice), tmp_path, **CPU)
    with pytest.raises(FolderError, match="the split"):
        burnprobe.run(study(SMALL, twice), tmp_path, **CPU)


def test_a_stopped_growth_leaves_the_folder_whole_and_every_way_open(study, tmp_path):
    out = tmp_path / "out"
    burnprobe.run(study(SMALL), out, **CPU)
    before = everything(out)
    stop_growth(study(), out)
    assert everything(out) == before and len(list(out.glob("units-*"))) == 2 and burnprobe.verify(out)
    assert burnprobe.run(study(SMALL), out, **CPU).manifest["solver"]["flops"] == 0
    for _ in range(2):
        burnprobe.run(study(["layer_0", *SMALL]), out, **CPU)
    assert burnprobe.dry_run(study(), out, backend="cpu")["units"] == 1
    burnprobe.run(study(), out, **CPU)
    assert contents(out) == contents(burnprobe.run(study(), tmp_path / "fresh", **CPU).folder)


def test_a_growth_that_fails_leaves_the_results(study, tmp_path):
    burnprobe.run(study(SMALL), tmp_path / "out", **CPU)
    fresh = burnprobe.run(study(), tmp_path / "fresh", **CPU).folder
    before = everything(tmp_path / "out")
    obstacle = tmp_path / "out" / next(fresh.glob("units-*")).name / "unit-2-0.bin"
    obstacle.mkdir(parents=True)
    with pytest.raises(burnprobe.WriteError):
        burnprobe.run(study(), tmp_path / "out", **CPU)
    assert everything(tmp_path / "out") == before
    obstacle.rmdir()
    assert contents(burnprobe.run(study(), tmp_path / "out", **CPU).folder) == contents(fresh)


def test_shards_of_a_growth_merge(study, tmp_path):
    burnprobe.run(study(SMALL), tmp_path / "0", **CPU)
    shutil.copytree(tmp_path / "0", tmp_path / "1")
    for shard in "01":
        burnprobe.run(study(), tmp_path / shard, shard=f"{shard}/2", **CPU)
    merged = burnprobe.merge([tmp_path / "0", tmp_path / "1"], tmp_path / "0")
    fresh = burnprobe.run(study(), tmp_path / "fresh", **CPU)
    assert contents(merged.folder) == contents(fresh.folder)


def test_nothing_of_the_users_is_lost_or_left_stale_unsaid(study, tmp_path):
    results = burnprobe.run(study(SMALL, output={"report": False}), tmp_path, **CPU)
    probe = results.probe("y")
    burnprobe.compare({name: study.arrays[name] for name in SMALL}, out=tmp_path, metrics=["cka"])
    (tmp_path / "notes.txt").write_text("mine")
    edited = (tmp_path / "summary.csv").read_bytes().replace(b",linear,", b",mine,")
    (tmp_path / "summary.csv").write_bytes(edited)
    with pytest.warns(StudyWarning) as said:
        burnprobe.run(study(output={"report": False}), tmp_path, **CPU)
    said = "\n".join(str(warning.message) for warning in said)
    assert "kept as summary.edited.csv" in said and 'before that: "notes.txt", "similarity.csv"' in said
    assert (tmp_path / "summary.edited.csv").read_bytes() == edited and (tmp_path / "notes.txt").read_text() == "mine"
    assert "layer_2" in (tmp_path / "report.html").read_text() and burnprobe.verify(tmp_path)
    assert probe.predict(study.arrays).equals(results.probe("y", layer=probe.layer).predict(study.arrays))


def test_interventions_outlast_a_growth_and_are_verified(tmp_path):
    planted = Planted([3.0], tmp_path)
    planted.intervene()
    table = tmp_path / "interventions.csv"
    before = table.read_bytes()
    Planted([3.0], tmp_path, baseline={"name": "random", "random_subspace": [1, 2]})
    found = burnprobe.verify(tmp_path, activations=burnprobe.extract(planted.model, planted.items))
    assert table.read_bytes() == before and found and not found.unchecked

    # A further intervention does not vouch for rows that were edited.
    table.write_bytes(before.replace(b",increase,", b",decrease,"))
    planted.intervene(name="later")
    assert "interventions.csv was edited after it was written" in burnprobe.verify(tmp_path).differences


def test_an_earlier_releases_folder_grows_under_its_defaults(tmp_path, monkeypatch):
    monkeypatch.chdir(shutil.copytree(Path(__file__).parents[1] / "stored/units-1", tmp_path / "stored"))
    before = burnprobe.load("results").probes
    Path("other.toml").write_text("seed = 7\n" + Path("study.toml").read_text())
    with pytest.raises(FolderError, match=r"differs in seed \(was 0, now 7\);"):
        burnprobe.run("other.toml", "results", **CPU)
    with open("study.toml", "a") as file:
        file.write("\n[[baseline]]\nname = 'further'\nrandom_subspace = 1\nlayers = ['head']\n")
    assert burnprobe.dry_run("study.toml", "results", backend="cpu")["units"] == 1
    after = burnprobe.run("study.toml", "results", **CPU).probes
    assert np.array_equal(after.objective[after.layer != "baseline:further"], before.objective)
