"""Sequences as input, and the probes that read every token, against their definitions in NumPy."""

import json
import pickle

import numpy as np
import pandas as pd
import pytest
import torch
from needles import BARE, Needles
from safetensors.numpy import load_file, save_file
from scipy.special import expit, softmax
from sklearn.linear_model import LogisticRegression

import burnprobe
from burnprobe import InputError, LatentSpace, StudyError

KINDS = {
    "attention": {"kind": "attention"},
    "windowed": {"kind": "attention", "window": 4, "heads": 2, "hidden": [[8]]},
    "multimax": {"kind": "multimax", "heads": 3},
    **{name: {"kind": "token-linear", "aggregate": name, "l2": 0.01} for name in ("mean", "max", "ema")},
    "rolling": {"kind": "token-linear", "aggregate": "rolling", "window": 4, "l2": 0.01},
}
QUICK = [KINDS["attention"] | {"max_iterations": 20}, KINDS["max"], {"kind": "linear", "l2": 0.1}]


@pytest.fixture(scope="module")
def needles():
    return Needles.draw()


def by_definition(name, weights, tokens):
    """The outputs for one sequence in f64, from the tensors of a probe's file."""

    def layer(prefix, x):
        return x @ weights[f"{prefix}.weight"].T.astype("f8") + weights[f"{prefix}.bias"]

    def stretches(size):
        return [slice(start, start + size) for start in range(max(len(tokens) - size, 0) + 1)]

    states = np.maximum(layer("hidden0", tokens), 0) if "hidden0.bias" in weights else tokens
    (scoring,) = {key.split(".")[0] for key in weights} - {"hidden0", "readout", "mean"}
    scores, (outputs, count) = layer(scoring, states), weights["readout.weight"].shape
    queries, values = scores[:, :-count].repeat(outputs, axis=1), scores[:, -count:]
    if name in ("attention", "windowed"):
        windows = stretches(KINDS[name].get("window", len(tokens)))
        candidates = [(softmax(queries[own], axis=0) * values[own]).sum(0) for own in windows]
    elif name == "ema":
        candidates = pd.DataFrame(values).ewm(alpha=0.5, adjust=False).mean()
    else:
        candidates = [values[own].mean(0) for own in stretches({"mean": len(tokens), "rolling": 4}.get(name, 1))]
    return layer("readout", np.max(np.asarray(candidates), axis=0))


@pytest.mark.parametrize(("label", "target"), [("y", "classes"), ("kind", "classes"), ("size", "values")])
@pytest.mark.parametrize("name", KINDS)
def test_every_way_to_score_gives_the_definition(needles, tmp_path, name, label, target):
    needles.sweep(KINDS[name], label, target=target).probe().save(tmp_path / "probe.safetensors")
    probe = pickle.loads(pickle.dumps(burnprobe.load_probe(tmp_path / "probe.safetensors")))
    weights, fresh = load_file(tmp_path / "probe.safetensors"), Needles.draw(12, seed=1)
    prefixes = [[by_definition(name, weights, own[: end + 1]) for end in range(len(own))] for own in fresh.sequences]
    whole, prefixes = np.array([own[-1] for own in prefixes]), np.concatenate(prefixes)
    assert whole.std(0).min() > 0.01

    padded, mask = fresh.padded("left")
    assert np.allclose(probe.decision_function(fresh.sequences), whole, atol=1e-3)
    assert np.array_equal(probe.decision_function(padded, mask=mask), probe.decision_function(fresh.space))

    module, inputs = probe.to_torch(), (torch.from_numpy(padded), torch.from_numpy(mask))
    assert np.allclose(module(*inputs), whole, atol=1e-3)
    assert np.allclose(module.by_token(*inputs).logits[mask], prefixes, atol=1e-3)

    tokens = probe.predict_tokens(fresh.sequences)
    scores = {"y": expit(prefixes), "kind": softmax(prefixes, axis=1), "size": prefixes}[label]
    contributions = tokens.filter(like="contribution")
    assert np.allclose(tokens.filter(like="score"), scores, atol=1e-3)
    assert np.allclose(contributions.groupby(tokens.row).sum() + weights["readout.bias"], whole, atol=1e-3)
    assert np.allclose(module.by_token(*inputs).contributions[mask], contributions, atol=1e-3)

    streamed = []
    for first, *rest in fresh.sequences:
        stream = probe.stream()
        streamed += [stream.push(first), *(stream.push(np.array(rest)) if rest else [])]
    assert np.array_equal(np.reshape(streamed, scores.shape), tokens.filter(like="score"))


