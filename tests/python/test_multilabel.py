"""Several labels a row are one task, with a two-class probe for each label."""

import json
import pickle
import re

import numpy as np
import pandas as pd
import pytest
from scipy import sparse
from sklearn import metrics
from sklearn.linear_model import LogisticRegression
from sklearn.model_selection import KFold
from sklearn.preprocessing import StandardScaler

import burnprobe
from burnprobe import InputError, LatentSpace, StudyError

NAMES = ["=sum", "a, b", "calm", "it's"]
SPLIT = np.repeat(["train", "val", "test"], [300, 100, 200])
TRAIN, TEST = SPLIT == "train", SPLIT == "test"
QUICK = {"split": SPLIT, "controls": False, "l2": 0.1, "progress": False}

RANDOM = np.random.default_rng(0)
X = RANDOM.normal(size=(600, 8)).astype("f4")
Y = (X[:, :4] + 0.7 * RANDOM.normal(size=(600, 4)) > [0, 0.5, 1, 1.5]).astype(int)
FLAGS = pd.DataFrame(Y, columns=NAMES)
LISTS = [[name for name, has in zip(NAMES, row, strict=True) if has] for row in Y]
NUMBERS = [np.flatnonzero(row) * 5 for row in Y]


def peer(class_weight=None):
    """The logits of one scikit-learn model for each label."""
    x = StandardScaler().fit(X[TRAIN]).transform(X)
    model = LogisticRegression(C=1 / (0.1 * TRAIN.sum()), class_weight=class_weight, tol=1e-8)
    return np.column_stack([model.fit(x[TRAIN], y[TRAIN]).decision_function(x[TEST]) for y in Y.T])


@pytest.fixture(scope="module")
def results():
    space = LatentSpace({"noise": X[::-1].copy(), "signal": X})
    output = {"predictions": True, "assignments": True}
    return space.sweep(FLAGS, target="multilabel", split=SPLIT, output=output, progress=False)


def test_the_scores_are_scikit_learns(results):
    probe, truth = results.probe(), Y[TEST]
    chances = probe.predict_proba(X[TEST])
    assert probe.layer == "signal" and probe.classes.tolist() == NAMES and probe.summary.target == "multilabel"
    for name, value in {
        "auprc": metrics.average_precision_score(truth, chances),
        "auprc_micro": metrics.average_precision_score(truth, chances, average="micro"),
        "auroc": metrics.roc_auc_score(truth, chances),
        "f1_macro": metrics.f1_score(truth, chances > 0.5, average="macro"),
        "f1_micro": metrics.f1_score(truth, chances > 0.5, average="micro"),
        "cross_entropy": metrics.log_loss(truth.ravel(), chances.ravel()),
    }.items():
        assert probe.summary[f"{name}_low"] < probe.summary[name] == pytest.approx(value, abs=1e-6)
    table = results.table("classes")
    by_label = metrics.precision_recall_fscore_support(truth, chances > 0.5)
    np.testing.assert_allclose(table[["precision", "recall", "f1", "n"]].T, by_label)
    assert table["class"].tolist() == NAMES and table.auprc.mean() == pytest.approx(probe.auprc)
    fit = results.probes.set_index("id").loc[probe.summary.id]
    for column, side in {"train_auprc": TRAIN, "val_auprc": SPLIT == "val"}.items():
        assert fit[column] == pytest.approx(probe.score(X[side], Y[side]), abs=1e-6)
    for labels in (FLAGS[TEST].iloc[:, ::-1], LISTS[400:], sparse.csr_array(truth)):
        assert probe.score(X[TEST], labels) == pytest.approx(probe.auprc)


def test_whole_rows_are_permuted_and_the_controls_are_beaten(results):
    assigned = results.table("assignments").drop(columns="split")
    real, permuted = assigned.iloc[:, 0], assigned.iloc[:, 1]
    assert real.map(json.loads).tolist() == LISTS and (real != permuted).mean() > 0.5
    assert sorted(real[TEST]) == sorted(permuted[TEST])
    noise, signal = results.summary.itertuples()
    assert signal.p_adjusted == 0.025 and noise.p_adjusted > 0.05
    assert signal.selectivity == pytest.approx(signal.auprc - signal.control_auprc)
    assert noise.selectivity_low < 0 < signal.selectivity_low


