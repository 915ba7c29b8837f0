"""k-NN probes, against scikit-learn's."""

import json
import pickle

import numpy as np
import pandas as pd
import pytest
import scipy.sparse
import torch
from safetensors import safe_open
from safetensors.numpy import load_file, save_file
from sklearn import model_selection
from sklearn.neighbors import KNeighborsClassifier, KNeighborsRegressor

import burnprobe

SPLIT = np.repeat(["train", "val", "test"], [400, 100, 100])
TRAIN, VAL, TEST = (part == SPLIT for part in ("train", "val", "test"))
QUICK = {"split": SPLIT, "controls": False, "progress": False}


@pytest.fixture
def x(layers):
    """It lies far from 0, so that centring or scaling it would give other neighbours."""
    return layers["clear"] + np.random.default_rng(2).normal(2, 1, layers["clear"].shape).astype("f4")


def peer(k, temperature=0.07, kind=KNeighborsClassifier):
    return kind(k, metric="cosine", weights=lambda distances: np.exp(-distances / temperature))


@pytest.mark.parametrize("backend", ["cpu", "flex"])
def test_fits_vote_as_scikit_learn_does(x, table, backend):
    keys = {"kind": "knn", "k": [30, 5], "temperature": [0.07, np.inf], "backend": backend}
    fits = burnprobe.fit(x[TRAIN], table[["y", "tag", "size"]][TRAIN], **keys)
    assert [fit.k for fit in fits[:4]] == [5, 5, 30, 30] and len(fits) == 12
    for fit in fits:
        labels, temperature = table[["y", "tag", "size"][fit.set]][TRAIN], float(fit.setting["temperature"])
        if fit.classes is None:
            expected = peer(fit.k, temperature, KNeighborsRegressor).fit(x[TRAIN], labels).predict(x[TEST])
            np.testing.assert_allclose(fit.predict(x[TEST], backend=backend), expected, atol=1e-4)
        else:
            theirs = peer(fit.k, temperature).fit(x[TRAIN], labels)
            found = fit.predict_proba(x[TEST], backend=backend)
            np.testing.assert_allclose(found, theirs.predict_proba(x[TEST]), atol=1e-4)
            assert list(fit.predict(x[TEST])) == list(theirs.predict(x[TEST]))


def test_ties_go_to_the_earlier_row_and_weights_multiply_votes():
    x, y = np.tile([[1.0, 2.0]], (100, 1)), np.arange(100.0)
    [fit] = burnprobe.fit(x, y, kind="knn", k=4)
    assert fit.predict(x[:20]) == pytest.approx(1.5, abs=1e-4)
    [fit] = burnprobe.fit(x, y, kind="knn", k=2, sample_weight=[0, 3] + [1] * 98)
    assert fit.predict(x[:1]) == pytest.approx(1.25, abs=1e-4)


@pytest.mark.parametrize("backend", ["cpu", "flex"])
@pytest.mark.parametrize("case", ["a large mean", "massive features", "near copies"])
def test_neighbours_are_those_of_f64_where_cosines_round_to_1(case, backend):
    random = np.random.default_rng(0)
    noise, y = random.normal(size=(600, 64)), random.normal(size=500)
    x = {
        "a large mean": noise + 1000,
        "massive features": noise + 3000 * (np.arange(64) < 2),
        "near copies": noise[np.arange(600) % 10] + 1e-3 * noise,
    }[case].astype("f4")
    [fit] = burnprobe.fit(x[:500], y, kind="knn", k=5, temperature=np.inf)
    exact = KNeighborsRegressor(5, metric="cosine").fit(x[:500].astype("f8"), y).predict(x[500:].astype("f8"))
    # Rows at length 1 are held in f32, so a tie within their own rounding may still fall either way.
    assert np.isclose(fit.predict(x[500:], backend=backend), exact, atol=1e-4).sum() >= 99


