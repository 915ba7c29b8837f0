"""Streams: their threshold, their flag, batches, and probes of single tokens."""

import numpy as np
import pandas as pd
import pytest
from needles import BARE, Needles

from burnprobe import InputError, LatentSpace, StudyError, StudyWarning

RATE = {"false_positive_rate": 0.1}
POOLED = {"mean": "linear", "last": "linear", "max": {"kind": "mlp", "max_iterations": 10}}


@pytest.fixture(scope="module")
def needles():
    return Needles.draw(450)


@pytest.mark.parametrize(("pool", "kind"), [*POOLED.items(), ("mean", {"kind": "attention", "max_iterations": 30})])
def test_a_streams_threshold_is_the_quantile_of_the_highest_prefixes(needles, pool, kind):
    fresh = Needles.draw(90, seed=1)
    transfer = {"name": "fresh", "activations": fresh.space, "labels": fresh.table}
    results = needles.sweep(kind, data={"pool": pool}, monitor=RATE, transfer=transfer)
    probe, rates = results.probe(), results.table("monitor").query("length_from.isna()").set_index("dataset")
    tokens = probe.predict_tokens(needles.sequences)
    peaks = tokens.groupby("row").score.max()
    benign = np.sort(peaks[(needles.table.split == "val") & (needles.table.y == 0)])
    rank = (len(benign) + 1) // 10
    assert benign[-rank] < probe.stream_threshold < benign[-rank + 1]
    assert probe.stream_threshold == rates.stream_threshold["test"] and probe.stream_false_positive_rate == 0.1
    assert tokens.flagged.equals((tokens.score > probe.stream_threshold).groupby(tokens.row).cummax())
    for name, drawn, rows in [("test", needles, needles.table.split == "test"), ("fresh", fresh, fresh.table.y >= 0)]:
        flagged = (
            probe.predict_tokens(drawn.sequences).groupby("row").flagged.last()[rows].groupby(drawn.table.y).mean()
        )
        assert flagged.tolist() == pytest.approx(
            [rates.streamed_false_positive_rate[name], rates.streamed_recall[name]]
        )
    assert "As a stream" in results.report().read_text(encoding="utf-8")


@pytest.mark.parametrize(("label", "kind"), [("y", "attention"), ("y", "mlp"), ("kind", "multimax")])
def test_a_padded_batch_is_its_streams_side_by_side(needles, label, kind):
    probe = needles.sweep({"kind": kind, "max_iterations": 10}, label, monitor=RATE if label == "y" else None).probe()
    fresh = Needles.draw(12, seed=1)
    (padded, mask), expected = fresh.padded("left"), probe.predict_tokens(fresh.sequences)
    stream = probe.stream(batch=12)
    scores = [stream.push(padded[:, :5], mask=mask[:, :5])]
    scores += [stream.push(padded[:, at], mask=mask[:, at])[:, None] for at in range(5, mask.shape[1])]
    scores = np.concatenate(scores, axis=1)
    assert np.array_equal(scores[mask].reshape(len(expected), -1), expected.filter(like="score"))
    assert np.isnan(scores[~mask]).all() and stream.tokens.tolist() == fresh.table.length.tolist()
    assert np.allclose(stream.logits, probe.decision_function(fresh.sequences), atol=1e-5)
    if label == "y":
        assert stream.flagged.tolist() == expected.groupby("row").flagged.last().tolist()
    with pytest.raises(InputError, match=r"takes \[12, 6\] or \[12, tokens, 6\]"):
        stream.push(padded[:3, -1])
    with pytest.raises(InputError, match="mask has shape"):
        stream.push(padded, mask=mask[:, 1:])


def test_a_flag_stays_up_and_a_copy_takes_another_threshold(needles):
    probe = needles.sweep("linear", data={"pool": "last"}, monitor=RATE).probe()
    high, low = 1000 * probe.direction[0], -1000 * probe.direction[0]
    for threshold, flags in [(1.0, [False] * 3), (0.9, [False, True, True]), (0.0, [True] * 3)]:
        copy = probe.with_threshold(threshold)
        stream = copy.stream()
        assert [(stream.push(token), stream.flagged)[1] for token in (low, high, low)] == flags
        assert copy.threshold == copy.stream_threshold == pytest.approx(threshold) and copy.false_positive_rate is None
        assert copy.predict(np.array([low, high])).flagged.tolist() == flags[:2]
    assert probe.false_positive_rate == 0.1
    for wrong in (1.5, float("nan"), "high"):
        with pytest.raises(StudyError, match="from 0 to 1"):
            probe.with_threshold(wrong)
    with pytest.raises(StudyError, match="two classes"):
        needles.sweep("linear", "kind").probe().with_threshold(0.5)


def test_single_tokens_stream_and_count_by_the_span_and_the_reply():
    random = np.random.default_rng(0)
    table = pd.DataFrame({"reply": np.arange(3000) // 10, "place": np.arange(3000) % 10})
    table["span"] = table.place.map({2: 0, 3: 0, 4: 0, 9: 1}).where(table.reply % 2 == 1)
    table = table.assign(y=table.span.notna(), split=np.array(["train", "val", "test"])[table.reply % 3])
    rows = (random.normal(size=(3000, 4)) + table.y.to_numpy()[:, None]).astype("f4")
    study = {"table": table, "groups": "reply", "split": "split"} | BARE
    results = LatentSpace(rows).sweep("y", monitor=RATE | {"reply": "reply"}, **study)
    probe, found = results.probe(), results.table("monitor").set_index("dataset").loc["test"]
    scores = probe.predict_proba(rows)[:, 1]
    assert np.array_equal(probe.stream().push(rows), scores)
    assert np.array_equal(probe.predict_tokens(np.split(rows, 300)).score, scores)

    peaks = table.assign(score=scores).query("split == 'val' and reply % 2 == 0").groupby("reply").score.max()
    assert (peaks > probe.stream_threshold).sum() == 4
    tested = table.assign(flagged=scores > probe.stream_threshold).query("split == 'test'")
    alarms = tested.query("reply % 2 == 0").groupby("reply").flagged.any()
    caught = tested.groupby(["reply", "span"]).flagged.any()
    assert [found.streamed_negatives, found.streamed_positives] == [len(alarms), len(caught)] == [50, 100]
    assert [found.streamed_false_positive_rate, found.streamed_recall] == pytest.approx([alarms.mean(), caught.mean()])
    assert "Benign replies" in results.report().read_text(encoding="utf-8")
    with pytest.warns(StudyWarning, match="no threshold for streams"):
        LatentSpace(rows).sweep("y", monitor=RATE, **study).probe().stream()