@pytest.mark.parametrize("pool", ["mean", "max", "last", "first"])
@pytest.mark.parametrize("kind", [{"l2": 0.1}, {"kind": "mlp", "max_iterations": 20}], ids=["linear", "mlp"])
def test_a_pooled_probe_streams_its_own_pooling(needles, pool, kind):
    probe, tokens = needles.sweep(kind, data={"pool": pool}).probe(), max(needles.sequences, key=len)
    pooled = {"mean": np.mean, "max": np.max, "last": lambda x, _: x[-1], "first": lambda x, _: x[0]}[pool]
    expected = probe.predict_proba(np.array([pooled(tokens[: end + 1], 0) for end in range(len(tokens))]))[:, 1]
    assert np.allclose(probe.stream().push(tokens), expected, atol=1e-5)
    assert np.allclose(probe.predict_tokens([tokens]).score, expected, atol=1e-5)
    assert np.isclose(probe.predict_proba([tokens])[0, 1], expected[-1], atol=1e-5)


def test_one_token_is_found_and_pointed_at(needles):
    results = needles.sweep([KINDS["attention"], KINDS["multimax"], {"kind": "linear"}])
    losses, fresh = results.summary.set_index("probe").cross_entropy, Needles.draw(90, seed=1)
    assert losses["linear"] > 2 * losses[["attention", "multimax"]].max()
    for kind in ("attention", "multimax"):
        tokens = results.probe(probe=kind).predict_tokens(fresh.space)
        strongest = tokens.token[tokens.groupby("row").contribution.idxmax()].to_numpy()
        assert (strongest == fresh.table.place)[fresh.table.y == 1].mean() > 0.95


def test_token_linear_is_scikit_learns_on_weighted_tokens(needles):
    probe = needles.sweep(KINDS["mean"] | {"tolerance": 1e-7}).probe()
    table = needles.token_table
    train, weights = needles.tokens[table.split == "train"].astype("f8"), 1 / table.length[table.split == "train"]
    standard = (needles.tokens - train.mean(0)) / train.std(0)
    peer = LogisticRegression(C=1 / (0.01 * weights.sum()), tol=1e-9)
    peer.fit(standard[table.split == "train"], table.y[table.split == "train"], sample_weight=weights)
    expected = pd.Series(peer.decision_function(standard)).groupby(table.sequence).mean()
    assert np.allclose(probe.decision_function(needles.space)[:, 0], expected, atol=2e-3)


def test_a_column_a_mask_and_offsets_give_the_same_fits(needles):
    expected = needles.sweep(QUICK).probes
    arguments = BARE | {"split": "split", "probe": QUICK}
    flat = LatentSpace({"h": needles.tokens}).sweep("y", table=needles.token_table, sequence="sequence", **arguments)
    assert flat.probes.equals(expected)
    for side in ("left", "right"):
        padded, mask = needles.padded(side)
        space = LatentSpace({"h": padded}, axes=["row", "token", "feature"], pool="mean", mask=mask)
        assert space.sweep("y", table=needles.table, **arguments).probes.equals(expected)


def test_threads_and_the_least_memory_change_no_fit():
    needles = Needles.draw(400, lengths=(100, 200))
    with pytest.raises(burnprobe.BudgetError) as raised:
        needles.sweep(QUICK, memory="1KiB", threads=1)
    least = needles.sweep(QUICK, memory=str(raised.value).split('"')[-2], threads=1)
    assert least.probes.equals(needles.sweep(QUICK, threads=3).probes)