def test_a_study_chooses_and_tests_by_accuracy(x, table):
    # A weak signal lets the loss, which a class without votes ruins, prefer another k than the accuracy does.
    y = table.tag.where(np.arange(600) % 3 > 0, np.roll(table.tag, 7))
    keys = {"probe": {"kind": "knn", "k": [1, 5, 400], "temperature": np.inf}, "controls": {}}
    results = burnprobe.LatentSpace(x).sweep(y, **QUICK | keys)
    fits, row = results.table("probes").query("labels == 'real'"), results.summary.iloc[0]
    expected = [peer(k, np.inf).fit(x[TRAIN], y[TRAIN]).score(x[VAL], y[VAL]) for k in (1, 5, 400)]
    assert list(fits.val_accuracy) == pytest.approx(expected)
    assert row.k == fits.k.iloc[np.argmax(expected)] != fits.k.iloc[fits.val_loss.argmin()]
    assert row.accuracy == pytest.approx(peer(int(row.k), np.inf).fit(x[TRAIN], y[TRAIN]).score(x[TEST], y[TEST]))
    assert row.temperature == results.probe().summary.temperature == np.inf

    noise = burnprobe.LatentSpace(x).sweep(table.word % 3, **QUICK | keys | {"probe": {"kind": "knn", "k": 5}})
    permuted = noise.table("metrics").query("labels == 'permuted' and metric == 'accuracy' and prevalence == 'natural'")
    row = noise.summary.iloc[0]
    assert len(permuted) == 39 and row.p_value == (1 + (permuted.value >= row.accuracy - 1e-9).sum()) / 40 > 0.05


def test_rows_without_a_label_are_no_neighbours_and_shared_rows_are_saved_once(x, table):
    table = table.assign(some=table.tag.where(table.index % 4 > 0))
    tasks = [{"label": label} for label in ("y", "tag", "some")] + [{"label": "size", "target": "values"}]
    data = {"activations": {"h": x}, "labels": table.assign(split=SPLIT), "split": "split"}
    study = {"data": data, "task": tasks, "probe": {"kind": "knn", "k": [7, 9]}, "output": {"weights": "all"}}
    results = burnprobe.run(study | {"controls": {"permutations": 2}}, progress=False)
    known = TRAIN & table.some.notna()
    probe = results.probe("some")
    expected = peer(int(probe.summary.k)).fit(x[known], table.some[known])
    assert list(probe.predict(x[TEST]).predicted) == list(expected.predict(x[TEST]))
    probe = results.probe("size")
    expected = peer(int(probe.summary.k), kind=KNeighborsRegressor).fit(x[TRAIN], table["size"][TRAIN])
    assert probe.r2 == pytest.approx(expected.score(x[TEST], table["size"][TEST]), abs=1e-5)
    assert probe.r2 == pytest.approx(probe.score(x[TEST], table["size"][TEST]), abs=1e-5)
    tensors = load_file(results.folder / "weights.safetensors").values()
    assert sorted(len(tensor) for tensor in tensors if tensor.shape[1:] == (12,)) == [300, 400]


def test_balance_gives_each_class_the_same_votes_in_all(x):
    y = (np.arange(600) % 10 == 0).astype(int)
    probe = {"kind": "knn", "k": 400, "temperature": np.inf}
    results = burnprobe.LatentSpace(x).sweep(y, probe=probe, task={"balance": True}, **QUICK)
    np.testing.assert_allclose(results.probe().predict_proba(x[TEST]), 0.5, atol=1e-6)


@pytest.mark.parametrize("label", ["y", "tag", "size"])
def test_its_file_says_that_it_holds_training_rows_and_predicts_everywhere(x, table, label, tmp_path, command):
    target = "values" if label == "size" else "classes"
    probe = burnprobe.LatentSpace({"h": x}).sweep(table[label], target=target, probe="knn", **QUICK).probe()
    probe.save(tmp_path / "probe.safetensors")
    with safe_open(tmp_path / "probe.safetensors", "np") as file:
        assert json.loads(file.metadata()["burnprobe_probe"])["holds_training_rows"] == 400
    loaded, expected = burnprobe.load_probe(tmp_path / "probe.safetensors"), probe.decision_function(x[TEST])
    assert "holds 400 training rows" in repr(loaded)
    np.testing.assert_array_equal(pickle.loads(pickle.dumps(loaded)).decision_function(x[TEST]), expected)
    np.testing.assert_array_equal(loaded.decision_function(x[TEST][:1]), expected[:1])
    np.testing.assert_allclose(loaded.to_torch()(torch.tensor(x[TEST])), expected, atol=1e-3)
    save_file({"h": x[TEST]}, tmp_path / "x.safetensors")
    command("predict", "probe.safetensors", "--activations", "x.safetensors", "--out", "scores.csv")
    np.testing.assert_allclose(pd.read_csv(tmp_path / "scores.csv").iloc[:, -1], probe.predict(x[TEST]).iloc[:, -1])
    with pytest.raises(burnprobe.FolderError, match="no direction"):
        _ = loaded.direction


