"""A penalty for each output and arrays of outputs, held to ridge regression in f64."""

import subprocess
import sys

import numpy as np
import pandas as pd
import pytest
from scipy import sparse
from sklearn.base import clone
from sklearn.linear_model import Ridge
from sklearn.model_selection import GroupKFold, KFold, LeaveOneGroupOut

import burnprobe

pytestmark = pytest.mark.filterwarnings("ignore")

L2 = np.array([100, 3, 0.1, 0.003])
PROBE = {"l2_per_output": True, "l2": L2, "tolerance": 1e-6}
SPLIT = np.repeat(["train", "val", "test"], [120, 60, 60])
TRAIN, VAL, TEST = (np.flatnonzero(side == SPLIT) for side in ("train", "val", "test"))


def sample(outputs=12, width=10, seed=0):
    """The outputs run from pure noise to nearly none, and differ in their units."""
    rng = np.random.default_rng(seed)
    x = rng.normal(size=(240, width)) @ (np.eye(width) + 0.3 * rng.normal(size=(width, width))) + 2
    y = x @ rng.normal(size=(width, outputs)) * np.resize([0, 0.03, 0.2, 3], outputs) + rng.normal(size=(240, outputs))
    return x.astype("f4"), (y * np.resize([1, 1e3, 1e-3], outputs)).astype("f4")


def ridge(x, y, rows, l2, weights=None):
    """What scikit-learn predicts for all rows, from a fit to these."""
    weights = np.ones(len(rows)) if weights is None else weights[rows]
    is_labelled = np.isfinite(y[rows]).all(1)
    x = x.astype("f8") - np.average(x[rows], 0, weights)
    x /= np.average(x[rows] ** 2, 0, weights) ** 0.5
    rows, weights = rows[is_labelled], weights[is_labelled]
    return Ridge(l2 * weights.sum()).fit(x[rows], y[rows].astype("f8"), weights).predict(x)


def errors(x, y, train, val, weights=None):
    """[penalties, outputs]"""
    counted = np.ones(len(x)) if weights is None else weights
    return np.array([counted[val] @ (ridge(x, y, train, l2, weights) - y)[val] ** 2 for l2 in L2])


def assert_best(chosen, found):
    """Two penalties may tie to within the solver's tolerance."""
    at_choice = found[(L2[:, None] == np.asarray(chosen)).argmax(0), np.arange(len(chosen))]
    assert np.isin(chosen, L2).all() and (at_choice <= found.min(0) * 1.001).all() and len(set(chosen)) > 2


def assert_predicts(predicted, expected, y):
    np.testing.assert_allclose(predicted / np.nanstd(y, 0), expected / np.nanstd(y, 0), atol=5e-3)


def sweep(x, y, **keys):
    keys = {"split": SPLIT, "probe": PROBE, "controls": False, "backend": "cpu", "progress": False} | keys
    return burnprobe.LatentSpace(x).sweep(y, target="values", **keys)


@pytest.mark.parametrize(
    ("outputs", "width", "case"),
    [
        (600, 10, "cpu"),
        (12, 150, "cpu"),
        (12, 10, "ndarray"),
        (12, 10, "flex"),
        (12, 10, "sparse"),
        (12, 10, "missing"),
    ],
)
def test_each_output_has_its_best_penalty_and_the_fit_at_it(outputs, width, case):
    x, y = sample(outputs, width)
    y[: 9 * (case == "missing"), 3] = np.nan
    train = TRAIN[np.isfinite(y[TRAIN]).all(1)]
    keys = {"backend": case} if case in ("ndarray", "flex") else {"data": {"standardize": True}}
    results = sweep(sparse.csr_matrix(x) if case == "sparse" else x, y, **keys)
    scores, probe = results.table("output_scores"), results.probe()
    found = errors(x, y, TRAIN, VAL)
    assert_best(scores.l2, found)
    expected = ridge(x, y, TRAIN, scores.l2.to_numpy())
    assert_predicts(x @ probe.direction.T + probe.bias, expected, y)
    r2 = 1 - ((expected - y)[TEST] ** 2).mean(0) / y[TEST].var(0)
    np.testing.assert_allclose(scores.r2, r2, atol=5e-3)
    row = results.summary.iloc[0]
    assert row.val_r2 == pytest.approx(np.mean(1 - found.min(0) / len(VAL) / y[VAL].var(0)), abs=1e-3)
    assert row.r2 == pytest.approx(scores.r2.mean()) and row.r2_low < row.r2 < row.r2_high
    train_r2 = 1 - ((expected - y)[train] ** 2).mean(0) / y[train].var(0)
    assert results.table("probes").train_r2[0] == pytest.approx(train_r2.mean(), abs=1e-3)


