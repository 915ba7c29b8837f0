"""Thresholds: where they come from, what they flag, and that they travel with their probe."""

import json
import pickle
import shutil
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
import tiny_models
import torch
from needles import BARE, Needles
from safetensors import safe_open
from safetensors.numpy import load_file, save_file
from scipy import sparse
from scipy.stats import binomtest
from sklearn.metrics import roc_auc_score

import burnprobe
from burnprobe import LatentSpace, StudyError, StudyWarning

MULTIMAX = {"kind": "multimax"}
STORED = Path(__file__).parents[1] / "stored"


def negatives(count, seed):
    drawn = Needles.draw(3 * count, seed)
    sequences = drawn.sequences[::3]
    return sequences, LatentSpace({"h": np.concatenate(sequences)}, offsets=np.cumsum([0, *map(len, sequences)]))


def test_a_benign_set_without_labels_gives_the_conformal_quantile(tmp_path):
    (benign, space), fresh = negatives(499, seed=1), Needles.draw(600, seed=2, lengths=(1, 70))
    transfer = [{"name": "benign", "activations": space}, {"name": "fresh", "activations": fresh.space}]
    transfer[1]["labels"] = fresh.table
    results = Needles.draw().sweep(
        MULTIMAX, transfer=transfer, monitor={"false_positive_rate": 0.02, "benign": "benign"}
    )
    results.probe().save(tmp_path / "monitor.safetensors")
    probe = burnprobe.load_probe(tmp_path / "monitor.safetensors")
    tenth, ninth = np.sort(probe.predict_proba(benign)[:, 1])[-10:-8]
    assert tenth < probe.threshold < ninth and probe.false_positive_rate == 0.02

    scored = probe.predict(fresh.sequences).join(fresh.table)
    assert scored.flagged.equals(scored["p/1"] > probe.threshold)
    rows = results.table("monitor").query("dataset == 'fresh'")
    assert rows.length_from.dropna().tolist() == [1, 16, 32, 64]
    for row in rows.fillna({"length_from": 1, "length_to": 100}).itertuples():
        own = scored[scored.length.between(row.length_from, row.length_to)]
        assert row.n == len(own) and row.auroc == pytest.approx(roc_auc_score(own.y, own["p/1"]), abs=1e-3)
        for name, flags in [("false_positive_rate", own.flagged[own.y == 0]), ("recall", own.flagged[own.y == 1])]:
            expected = [flags.mean(), *binomtest(flags.sum(), len(flags)).proportion_ci()]
            assert [getattr(row, name + end) for end in ("", "_low", "_high")] == pytest.approx(expected, abs=1e-4)

    stream = probe.stream()
    assert stream.flagged is False
    stream.push(fresh.sequences[scored.flagged.idxmax()])
    assert stream.flagged is True


def test_a_probe_of_single_rows_takes_its_threshold_from_validation_negatives(layers, table):
    rows, split = layers["clear"] + 2 * layers["noise"], np.array(["train", "val", "test"])[table.doc % 3]
    results = LatentSpace(rows).sweep(table.y, groups=table.doc, split=split, monitor={}, **BARE)
    scored, rates = results.probe().predict(rows), results.table("monitor").set_index("dataset")
    benign = (split == "val") & (table.y == "no")
    assert 1 < results.probe().threshold / scored["p/yes"][benign].max() < 1.01
    assert rates.claimed_rate["test"] == pytest.approx(1 / (table.doc[benign].nunique() + 1))
    assert rates.index.tolist() == ["validation", "test"] and rates.length_from.isna().all()
    assert 0 < rates.recall["test"] == pytest.approx(scored.flagged[(split == "test") & (table.y == "yes")].mean())


def repeated_words(seed):
    """Rows that take 30 values far from 0, as an embedding layer's do, with their labels and sides."""
    random = np.random.default_rng(seed)
    y = (random.random(900) < 0.3).astype(int)
    words = random.normal(size=(30, 16)) + 20
    return words[random.integers(20 * y, 20 + 10 * y)].astype("f4"), y, np.resize(["train", "val", "test"], 900)


@pytest.mark.parametrize("kind", ["linear", "sparse", "mean-difference", "mlp", "bilinear", "attention", "multimax"])
def test_tied_rows_are_flagged_alike_by_the_study_the_file_a_stream_and_torch(kind, tmp_path):
    for seed in range(4):
        rows, y, split = repeated_words(seed)
        probe = kind if kind in ("linear", "sparse", "mean-difference") else {"kind": kind, "max_iterations": 30}
        space = LatentSpace(rows, offsets=np.arange(901))
        results = space.sweep(y, split=split, probe=probe, monitor={"false_positive_rate": 0.2}, **BARE)
        results.probe().save(tmp_path / "monitor.safetensors")
        monitor, benign = burnprobe.load_probe(tmp_path / "monitor.safetensors"), rows[(split == "test") & (y == 0)]
        row = results.table("monitor").query("dataset == 'test'").iloc[0]
        flagged = monitor.predict(list(benign[:, None])).flagged
        assert flagged.mean() == pytest.approx(row.false_positive_rate) == row.streamed_false_positive_rate
        stream = monitor.stream(batch=len(benign))
        stream.push(benign)
        logits = monitor.to_torch()(torch.tensor(benign[:, None])).flatten().double()
        assert flagged.tolist() == stream.flagged.tolist() == (logits.sigmoid() > monitor.threshold).tolist()


