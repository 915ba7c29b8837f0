"""F1, MCC, top-5 accuracy, Pearson's r and the tables by class, against scikit-learn and SciPy."""

import importlib
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from scipy import stats
from sklearn import metrics

import burnprobe

QUICK = {"controls": False, "l2": 0.01, "progress": False}
SPLIT = np.repeat(["train", "val", "test"], [500, 200, 300])
TEST = SPLIT == "test"


def classes(count, signal=1.0):
    """The later classes are rarer."""
    random = np.random.default_rng(count)
    shares = 1 / np.arange(2, 2 + count)
    y = random.choice(count, len(SPLIT), p=shares / shares.sum())
    return signal * random.normal(size=(count, 6))[y] + random.normal(size=(len(y), 6)), y


@pytest.mark.parametrize("count", [2, 5, 6, 20])
def test_scores_of_classes_are_scikit_learns(count):
    x, y = classes(count, 0.6)
    results = burnprobe.LatentSpace({"noise": x[::-1].copy(), "signal": x}).sweep(y, split=SPLIT, **QUICK)
    probe, truth = results.probe(), y[TEST]
    chances = probe.predict_proba(x[TEST])
    predicted = chances.argmax(1)
    expected = {
        "f1_macro": metrics.f1_score(truth, predicted, average="macro"),
        "mcc": metrics.matthews_corrcoef(truth, predicted),
    }
    if count > 5:
        expected["top5_accuracy"] = metrics.top_k_accuracy_score(truth, chances, k=5)
    assert np.isnan(probe.summary.top5_accuracy) == (count <= 5)
    for name, value in expected.items():
        assert probe.summary[name] == pytest.approx(value, abs=1e-12)
        assert probe.summary[f"{name}_low"] < value <= probe.summary[f"{name}_high"] <= 1

    table = results.table("classes")
    assert set(table.id) == {probe.summary.id} and table["class"].tolist() == list(map(str, range(count)))
    by_class = metrics.precision_recall_fscore_support(truth, predicted, zero_division=np.nan)
    np.testing.assert_allclose(table[["precision", "recall", "f1", "n"]].T, by_class, atol=1e-12)
    precisions = [metrics.average_precision_score(truth == each, chances[:, each]) for each in range(count)]
    np.testing.assert_allclose(table.auprc, precisions, atol=1e-4)

    cells, matrix = results.table("confusion"), np.zeros((count, count), int)
    matrix[cells.label.astype(int), cells.predicted.astype(int)] = cells.n
    assert cells.n.min() > 0 and (matrix == metrics.confusion_matrix(truth, predicted)).all()


def test_a_class_without_test_rows_counts_in_f1_only_if_it_is_predicted():
    x, y = classes(6, 0.6)
    split = np.where(TEST & np.isin(y, [1, 5]), "train", SPLIT)
    results = burnprobe.LatentSpace(x).sweep(y, split=split, **QUICK)
    predicted = results.probe().predict(x[split == "test"]).predicted
    expected = metrics.f1_score(y[split == "test"], predicted, average="macro")
    assert results.summary.f1_macro[0] == pytest.approx(expected) == results.table("classes").f1.mean()


def test_constant_predictions_have_an_mcc_of_zero_inside_its_interval():
    x, y = classes(3)
    row = burnprobe.LatentSpace(x).sweep(y, split=SPLIT, **QUICK | {"l2": 1e6}).summary.iloc[0]
    assert row.mcc_low < row.mcc == 0 < row.mcc_high


def test_the_classes_add_up_over_folds_and_seeds():
    x, y = classes(4)
    probe = {"kind": "random-features", "features": 8, "seeds": 3}
    results = burnprobe.LatentSpace(x).sweep(y, split={"folds": 3}, probe=probe, **QUICK)
    assert results.table("classes").f1.mean() == pytest.approx(results.summary.f1_macro[0])
    assert results.table("classes").n.sum() == results.table("confusion").n.sum() == len(y)


@pytest.mark.parametrize("split", [{"repeats": 4}, {"folds": 3, "repeats": 2}])
def test_repeats_of_the_split_count_no_row_twice(split):
    x, y = classes(4)
    results = burnprobe.LatentSpace(x).sweep(y, split=split, **QUICK)
    table, row, first = results.table("classes"), results.summary.iloc[0], results.table("repeats").iloc[0]
    assert table.n.sum() == row.n_test <= len(y)
    assert (table.f1.mean(), table.auprc.mean()) == pytest.approx((row.f1_macro, row.auprc))
    cells = results.table("confusion")
    assert cells.n.sum() == first.n_test
    assert cells.query("label == predicted").n.sum() == pytest.approx(first.accuracy * first.n_test)


