"""`fit`, the estimators and the permutation test, against scikit-learn."""

import pickle

import numpy as np
import pandas as pd
import pytest
from sklearn.linear_model import LogisticRegression, Ridge
from sklearn.model_selection import GridSearchCV, GroupKFold, KFold, cross_val_score
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler

import burnprobe


@pytest.fixture(scope="module")
def data():
    random = np.random.default_rng(0)
    z = random.normal(size=(300, 8))
    value = z[:, 0] - z[:, 1] + random.normal(size=300)
    return z * np.logspace(-2, 2, 8) + 1e4, np.array(["low", "mid", "top"])[np.digitize(value, [-1, 1])], value


def test_every_layer_set_and_penalty_is_scikit_learns_fit(data):
    x, y, value = data
    layers = np.stack([x, x[:, ::-1]])
    fits = burnprobe.fit(layers, pd.DataFrame({"y": y, "flag": value > 0, "v": value}), l2=[0.01, 1], tolerance=1e-7)
    assert fits.table[["layer", "set", "l2"]].to_numpy().tolist() == [
        [layer, own, l2] for layer in (0, 1) for own in range(3) for l2 in (1, 0.01)
    ]
    for fit in fits:
        own, labels = layers[fit.layer], (y, value > 0, value)[fit.set]
        peer = Ridge(fit.l2 * 300) if fit.set == 2 else LogisticRegression(C=1 / (fit.l2 * 300), tol=1e-10)
        peer = make_pipeline(StandardScaler(), peer).fit(own, labels)
        method = "predict" if fit.set == 2 else "predict_proba"
        assert np.allclose(getattr(fit, method)(own), getattr(peer, method)(own), atol=2e-3)
        assert np.allclose(own @ fit.weight.T + fit.bias, fit.decision_function(own), atol=1e-6)
        assert fit.set == 2 or (fit.predict(own) == peer.predict(own)).mean() > 0.99


@pytest.mark.parametrize("kind", ["mlp", "bilinear", "random-features"])
def test_a_nonlinear_probe_reads_xor_and_survives_pickling(kind):
    x = np.random.default_rng(1).normal(size=(900, 2)).astype("f4")
    y = x[:, 0] * x[:, 1] > 0
    probe = burnprobe.ProbeClassifier(kind=kind, l2=1e-4, size=None if kind == "mlp" else 64).fit(x[:700], y[:700])
    assert pickle.loads(pickle.dumps(probe)).score(x[700:], y[700:]) > 0.9
    assert not hasattr(probe, "coef_")


@pytest.mark.parametrize("classes", [["", "N"], np.array(["2020", "2021"], "datetime64[s]"), [0, 1]])
def test_a_fit_scores_every_class_that_it_predicts(classes):
    x = np.random.default_rng(0).normal(size=(200, 3))
    y = np.asarray(classes)[(x[:, 0] + np.random.default_rng(1).normal(size=200) > 0).astype(int)]
    [fit] = burnprobe.fit(x, y, 0.1, backend="cpu")
    assert fit.score(x, y) == (fit.predict(x) == y).mean()


def test_a_regression_keeps_a_small_spread_about_a_large_mean():
    x = np.random.default_rng(0).normal(size=(200, 3))
    y = 1.7e9 + 20 * x[:, 0]
    assert burnprobe.ProbeRegressor(l2=1e-6).fit(x, y).score(x, y) > 0.9


def test_fit_takes_a_studys_keys_and_lists_those_that_vary(data):
    x, y, _ = data
    keys = {"hidden": [[4], [3, 2]], "learning_rate": [0.03, 0.01], "dropout": 0.1, "max_iterations": 20}
    fits = burnprobe.fit(x, y, kind="mlp", seeds=2, backend="cpu", **keys)
    assert fits.table[["hidden", "learning_rate", "seed"]].to_numpy().tolist() == [
        [[widths], rate, seed] for widths in keys["hidden"] for rate in keys["learning_rate"] for seed in (0, 1)
    ]
    assert len({fit.objective for fit in fits}) == 8 and "dropout" not in fits.table
    [again] = burnprobe.fit(x, y, backend="cpu", **fits[6].setting)
    assert np.allclose(again.decision_function(x), fits[6].decision_function(x), atol=1e-4)