def test_a_sparse_feature_that_is_0_in_benign_rows_flags_none_of_them():
    for seed in range(6):
        random, y = np.random.default_rng(seed), np.arange(900) % 2
        rows = sparse.csr_array((random.random((900, 9)) < 0.8) * random.exponential(size=(900, 9)) * y[:, None])
        monitor = LatentSpace(rows).linear_probe(y, probe={"kind": "sparse", "k": 1}, monitor={}, **BARE)
        assert not monitor.predict(rows[::2]).flagged.any() and not monitor.predict(np.zeros(9)).flagged.any()


def rewritten(file, change):
    """The probe file after `change(tensors, description)`."""
    with safe_open(file, "numpy") as opened:
        tensors, description = load_file(file), json.loads(opened.metadata()["burnprobe_probe"])
    change(tensors, description)
    save_file(tensors, file, {"burnprobe_probe": json.dumps(description)})
    return file


def test_a_threshold_that_an_earlier_release_put_on_a_tie_is_lifted_once(tmp_path):
    rows, y, split = repeated_words(0)
    probe, file = LatentSpace(rows).linear_probe(y, split=split, monitor={}, **BARE), tmp_path / "monitor.safetensors"
    probe.save(file)
    on_a_tie = float(np.nextafter(probe.decision_function(rows[y == 0]).astype("f4").max(), -np.inf))
    rewritten(file, lambda _, keys: (keys.update(threshold=on_a_tie), keys.pop("is_threshold_clear")))
    loaded = burnprobe.load_probe(file)
    assert loaded.predict(rows).flagged.tolist() == (y == 1).tolist()
    assert pickle.loads(pickle.dumps(loaded)).threshold == loaded.threshold


def test_too_few_negatives_claim_the_rate_that_they_hold_everywhere(command, tmp_path):
    y, split = np.arange(138) % 2, np.repeat(["train", "val", "test"], 46)
    np.save(tmp_path / "layer.npy", rows := np.random.default_rng(0).normal(size=(138, 4)) + y[:, None])
    results = LatentSpace(rows).sweep(y, split=split, monitor={}, **BARE)
    results.probe().save(tmp_path / "monitor.safetensors")
    assert burnprobe.load_probe(tmp_path / "monitor.safetensors").false_positive_rate == pytest.approx(1 / 24)
    assert results.table("monitor").claimed_rate.tolist() == pytest.approx([1 / 24] * 2)
    said = command("predict", "monitor.safetensors", "--activations", "layer.npy", "--out", "scores.csv").stdout
    assert all("false positive rate of 4.2%" in text for text in (said, results.report().read_text(encoding="utf-8")))
    assert "few_benign" not in results.manifest["warning_kinds"]


@pytest.mark.parametrize("value", [np.nan, np.inf])
def test_weights_that_are_not_finite_are_refused_from_a_file_a_pickle_and_a_folder(layers, table, value, tmp_path):
    probe = LatentSpace(layers["clear"]).linear_probe(table.y, monitor={}, out=tmp_path / "out", **BARE)
    probe.save(file := tmp_path / "monitor.safetensors")
    pickled, bias = pickle.dumps(burnprobe.load_probe(file)), load_file(file)["bias"].tobytes()
    with pytest.raises(burnprobe.InputError, match="pickled probe.*NaN or infinity"):
        pickle.loads(pickled.replace(bias, np.float32(value).tobytes()))
    with pytest.raises(burnprobe.InputError, match="monitor.safetensors.*NaN or infinity"):
        burnprobe.load_probe(rewritten(file, lambda tensors, _: tensors["weight"].put(3, value)))
    weights = load_file(tmp_path / "out/weights.safetensors")
    for name in (f"{probe.summary.id}.{part}" for part in ("weight", "threshold")):
        save_file(weights | {name: np.full_like(weights[name], value)}, tmp_path / "out/weights.safetensors")
        with pytest.raises(burnprobe.FolderError, match="NaN or infinity"):
            burnprobe.load_probe(tmp_path / "out").predict(layers["clear"])


def test_a_threshold_that_fails_on_another_set_is_warned_about(layers, table):
    shifted = {"name": "shifted", "activations": {"clear": layers["clear"] + np.eye(12, dtype="f4")[0] * 3}}
    with pytest.warns(StudyWarning, match='of the negatives of "shifted", where it claims'):
        results = LatentSpace({"clear": layers["clear"]}).sweep(table.y, transfer=shifted, monitor={}, **BARE)
    row = results.table("monitor").set_index("dataset").loc["shifted"]
    assert row.false_positive_rate > 0.3 and row.auroc > 0.98


