"""Unit rows, `C` and the final fit, against scikit-learn and against studies that were given such rows."""

import json
import pickle

import numpy as np
import pandas as pd
import pytest
import torch
from needles import BARE, Needles
from safetensors import safe_open
from scipy import sparse
from sklearn.linear_model import LogisticRegression, Ridge
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler

import burnprobe
from burnprobe import InputError, LatentSpace, StudyError

ROWS = 300
SPLIT = np.array(["train", "train", "val", "test", "test"])[np.arange(ROWS) % 5]
TRAIN, TEST = SPLIT == "train", SPLIT == "test"
UNIT = {"data": {"normalize": "unit"}}
FINAL = {"evaluate": {"final_fit": True, "bootstrap": 0}}
TIGHT = {"tolerance": 1e-6}


def draw(seed=0, classes=3):
    """Rows of very different lengths, and their classes."""
    random = np.random.default_rng(seed)
    y = random.integers(classes, size=ROWS)
    x = (random.normal(size=(ROWS, 11)) + 1.5 * np.eye(11)[y] + 0.5) * np.exp(random.normal(size=(ROWS, 1)))
    return x.astype("f4"), y


def unit(x):
    return x / np.linalg.norm(x.astype("f8"), axis=-1, keepdims=True)


def sweep(x, y, **study):
    return LatentSpace(x).sweep(y, **BARE | {"split": SPLIT} | study)


def peer(inverse_penalty):
    return LogisticRegression(C=inverse_penalty, tol=1e-10, max_iter=10_000)


@pytest.mark.parametrize(
    "stored", [np.asarray, sparse.csr_array, lambda x: x.astype("f8") * 1e250, lambda x: x.astype("f8") * 1e-250]
)
def test_unit_rows_give_scikit_learns_probe_however_they_are_stored(stored):
    x, y = draw()
    results = sweep(stored(x), y, probe={"C": 10} | TIGHT, **UNIT)
    expected = peer(10).fit(unit(x)[TRAIN], y[TRAIN])
    assert results.probe().predict_proba(stored(x)) == pytest.approx(expected.predict_proba(unit(x)), abs=2e-3)
    assert results.probe().accuracy == pytest.approx(expected.score(unit(x)[TEST], y[TEST]))


@pytest.mark.parametrize("kind", ["linear", "mlp"])
def test_a_saved_probe_normalises_everywhere_and_an_earlier_release_refuses_it(kind, tmp_path, command):
    x, y = draw()
    results = sweep(x, y, probe=kind, **UNIT)
    results.probe().save(tmp_path / "probe.safetensors")
    expected = results.probe().decision_function(unit(x))
    for probe in (burnprobe.load_probe(tmp_path / "probe.safetensors"), pickle.loads(pickle.dumps(results.probe()))):
        assert probe.normalize == "unit" and probe.decision_function(x) == pytest.approx(expected, abs=1e-4)
        assert probe.to_torch()(torch.tensor(x)).numpy() == pytest.approx(expected, abs=1e-4)
    np.save(tmp_path / "x.npy", 7 * x)
    command("predict", "probe.safetensors", "--activations", "x.npy", "--out", "scores.csv")
    assert pd.read_csv(tmp_path / "scores.csv").predicted.tolist() == expected.argmax(1).tolist()

    with safe_open(tmp_path / "probe.safetensors", "np") as file:
        assert json.loads(file.metadata()["burnprobe_probe"])["format_version"] == 2
    assert results.manifest["format_version"] == 2 and sweep(x, y).manifest["format_version"] == 1


def test_what_edits_a_models_states_is_refused_for_unit_rows():
    x, y = draw(classes=2)
    probe = sweep(x, y, **UNIT).probe()
    assert unit(x) @ probe.direction.T + probe.bias == pytest.approx(probe.decision_function(x), abs=1e-4)
    for edit in (lambda: probe.steering(1.0), lambda: probe.steering(1.0, activations=x), probe.eraser):
        with pytest.raises(StudyError, match="rows of length 1"):
            edit()
    with pytest.raises(StudyError, match="^erasure: .*normalize"):
        sweep(x, y, erasure=True, **UNIT)
    with pytest.raises(StudyError, match="normalize: takes the place of standardising"):
        sweep(x, y, data={"normalize": "unit", "standardize": True})