@pytest.mark.parametrize(
    "keys", [{"l2": 0.01}, {"kind": "sparse", "k": 3, "l2": 0.01}, {"kind": "bilinear", "rank": 2}]
)
def test_a_fit_is_the_same_from_its_file_and_its_pickle_however_far_its_mean(data, tmp_path, keys):
    x, y, _ = data
    [fit] = burnprobe.fit(x, y, backend="cpu", **keys)
    fit.save(tmp_path / "probe.safetensors")
    loaded, unpickled = burnprobe.load_probe(tmp_path / "probe.safetensors"), pickle.loads(pickle.dumps(fit))
    for copy in (loaded, unpickled):
        assert np.array_equal(copy.decision_function(x), fit.decision_function(x))
        assert (copy.kind, copy.classes.tolist()) == (keys.get("kind", "linear"), ["low", "mid", "top"])
        assert copy.score(x, y) == np.mean(fit.predict(x) == y) > 0.4
    assert "k" not in keys or unpickled.features.tolist() == fit.features.tolist()
    assert b"burnprobe._" not in pickle.dumps(fit) and "not tested" in repr(loaded)
    assert fit.predict(x[:0]).shape == (0,)


@pytest.mark.parametrize("keys", [{"kind": "multimax"}, {"kind": "token-linear", "aggregate": "max", "l2": 0.01}])
def test_fit_takes_sequences_and_its_probe_streams_and_goes_to_torch(keys):
    import torch

    random, y = np.random.default_rng(5), np.arange(200) % 2
    sequences = [3 + random.normal(size=(3 + row % 7, 4)).astype("f4") for row in range(200)]
    for sequence in sequences[1::2]:
        sequence[1, 2] += 8
    [fit] = burnprobe.fit(sequences, y, backend="cpu", **keys)
    logits = fit.decision_function(sequences)
    assert np.mean(fit.predict(sequences) == y) > 0.95
    assert np.allclose(fit.to_torch()(torch.from_numpy(sequences[5])), logits[5], atol=1e-3)
    assert fit.stream().push(sequences[5])[-1] == pytest.approx(fit.predict_proba(sequences)[5, 1], abs=1e-5)

    offsets = np.cumsum([0, *map(len, sequences)])
    means = np.stack([sequence.mean(0) for sequence in sequences])
    [pooled], [expected] = burnprobe.fit(np.vstack(sequences), y, 0.1, offsets=offsets), burnprobe.fit(means, y, 0.1)
    assert np.allclose(pooled.decision_function(sequences), expected.decision_function(means), atol=1e-2)


def test_an_estimator_without_a_penalty_refuses_only_one_that_was_given(data):
    x, y, _ = data
    assert burnprobe.ProbeClassifier("mean-difference").fit(x, y).l2_ is None
    with pytest.raises(ValueError, match="l2: does not apply"):
        burnprobe.ProbeClassifier("mean-difference", l2=1).fit(x, y)


def test_weights_of_rows_and_classes_are_scikit_learns(data):
    x, y, value = data
    x, weights = (x - 1e4) / x.std(0), np.random.default_rng(2).uniform(0, 3, 300)
    shares = {"low": 5, "mid": 1, "top": 2}
    total = (weights * pd.Series(y).map(shares)).sum()
    ours = burnprobe.ProbeClassifier(standardize=False, class_weight=shares, tolerance=1e-7).fit(x, y, weights)
    theirs = LogisticRegression(C=1 / (0.01 * total), class_weight=shares, tol=1e-10).fit(x, y, weights)
    assert np.allclose(ours.coef_, theirs.coef_, atol=3e-3)
    joint = np.column_stack([value, 1e3 * x[:, 3]])
    ours = burnprobe.ProbeRegressor(l2=0.1, standardize=False).fit(x, joint, weights)
    theirs = Ridge(0.1 * weights.sum()).fit(x, joint, weights)
    assert np.allclose(ours.predict(x) / [1, 1e3], theirs.predict(x) / [1, 1e3], atol=3e-3)