@pytest.mark.parametrize(
    ("label", "monitor", "message"),
    [
        ("tag", {}, "two classes"),
        ("y", {"false_positive_rate": 0}, "above 0 and below 1"),
        ("y", {"false_positive_rate": float("nan")}, "above 0 and below 1"),
        ("y", {"benign": "chats"}, 'no .* set "chats"'),
    ],
)
def test_a_monitor_that_cannot_be_is_refused(layers, table, label, monitor, message):
    with pytest.raises(StudyError, match=message):
        LatentSpace(layers).sweep(table[label], monitor=monitor, **BARE)


def test_chats_become_a_saved_monitor_that_scores_a_new_chat(tmp_path):
    model, tokenizer = tiny_models.llama()
    tokenizer.chat_template = "{% for m in messages %} {{ m.role }}: {{ m.content }};{% endfor %}"
    adapter, random = burnprobe.TransformersAdapter(model, tokenizer), np.random.default_rng(0)

    def tokens(labels):
        words = [[*random.choice(["the", "a", "mat", "is"], 5), "dog" if own else "on"] for own in labels]
        chats = [[{"role": "user", "content": " ".join(random.permutation(own))}] for own in words]
        table = pd.DataFrame({"messages": chats, "has_dog": labels})
        return burnprobe.extract(adapter, table, unit="token", roles=["user"], layers=[1])

    benign = {"transfer": {"name": "benign", "activations": tokens([False] * 40)}, "monitor": {"benign": "benign"}}
    results = tokens([False, True] * 60).sweep("has_dog", probe=MULTIMAX, **benign, **BARE)
    results.probe().save(tmp_path / "monitor.safetensors")
    monitor, new = burnprobe.load_probe(tmp_path / "monitor.safetensors"), tokens([False, True])
    assert monitor.predict(new).flagged.tolist() == [False, True]
    scores = monitor.predict_tokens(new)
    assert new.rows.token[scores.contribution.idxmax()] == "▁dog"


def test_texts_without_a_token_are_left_out_of_a_fit_and_named_when_scored():
    adapter = burnprobe.TransformersAdapter(*tiny_models.gpt2())
    table = pd.DataFrame({"text": ["the cat sat", "a dog is near"] * 20 + [""], "y": [0, 1] * 20 + [0]})
    tokens = burnprobe.extract(adapter, table, unit="token", layers=[1])
    others = burnprobe.extract(adapter, table.replace("the cat sat", "the mat"), unit="token", layers=[1])
    benign = {"transfer": {"name": "benign", "activations": others}, "monitor": {"benign": "benign"}}
    with pytest.warns(StudyWarning, match="transfer 'benign': rows without a token were left out: 1"):
        results = tokens.sweep("y", probe=MULTIMAX | {"max_iterations": 5}, **benign, **BARE)
    assert results.table("monitor").query("dataset == 'benign'").negatives.iloc[0] == 20
    with pytest.raises(burnprobe.InputError, match="sequence 40 .* has no token"):
        results.probe().predict(tokens)
    with pytest.raises(burnprobe.InputError, match='unit="token"'):
        results.probe().predict(burnprobe.extract(adapter, ["the cat"], layers=[1]))


def test_a_stored_monitor_scores_as_it_did():
    stored = STORED / "monitor-1"
    arrays, expected = load_file(stored / "tokens.safetensors"), pd.read_csv(stored / "scores.csv")
    space = LatentSpace(arrays, offsets="offsets")
    expected["flagged"] = expected.groupby("row").flagged.cummax()
    for probe in (
        burnprobe.load_probe(stored / "probe.safetensors"),
        burnprobe.load(stored / "results").probe(probe="attention"),
    ):
        with pytest.warns(StudyWarning, match="no threshold for streams"):
            pd.testing.assert_frame_equal(probe.predict_tokens(space), expected, atol=1e-5)
        streams = [probe.stream() for _ in range(len(space))]
        for stream, tokens in zip(streams, np.split(arrays["h"], arrays["offsets"][1:-1]), strict=True):
            stream.push(tokens)
        assert [stream.flagged for stream in streams] == expected.groupby("row").flagged.any().tolist()
        assert probe.false_positive_rate is None
    assert expected.flagged.nunique() == 2


def test_a_stored_monitor_keeps_its_rate_and_its_threshold_for_streams():
    stored = STORED / "monitor-2"
    probe = burnprobe.load_probe(stored / "probe.safetensors")
    space = LatentSpace.open(stored / "tokens.safetensors", offsets="offsets")
    pd.testing.assert_frame_equal(probe.predict_tokens(space), pd.read_csv(stored / "scores.csv"), atol=1e-5)
    assert probe.false_positive_rate == probe.stream_false_positive_rate == pytest.approx(1 / 7)
    assert probe.stream_threshold >= probe.threshold


def test_a_stored_study_of_sequences_is_merged_and_reported(tmp_path):
    stored = shutil.copytree(STORED / "monitor-1/results", tmp_path / "stored")
    merged, before = burnprobe.merge([stored], tmp_path / "merged"), burnprobe.load(stored).table("monitor")
    # Its rates had Wilson's intervals.
    before = before.drop(columns=before.filter(regex="_(low|high)$").columns)
    pd.testing.assert_frame_equal(merged.table("monitor")[before.columns], before)
    assert ">word</span>" in merged.report().read_text(encoding="utf-8")