@pytest.mark.parametrize("stored", [np.asarray, sparse.csr_array])
def test_a_row_of_length_0_is_refused_with_its_place(stored):
    x, y = draw()
    zeroed = np.where(np.arange(ROWS)[:, None] == 57, 0, x)
    with pytest.raises(InputError, match='layer "layer" has only zeros at row 57 '):
        sweep(stored(zeroed), y, where=np.arange(ROWS) > 9, **UNIT)
    with pytest.raises(InputError, match="only zeros at row 57 "):
        sweep(stored(zeroed), y, where=np.arange(ROWS) != 57, **UNIT).probe().predict(stored(zeroed))


def test_transfer_sets_baselines_and_directions_get_unit_rows_and_columns_do_not():
    (x, y), (other, other_y) = draw(), draw(seed=1)

    def tables(change, **study):
        sets = [{"name": name, "activations": change(other + 1), "labels": other_y} for name in ("plain", "centred")]
        sets[1]["recenter"] = True
        baselines = [{"name": "some", "activations": change(x[:, :4])}, {"name": "column", "numbers": "n"}]
        table = pd.DataFrame({"n": 5.0 + y})
        more = {"transfer": sets, "baseline": baselines, "directions": {"resamples": 0, "across_layers": True}}
        results = sweep(change(x), y, table=table, C=1, **more | study)
        return [results.table(name) for name in ("summary", "transfer_scores", "layer_transfer")]

    found = tables(np.asarray, data={"normalize": "unit", "standardize": False})
    for ours, expected in zip(found, tables(unit, data={"standardize": False}), strict=True):
        pd.testing.assert_frame_equal(ours, expected, atol=1e-4)
    assert found[0].accuracy.iloc[-1] == 1


@pytest.mark.parametrize("kind", ["linear", "token-linear", "attention"])
def test_streams_and_their_thresholds_normalise_what_the_probe_reads(kind):
    needles = Needles.draw()
    results = needles.sweep(kind, monitor={"false_positive_rate": 0.1}, **UNIT)
    probe, sequence = results.probe(), max(needles.sequences, key=len)
    prefixes = [sequence[: length + 1] for length in range(len(sequence))]
    expected = probe.predict_proba(prefixes)[:, 1]
    assert probe.predict_tokens([5 * sequence]).score.to_numpy() == pytest.approx(expected, abs=1e-4)
    stream = probe.stream()
    stream.push(3 * sequence)
    rows = torch.tensor(sequence.mean(0) if kind == "linear" else sequence)
    assert stream.logits == pytest.approx(probe.to_torch()(rows).numpy(), abs=1e-4)

    tested = needles.table.query("split == 'test'")
    flagged = probe.predict_tokens([needles.sequences[row] for row in tested.index]).groupby("row").flagged.any()
    row = results.table("monitor").query("dataset == 'test' and length_from.isna()").iloc[0]
    assert row.streamed_recall == pytest.approx(flagged[tested.y.to_numpy() == 1].mean())
    assert probe.score([needles.sequences[row] for row in tested.index], tested.y) == pytest.approx(probe.accuracy)


def test_c_follows_the_labelled_rows_of_each_fold_and_subset():
    x, y = draw()
    labels = pd.Series(y, dtype=object).mask(np.arange(ROWS) % 7 == 0)
    study = {"split": {"folds": 3}, "curves": {"sizes": [40], "repeats": 1}}
    by_c = sweep(x, labels, probe={"C": 0.1} | TIGHT, **study)
    assert by_c.probes.C.eq(0.1).all() and by_c.probes.l2.isna().all() and "C 0.1" in str(by_c)
    for table, figure in [("probes", "objective"), ("curves", "loss")]:
        for fold, row in enumerate(by_c.table(table).itertuples()):
            by_l2 = sweep(x, labels, probe={"l2": 10 / row.n_train} | TIGHT, **study)
            assert getattr(row, figure) == pytest.approx(by_l2.table(table)[figure][fold], rel=1e-6)


def test_c_is_scikit_learns_in_fit_and_the_estimators():
    x, y = draw()
    weights = np.random.default_rng(0).uniform(0, 0.2, ROWS)
    fits = burnprobe.fit(x, y, C=[3, 0.1], standardize=False, sample_weight=weights, progress=False, **TIGHT)
    assert fits.table.C.tolist() == [0.1, 3] and fits[1].l2 == pytest.approx(1 / (3 * weights.sum()))
    assert fits[1].weight == pytest.approx(peer(3).fit(x, y, weights).coef_, abs=2e-3)

    ours = burnprobe.ProbeClassifier(C=0.1, standardize=False, **TIGHT).fit(x, y)
    assert ours.coef_ == pytest.approx(peer(0.1).fit(x, y).coef_, abs=2e-3)
    assert burnprobe.ProbeClassifier(C=[1e-6, 1]).fit(x, y).C_ == 1
    ridge = burnprobe.ProbeRegressor(C=0.01, standardize=False).fit(x, 1.0 * y)
    assert ridge.coef_ == pytest.approx(Ridge(100).fit(x, y).coef_, abs=1e-4)