def test_the_default_search_goes_on_for_the_outputs_that_prefer_an_end():
    x, y = sample()
    y[:, 1] = x @ np.linalg.svd(x - x.mean(0))[2][-1]
    chosen = sweep(x, y, probe={"l2_per_output": True}).table("output_scores").l2
    assert chosen[::4].max() > 10 and chosen[1] < 1e-4


@pytest.mark.parametrize("final_fit", [False, True])
def test_a_control_chooses_and_scores_as_real_labels_would(final_fit):
    x, y = sample()
    table = pd.DataFrame(y).add_prefix("y")
    keys = {"evaluate": {"final_fit": final_fit}, "output": {"assignments": True}}
    results = sweep(x, table, controls={"permutations": 19}, **keys)
    permuted = results.table("assignments").filter(like="/permuted/7/").to_numpy(float)
    alone = sweep(x, permuted, **keys)
    metrics = results.table("metrics").query("labels == 'permuted' and labels_seed == 7").set_index("metric").value
    assert (metrics["r2"], metrics["pearson"]) == pytest.approx(
        (alone.summary.r2[0], alone.summary.pearson[0]), abs=1e-5
    )
    assert results.summary.p_value[0] == 0.05 and results.summary.selectivity_low[0] > 0
    chosen = results.table("output_scores").l2.to_numpy()
    assert_predicts(
        results.probe().decision_function(x), ridge(x, y, np.r_[TRAIN, VAL] if final_fit else TRAIN, chosen), y
    )