@pytest.mark.parametrize("name", ["f1_macro", "mcc", "top5_accuracy"])
def test_validation_can_choose_by_them(name):
    x, y = classes(12, 0.4)
    penalties, val = [100, 3, 0.3, 0.001], SPLIT == "val"
    study = QUICK | {"l2": penalties, "evaluate": {"select": name}}
    chosen = burnprobe.LatentSpace(x).sweep(y, split=SPLIT, **study).summary.l2[0]
    score = {
        "f1_macro": lambda chances: metrics.f1_score(y[val], chances.argmax(1), average="macro"),
        "mcc": lambda chances: metrics.matthews_corrcoef(y[val], chances.argmax(1)),
        "top5_accuracy": lambda chances: metrics.top_k_accuracy_score(y[val], chances, k=5),
    }[name]
    fits = burnprobe.fit(x[SPLIT == "train"], y[SPLIT == "train"], l2=penalties, progress=False)
    scores = {fit.l2: score(fit.predict_proba(x[val])) for fit in fits}
    assert scores[chosen] == max(scores.values()) > min(scores.values())


@pytest.mark.parametrize("l2", [0.01, 1e5])
def test_pearson_is_scipys_for_each_output(l2):
    random = np.random.default_rng(0)
    x = random.normal(size=(len(SPLIT), 5))
    y = np.exp(x[:, :3] * [1, 0.3, 0] + random.normal(size=(len(x), 3))) * [1, 1000, 0.01]
    study = QUICK | {"l2": l2, "output": {"predictions": True}}
    results = burnprobe.LatentSpace(x).sweep(y, target="values", split=SPLIT, **study)
    expected = stats.pearsonr(y[TEST], results.table("predictions").filter(like="score_")).statistic
    outputs, row = results.table("output_scores"), results.summary.iloc[0]
    np.testing.assert_allclose(outputs.pearson, expected, atol=1e-6)
    assert (outputs.pearson_low < expected).all() and (expected < outputs.pearson_high).all()
    assert row.pearson_low < row.pearson == pytest.approx(expected.mean(), abs=1e-6)


def test_the_r2_of_many_outputs_lies_strictly_inside_its_interval():
    random = np.random.default_rng(0)
    x, y = random.normal(size=(300, 10)), random.normal(size=(300, 500))
    row = burnprobe.LatentSpace(x).sweep(y, target="values", **QUICK).summary.iloc[0]
    assert row.r2_low + 1e-4 < row.r2 < row.r2_high - 1e-4


def test_the_report_names_the_weakest_classes_and_the_commonest_confusions():
    x, y = classes(20, 0.6)
    results = burnprobe.LatentSpace(x).sweep([f"<b>{each}" for each in y], split=SPLIT, **QUICK)
    page = (results.folder / "report.html").read_text()
    weakest, commonest = page.split("Weakest classes (10 of 20)")[1].split("Commonest confusions")
    table, cells = results.table("classes"), results.table("confusion").query("label != predicted")
    first = table.sort_values(["f1", "n"], ascending=[True, False]).iloc[0]
    assert weakest.split("<tbody>")[1].strip().startswith(f"<tr><th>&lt;b&gt;{first['class'][3:]}</th><td>{first.n}<")
    top = cells.loc[cells.n.idxmax()]
    names = f"<tr><th>&lt;b&gt;{top.label[3:]}</th><td>&lt;b&gt;{top.predicted[3:]}</td><td>{top.n}<"
    assert commonest.split("<tbody>")[1].strip().startswith(names) and "<b>1" not in page


@pytest.mark.parametrize("case", ["12 groups, 3 classes", "40 classes", "20 labels", "30 outputs"])
def test_intervals_hold_the_truth(case, monkeypatch):
    """With 100 draws, a coverage of 95% is under 89% once in 250 times."""
    monkeypatch.syspath_prepend(Path(__file__).parents[2] / "benches")
    simulation = importlib.import_module("score_coverage")
    coverage = pd.Series(simulation.simulate(simulation.CASES[case], draws=100, seed=0).coverage)
    assert len(coverage) > 0 and coverage.min() >= 0.89, coverage
