"""Thresholds: where they come from, what they flag, and that they travel with their probe."""

import shutil
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
import tiny_models
from needles import BARE, Needles
from safetensors.numpy import load_file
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
    assert probe.threshold == pytest.approx(np.sort(probe.predict_proba(benign)[:, 1])[-10], rel=1e-4)
    assert "few_benign" not in results.manifest["warning_kinds"]

    scored = probe.predict(fresh.sequences).join(fresh.table)
    assert scored.flagged.equals(scored["p/1"] > probe.threshold)
    rows = results.table("monitor").query("dataset == 'fresh'")
    assert rows.length_from.dropna().tolist() == [1, 16, 32, 64]
    for row in rows.fillna({"length_from": 1, "length_to": 100}).itertuples():
        own = scored[scored.length.between(row.length_from, row.length_to)]
        assert row.n == len(own) and row.auroc == pytest.approx(roc_auc_score(own.y, own["p/1"]), abs=1e-3)
        for name, flags in [("false_positive_rate", own.flagged[own.y == 0]), ("recall", own.flagged[own.y == 1])]:
            expected = [flags.mean(), *binomtest(flags.sum(), len(flags)).proportion_ci(method="wilson")]
            assert [getattr(row, name + end) for end in ("", "_low", "_high")] == pytest.approx(expected, abs=1e-4)

    stream = probe.stream()
    assert stream.flagged is False
    stream.push(fresh.sequences[scored.flagged.idxmax()])
    assert stream.flagged is True


def test_a_probe_of_single_rows_takes_its_threshold_from_validation_negatives(layers, table):
    rows, split = layers["clear"] + 2 * layers["noise"], np.array(["train", "val", "test"])[table.doc % 3]
    with pytest.warns(StudyWarning, match="1% takes 299 independent benign examples, and the .* are in .* groups"):
        results = LatentSpace(rows).sweep(table.y, groups=table.doc, split=split, monitor={}, **BARE)
    scored, rates = results.probe().predict(rows), results.table("monitor").set_index("dataset")
    assert results.probe().threshold == pytest.approx(scored["p/yes"][(split == "val") & (table.y == "no")].max())
    assert rates.index.tolist() == ["validation", "test"] and rates.length_from.isna().all()
    assert 0 < rates.recall["test"] == pytest.approx(scored.flagged[(split == "test") & (table.y == "yes")].mean())


def test_a_threshold_that_fails_on_another_set_is_warned_about(layers, table):
    shifted = {"name": "shifted", "activations": {"clear": layers["clear"] + np.eye(12, dtype="f4")[0] * 3}}
    with pytest.warns(StudyWarning, match='of the negatives of "shifted", where 1% was meant'):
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
    for probe in (
        burnprobe.load_probe(stored / "probe.safetensors"),
        burnprobe.load(stored / "results").probe(probe="attention"),
    ):
        pd.testing.assert_frame_equal(probe.predict_tokens(space), expected, atol=1e-5)
    assert expected.flagged.nunique() == 2


def test_a_stored_study_of_sequences_is_merged_and_reported(tmp_path):
    stored = shutil.copytree(STORED / "monitor-1/results", tmp_path / "stored")
    merged, before = burnprobe.merge([stored], tmp_path / "merged"), burnprobe.load(stored).table("monitor")
    pd.testing.assert_frame_equal(merged.table("monitor")[before.columns], before)
    assert ">word</span>" in merged.report().read_text(encoding="utf-8")