def test_token_linear_label_sets_take_turns_within_the_memory_of_one():
    needles = Needles.draw(400, lengths=(100, 200))

    def sweep(permutations, **options):
        return needles.sweep(KINDS["mean"], controls={"permutations": permutations}, threads=1, **options)

    with pytest.raises(burnprobe.BudgetError) as raised:
        sweep(0, memory="1KiB")
    # The labels of 40 sets of tokens would take 27 MiB.
    mebibytes = float(str(raised.value).split('"')[-2].removesuffix("MiB")) + 1
    assert sweep(39, memory=f"{mebibytes}MiB").probes.equals(sweep(39).probes)


def test_multimax_finds_a_rare_token_after_a_long_plateau():
    random = np.random.default_rng(0)
    tokens, y = random.standard_normal((1000, 100, 256), dtype="f4"), random.integers(2, size=1000)
    tokens[np.arange(1000), random.integers(100, size=1000), 0] += 6 * y
    space = LatentSpace(tokens.reshape(-1, 256), offsets=np.arange(1001) * 100)
    fits = space.sweep(y, probe={"kind": "multimax", "seeds": 4}, **BARE).probes
    assert (fits.val_accuracy > 0.8).sum() >= 3


def test_validation_can_choose_a_seed(needles):
    probe = KINDS["multimax"] | {"seeds": 5, "max_iterations": 20}
    averaged, chosen = needles.sweep(probe), needles.sweep(probe | {"choose_seed": True})
    fits = chosen.probes
    assert fits.equals(averaged.probes) and fits.seed.tolist() == [0, 1, 2, 3, 4] and fits.val_loss.is_unique
    assert chosen.summary.id[0] == fits.id[fits.val_loss.idxmin()]
    assert averaged.summary.val_loss[0] == pytest.approx(fits.val_loss.mean())


def test_the_rest_of_a_study_works_on_sequences(needles, tmp_path):
    other = Needles.draw(60, seed=2)
    study = {
        "data": {"activations": LatentSpace([needles.tokens, -needles.tokens], offsets=needles.offsets)}
        | {"labels": needles.table, "split": {"folds": 3}},
        "task": {"label": "y"},
        "probe": [KINDS["multimax"], KINDS["max"]],
        "controls": {"permutations": 2},
        "evaluate": {"bootstrap": 100},
        "curves": {"sizes": [60], "repeats": 1},
        "mdl": {"fractions": [0.5, 1]},
        "monitor": {},
        "baseline": [{"name": "length", "numbers": ["length"]}, {"name": "thin", "random_subspace": 1}],
        "transfer": {
            "name": "other",
            "activations": LatentSpace([other.tokens, -other.tokens], offsets=other.offsets),
            "labels": other.table,
        },
    }
    whole = burnprobe.run(study, backend="cpu")
    summary = whole.summary.query("probe == 'multimax'").set_index("layer")
    assert summary.accuracy_low["layer_0"] > 0.85 > summary.accuracy["baseline:length"]
    assert summary.permuted_accuracy["layer_0"] < 0.75 and len(whole.table("curves")) and len(whole.table("mdl"))
    transferred = whole.table("metrics").query("dataset == 'other' and metric == 'auroc' and probe == 'multimax'")
    assert transferred.value.min() > 0.9

    shards = [burnprobe.run(study, tmp_path / str(own), backend="cpu", shard=f"{own}/2").folder for own in (0, 1)]
    merged = burnprobe.merge(shards, tmp_path / "merged")
    for name in ("summary.csv", "monitor.csv", "examples.json", "weights.safetensors"):
        assert (merged.folder / name).read_bytes() == (whole.folder / name).read_bytes()


