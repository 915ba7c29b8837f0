"""Which features and heads a study finds, what one layer adds to another, and the export of directions."""

import re

import gguf
import numpy as np
import pytest
from scipy import sparse
from sklearn.linear_model import LogisticRegression
from sklearn.metrics import log_loss

import burnprobe
from burnprobe import FolderError, LatentSpace, StudyError

NO_CONTROLS = {"controls": {"tasks": 0, "permutations": 0}}
SPLIT = np.array(["train", "train", "train", "val", "test"])[np.arange(600) // 4 % 5]
TRAIN, TEST = SPLIT == "train", SPLIT == "test"


def standardised(x):
    return (x - x[TRAIN].mean(0)) / x[TRAIN].std(0)


def fitted(x, y, l2=0.01):
    return LogisticRegression(C=1 / (l2 * TRAIN.sum()), tol=1e-8).fit(standardised(x)[TRAIN], y[TRAIN])


def test_features_are_listed_with_their_saved_weights_and_their_frequency(layers, table):
    probes = [{"kind": "sparse", "k": [5, 2]}, {"l1": [0.1, 0.03], "resamples": 20}]
    results = LatentSpace(layers).sweep(table[["tag", "y"]], groups=table.doc, probe=probes, output={"weights": "all"})
    features, weights = results.table("features").query("layer == 'clear'"), results.tensors("weights")
    for row in features.itertuples():
        own = weights[f"{row.id}.weight"][:, row.feature]
        assert row.weight == pytest.approx(own[np.abs(own).argmax()], rel=1e-5)
    of_tag = features.query("task == 'tag' and probe == 'sparse'").set_index(["k", "rank"])
    assert of_tag.loc[2].set_index("feature").output.to_dict() == {1: "NA", 2: "007"}
    assert of_tag.loc[5].frequency.tolist()[:2] == [1, 1] and of_tag.loc[5].frequency.min() < 1
    assert features.query("task == 'y' and probe == 'linear'")[["feature", "frequency", "output"]].to_numpy()[
        0
    ].tolist() == [0, 1, "yes"]

    fits = results.table("probes").set_index("id")
    assert all(count == np.count_nonzero(weights[f"{id}.weight"]) for id, count in fits.nonzero.items())
    capacity = results.table("capacity").query("probe == 'sparse'").set_index("id")
    assert (
        sorted(set(capacity.k)) == [2, 5] and (capacity.val_accuracy[of_tag.id] == of_tag.val_accuracy.to_numpy()).all()
    )
    page = results.report().read_text()
    assert "The best k features of clear" in page and "Resamples that choose it" in page


def test_a_users_own_table_of_features_is_never_replaced(layers, table, tmp_path):
    (tmp_path / "features.csv").write_text("mine")
    with pytest.raises(FolderError, match="features.csv"):
        LatentSpace(layers).sweep(table.y, probe={"l1": 0.1}, out=tmp_path, overwrite=True, **NO_CONTROLS)
    assert (tmp_path / "features.csv").read_text() == "mine"


def test_controls_rank_for_themselves_and_on_training_rows_only(table):
    x = np.random.default_rng(0).normal(size=(600, 2000)).astype("f4")
    x[~TRAIN, 0] = 9 * (table.y == "yes")[~TRAIN]
    probe = {"kind": "sparse", "k": 20, "l2": 0.01}
    results = LatentSpace(x).sweep(table.y, split=SPLIT, probe=probe, controls={"permutations": 3})
    assert 0 not in set(results.table("features").feature) and results.summary.accuracy[0] < 0.62
    # The real labels' features would leave a permutation at chance on its training rows.
    assert results.table("probes").train_accuracy.min() > 0.7


@pytest.mark.parametrize("form", [np.asarray, sparse.csr_array], ids=["dense", "sparse"])
def test_conditional_information_and_a_joined_layer_are_scikit_learns(table, form):
    y = (table.y == "yes").to_numpy()
    first, second = np.random.default_rng(2).normal(size=(2, 600, 4)) + y[:, None] * [1, 0, 0.5, 0]
    space = LatentSpace({"a": form(first), "b": second, "copy": 2 * first})
    data = {"join": {"both": ["a", "b"]}, "standardize": True}
    study = {"split": SPLIT, "probe": {"l2": 0.01, "tolerance": 1e-6}, "data": data}
    results = space.sweep(y, conditional={"given": "a"}, transfer={"name": "again"}, **study, **NO_CONTROLS)

    both = np.hstack([first, second])
    alone, together = (fitted(x, y).predict_proba(standardised(x)) for x in (np.hstack([first, first]), both))
    found = results.table("conditional").set_index("layer")
    assert found.bits["b"] == pytest.approx(
        (log_loss(y[TEST], alone[TEST]) - log_loss(y[TEST], together[TEST])) / np.log(2), abs=2e-3
    )
    assert 0 < found.low["b"] < found.bits["b"] < found.high["b"] and abs(found.bits["copy"]) < 1e-4
    assert "Information beyond a" in results.report().read_text()
    np.testing.assert_allclose(results.probe(layer="both").predict_proba(space), together, atol=2e-3)
    on_both = results.table("metrics").query("layer == 'both' and metric == 'auroc' and prevalence == 'natural'")
    assert len(on_both) == 2 and on_both.value.nunique() == 1


def test_a_copy_of_the_given_layer_adds_nothing(layers, table):
    space = LatentSpace({"given": layers["clear"], "copy": layers["clear"].copy()})
    probes = [{}, {"name": "fixed", "l2": 1}, {"kind": "sparse", "k": 2}]
    results = space.sweep(table[["y", "tag"]], probe=probes, conditional={"given": "given"}, **NO_CONTROLS)
    found = results.table("conditional").set_index("probe")
    assert (found.loc[["linear", "fixed"], "bits"] == 0).all() and (found.loc["sparse", "low"] <= 0).all()


def test_a_baseline_can_be_given_and_folds_are_pooled(layers, table):
    table["hint"] = table.y
    study = {
        "baseline": {"name": "hint", "categories": "hint"},
        "conditional": {"given": "hint"},
        "split": {"folds": 3},
    }
    results = LatentSpace(layers).sweep(table[["y", "tag"]], table=table, **study, **NO_CONTROLS)
    bits = results.table("conditional").set_index(["task", "layer"]).bits
    assert abs(bits["y", "clear"]) < 0.02 and abs(bits["tag", "noise"]) < 0.05 and bits["tag", "clear"] > 1


@pytest.mark.parametrize(
    ("study", "message"),
    [
        ({"conditional": {"given": "nose"}}, 'no layer or baseline "nose"; did you mean "noise"'),
        ({"conditional": {"given": "noise"}, "evaluate": {"test": "none"}}, "measured on test rows"),
        ({"data": {"join": {"noise": ["clear", "other"]}}}, 'have a layer "noise" already'),
        ({"data": {"join": {"all": ["clear"]}}}, "at least two layers"),
        ({"probe": {"kind": "mlp", "l1": 0.1}}, "l1 of probe .* applies to a linear probe"),
        ({"probe": {"l1": 0.1, "search": "early"}}, 'must be "all" with l1'),
        ({"probe": {"k": 3}}, "k of probe .* does not apply"),
    ],
)
def test_keys_that_cannot_hold_are_refused(layers, table, study, message):
    with pytest.raises(StudyError, match=message):
        LatentSpace(layers).sweep(table.y, **study)


def test_probes_move_across_layers_under_each_layers_own_scaling(layers, table):
    y, clear = (table.y == "yes").to_numpy(), layers["clear"]
    space = LatentSpace({"a": clear, "moved": 7 * clear + 30, "flipped": -clear, "narrow": clear[:, :3]})
    directions = {"across_layers": True, "methods": "probe", "resamples": 0}
    results = space.sweep(y, split=SPLIT, probe={"l2": 0.01}, directions=directions, **NO_CONTROLS)
    found = results.table("layer_transfer").query("metric == 'accuracy'").set_index(["fitted_on", "scored_on"]).value
    own = fitted(clear, y).score(standardised(clear)[TEST], y[TEST])
    assert found["a"].to_dict() == pytest.approx({"a": own, "moved": own, "flipped": 1 - own}, abs=0.01)
    assert found["narrow"].index.tolist() == ["narrow"] and "on the others" in results.report().read_text()


def test_the_pattern_shows_the_signal_where_the_weights_show_a_suppressor(table):
    """Haufe et al.'s example: the second feature has no signal, and serves only to cancel the first's noise."""
    y, (noise, other) = (table.y == "yes").to_numpy(), np.random.default_rng(3).normal(size=(2, 600))
    x = np.column_stack([2 * y + noise, 3 * (noise + 0.3 * other)])
    results = LatentSpace({"h": x}).sweep(y, split=SPLIT, directions={"methods": ["probe", "pattern"]}, **NO_CONTROLS)
    [probe], [pattern] = (results.tensors("directions")[f"label/h/{method}"] for method in ("probe", "pattern"))
    expected = np.cov(x[TRAIN].T) @ probe
    np.testing.assert_allclose(pattern, expected / np.linalg.norm(expected), atol=1e-3)
    assert abs(3 * probe[1] / probe[0]) > 0.7 and abs(pattern[1] / 3 / pattern[0]) < 0.3


def test_heads_get_a_map_of_scores_and_of_adjusted_p_values(table):
    y, random = (table.y == "yes").to_numpy(), np.random.default_rng(0)
    heads = {f"head_{block}_{head}": random.normal(size=(600, 3)) for block in (1, 2, 10) for head in range(4)}
    heads["head_2_3"][:, 0] += y
    results = LatentSpace(heads).sweep(y, probe={"l2": 0.01})
    summary = results.summary.set_index("layer")
    assert summary.index[summary.p_adjusted <= 0.05].tolist() == ["head_2_3"]
    cells = re.findall(r'<rect x="([\d.]+)" y="([\d.]+)"[^>]*><title>(\d+, \d): ([^<]+)', results.report().read_text())
    assert [cell[3] for cell in cells if cell[2] == "2, 3"] == [f"{summary.accuracy['head_2_3']:.1%}", "0.025"]
    assert [cell[2] for cell in cells[:12]] == [name[5:].replace("_", ", ") for name in heads]
    assert [len({cell[axis] for cell in cells}) for axis in (0, 1)] == [4, 3]


def test_many_heads_share_the_iterations_of_a_gpu(table):
    if burnprobe.devices().empty:
        pytest.skip("there is no wgpu adapter")
    y, random = (table.y == "yes").to_numpy(), np.random.default_rng(0)
    heads = {f"head_1_{head}": random.normal(size=(600, 3)) + y[:, None] for head in range(20)}
    here, there = (
        LatentSpace(heads).sweep(y, probe={"l2": 0.1}, backend=own, **NO_CONTROLS) for own in ("cpu", "wgpu")
    )
    np.testing.assert_allclose(there.probes.objective, here.probes.objective, rtol=1e-4)
    assert there.manifest["solver"]["iterations"] < len(heads) <= there.probes.iterations.sum()


def test_export_writes_a_control_vector_that_gguf_reads(layers, table, command, tmp_path):
    space = LatentSpace({f"layer_{depth}": np.roll(layers["clear"], depth, 1)[:, :11] for depth in (1, 2, 4)})
    directions = {"methods": "mean-difference", "resamples": 0}
    results = space.sweep(table[["y", "tag"]], directions=directions, out=tmp_path / "out", **NO_CONTROLS)

    def exported(*flags):
        done = command("export", "out", "--format", "gguf", *flags)
        reader = gguf.GGUFReader(tmp_path / "out/directions.gguf")
        assert reader.fields["general.architecture"].contents() == "controlvector"
        assert reader.fields["controlvector.layer_count"].contents() == len(reader.tensors)
        assert {tensor.tensor_type for tensor in reader.tensors} == {gguf.GGMLQuantizationType.F32}
        return {tensor.name: np.array(tensor.data) for tensor in reader.tensors}, done.stderr

    def unit(direction):
        return direction / np.linalg.norm(direction)

    found, said = exported("--task", "y")
    assert list(found) == ["direction.1", "direction.3"] and 'and not "layer_1"' in said
    np.testing.assert_allclose(found["direction.3"], unit(results.probe("y", layer="layer_4").direction[0]), atol=1e-6)
    found, _ = exported("--task", "y", "--method", "mean-difference", "--towards", "no", "--layers", "layer_2")
    np.testing.assert_allclose(
        found["direction.1"], -results.tensors("directions")["y/layer_2/mean-difference"][0], atol=1e-6
    )
    assert exported("--task", "tag", "--towards", "NA")[0]["direction.1"].argmax() == 3

    (tmp_path / "mine.gguf").write_text("a model")
    for flags, message in [
        (["--task", "y", "--layers", "layer_1"], "from layer_2 on"),
        (["--task", "tag"], "--towards"),
        (["--task", "y", "--method", "lda"], "list its method under [directions]"),
        (["--task", "y", "--out", "mine.gguf"], "mine.gguf"),
    ]:
        assert message in command("export", "out", *flags, code=2).stderr
    assert (tmp_path / "mine.gguf").read_text() == "a model"


def test_shards_merge_into_the_tables_of_one_run(layers, table, tmp_path):
    study = {
        "data": {"activations": layers | {"again": -layers["clear"]}, "labels": table, "split": {"folds": 2}},
        "task": {"label": "y"},
        "probe": [{"kind": "sparse", "k": [1, 3]}, {"l1": 0.03}],
        "controls": {"permutations": 2},
        "conditional": {"given": "noise"},
        "directions": {"across_layers": True, "methods": "pattern", "resamples": 0},
        "mdl": {"fractions": [0.3, 1]},
    }
    whole = burnprobe.run(study, tmp_path / "whole", backend="cpu")
    for shard in (0, 1):
        burnprobe.run(study, tmp_path / str(shard), backend="cpu", shard=f"{shard}/2")
    merged = burnprobe.merge([tmp_path / "0", tmp_path / "1"], tmp_path / "merged")
    for name in ("summary", "features", "conditional", "layer_transfer", "mdl"):
        assert (merged.folder / f"{name}.csv").read_bytes() == (whole.folder / f"{name}.csv").read_bytes()