def test_a_list_of_penalties_is_chosen_as_a_search_would(data):
    x, y, _ = data
    penalties, folds = [100, 1, 0.01], KFold(3)
    search = GridSearchCV(burnprobe.ProbeClassifier(), {"l2": penalties}, cv=folds, scoring="neg_log_loss")
    for labels, best in [(y, 0.01), (np.random.default_rng(3).permutation(y), 100)]:
        assert (
            burnprobe.ProbeClassifier(l2=penalties, cv=folds).fit(x, labels).l2_
            == search.fit(x, labels).best_params_["l2"]
        )
        assert (search.best_params_["l2"] == 0.01) == (best == 0.01)


@pytest.mark.parametrize(
    ("change", "phrase"),
    [
        ({"x": np.full((4, 2), np.nan)}, "NaN in row 0"),
        ({"x": np.zeros(4)}, "shape"),
        ({"labels": [0, 1]}, "2 for 4 rows"),
        ({"labels": [1, 1, 1, 1]}, "one class"),
        ({"labels": [0.0, 1.0, np.nan, 2.0]}, "row 2"),
        ({"x": np.ones((10_001, 1)), "labels": np.arange(10_001)}, "10001 classes.*as values"),
        ({"sample_weight": [1, 1]}, "sample_weight: there are 2"),
        ({"kind": "tree"}, "the choices are"),
        ({"size": 3}, "size"),
        ({"l2": -1}, "l2"),
        ({"l2": [1, np.nan]}, "l2: must be finite"),
        ({"tolerance": [1e-4, 1e-3]}, "tolerance: expected a number"),
        ({"kind": "mean-difference", "l2": 1}, "l2: does not apply"),
        ({"dropout": 0.5}, "dropout: does not apply to a linear probe"),
        ({"kind": "low-rank", "size": 1, "rank": 2}, "size: and rank"),
        ({"seedz": 2}, 'did you mean "seeds"'),
        ({"search": "early"}, "search: needs the split that a study draws"),
        ({"kind": "attention"}, "need offsets"),
        ({"offsets": [0, 1, 1, 2, 4]}, "sequence 1"),
    ],
)
def test_bad_input_is_a_value_error_that_says_why(change, phrase):
    with pytest.raises(ValueError, match=phrase):
        burnprobe.fit(**{"x": np.eye(4), "labels": [0, 1, 0, 1]} | change)


@pytest.mark.parametrize(
    "probe",
    [
        burnprobe.ProbeClassifier(),
        burnprobe.ProbeClassifier(class_weight="balanced"),
        burnprobe.ProbeRegressor(l2=[1, 0.01]),
    ],
)
def test_the_permutation_test_scores_as_cross_validation_does(data, probe):
    x, y, value = data
    labels = value if isinstance(probe, burnprobe.ProbeRegressor) else y
    score, null, p = burnprobe.permutation_test_score(probe, x, labels, cv=3, n_permutations=19)
    assert score == pytest.approx(cross_val_score(probe, x, labels, cv=3).mean(), abs=0.01)
    assert (len(set(null)) > 5, null.max() < score - 0.1, p) == (True, True, 0.05)


def test_on_noise_with_one_label_a_group_the_p_values_are_uniform():
    random, groups, found = np.random.default_rng(4), np.arange(120) // 4, []
    for _ in range(40):
        # Rows of a group are alike, so a shuffle of single rows would make any labelling look special.
        x = random.normal(size=(30, 5))[groups] + 0.1 * random.normal(size=(120, 5))
        y = random.permutation(np.arange(30) % 2)[groups]
        with pytest.warns(burnprobe.StudyWarning, match="whole groups"):
            found.append(
                burnprobe.permutation_test_score(burnprobe.ProbeClassifier(), x, y, groups, GroupKFold(3), 39)[2]
            )
    assert 0.38 < np.mean(found) < 0.68
    assert np.mean(np.array(found) <= 0.05) <= 0.125