@pytest.mark.parametrize(
    ("call", "phrase"),
    [
        (lambda x, y: sweep(x, y, C=1, l2=1), "C of probe .*and l2 are two ways"),
        (lambda x, y: burnprobe.fit(x, y, l2=1, C=1), "C: and l2 are two ways"),
        (lambda x, y: burnprobe.ProbeClassifier(l2=1, C=1).fit(x, y), "C: and l2 are two ways"),
        (lambda x, y: sweep(x, y, C=0), "C of probe .*must be from"),
        (lambda x, y: sweep(x, y, probe={"C": 1, "kind": "mean-difference"}), "does not apply to a mean-difference"),
        (lambda x, y: sweep(x, y, probe={"C": 1, "search": "open"}), "search of probe .*with C"),
        (lambda x, y: sweep(x, y, monitor={}, **FINAL), "monitor.benign: is needed with final_fit"),
    ],
)
def test_keys_that_do_not_go_together_are_refused(call, phrase):
    with pytest.raises(StudyError, match=phrase):
        call(*draw(classes=2))


def test_the_final_fit_is_tested_and_saved_and_controls_get_theirs():
    x, y = draw()
    study = {"probe": {"C": [0.003, 1]} | TIGHT, "controls": {"permutations": 3}}
    study["output"] = {"assignments": True, "weights": "all"}
    results, plain = sweep(x, y, **study | FINAL), sweep(x, y, **study)
    row, probe = results.summary.iloc[0], results.probe()

    def refitted(labels):
        return make_pipeline(StandardScaler(), peer(row.C)).fit(x[~TEST], labels[~TEST])

    assert probe.predict_proba(x) == pytest.approx(refitted(y).predict_proba(x), abs=2e-3)
    assert row.accuracy == pytest.approx(probe.score(x[TEST], y[TEST])) and row.val_loss == plain.summary.val_loss[0]
    assert results.tensors("weights")["layer.mean"] == pytest.approx(x[~TEST].mean(0), abs=1e-5)
    permuted = results.table("assignments").filter(like="/permuted/").to_numpy().T
    scores = [refitted(labels).score(x[TEST], labels[TEST]) for labels in permuted]
    assert row.control_accuracy == pytest.approx(np.mean(scores), abs=0.003)

    fits = results.probes.set_index("id")
    assert (fits.n_train[row.id], fits.final_n_train[row.id], fits.final_status[row.id]) == (120, 180, "converged")
    for name in fits.index[fits.final_status.isna()] + ".weight":
        assert np.array_equal(results.tensors("weights")[name], plain.tensors("weights")[name])


@pytest.mark.parametrize(
    "probe",
    [
        {"kind": "mean-difference"},
        {"kind": "sparse", "k": [2, 5], "C": 1, "resamples": 2},
        {"kind": "linear", "l1": 0.01, "resamples": 0},
        {"kind": "random-features", "features": 16, "l2": 0.1, "seeds": 3, "choose_seed": True},
    ],
    ids=lambda probe: probe["kind"],
)
def test_a_final_fit_is_the_fit_of_all_rows_but_the_test_rows(probe):
    x, y = draw()
    results = sweep(x, y, probe=probe, **FINAL)
    chosen = results.probes.set_index("id").loc[results.summary.id[0]]
    keys = {key: value for key, value in probe.items() if key not in ("resamples", "choose_seed")}
    keys |= {"k": int(chosen.k)} if "k" in keys else {}
    expected = burnprobe.fit(x[~TEST], y[~TEST], backend="cpu", progress=False, **keys)[chosen.seed]
    assert results.probe().predict_proba(x) == pytest.approx(expected.predict_proba(x), abs=1e-4)
    if probe["kind"] == "sparse":
        listed = results.table("features").query("k == @chosen.k")
        assert set(listed.feature) == set(expected.features)