def test_the_terminal_the_audit_and_the_report_speak_of_it(results):
    assert "AUPRC" in str(results) and f"{results.probe().auprc:.3f}" in str(results) and "R²" not in str(results)
    assert results.audit.mark[0] == "supported" and "AUROC" in results.audit.figure[0]
    page = (results.folder / "report.html").read_text()
    assert "Weakest labels (4 of 4)" in page and "test AUPRC" in page and "cross-entropy for each of several" in page
    assert "auprc 0." in repr(results.probe())


def test_a_saved_probe_predicts_what_the_study_did(results, tmp_path, command):
    results.probe().save(tmp_path / "probe.safetensors")
    np.save(tmp_path / "signal.npy", X[TEST])
    command("predict", "probe.safetensors", "--activations", "signal.npy", "--out", "scores.csv")
    written, rows = pd.read_csv(tmp_path / "scores.csv"), results.table("predictions").query("layer == 'signal'")
    assert rows.label.map(json.loads).tolist() == LISTS[400:] and written.predicted.tolist() == rows.predicted.tolist()
    for probe in (burnprobe.load_probe(tmp_path / "probe.safetensors"), pickle.loads(pickle.dumps(results.probe()))):
        table = probe.predict(X[TEST])
        assert table.predicted.tolist() == rows.predicted.map(json.loads).tolist()
        for chances in (written.filter(like="p/"), rows.filter(like="score_")):
            np.testing.assert_allclose(table.filter(like="p/"), chances, atol=1e-5)
        np.testing.assert_allclose(X @ probe.direction.T + probe.bias, probe.decision_function(X), atol=1e-4)


@pytest.mark.parametrize("backend", ["cpu", "flex"])
@pytest.mark.parametrize("balance", [False, True])
def test_each_label_gets_a_logistic_regression(balance, backend):
    class_weight = "balanced" if balance else None
    study = QUICK | {"task": {"balance": balance}, "probe": {"tolerance": 1e-6}, "backend": backend}
    classifier = burnprobe.ProbeClassifier(l2=0.1, class_weight=class_weight, tolerance=1e-6, backend=backend)
    for probe in (LatentSpace(X).linear_probe(LISTS, **study), classifier.fit(X[TRAIN], Y[TRAIN])):
        np.testing.assert_allclose(probe.decision_function(X[TEST]), peer(class_weight), atol=0.02)


@pytest.mark.parametrize(
    "keys", [{"l2": 0.1}, {"l1": 0.03}, {"kind": "mean-difference"}, {"kind": "random-features", "size": 16, "l2": 0.1}]
)
def test_one_fit_is_the_fits_of_its_labels(keys):
    y = np.column_stack([Y, np.zeros(len(Y), int)])
    [joint] = burnprobe.fit(X, y, target="multilabel", progress=False, **keys)
    apart = burnprobe.fit(X, Y, progress=False, **keys)
    expected = np.hstack([fit.decision_function(X) for fit in apart])
    np.testing.assert_allclose(joint.decision_function(X)[:, :4], expected, atol=0.02)
    assert (joint.predict(X) == (joint.decision_function(X) > 0)).all() and not joint.predict(X)[:, 4].any()
    assert joint.objective == pytest.approx(sum(fit.objective for fit in apart) / 5, rel=1e-3)


def test_fit_takes_lists_and_keeps_their_names():
    [probe] = burnprobe.fit(X, LISTS, l2=0.1, progress=False)
    copy = pickle.loads(pickle.dumps(probe))
    assert copy.classes.tolist() == NAMES and copy.score(X, LISTS) == probe.score(X, Y) > 0.7
    assert len(burnprobe.fit(X, Y.tolist(), l2=0.1, progress=False)) == 4


def test_the_classifier_chooses_one_penalty_by_the_log_loss():
    x = np.hstack([X, np.random.default_rng(1).normal(size=(600, 60))])[:150]
    y, penalties = Y[:150], [10, 0.1, 0.0001]

    def loss(l2):
        folds = [(burnprobe.ProbeClassifier(l2=l2).fit(x[a], y[a]), b) for a, b in KFold(5).split(x)]
        return sum(metrics.log_loss(y[b].ravel(), model.predict_proba(x[b]).ravel()) for model, b in folds)

    assert burnprobe.ProbeClassifier(l2=penalties).fit(x, y).l2_ == min(penalties, key=loss) == 0.1


SPELLINGS = {
    "json": [json.dumps(row) for row in LISTS],
    "python": [str(row) for row in LISTS],
    "numpy": [str(np.array(row)) for row in LISTS],
    "numpy's numbers": [str(row) for row in NUMBERS],
    "arrays": NUMBERS,
    "sets": [set(row) for row in LISTS],
    "flags": Y.astype(bool).tolist(),
}