def test_a_file_with_a_class_that_it_does_not_have_is_damaged(x, table, tmp_path):
    file = tmp_path / "probe.safetensors"
    burnprobe.fit(x, table.tag, kind="knn", k=3)[0].save(file)
    with safe_open(file, "np") as opened:
        metadata = opened.metadata()
    tensors = load_file(file)
    save_file(tensors | {"labels.weight": tensors["labels.weight"] + 1}, file, metadata)
    with pytest.raises(burnprobe.InputError, match="not those of a knn probe"):
        burnprobe.load_probe(file)


def test_the_default_k_suits_small_data_and_a_given_one_is_refused(x, table):
    assert [fit.k for fit in burnprobe.fit(x[:50], table.y[:50], kind="knn")] == [10, 20]
    assert [fit.k for fit in burnprobe.fit(x[:6], [0, 1] * 3, kind="knn")] == [6]
    with pytest.raises(burnprobe.StudyError, match="k: has 100, but only 50 training rows"):
        burnprobe.fit(x[:50], table.y[:50], kind="knn", k=[10, 100])
    space = burnprobe.LatentSpace(x[:60])
    assert set(space.sweep(table.y[:60], probe="knn", controls=False).table("probes").k) == {10, 20}
    with pytest.raises(burnprobe.StudyError, match=r"k of probe \"knn\": has 200, but only \d+ training rows"):
        space.sweep(table.y[:60], probe={"kind": "knn", "k": [10, 20, 100, 200]})


def test_a_row_of_length_0_is_named(x, table):
    empty = np.where(np.arange(600)[:, None] == 577, 0, x)
    [fit] = burnprobe.fit(x, table.y, kind="knn", k=3)
    transfer = {"name": "other", "activations": burnprobe.LatentSpace(empty), "labels": table.y}
    for call in (
        lambda: burnprobe.fit(empty, table.y, kind="knn"),
        lambda: fit.predict(empty),
        lambda: burnprobe.LatentSpace(empty).sweep(table.y, probe="knn", where=table.index > 9),
        lambda: burnprobe.LatentSpace(x + 1).sweep(table.y, probe="knn", transfer=transfer),
    ):
        with pytest.raises(burnprobe.InputError, match=r"only zeros .. row 577.*length 1"):
            call()


@pytest.mark.parametrize(
    ("keys", "message"),
    [
        ({"probe": {"kind": "knn", "temperature": 0}}, "temperature.*must be from"),
        ({"probe": {"kind": "knn", "temperature": "hot"}}, "a number, or inf"),
        ({"probe": {"temperature": 1}}, "temperature.*does not apply"),
        ({"probe": {"kind": "knn", "seeds": 2}}, "seeds.*nothing random"),
        ({"l2": 1}, "has no penalty"),
        ({"mdl": True}, "mdl.*without votes"),
        ({"conditional": {"given": "h"}}, "conditional.*without votes"),
    ],
)
def test_what_has_no_sense_is_refused(x, table, keys, message):
    with pytest.raises(burnprobe.StudyError, match=message):
        burnprobe.LatentSpace({"h": x}).sweep(table.y, **{"probe": "knn"} | keys)