@pytest.mark.parametrize("placement", [{"backend": "cpu"}, {"backend": "ndarray"}], ids=["fused", "reference"])
def test_a_networks_final_fit_learns_the_validation_rows_without_overfitting_more(placement):
    """Class 2 is only among the validation rows. Permuted labels would be learnt by heart if nothing stopped them."""
    x, y = draw()
    x, y = unit(x + 9 * np.eye(11)[y]), np.where(TRAIN & (y == 2), None, y)
    study = {"probe": {"kind": "mlp", "hidden": [[16]], "learning_rate": 0.03, "max_iterations": 150}} | placement
    study["controls"] = {"permutations": 1}
    results, plain = sweep(x, y, **study | FINAL), sweep(x, y, **study)
    assert plain.summary.accuracy[0] < 0.75 and results.summary.accuracy[0] > plain.summary.accuracy[0] + 0.1
    assert results.probes.final_objective.iloc[1] > 0.8


def test_probes_of_tokens_regressions_and_conditional_probes_get_final_fits():
    needles = Needles.draw()
    is_tested = (needles.table.split == "test").to_numpy()
    results = needles.sweep([{"kind": "token-linear", "C": 1}, {"kind": "multimax"}], **FINAL)
    fitted = [sequence for sequence, is_test in zip(needles.sequences, is_tested, strict=True) if not is_test]
    expected = burnprobe.fit(fitted, needles.table.y[~is_tested], kind="token-linear", C=1, progress=False)[0]
    found = results.probe(probe="token-linear").predict_proba(needles.sequences)
    assert found == pytest.approx(expected.predict_proba(needles.sequences), abs=2e-3)
    assert results.summary.accuracy[1] > 0.9 and results.probes.final_status.notna().all()

    x, y = draw()
    ridge = sweep(x, 3.0 * y, target="values", C=0.1, **FINAL).probe()
    expected = make_pipeline(StandardScaler(), Ridge(10)).fit(x[~TEST], 3.0 * y[~TEST])
    assert ridge.decision_function(x)[:, 0] == pytest.approx(expected.predict(x), abs=1e-3)

    space, study = LatentSpace({"a": x[:, 3:], "b": x[:, :3]}), BARE | FINAL | {"split": SPLIT, "C": 1}
    row = space.sweep(y, conditional={"given": "a"}, **study).table("conditional").set_index("layer").loc["b"]

    def bits(features):
        chances = make_pipeline(StandardScaler(), peer(1)).fit(features[~TEST], y[~TEST]).predict_proba(features[TEST])
        return -np.log2(chances[np.arange(TEST.sum()), y[TEST]]).mean()

    assert row.bits == pytest.approx(bits(np.hstack([x[:, 3:]] * 2)) - bits(x), abs=0.01)


@pytest.mark.parametrize("probe", [{"C": [0.1, 10]}, {"kind": "knn"}, {"kind": "mlp", "hidden": [[8]]}])
def test_no_test_row_reaches_a_final_fit(probe):
    (x, y), (other, other_y) = draw(), draw(seed=1)
    results = sweep(x, y, probe=probe, **FINAL)
    changed = sweep(np.where(TEST[:, None], 5 * other, x), np.where(TEST, other_y, y), probe=probe, **FINAL)
    assert np.array_equal(results.probe().decision_function(x), changed.probe().decision_function(x))


def test_a_monitor_of_a_final_fit_takes_its_threshold_from_a_benign_set():
    (x, y), (other, other_y) = draw(classes=2), draw(seed=1, classes=2)
    benign = other[other_y == 0][:99]
    study = {
        "transfer": {"name": "benign", "activations": benign, "labels": np.zeros(99, int)},
        "directions": {"resamples": 0},
    }
    monitor = {"benign": "benign", "false_positive_rate": 0.05}
    results, plain = sweep(x, y, monitor=monitor, **study | FINAL), sweep(x, y, **study)
    fifth, fourth = np.sort(results.probe().predict_proba(benign)[:, 1])[-5:-3]
    assert fifth < results.probe().threshold < fourth
    pd.testing.assert_frame_equal(results.table("stability"), plain.table("stability"))


def test_each_output_keeps_its_own_penalty_in_a_final_fit_of_unit_rows():
    x, y = draw()
    values = np.c_[y, np.random.default_rng(1).normal(size=ROWS)]
    results = sweep(x, values, target="values", probe={"l2": [100, 0.001], "l2_per_output": True}, **UNIT | FINAL)
    penalties = results.table("output_scores").l2.to_numpy()
    expected = Ridge(penalties * (~TEST).sum()).fit(unit(x)[~TEST], values[~TEST]).predict(unit(x))
    assert penalties[0] < penalties[1]
    assert results.probe().decision_function(x) == pytest.approx(expected, abs=1e-3)