@pytest.mark.parametrize("spelling", SPELLINGS)
def test_lists_are_never_classes(spelling):
    probe = LatentSpace(X).linear_probe("y", table=pd.DataFrame({"y": SPELLINGS[spelling]}), **QUICK)
    assert list(map(str, probe.classes)) in (NAMES, ["0", "5", "10", "15"], ["0", "1", "2", "3"])
    np.testing.assert_allclose(probe.decision_function(X[TEST]), peer(), atol=0.05)


def test_lists_that_change_the_target_are_mentioned(recwarn):
    table = pd.DataFrame({"y": LISTS})
    LatentSpace(X).sweep("y", table=table, target="multilabel", **QUICK)
    assert not [warning for warning in recwarn if "holds lists" in str(warning.message)]
    with pytest.warns(burnprobe.StudyWarning, match='column "y" holds lists.*target = "multilabel"'):
        LatentSpace(X).sweep("y", table=table, **QUICK)


def test_the_command_reads_patterns_separators_and_parquet(tmp_path, command):
    np.save(tmp_path / "x.npy", X)
    table = FLAGS.add_prefix("is_").assign(split=SPLIT, joined=[",".join(map(str, row)) or "[]" for row in NUMBERS])
    table.to_csv(tmp_path / "rows.csv", index=False)
    table.assign(lists=LISTS).to_parquet(tmp_path / "rows.parquet")
    study = "data = {{ activations = 'x.npy', labels = '{}', split = 'split' }}\ncontrols.permutations = 0\n[[task]]\n"
    (tmp_path / "lists.toml").write_text(study.format("rows.parquet") + "label = 'lists'")
    (tmp_path / "joined.toml").write_text(study.format("rows.csv") + "label = 'joined'\ntarget = 'multilabel'")
    flags = ["--labels", "rows.csv", "--split", "split", "--label", "is_*", "--target", "multilabel"]
    command("run", "--activations", "x.npy", *flags, "--out", "flags")
    found = [burnprobe.run(tmp_path / f"{name}.toml", out=tmp_path / name) for name in ("lists", "joined")]
    assert len({results.summary.auprc.item() for results in [*found, burnprobe.load(tmp_path / "flags")]}) == 1
    with pytest.warns(burnprobe.StudyWarning, match='is taken as one class.*target = "multilabel"'):
        LatentSpace(X).sweep("joined", table=table, **QUICK)


def test_labels_without_test_positives_are_left_out_and_counted():
    flags = FLAGS.assign(early=Y[:, 0] * ~TEST, never=0).astype(float)
    flags.iloc[-1, 0] = np.nan
    with pytest.warns(burnprobe.StudyWarning, match='macro scores leave them out: "early", "never"'):
        results = LatentSpace(X).sweep(flags, target="multilabel", **QUICK)
    row, chances = results.summary.iloc[0], results.probe().predict_proba(X[400:-1])
    assert row.n_test == 199 and "leave out 2 of 6 labels" in row.note
    assert row.auprc == pytest.approx(metrics.average_precision_score(Y[400:-1], chances[:, :4]))
    assert row.f1_micro == pytest.approx(metrics.f1_score(flags[400:-1], chances > 0.5, average="micro"))
    assert results.table("classes").f1.mean() == pytest.approx(row.f1_macro)


def test_a_transfer_set_may_lack_a_label_but_not_have_a_new_one():
    lists = [[name for name in row if name != NAMES[0]] for row in LISTS]
    noise = np.random.default_rng(2).normal(size=X.shape).astype("f4")
    sets = [{"name": "near", "activations": X + noise / 10, "labels": lists}]
    sets += [{"name": "turned", "activations": -X, "labels": LISTS}]
    with pytest.warns(burnprobe.StudyWarning, match='"turned".* turns over'):
        results = LatentSpace(X).sweep(LISTS, transfer=sets, output={"predictions": True}, **QUICK)
    expected = metrics.average_precision_score(Y[:, 1:], results.probe().predict_proba(X + noise / 10)[:, 1:])
    row = results.table("metrics").query("dataset == 'near' and metric == 'auprc'").iloc[0]
    assert row.value == pytest.approx(expected) and "leave out 1 of 4" in row.note
    assert results.table("predictions").query("dataset == 'near'").label.map(json.loads).tolist() == lists
    with pytest.raises(StudyError, match='has class "new"'):
        LatentSpace(X).sweep(LISTS, transfer=sets[0] | {"labels": [*lists[1:], ["new"]]}, **QUICK)


