"""Probes of two rows, held to the same study of rows that NumPy has combined."""

import json
import pickle
import subprocess
import sys

import numpy as np
import pandas as pd
import pytest
from scipy import sparse

import burnprobe

pytestmark = pytest.mark.filterwarnings("ignore")

WAYS = {"concatenate": lambda a, b: np.hstack([a, b]), "difference": np.subtract, "product": np.multiply}
ALL = list(WAYS)


def sample(seed=0):
    """Each document has six rows, of two entities."""
    rng = np.random.default_rng(seed)
    x = rng.normal(size=(160, 6))[np.arange(480) // 3] + 0.3 * rng.normal(size=(480, 6))
    first = rng.integers(480, size=900)
    second = first // 6 * 6 + rng.integers(6, size=900)
    table = pd.DataFrame({"a": first, "b": second, "same": first // 3 == second // 3, "doc": first // 6})
    return x, table


def combined(x, table, ways):
    return np.hstack([WAYS[way](x[table.a], x[table.b]) for way in ways])


def run(x, table, data=(), **study):
    keys = {"activations": x, "labels": table, "pairs": ["a", "b"], "combine": ALL} | dict(data)
    sections = {"task": {"label": "same"}, "controls": False, "output": {"report": False}} | study
    return burnprobe.run({"data": keys} | sections, progress=False)


@pytest.mark.parametrize(
    ("ways", "probe", "is_sparse"),
    [
        (["concatenate"], "linear", False),
        (["difference"], "bilinear", False),
        (ALL, "sparse", False),
        (ALL, "linear", True),
    ],
)
def test_pairs_give_the_results_of_their_combined_rows(ways, probe, is_sparse):
    x, table = sample()
    x = (np.maximum(x, 0) * 16).round() / 16
    stored = sparse.csr_matrix if is_sparse else np.asarray
    rows = combined(x, table, ways)
    keys = {"group": "doc", "split": {"folds": 2}}
    found = run(stored(x), table, keys | {"combine": ways}, probe=probe)
    expected = run(stored(rows), table, keys | {"pairs": None, "combine": None}, probe=probe)
    pd.testing.assert_frame_equal(found.summary, expected.summary)
    logits = found.probe().decision_function(stored(x), pairs=table)
    np.testing.assert_array_equal(logits, expected.probe().decision_function(stored(rows)))


def test_baselines_are_of_the_same_pairs():
    x, table = sample()
    baselines = [
        {"name": "copy", "activations": x},
        {"name": "noise", "activations": sample(1)[0][::-1] * [1, 0, 0, 0, 0, 0]},
        {"name": "narrow", "random_subspace": 8},
        {"name": "place", "numbers": ["a"]},
    ]
    results = run(x, table, baseline=baselines, output={})
    accuracy = results.summary.set_index("layer").accuracy
    assert accuracy["baseline:copy"] == accuracy["layer"] > 0.8 > accuracy["baseline:place"]
    assert "pairs of rows" in (results.folder / "report.html").read_text()


@pytest.mark.parametrize("cell", [480, -1, 1.5, None, "seven"])
def test_a_pair_that_names_no_row_is_refused_with_its_place(cell):
    x, table = sample()
    table = table.astype({"b": object}).assign(kept=table.index != 7)
    table.loc[7, "b"] = cell
    with pytest.raises(burnprobe.InputError, match=r'line 8 \(pair 7.*column "b".*from 0 to 479'):
        run(x, table)
    assert len(run(x, table, {"where": {"kept": True}}).summary) == 1


def test_pairs_that_share_a_row_or_a_copy_of_one_stay_on_one_side():
    x, table = sample()
    # Every pair has two rows of its own, as if each text had been extracted again.
    apart = table.assign(a=2 * table.index, b=2 * table.index + 1)
    for rows, pairs in [(x, table), (x[table[["a", "b"]].to_numpy().ravel()], apart)]:
        results = run(rows, pairs, output={"assignments": True, "report": False})
        sides = table.assign(split=results.table("assignments").split).melt("split", ["a", "b"])
        assert sides.groupby("value").split.nunique().max() == 1
        assert "repeated_rows" not in results.manifest["warning_kinds"]


def test_the_words_of_one_extracted_text_stay_on_one_side():
    x, _ = sample()
    space = burnprobe.LatentSpace(x)
    space.rows = pd.DataFrame({"sentence": np.arange(480) // 6, "position": np.arange(480) % 6, "length": 6})
    pairs = np.arange(480).reshape(-1, 2)
    results = space.sweep(np.arange(240) % 3 == 1, pairs=pairs, controls=False, output={"assignments": True})
    assert results.table("assignments").split.groupby(np.arange(240) // 3).nunique().max() == 1


def test_connected_pairs_are_refused_unless_rows_are_meant_to_recur():
    x, table = sample()
    table = table.assign(b=np.random.default_rng(0).integers(480, size=900), side=["train", "val", "test"] * 300)
    with pytest.raises(burnprobe.StudyError, match="of the 900 pairs are connected.*`group`"):
        run(x, table)
    trained = table[table.side == "train"][["a", "b"]].to_numpy().ravel()
    shared = table[table.side == "test"][["a", "b"]].isin(trained).any(axis=1).sum()
    for key, column in [("split", "side"), ("group", "doc")]:
        with pytest.raises(burnprobe.StudyError, match=f'data.{key}: column "{column}" parts.*shared_rows = true'):
            run(x, table, {key: column})
    warnings = run(x, table, {"split": "side", "shared_rows": True}).manifest["warnings"]
    assert any(f"{shared} of 300 test pairs share a row" in warning for warning in warnings)
    assert "repeated_rows" in run(x, table, {"group": "doc", "shared_rows": True}).manifest["warning_kinds"]


def test_one_row_in_two_groups_is_refused_with_its_pairs():
    x, table = sample()
    table = pd.concat([table, table[:1].assign(doc=-1)], ignore_index=True)
    place = rf'pair 0 \("{table.doc[0]}"\) from pair 900 \("-1"\).* row {table.a[0]},'
    with pytest.raises(burnprobe.StudyError, match=place):
        run(x, table, {"group": "doc"})


def test_the_audit_offers_an_edit_only_where_one_can_be_made():
    x, table = sample()
    single = table[:480], {"pairs": None, "combine": None}
    audits = run(x, *single, probe=[{"kind": "linear"}, {"kind": "knn"}]).audit.query("step == 4")
    assert list(audits.to_test.str.contains("intervene")) == [True, False]
    for results in (run(x, table), run(x, single[0], single[1] | {"normalize": "unit"})):
        assert not results.audit.to_test.str.contains("intervene").any()


def test_transfer_sets_have_their_own_pairs_and_none_with_a_fitted_row():
    x, table = sample()
    other, other_table = sample(1)
    transfer = [
        {"name": "new", "activations": other, "labels": other_table.same, "pairs": other_table[["a", "b"]].to_numpy()},
        {"name": "reversed", "labels": table.same[::-1], "pairs": table[["b", "a"]].to_numpy()[::-1]},
    ]
    keys = {"combine": "product", "groups": table.doc, "controls": False}
    results = burnprobe.LatentSpace(x).sweep(table.same, pairs=table[["a", "b"]], transfer=transfer, **keys)
    accuracy = results.table("transfer_scores").set_index("dataset").accuracy
    assert accuracy["new"] == pytest.approx(results.probe().score(other, other_table.same, pairs=other_table))
    assert accuracy["reversed"] == pytest.approx(accuracy["test"])


def test_a_saved_probe_knows_how_it_combines(tmp_path):
    x, table = sample()
    run(x, table).probe().save(tmp_path / "probe.safetensors")
    probe = pickle.loads(pickle.dumps(burnprobe.load_probe(tmp_path / "probe.safetensors")))
    logits = combined(x, table, ALL) @ probe.direction[0] + probe.bias
    np.testing.assert_allclose(probe.decision_function(x, pairs=table[["a", "b"]].values)[:, 0], logits, atol=1e-3)
    assert json.loads(probe._saved.description())["format_version"] > 1

    np.save(tmp_path / "x.npy", x)
    table.to_csv(tmp_path / "pairs.csv", index=False)
    command = [sys.executable, "-m", "burnprobe", "predict", "probe.safetensors", "--activations", "x.npy"]
    command += ["--out", "scores.csv"]
    refused = subprocess.run(command, cwd=tmp_path, capture_output=True, text=True, check=False)
    assert refused.returncode == 2 and "needs --labels, a table with a row for each pair" in refused.stderr
    subprocess.run([*command, "--labels", "pairs.csv"], cwd=tmp_path, check=True)
    np.testing.assert_array_equal(pd.read_csv(tmp_path / "scores.csv").predicted, logits > 0)

    for use in (lambda: probe.predict(x), probe.stream, probe.eraser, lambda: probe.steering(1.0)):
        with pytest.raises(burnprobe.Error, match="pairs"):
            use()


def test_a_difference_steers_single_rows():
    x, table = sample()
    probe = run(x, table.assign(same=x[table.a, 0] > x[table.b, 0]), {"combine": "difference"}).probe()
    assert np.abs(probe.steering(1.0)(x) - x).argmax(1).max() == 0
    with pytest.raises(burnprobe.StudyError, match="dose from its training pairs"):
        probe.steering(1.0, activations=x)


@pytest.mark.parametrize(
    ("data", "study", "cause"),
    [
        ({"pairs": None}, {}, "combine.*needs `pairs`"),
        ({"pairs": None, "combine": None, "shared_rows": True}, {}, "shared_rows.*needs `pairs`"),
        ({"pairs": ["a"]}, {}, "pairs.*two different columns"),
        ({"pairs": ["a", "a"]}, {}, "pairs.*two different columns"),
        ({"combine": []}, {}, "combine.*at least one"),
        ({"combine": ["product", "product"]}, {}, "combine.*twice"),
        ({"sequence": "doc"}, {}, "pairs.*`sequence`"),
        ({"id": "a"}, {}, "pairs.*`id`"),
        ({}, {"probe": "attention"}, "pairs.*every token"),
    ],
)
def test_keys_that_do_not_go_with_pairs_are_refused(data, study, cause):
    with pytest.raises(burnprobe.StudyError, match=cause):
        run(*sample(), data, **study)


def test_a_probe_of_pairs_gives_no_module_of_single_rows():
    with pytest.raises(burnprobe.StudyError, match=r"to_torch: .* pairs"):
        run(*sample(), {"combine": "product"}).probe().to_torch()