def test_it_works_beside_the_rest_of_a_study_with_the_same_bytes_on_any_threads(x, layers, table, tmp_path):
    table = table.assign(words=table.word.map("w{}".format), zero=table.word % 2)
    study = {
        "data": {"activations": {"x": x, "noise": layers["noise"]}, "labels": table, "split": {"folds": 2}},
        "task": {"label": "y", "type": "word"},
        "probe": ["knn", {"l2": 1}],
        "baseline": [
            {"name": "words", "words": "words"},
            {"name": "zero", "numbers": ["zero"]},
            {"name": "few", "random_subspace": 3},
        ],
        "transfer": {"name": "scaled", "activations": {"x": 4 * x + 0.01}, "labels": table, "layers": ["x"]},
        "curves": {"sizes": [16], "repeats": 1},
        "directions": {"across_layers": True, "resamples": 0},
        "monitor": True,
        "controls": {"tasks": 1, "permutations": 2},
    }
    one = burnprobe.run(study, out=tmp_path / "one", threads=1, backend="cpu", progress=False)
    burnprobe.run(study, out=tmp_path / "three", threads=3, backend="cpu", memory="64MiB", progress=False)
    for name in ("summary.csv", "probes.csv", "curves.csv", "metrics.csv", "monitor.csv", "weights.safetensors"):
        assert (tmp_path / "one" / name).read_bytes() == (tmp_path / "three" / name).read_bytes()
    scores = one.summary.query("probe == 'knn'").set_index("layer").accuracy
    assert scores["x"] > 0.8 > scores.drop("x")[lambda rest: ~rest.index.str.contains("few")].max()
    assert one.probe(probe="knn").predict(x).flagged.any()
    assert "best k features" not in (tmp_path / "one/report.html").read_text()


def test_a_final_fit_and_episodes_search_their_own_rows(x, table):
    keys = {
        "data": {"normalize": "unit"},
        "evaluate": {"final_fit": True},
        "episodes": {"shots": [1, 40], "repeats": 2},
    }
    results = burnprobe.LatentSpace(x).sweep(table.tag, probe="knn", **QUICK | keys)
    probe = results.probe()
    expected = peer(int(probe.summary.k)).fit(x[~TEST], table.tag[~TEST])
    np.testing.assert_allclose(probe.predict_proba(x[TEST]), expected.predict_proba(x[TEST]), atol=1e-4)
    assert probe.accuracy == pytest.approx(expected.score(x[TEST], table.tag[TEST]))
    one, forty = results.table("few_shot").accuracy
    assert 1 / 3 < one < forty == pytest.approx(probe.accuracy, abs=0.1)


def test_sparse_rows_have_the_neighbours_of_their_dense_form(x, table):
    x = np.where(x > np.median(x, axis=1, keepdims=True), x, 0)
    dense, sparse = (burnprobe.fit(form, table.tag, kind="knn", k=5)[0] for form in (x, scipy.sparse.csr_array(x)))
    np.testing.assert_array_equal(sparse.predict_proba(scipy.sparse.csr_array(x)), dense.predict_proba(x))


def test_the_estimators_choose_k_by_accuracy(x, table):
    folds, ks = model_selection.KFold(3), [10, 20, 100]
    # Only the whole has the 200 rows that the largest default needs.
    x, y = x[:240], table.tag[:240]
    scores = [model_selection.cross_val_score(peer(k, 0.5), x, y, cv=folds).mean() for k in ks]
    estimator = burnprobe.ProbeClassifier("knn", cv=folds, temperature=0.5).fit(x, y)
    assert estimator.probe_.k == ks[np.argmax(scores)]
    score, _, p = burnprobe.permutation_test_score(estimator.set_params(size=20), x, y, cv=folds, n_permutations=19)
    assert (score, p) == pytest.approx((scores[1], 0.05))
    assert burnprobe.ProbeRegressor("knn").fit(x, table["size"][:240]).score(x, table["size"][:240]) > 0.5


def test_neighbours_vote_on_each_of_several_labels(x, table):
    flags = pd.DataFrame({"yes": table.y == "yes", "big": table["size"] > 1}).astype(int)
    votes = peer(9, kind=KNeighborsRegressor).fit(x[TRAIN], flags[TRAIN]).predict(x[TEST])
    [fit] = burnprobe.fit(x[TRAIN], flags[TRAIN], kind="knn", k=9, target="multilabel")
    np.testing.assert_allclose(fit.predict_proba(x[TEST]), votes, atol=1e-4)
    keys = {"target": "multilabel", "probe": {"kind": "knn", "k": 9}, "task": {"balance": True}}
    balanced = burnprobe.LatentSpace(x).sweep(flags, **QUICK | keys | {"controls": {"permutations": 2}}).probe()
    shares = flags[TRAIN].mean().to_numpy()
    expected = votes / shares / (votes / shares + (1 - votes) / (1 - shares))
    np.testing.assert_allclose(balanced.predict_proba(x[TEST]), expected, atol=1e-4)
    assert burnprobe.ProbeClassifier("knn", cv=2).fit(x, flags).predict(x).shape == flags.shape