def test_numpys_texts_in_a_studys_table_keep_their_names():
    table = pd.DataFrame({"tags": [[np.str_(name) for name in names] for names in LISTS]})
    study = {"data": {"activations": X, "labels": table}, "task": {"label": "tags"}, "probe": {"l2": 1}}
    results = burnprobe.run(study | {"controls": {"permutations": 0}}, progress=False)
    assert set(results.table("classes")["class"]) == set(NAMES)


def test_it_works_beside_the_other_parts_of_a_study():
    table = pd.DataFrame({"tags": LISTS, "y": Y[:, 0], "size": X[:, 7], "word": np.arange(600) % 30})
    study = {
        "data": {"activations": {"a": X[:, 2:].copy(), "b": X}, "labels": table, "split": {"folds": 2}},
        "task": [{"label": "y"}, {"label": "tags", "type": "word"}, {"label": "size", "target": "values"}],
        "probe": [{"C": [0.1, 1]}, {"name": "lasso", "l1": 0.03, "resamples": 2}],
        "controls": {"tasks": 3, "permutations": 0},
        "evaluate": {"final_fit": True},
        "curves": {"sizes": [60], "repeats": 1},
        "baseline": {"name": "words", "categories": ["word"]},
        "conditional": {"given": "a"},
    }
    results = burnprobe.run(study, progress=False)
    rows = results.summary.query("task == 'tags' and selected")
    assert (rows.layer == "b").all() and (rows.n_test == 600).all() and (rows.selectivity_low > 0.3).all()
    assert results.table("curves").query("task == 'tags'").auprc.notna().all()
    assert (results.table("conditional").query("task == 'tags'").low > 0.05).all()
    assert set(results.table("features").query("task == 'tags' and layer == 'b' and rank <= 4").output) == set(NAMES)


def test_the_least_memory_and_shards_give_the_same_bytes(tmp_path):
    random = np.random.default_rng(3)
    x = random.normal(size=(3000, 4)).astype("f4")
    flags = x @ random.normal(size=(4, 40)) + random.normal(size=(3000, 40)) > 2
    space = LatentSpace({"a": x, "b": x[::-1].copy()})
    study = {"target": "multilabel", "controls": {"permutations": 5}, "progress": False}
    ample = space.sweep(flags, **study)
    with pytest.raises(burnprobe.Error, match=r"\d+ ?MiB") as refusal:
        space.sweep(flags, memory="1KiB", **study)
    least = re.findall('memory="(.*?)"', str(refusal.value))[-1]
    for shard in (0, 1):
        space.sweep(flags, memory=least, threads=1, shard=f"{shard}/2", out=tmp_path / str(shard), **study)
    merged = burnprobe.merge([tmp_path / "0", tmp_path / "1"], out=tmp_path / "merged")
    for name in ("summary.csv", "probes.csv", "classes.csv", "weights.safetensors"):
        assert (merged.folder / name).read_bytes() == (ample.folder / name).read_bytes(), name


@pytest.mark.parametrize(
    ("labels", "study", "message"),
    [
        (FLAGS.replace({"calm": {1: 2}}), {}, 'column "calm" has "2", where a multilabel task'),
        (FLAGS.calm, {}, "needs two labels"),
        (FLAGS * TEST[:, None], {}, "a label that some training rows have and others lack"),
        (X.tolist(), {}, "different items"),
        (FLAGS, {"positive": 1}, "applies to two classes"),
        (FLAGS, {"probe": "mlp"}, 'kind "mlp" cannot be joined'),
        (FLAGS, {"erasure": {}}, "are about one property"),
        (FLAGS, {"evaluate": {"select": "accuracy"}}, '"accuracy" is not defined for task'),
    ],
)
def test_what_cannot_be_fitted_is_refused_with_its_cause(labels, study, message):
    with pytest.raises(burnprobe.Error, match=message):
        LatentSpace(X).sweep(labels, target="multilabel", **QUICK | study)


@pytest.mark.parametrize("cell", ["['calm', 'it", "[0 1 0 ... 0 0 1]", "[3, 1", "<b>['calm']</b>"])
def test_a_broken_list_is_neither_labels_nor_a_class(cell):
    with pytest.raises(InputError, match="is no whole list"):
        LatentSpace(X).sweep("y", table=pd.DataFrame({"y": [cell, *map(str, LISTS[1:])]}), **QUICK)