def test_the_command_scores_sequences_and_tokens(needles, command, tmp_path):
    save_file({"h": needles.tokens}, tmp_path / "x.safetensors")
    needles.token_table.to_csv(tmp_path / "y.csv", index=False)
    files = 'activations = "x.safetensors"\nlabels = "y.csv"\nsequence = "sequence"\n'
    sections = '[[task]]\nlabel = "y"\n[[probe]]\nkind = "multimax"\n[controls]\npermutations = 0\n[monitor]\n'
    (tmp_path / "study.toml").write_text(f"[data]\n{files}{sections}")
    command("run", "study.toml", "--out", "out", "--backend", "cpu")
    predict = ("predict", "out", "--activations", "x.safetensors")
    assert "--labels" in command(*predict, "--out", "rows.csv", code=2).stderr
    command(*predict, "--labels", "y.csv", "--out", "rows.csv")
    command(*predict, "--labels", "y.csv", "--tokens", "--out", "tokens.csv")

    probe, rows = burnprobe.load(tmp_path / "out").probe(), pd.read_csv(tmp_path / "rows.csv")
    pd.testing.assert_frame_equal(rows, probe.predict(needles.sequences).reset_index())
    tokens = pd.read_csv(tmp_path / "tokens.csv")
    pd.testing.assert_frame_equal(tokens, probe.predict_tokens(needles.sequences))
    assert np.array_equal(tokens.groupby("row").score.last(), rows["p/1"])


def test_examples_are_test_sequences_with_their_own_tokens(needles):
    table = needles.token_table.assign(token=[f"t{row}" for row in range(len(needles.tokens))])
    arguments = BARE | {"table": table, "split": "split", "sequence": "sequence", "probe": KINDS["attention"]}
    results = LatentSpace({"h": needles.tokens}).sweep("y", data={"text": "token"}, **arguments)
    (found,) = json.loads((results.folder / "examples.json").read_bytes())
    tokens, chances = results.probe().predict_tokens(needles.sequences), results.probe().predict(needles.sequences)
    for example in found["examples"]:
        own = table.sequence == example["row"]
        assert example["tokens"] == table.token[own].tolist() and set(table.split[own]) == {"test"}
        assert np.allclose(example["contributions"], tokens.contribution[own], atol=1e-4)
    errors = (chances["p/1"] - needles.table.y).abs()[needles.table.split == "test"]
    is_best = {example["row"]: example["is_best"] for example in found["examples"]}
    assert len(is_best) == 8 and is_best[errors.idxmin()] and not is_best[errors.idxmax()]


@pytest.mark.parametrize(
    ("offsets", "message"),
    [
        ([0, 4, 4, 10], "sequence 1 .* without a token"),
        ([0, 6, 4, 10], "sequence 1 .* from 6 to 4"),
        ([0, 4, 9], "end at 9, but the layers have 10 rows"),
        ([4, 10], "must list 0"),
        ([0, 4.5, 10], "must be whole"),
    ],
)
def test_bad_offsets_are_refused(offsets, message):
    with pytest.raises(InputError, match=message):
        LatentSpace(np.ones((10, 2)), offsets=np.array(offsets))


@pytest.mark.parametrize(("column", "cell"), [("y", 7), ("split", "val"), ("sequence", None)])
def test_a_fault_within_a_sequence_names_its_line(needles, column, cell):
    table = needles.token_table.astype(object)
    row = table.index[(table.length > 2) & (table.split == "train")][1]
    table.loc[row, column] = cell
    with pytest.raises(InputError, match=f"line {row + 1}"):
        LatentSpace(needles.tokens).sweep("y", table=table, split="split", sequence="sequence", **BARE)


def test_what_is_no_sequence_is_refused(needles):
    with pytest.raises(StudyError, match="has no sequences"):
        LatentSpace(needles.tokens).sweep(needles.token_table.y, probe=KINDS["attention"], **BARE)
    with pytest.raises(StudyError, match="window"):
        needles.sweep(KINDS["multimax"] | {"window": 3})
    probe, (padded, mask) = needles.sweep(QUICK[0]).probe(), needles.padded()
    with pytest.raises(InputError, match="need mask="):
        probe.predict(padded)
    with pytest.raises(InputError, match="row 2"):
        probe.predict(padded, mask=mask & (np.arange(len(mask)) != 2)[:, None])
    with pytest.raises(InputError, match="sequence 1 .* without a token"):
        probe.predict([needles.tokens[:3], needles.tokens[:0]])
    stream = probe.stream()
    for tokens, message in [(needles.tokens[:, :2], "takes \\[6\\]"), (np.full(6, np.nan), "NaN")]:
        with pytest.raises(InputError, match=message):
            stream.push(tokens)
    assert stream.push(needles.tokens[:5])[-1] == probe.predict_proba([needles.tokens[:5]])[0, 1]
