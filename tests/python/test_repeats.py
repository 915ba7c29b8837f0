"""Seeds, repeated splits and many tasks."""

import pickle
import warnings

import numpy as np
import pandas as pd
import pytest
from scipy.stats import false_discovery_control, norm, t
from sklearn.metrics import accuracy_score, r2_score, roc_auc_score

import burnprobe

QUICK = {"backend": "cpu", "controls": False, "l2": 0.1, "output": {"report": False, "predictions": True}}


@pytest.fixture
def space(layers):
    return burnprobe.LatentSpace(layers["clear"] + 3 * layers["noise"])


@pytest.mark.parametrize("split", [{}, {"folds": 3}, {"train": 0.6, "val": 0.2, "test": 0.2}])
def test_each_repeat_is_scored_by_itself_and_the_first_tests_the_plain_splits_rows(space, table, split):
    results = space.sweep(table.y, groups=table.doc, split=split | {"repeats": 4}, **QUICK)
    each = results.table("repeats")
    row = results.summary.iloc[0]
    predictions = results.table("predictions")
    repeats = [rows for _, rows in predictions.groupby(predictions.fold // split.get("folds", 1))]
    assert list(each.accuracy) == pytest.approx([accuracy_score(rows.label, rows.predicted) for rows in repeats])
    assert list(each.auroc) == pytest.approx([roc_auc_score(rows.label, rows.score_1) for rows in repeats])
    for metric in ("accuracy", "auroc"):
        assert row[metric] == pytest.approx(np.average(each[metric], weights=each.n_test))
        assert 0 < row[f"{metric}_sd"] == pytest.approx(each[metric].std())
    assert (row.n_test, row.n_fits) == (predictions.row.nunique(), predictions.fold.nunique())
    assert (predictions.assign(doc=table.doc[predictions.row].to_numpy()).groupby(["fold", "doc"]).size() == 4).all()

    plain = space.sweep(table.y, groups=table.doc, split=split or None, **QUICK)
    assert list(plain.table("predictions").row) == list(repeats[0].row) and "repeats.csv" not in plain.manifest["files"]
    assert f"{100 * row.accuracy_sd:.1f}" in str(results) and "sd: over seeds and repeats" in str(results)
    assert "We did so 4 times" in results.report().read_text()


def test_a_regression_of_several_outputs_averages_each_over_the_repeats(space, table):
    targets = pd.DataFrame({"size": table["size"], "other": table["size"] + (table.y == "yes")})
    results = space.sweep(targets, target="values", split={"repeats": 3}, **QUICK)
    folds = [rows for _, rows in results.table("predictions").groupby("fold")]
    scores = [
        r2_score(targets.iloc[rows.row], rows[["score_0", "score_1"]], multioutput="raw_values") for rows in folds
    ]
    assert list(results.table("output_scores").r2) == pytest.approx(np.mean(scores, 0), abs=1e-5)
    assert results.summary.r2_sd[0] == pytest.approx(np.mean(scores, 1).std(ddof=1), abs=1e-5)


@pytest.mark.parametrize("split", [{"repeats": 8}, {"folds": 3, "repeats": 3}])
def test_intervals_of_repeats_hold_where_their_spread_would_not(split):
    """Each layer is a trial: 60 groups of three rows, with noise of its own and a signal in one of ten features."""
    random = np.random.default_rng(0)
    groups = np.arange(180) // 3
    signs = random.choice([-1, 1], 180)
    signals = np.tile([0, 0.3, 1], 100)
    x = (random.normal(size=(300, 60, 10))[:, groups] + random.normal(size=(300, 180, 10))) / 2**0.5
    x[..., 0] += signals[:, None] * signs
    results = burnprobe.LatentSpace(list(x)).sweep(
        signs, groups=groups, split=split, **QUICK | {"output": {"report": False}}
    )
    weights = results.tensors("weights")

    def true_accuracy(fit):
        weight = weights[f"{fit.id}.weight"][0]
        slope = signals[int(fit.layer.removeprefix("layer_"))] * weight[0]
        return norm.cdf((slope + np.array([-1, 1]) * weights[f"{fit.id}.bias"]) / np.linalg.norm(weight)).mean()

    truths = results.probes.apply(true_accuracy, axis=1).groupby(results.probes.layer).mean()
    rows = results.summary.set_index("layer").loc[truths.index]
    assert truths.between(rows.accuracy_low, rows.accuracy_high).mean() >= 0.93
    margins = t.ppf(0.975, split["repeats"] - 1) * rows.accuracy_sd / split["repeats"] ** 0.5
    assert ((rows.accuracy - truths).abs() <= margins).mean() < 0.85
    assert (rows.accuracy_high - rows.accuracy_low).mean() < 5.6 * (rows.accuracy - truths).std() * 1.25


def test_p_values_of_repeats_are_uniform_on_noise():
    random = np.random.default_rng(0)
    x = random.normal(size=(200, 240, 3))
    labels = random.random(240) < 0.3
    x[0, :, 0] += 2 * labels
    study = QUICK | {"controls": {"permutations": 19}, "evaluate": {"bootstrap": 0}, "output": {"report": False}}
    rows = burnprobe.LatentSpace(list(x)).sweep(labels, split={"repeats": 4}, **study).summary
    noise = rows.p_value[1:200]
    assert rows.p_value[0] == 0.05 and (noise <= 0.05).mean() < 0.09 and "of the 4 repeats" in rows.note[0]


def test_permutations_keep_the_classes_of_the_sides_that_p_rests_on(space, table):
    study = QUICK | {"controls": {"permutations": 1}, "output": {"assignments": True, "report": False}}
    results = space.sweep(table.y, split={"repeats": 5}, **study)
    rows = results.table("assignments")
    kept = results.manifest["tasks"]["y"]["permutation"]["repeats"]
    assert 1 < kept < 5 and (rows.y != rows["y/permuted/0"]).mean() > 0.4
    for side in ["split", *(f"split/{repeat}" for repeat in range(1, kept))]:
        assert (pd.crosstab(rows[side], rows.y).to_numpy() == pd.crosstab(rows[side], rows["y/permuted/0"])).all(
            axis=None
        )


def test_repeats_work_beside_the_other_features(layers, table, tmp_path):
    study = {
        "groups": table.doc,
        "types": table.word,
        "split": {"repeats": 2},
        "probe": ["linear", {"kind": "mlp", "seeds": 2, "max_iterations": 20}],
        "controls": {"tasks": 2, "permutations": 19},
        "baseline": {"name": "random", "random_subspace": 2},
        "transfer": {"name": "flipped", "activations": {name: -x for name, x in layers.items()}},
        "monitor": True,
        "episodes": {"shots": 4, "repeats": 2},
        "conditional": {"given": "noise"},
        "backend": "cpu",
    }
    space = burnprobe.LatentSpace(layers)
    whole = space.sweep(table.y, **study)
    for shard in range(2):
        space.sweep(table.y, shard=f"{shard}/2", out=tmp_path / str(shard), **study)
    merged = burnprobe.merge([tmp_path / "0", tmp_path / "1"], tmp_path / "merged")
    assert merged.table("repeats").equals(whole.table("repeats")) and merged.summary.equals(whole.summary)

    each = whole.table("repeats").query("selected and probe == 'mlp'")
    assert list(zip(each["repeat"], each.seed, strict=True)) == [(0, 0), (0, 1), (1, 0), (1, 1)]
    assert set(each.id) <= set(whole.probes.id) and each.id.is_unique
    assert set(whole.table("monitor").query("dataset == 'test'").n) == {each.n_test.iloc[0]}
    rows = whole.summary.query("selected")
    assert list(rows.selectivity) == pytest.approx(list(rows.accuracy - rows.control_accuracy), abs=1e-6)
    assert rows.selectivity_low.notna().all() and whole.table("few_shot").accuracy_low.notna().all()


def test_a_probe_says_that_its_scores_are_of_several_fits(space, table, tmp_path):
    results = space.sweep(table.y, probe={"kind": "random-features", "features": 4, "seeds": 5}, **QUICK)
    rows = results.table("predictions").row.unique()
    results.probe().save(tmp_path / "probe")
    for probe in (
        results.probe(),
        burnprobe.load_probe(tmp_path / "probe"),
        pickle.loads(pickle.dumps(results.probe())),
    ):
        alone = probe.score(space[0][rows], table.y[rows])
        with pytest.warns(burnprobe.StudyWarning, match=f"mean of 5 fits.*{alone:.3f}"):
            assert alone != probe.accuracy == pytest.approx(results.table("repeats").accuracy.mean())
        assert probe.n_fits == 5 and probe.first_fit_score == alone and "mean of 5 fits" in repr(probe)

    probe = space.linear_probe(table.y, **QUICK)
    with warnings.catch_warnings(action="error"):
        assert probe.n_fits == 1 and probe.accuracy == probe.first_fit_score


@pytest.mark.parametrize("keys", [{}, {"choose_seed": True}, {"kind": "low-rank"}, {"kind": "sparse", "k": 2}])
def test_a_convex_probe_is_fitted_once_whatever_its_seeds(space, table, keys):
    study = QUICK | {"mdl": True, "evaluate": {"final_fit": True}}
    once, often = (space.sweep(table.y, probe=keys | {"seeds": seeds}, **study) for seeds in (1, 4))
    assert often.probes.equals(once.probes) and often.summary.equals(once.summary)
    assert often.manifest["probes"] == once.manifest["probes"] and "repeats.csv" not in often.manifest["files"]


def test_only_the_ranks_that_constrain_a_probe_have_seeds(space, table):
    keys = {"kind": "low-rank", "rank": [1, 2], "seeds": 3, "max_iterations": 20}
    results = space.sweep(table.tag, probe=keys, split={"folds": 2}, mdl=True, **QUICK)
    assert results.probes.groupby("rank").size().to_dict() == {1: 6, 2: 2}
    study = {"data": {"activations": space, "labels": table}, "task": {"label": "tag"}, "probe": keys | {"l2": 1}}
    assert burnprobe.dry_run(study | {"controls": {"permutations": 0}})["probes"] == 4
    assert list(burnprobe.fit(space[0], table.tag, l2=1, learning_rate=0.01, **keys).table.seed) == [0, 1, 2, 0]


def test_hundreds_of_rare_concepts_get_q_values_and_a_short_table():
    random = np.random.default_rng(0)
    x = random.normal(size=(300, 10))
    concepts = pd.DataFrame(np.column_stack([x > 0.8, random.random((300, 110)) < 0.2])).add_prefix("is_")
    study = {"backend": "cpu", "output": {"report": False}, "probe": [{"l2": 0.1}, "mean-difference"]}
    results = burnprobe.LatentSpace([x, x[::-1].copy()]).sweep(concepts, **study)
    assert results.summary.query("not selected").q_value.isna().all()
    for _, rows in results.summary.query("selected").groupby("probe"):
        assert list(rows.q_value) == pytest.approx(false_discovery_control(rows.p_adjusted))

    rows = results.summary.query("selected and probe == 'linear'")
    unbeaten = rows[rows.p_adjusted == rows.p_floor]
    needed = int(np.ceil(20 * 120 / len(unbeaten)))
    assert unbeaten.note.str.contains(f"needs {needed} permutations").all() and rows.q_value.min() > 0.05
    printed = str(results)
    assert len(printed.splitlines()) < 60 and f"needs {needed} permutations" in printed and "… 100 more" in printed
    assert f"AUROC, whose median is {rows.auroc.median():.3f}" in printed
    assert printed.splitlines()[2].split()[0] == rows.sort_values("auroc", ascending=False, kind="stable").task.iloc[0]

    alone = burnprobe.LatentSpace(x).sweep(concepts.is_20, **QUICK)
    assert ": AUROC" in str(alone) and f"{alone.summary.auroc[0]:.3f}" in str(alone) and "majority" in str(alone)


def test_a_folder_of_repeats_is_fitted_again_to_the_same_bytes(layers, table, tmp_path, command):
    np.savez(tmp_path / "x.npz", **layers)
    table.to_csv(tmp_path / "y.csv", index=False)
    data = '[data]\nactivations = "x.npz"\nlabels = "y.csv"\nsplit = { folds = 2, repeats = 2 }\n'
    (tmp_path / "study.toml").write_text(data + '[[task]]\nlabel = "y"\n[controls]\npermutations = 0\n')
    command("run", "study.toml", "--out", "first", "--backend", "cpu")
    command("run", "first", "--out", "again")
    assert (tmp_path / "first/repeats.csv").read_bytes() == (tmp_path / "again/repeats.csv").read_bytes()