def test_lists_that_numpy_shortened_in_every_row_are_not_classes():
    flags = np.hstack([Y, np.zeros((600, 1000), int)])
    with pytest.raises(InputError, match="is no whole list"):
        LatentSpace(X).sweep("y", table=pd.DataFrame({"y": list(map(str, flags))}), **QUICK)


def test_tuples_of_numpys_integers_name_their_labels():
    probe = LatentSpace(X).linear_probe(list(map(tuple, NUMBERS)), target="multilabel", **QUICK)
    assert list(map(str, probe.classes)) == ["0", "5", "10", "15"]
    np.testing.assert_allclose(probe.decision_function(X[TEST]), peer(), atol=0.05)


@pytest.mark.parametrize("label", [["is_*"], "IS_*", ["is_0", "is_1", "is_2", "is_3"]])
def test_a_transfer_set_is_scored_on_its_own_labels_however_they_are_named(label):
    space, reversed_space = LatentSpace(X), LatentSpace(X[::-1] + 0.5)
    space.rows = pd.DataFrame(Y).add_prefix("is_")
    reversed_space.rows = space.rows[::-1].reset_index(drop=True)
    sets = [{"name": "rows", "activations": reversed_space}]
    sets += [{"name": "matrix", "activations": reversed_space, "labels": Y[::-1]}]
    results = space.sweep(label, target="multilabel", transfer=sets, **QUICK)
    scores = results.table("metrics").query("metric == 'auprc'").set_index("dataset").value
    expected = metrics.average_precision_score(Y, results.probe().predict_proba(X + 0.5))
    assert [scores["rows"], scores["matrix"]] == pytest.approx([expected, expected])


def test_selectivity_has_an_interval_where_each_fold_has_few_groups():
    keys = QUICK | {"split": {"folds": 5}, "groups": np.arange(600) // 20, "controls": {"permutations": 5}}
    noise = np.random.default_rng(3).normal(size=X.shape).astype("f4")
    rows = LatentSpace({"noise": noise, "signal": X}).sweep(FLAGS, target="multilabel", **keys).summary
    assert rows.selectivity_low[0] < 0 < rows.selectivity_high[0] and rows.selectivity_low[1] > 0.3


def test_vectors_of_values_are_not_taken_for_lists_of_labels():
    with pytest.raises(InputError, match="no label; to regress"):
        burnprobe.fit(X, pd.Series(list(X[:, :2])))


def test_flags_are_read_as_numpy_saves_them(tmp_path):
    np.savetxt(tmp_path / "flags.csv", Y, delimiter=",", header="a,b,c,d", comments="")
    table = pd.read_csv(tmp_path / "flags.csv", dtype=str)
    probe = LatentSpace(X).linear_probe(list("abcd"), table=table, target="multilabel", **QUICK)
    np.testing.assert_allclose(probe.decision_function(X[TEST]), peer(), atol=0.05)


def test_arrays_are_refused_with_their_cause_too():
    for labels, keys, message in [
        (2 * Y, {}, "has 2 in column"),
        ([None, *LISTS[1:]], {}, "row 0 is NaN or None"),
        (Y[:, 0], {}, "expected a list"),
        (Y, {"kind": "mlp"}, "cannot be joined"),
    ]:
        with pytest.raises(InputError, match=message):
            burnprobe.fit(X, labels, target="multilabel", **keys)


@pytest.mark.parametrize("split", [{"folds": 5}, {"folds": 5, "repeats": 2}])
def test_folds_give_rare_labels_of_noise_no_selectivity(split):
    """Average precision is higher on one fold's rows than on all, by 0.03 here."""
    rows = []
    for seed in range(8):
        flags = pd.DataFrame(np.random.default_rng(seed).random((600, 8)) < 0.05, columns=list("abcdefgh"))
        keys = QUICK | {"split": split, "controls": {"permutations": 5}}
        results = LatentSpace(X).sweep(flags.astype(int), target="multilabel", **keys)
        assert results.table("classes").n.tolist() == flags.sum().tolist()
        rows.append(results.summary.iloc[0])
    rows = pd.DataFrame(rows)
    assert abs(rows.selectivity.mean()) < 0.012
    assert (rows.selectivity_low < 0).all() and (rows.selectivity_high > 0).all()