@pytest.mark.parametrize("split", [{"folds": 2}, {"repeats": 2}])
def test_many_outputs_are_scored_by_blocks_as_a_few_are_at_once(split):
    """Copies of the outputs change no mean."""
    x, y = sample()
    keys = {"split": split, "groups": np.arange(240) // 2, "controls": {"permutations": 2}, "curves": {"repeats": 1}}
    few, many = sweep(x, y, **keys), sweep(x, np.tile(y, 25), **keys)
    columns = [f"{name}{end}" for name in ("r2", "rmse", "spearman", "pearson") for end in ("", "_low", "_high")]
    np.testing.assert_allclose(
        many.summary[[*columns, "selectivity"]], few.summary[[*columns, "selectivity"]], rtol=1e-4
    )
    np.testing.assert_allclose(
        many.table("output_scores")[columns][-12:], few.table("output_scores")[columns], rtol=1e-6
    )
    np.testing.assert_allclose(many.table("curves").r2, few.table("curves").r2, atol=1e-6)


def test_an_array_gives_the_scores_of_columns_under_any_probe():
    x, y = sample()
    data = {"activations": x, "labels": pd.DataFrame(y).add_prefix("y_").assign(side=SPLIT), "split": "side"}
    tasks = [{"label": ["y_*"], "name": "y", "target": "values"}, {"label": "y", "outputs": y, "target": "values"}]
    study = {"data": data, "probe": ["linear", "low-rank"], "controls": {"permutations": 2}}
    columns, array = (burnprobe.run(study | {"task": task}, progress=False).summary for task in tasks)
    pd.testing.assert_frame_equal(array, columns, atol=1e-3, rtol=1e-3)


def test_the_command_reads_an_array_file_in_shards_with_a_transfer_set(tmp_path):
    x, y = sample(300)
    for name, array in {"x": x[:180], "y": y[:180], "x2": x[180:], "y2": y[180:]}.items():
        np.savez(tmp_path / name, a=array, b=array + 1) if "x" in name else np.save(tmp_path / name, array)
    (tmp_path / "study.toml").write_text(
        'data = { activations = "x.npz", labels = "y.npy" }\ncontrols = { permutations = 1 }\n'
        'task = [{ label = "voxel", outputs = "y.npy", target = "values" }]\nprobe = [{ l2_per_output = true }]\n'
        'transfer = [{ name = "later", activations = "x2.npz", labels = "y2.npy", outputs = "y2.npy" }]\n'
    )

    def command(*arguments, code=0):
        done = subprocess.run(
            [sys.executable, "-m", "burnprobe", *arguments], cwd=tmp_path, capture_output=True, text=True, check=False
        )
        assert done.returncode == code, done.stderr
        return done.stdout

    assert len(command("run", "study.toml", "--out", "whole", "--backend", "cpu").splitlines()) < 20
    for shard in (0, 1):
        flags = ["--shard", f"{shard}/2", "--threads", "1", "--memory", "64MiB", "--backend", "cpu"]
        command("run", "study.toml", "--out", f"part{shard}", *flags)
    command("merge", "part0", "part1", "--out", "merged")
    for name in ("summary.csv", "output_scores.csv", "weights.safetensors"):
        assert (tmp_path / "merged" / name).read_bytes() == (tmp_path / "whole" / name).read_bytes()
    results = burnprobe.load(tmp_path / "merged")
    later = results.table("output_scores").query("dataset == 'later' and layer == 'a'")
    assert list(later.output[:2]) == ["voxel_0", "voxel_1"]
    assert later.r2.mean() == pytest.approx(results.probe(layer="a").score(x[180:], y[180:]), abs=1e-4)
    command("verify", "whole")
    assert "voxel_299" not in (tmp_path / "whole/report.html").read_text()

    np.save(tmp_path / "y.npy", y[:180][::-1])
    with pytest.raises(burnprobe.FolderError):
        burnprobe.run(tmp_path / "study.toml", out=tmp_path / "whole", backend="cpu")


def changed(y, place, value):
    y = y.copy()
    y[place] = value
    return y


@pytest.mark.parametrize(
    ("change", "keys", "cause"),
    [
        (lambda y: y[1:], {}, "239 rows of outputs, but there are 240"),
        (lambda y: changed(y, (5, 2), np.inf), {}, "output 2 is infinite in row 5"),
        (lambda y: changed(y, np.s_[:, 4:7], 1), {}, "output 4 .* one value .* there are 3"),
        (lambda y: changed(y, np.s_[:, 4], np.nan), {}, "a NaN in every row"),
        (np.copy, {"output": {"predictions": True}}, "predictions.*a column for each"),
        (np.copy, {"probe": {"kind": "mlp", "l2_per_output": True}}, "applies to a linear probe"),
        (np.copy, {"probe": {"C": 1, "l2_per_output": True}}, "in place of C"),
        (np.copy, {"transfer": {"name": "t", "activations": sample(seed=1)[0]}}, "needs `outputs`"),
        (
            np.copy,
            {"transfer": {"name": "t", "activations": sample(seed=1)[0], "labels": sample(5)[1]}},
            "has 5 outputs",
        ),
    ],
)
def test_what_cannot_be_fitted_is_refused(change, keys, cause):
    x, y = sample()
    with pytest.raises(burnprobe.Error, match=cause):
        sweep(x, change(y), **keys)


def test_classes_have_no_penalty_for_each_output():
    x, y = sample()
    with pytest.raises(burnprobe.StudyError, match="applies to regression"):
        burnprobe.LatentSpace(x).sweep(y[:, 0] > 0, probe=PROBE)
    with pytest.raises(burnprobe.InputError, match="has no values"):
        burnprobe.fit(x, y[:, 0] > 0, target="classes", l2_per_output=True)


def test_fit_chooses_by_fifths_of_the_rows():
    x, y = sample()
    [probe] = burnprobe.fit(x, y, L2, l2_per_output=True, backend="cpu")
    assert_best(probe.penalties, sum(errors(x, y, *fold) for fold in KFold(5).split(x)))
    assert_predicts(probe.predict(x), ridge(x, y, np.arange(240), probe.penalties), y)


@pytest.mark.parametrize("backend", ["cpu", "ndarray"])
def test_the_regressor_chooses_by_its_folds_and_weights(backend):
    x, y = sample()
    groups, weights = np.arange(240) % 7, np.arange(240) % 3 * 1.5
    model = burnprobe.ProbeRegressor(l2=L2, l2_per_output=True, cv=3, backend=backend).fit(x, y, weights, groups)
    assert_best(model.l2_, sum(errors(x, y, *fold, weights) for fold in GroupKFold(3).split(x, y, groups)))
    assert_predicts(model.predict(x), ridge(x, y, np.arange(240), model.l2_, weights), y)
    assert burnprobe.ProbeRegressor(l2_per_output=True).fit(x, y[:, 0]).l2_ > 1


def test_a_row_of_weight_two_counts_as_two_rows_in_each_outputs_choice_and_fit():
    x, y = sample()
    groups, repeats = np.arange(240) % 3, np.random.default_rng(0).integers(4, size=240)
    model = burnprobe.ProbeRegressor(l2=L2, l2_per_output=True, cv=LeaveOneGroupOut(), tolerance=1e-8)
    weighted = clone(model).fit(x, y, repeats, groups)
    repeated = model.fit(x.repeat(repeats, 0), y.repeat(repeats, 0), groups=groups.repeat(repeats))
    assert list(weighted.l2_) == list(repeated.l2_)
    np.testing.assert_allclose(weighted.predict(x) / y.std(0), repeated.predict(x) / y.std(0), atol=1e-4)


def test_outputs_that_are_counts_verify_as_they_were_given(tmp_path):
    x, y = sample()
    counts = np.round(10 * y / y.std(0)).astype(int)
    space = burnprobe.LatentSpace(x)
    space.sweep(counts, target="values", split=SPLIT, probe=PROBE, controls=False, backend="cpu", out=tmp_path)
    found = burnprobe.verify(tmp_path, activations=space, inputs={"task.label.outputs": counts}, refit=True)
    assert found and not found.unchecked
