"""Structural and depth probes, on sentences whose words' states hold their trees."""

import json
import pickle
import warnings
from itertools import pairwise

import numpy as np
import pandas as pd
import pytest
import tiny_models
from safetensors.numpy import save_file
from scipy.sparse.csgraph import minimum_spanning_tree, shortest_path
from scipy.stats import spearmanr

import burnprobe

LONGEST, WIDTH = 9, 24
TASK = {"label": "head", "target": "tree", "sentence": "sentence", "ignore": {"upos": "PUNCT"}}
PROBES = [{"kind": "structural", "rank": 10}, {"kind": "depth", "rank": 10}]
QUICK = {"backend": "cpu", "progress": False}


def treebank(sentences=240, seed=0, width=WIDTH):
    """Random trees. Each edge is a step along an axis of its own, so squared distances and lengths count edges."""
    random, rows, points = np.random.default_rng(seed), [], []
    for sentence in range(sentences):
        length = 1 if sentence % 60 == 7 else random.integers(3, LONGEST + 1)
        order, axes = random.permutation(length), random.permutation(LONGEST)
        heads, states = np.zeros(length, int), np.zeros((length, LONGEST))
        for count, word in enumerate(order[1:], 1):
            head = order[random.integers(count)]
            heads[word], states[word] = head + 1, states[head]
            states[word, axes[count]] = random.choice([-1, 1])
        points.append(states)
        split = ["train", "train", "train", "val", "test", "test"][sentence // 4 % 6]
        for word, head in enumerate(heads):
            upos = "PUNCT" if length > 4 and word == order[-1] else "X"
            place = {"sentence": f"s{sentence}", "document": sentence // 4, "split": split}
            rows.append({"head": head, "word": f"<w{sentence}.{word}>", "upos": upos} | place)
    noise = random.normal(size=(3, len(rows), width))
    clear = np.hstack([np.concatenate(points), noise[0, :, LONGEST:]])
    turn = np.linalg.qr(np.random.default_rng(9).normal(size=(width, width)))[0]
    layers = {"noise": noise[1], "blurred": (clear + 0.2 * noise[2]) @ turn + 3, "clear": clear @ turn}
    return pd.DataFrame(rows), {name: layer.astype("f4") for name, layer in layers.items()}


TABLE, LAYERS = treebank()


def study(table=TABLE, layers=LAYERS, data=None, task=None, **sections):
    inputs = {"activations": layers, "labels": table, "group": "document", "split": "split"} | (data or {})
    return {"data": inputs, "task": TASK | (task or {}), "probe": PROBES, "controls": {"permutations": 0}} | sections


def run(*arguments, **sections):
    return burnprobe.run(study(*arguments, **sections), **QUICK)


@pytest.fixture(scope="module")
def results():
    outputs = {"predictions": True, "assignments": True}
    return run(data={"text": "word"}, controls={"permutations": 19}, output=outputs)


def distances_of(heads):
    edges = np.zeros((len(heads), len(heads)))
    words = np.flatnonzero(heads)
    edges[words, heads[words] - 1] = 1
    return shortest_path(edges, directed=False)


def edges_of(heads):
    return {frozenset((word, head - 1)) for word, head in enumerate(heads) if head}


def spanning_edges(points, among):
    squares = ((points[among, None] - points[among]) ** 2).sum(2)
    return {frozenset(among[list(pair)]) for pair in zip(*minimum_spanning_tree(squares).nonzero(), strict=True)}


def sentences_of(table, split):
    chosen = table[table.split == split].groupby("sentence", sort=False)
    return [words for _, words in chosen if len(words) > 1]


def test_planted_trees_are_found_and_noise_has_none(results):
    rows = results.summary.set_index(["probe", "layer"])
    for probe, metric in [("structural", "uuas"), ("depth", "root_accuracy")]:
        clear, noise = rows.loc[probe, "clear"], rows.loc[probe, "noise"]
        assert clear.selected and clear[metric] > 0.97 and clear.spearman > 0.85 and clear.p_adjusted == 0.05
        assert clear.selectivity == pytest.approx(clear[metric] - clear[f"permuted_{metric}"], abs=1e-6)
        assert clear.selectivity_low > 0.4 and abs(clear[f"permuted_{metric}"] - clear.chance) < 0.05
        assert noise[f"{metric}_low"] < noise.chance < noise[f"{metric}_high"] and noise.p_value > 0.05
    assert set(results.probes.status) == {"early_stopped"}
    assert any("sentences of one word were left out: 4" in warning for warning in results.manifest["warnings"])


def test_the_scores_of_distances_are_those_of_scipy(results):
    probe = results.probe(probe="structural", layer="blurred")
    points = probe.decision_function(LAYERS["blurred"])
    edges, correlations = [], []
    for words in sentences_of(TABLE, "test"):
        heads, scored = words["head"].to_numpy(), np.flatnonzero(words.upos != "PUNCT")
        found, chain = spanning_edges(points[words.index], scored), set(map(frozenset, pairwise(scored)))
        for edge in (edge for edge in edges_of(heads) if edge <= set(scored)):
            figures = {"found": edge in found, "chain": edge in chain, "chance": 2 / len(scored)}
            edges.append(figures | {"distance": max(edge) - min(edge), "length": len(heads)})
        predicted = ((points[words.index, None] - points[words.index]) ** 2).sum(2)
        rows = [(distances_of(heads)[word], predicted[word], scored[scored != word]) for word in scored]
        each = [spearmanr(gold[others], row[others])[0] for gold, row, others in rows if np.ptp(gold[others])]
        correlations += [np.mean(each)] if len(heads) >= 5 else []
    edges = pd.DataFrame(edges)
    expected = [*edges[["found", "chain", "chance"]].mean(), np.mean(correlations)]
    assert 0.5 < expected[0] < 0.95
    assert list(probe.summary[["uuas", "chain_uuas", "chance", "spearman"]]) == pytest.approx(expected, abs=1e-5)

    bands = results.table("tree_scores").query("probe == 'structural' and layer == 'blurred'")
    assert list(bands.groupby("by").n.sum()) == [len(edges)] * 2
    for _, band in bands.iterrows():
        assert band.value == pytest.approx(edges.found[edges[band.by].between(band["from"], band.to)].mean())
    assert (bands.low < bands.value)[bands.n > 50].all()

    errors = []
    for words in sentences_of(TABLE, "val"):
        predicted = ((points[words.index, None] - points[words.index]) ** 2).sum(2)
        errors.append(abs(predicted - distances_of(words["head"].to_numpy())).sum() / len(words) / (len(words) - 1))
    assert probe.summary.val_loss == pytest.approx(np.mean(errors), rel=1e-4)


def test_the_scores_of_depths_are_those_of_scipy(results):
    probe = results.probe(probe="depth", layer="blurred")
    depths = probe.predict(LAYERS["blurred"], sentences=TABLE.sentence).depth
    assert depths.to_numpy() == pytest.approx((probe.decision_function(LAYERS["blurred"]) ** 2).sum(1), rel=1e-4)
    hits, correlations, errors = [], [], []
    for split, words in ((name, one) for name in ("val", "test") for one in sentences_of(TABLE, name)):
        gold = pd.Series(distances_of(words["head"].to_numpy())[words["head"].argmin()], words.index)
        scored = words.index[words.upos != "PUNCT"]
        if split == "val":
            errors.append(abs(depths[words.index] - gold).mean())
        else:
            hits.append(gold[depths[scored].idxmin()] == 0)
            correlations += [spearmanr(gold[scored], depths[scored])[0]] if len(words) >= 5 else []
    expected = [np.mean(hits), np.mean(correlations), np.mean(errors)]
    assert list(probe.summary[["root_accuracy", "spearman", "val_loss"]]) == pytest.approx(expected, abs=1e-4)
    # The interval is that of so many sentences, and not of their words.
    assert probe.summary.root_accuracy_high - probe.summary.root_accuracy_low > 3.5 * np.std(hits) / len(hits) ** 0.5


def test_a_permutation_keeps_the_shape_of_each_tree_and_of_its_scored_part(results):
    permuted = results.table("assignments")["head/permuted/0"].astype(float)
    assert (permuted != TABLE["head"]).mean() > 0.6
    for words in sentences_of(TABLE, "train"):
        real, moved = distances_of(words["head"].to_numpy()), distances_of(permuted[words.index].to_numpy(int))
        for chosen in (words.upos == "X", words.upos == "PUNCT"):
            assert sorted(map(sorted, real[chosen])) == sorted(map(sorted, moved[chosen]))


@pytest.mark.parametrize("width", [WIDTH, 130])
def test_the_fast_path_trains_as_the_reference_does(width):
    table, layers = treebank(120, width=width)
    probes = [probe | {"rank": [3, 10], "seeds": 2, "max_iterations": 20} for probe in PROBES]
    sections = {"probe": probes, "controls": {"permutations": 1}, "output": {"weights": "all"}}
    short = study(table, {"blurred": layers["blurred"]}, **sections)
    fast, reference = (burnprobe.run(short, backend=backend, progress=False) for backend in ("cpu", "flex"))
    assert list(fast.probes.val_loss) == pytest.approx(list(reference.probes.val_loss), rel=0.01)
    assert fast.probes.val_loss.nunique() == 16 and set(fast.probes.status) == {"max_iterations"}
    found, expected = fast.tensors("weights"), reference.tensors("weights")
    differences = [found[name] - expected[name] for name in found if name.endswith("weight")]
    sizes = [np.linalg.norm(expected[name]) for name in found if name.endswith("weight")]
    assert np.median(np.divide([*map(np.linalg.norm, differences)], sizes)) < 0.01


def test_bytes_do_not_depend_on_threads_memory_or_the_rest_of_the_stack():
    table, layers = treebank(120, width=130)
    layers = {"blurred": layers["blurred"]}
    alone = burnprobe.run(study(table, layers, probe=PROBES[0]), threads=1, **QUICK).tensors("weights")
    whole = study(table, layers, controls={"permutations": 3})
    for options in ({"threads": 3}, {"memory": "8MiB"}):
        stacked = burnprobe.run(whole, **options, **QUICK).tensors("weights")
        assert all(stacked[name].tobytes() == tensor.tobytes() for name, tensor in alone.items())


def test_a_saved_probe_gives_each_sentence_its_tree(results, command, tmp_path):
    table, layers = treebank(20, seed=1)
    results.probe(probe="structural").save(tmp_path / "probe.safetensors")
    probe = burnprobe.load_probe(tmp_path / "probe.safetensors")
    trees = probe.predict(layers["clear"], sentences=table.sentence)
    points = probe.decision_function(layers["clear"])
    for _, words in trees.groupby("sentence"):
        assert list(words.place) == list(range(1, len(words) + 1)) and (words["head"] == 0).sum() == 1
        assert edges_of(words["head"]) == spanning_edges(points[words.index], np.arange(len(words)))
    by_sentence = [layers["clear"][words.index] for _, words in table.groupby("sentence", sort=False)]
    assert probe.predict(by_sentence)["head"].equals(trees["head"]) and "uuas" in repr(probe)

    save_file(layers, tmp_path / "new.safetensors")
    table.to_csv(tmp_path / "new.csv", index=False)
    inputs = ["--activations", "new.safetensors", "--out", "trees.csv"]
    assert "--labels" in command("predict", "probe.safetensors", *inputs, code=2).stderr
    command("predict", "probe.safetensors", *inputs, "--labels", "new.csv")
    pd.testing.assert_frame_equal(pd.read_csv(tmp_path / "trees.csv", index_col="row"), trees, check_dtype=False)

    for use in (probe.predict_proba, probe.predict_tokens, lambda states: probe.score(states, table["head"])):
        with pytest.raises(burnprobe.Error, match="tree"):
            use(layers["clear"])


def test_the_terminal_the_figures_the_audit_and_the_report_show_trees(results):
    assert "UUAS" in str(results) and "root accuracy" in str(results) and "chain" in str(results)
    axes = results.plot(probe="structural")
    assert axes.get_ylabel() == "Test UUAS" and "chain" in [line.get_label() for line in axes.get_lines()]
    assert results.plot(probe="depth").get_ylabel() == "Test root accuracy"
    steps = results.audit.set_index(["probe", "step"])
    assert list(steps.mark[:, 1]) == ["supported"] * 2 and "neighbours" in steps.figure["structural", 2]
    assert not steps.to_test.str.contains("intervene").any()

    examples = results.table("tree_examples")
    shown = TABLE.loc[examples.row]
    assert shown.sentence.nunique() == 4 and set(shown.split) == {"test"} and list(shown.word) == list(examples.word)
    predicted = results.table("predictions").query("probe == 'structural' and layer == 'clear'").set_index("row")
    assert predicted.predicted[examples.row].astype(float).tolist() == pytest.approx(
        examples.predicted_head.tolist(), nan_ok=True
    )
    page = results.report().read_text()
    assert "UUAS by distance" in page and "UUAS by sentence length" in page
    assert examples.word[0].replace("<", "&lt;").replace(">", "&gt;") in page and examples.word[0] not in page
    content = pickle.dumps(results.probe())
    assert examples.word[0].encode() not in content and pickle.loads(content).results.report().exists()


def test_words_stay_out_of_the_results_unless_they_are_asked_for():
    results = run(layers={"noise": LAYERS["noise"]}, probe=PROBES[0] | {"rank": [2, 4]})
    assert not any(b"w20." in file.read_bytes() for file in results.folder.rglob("*") if file.is_file())
    assert "UUAS by rank" in results.report().read_text() and results.audit.mark[0] == "not supported"
    assert results.plot(kind="capacity").get_ylabel() == "Validation UUAS"


def test_folds_shards_curves_baselines_and_transfer_sets(tmp_path):
    table, layers = treebank(80, seed=2)
    sections = {
        "data": {"group": None, "split": {"folds": 3}, "layers": ["clear", "noise"]},
        "controls": {"permutations": 1},
        "curves": {"sizes": [1, 300], "repeats": 1},
        "baseline": [{"name": "tags", "categories": "upos"}],
        "transfer": [
            {"name": "new", "activations": layers, "labels": table.assign(upos="X")},
            {"name": "blind", "activations": layers | {"clear": layers["noise"]}, "labels": table},
        ],
        "output": {"assignments": True},
    }
    results = run(**sections)
    assert (results.table("assignments").groupby(TABLE.sentence)["split"].nunique() == 1).all()
    assert not any("no group column" in warning for warning in results.manifest["warnings"])
    assert results.summary.set_index(["probe", "layer"]).uuas["structural", "baseline:tags"] < 0.5
    transferred = results.table("transfer_scores").query("selected and probe == 'structural'").set_index("dataset")
    assert transferred.uuas["new"] > 0.95 and transferred.uuas["blind"] < 0.5
    assert json.loads((results.folder / "audit.json").read_text())["audits"][0]["failed_transfers"] == ["blind"]
    curve = results.table("curves").query("layer == 'clear' and labels == 'real'").groupby("size").uuas.mean()
    assert curve[1] < curve[300]

    shards = [burnprobe.run(study(**sections), tmp_path / str(n), shard=f"{n}/2", **QUICK).folder for n in (0, 1)]
    merged = burnprobe.merge(shards, tmp_path / "merged")
    assert merged.summary.equals(results.summary) and merged.table("tree_scores").equals(results.table("tree_scores"))


def test_a_sentence_that_loses_a_word_or_a_head_is_left_out_whole():
    tested = sentences_of(TABLE, "test")
    table = TABLE.assign(
        keep=TABLE.index != tested[0].index[0], head=TABLE["head"].mask(TABLE.index == tested[1].index[1])
    )
    results = run(table, data={"where": {"keep": True}, "layers": ["clear"]}, probe=PROBES[0])
    assert results.summary.n_test[0] == sum(map(len, tested[2:]))
    notices = " ".join(results.manifest["warnings"])
    assert "left out whole: 1" in notices and "missing head were left out: 1" in notices


def test_only_whole_sentences_count_as_repeated():
    table, layers = treebank(48)
    trained = sentences_of(table, "train")[0]
    # In a decoder, sentences that begin alike have equal first rows.
    states = np.where((table.sentence != table.sentence.shift()).to_numpy()[:, None], 0, layers["clear"])
    repeated = pd.concat([table, trained.assign(sentence="again", document=-1, split="test")], ignore_index=True)
    results = run(repeated, {"clear": np.vstack([states, states[trained.index]])}, probe=PROBES[1])
    assert any(warning.startswith(f"{len(trained)} of ") for warning in results.manifest["warnings"])


def test_sweep_takes_the_sentences_as_values():
    task = {"sentence": TABLE.sentence.to_numpy()}
    space = burnprobe.LatentSpace(LAYERS["clear"])
    results = space.sweep(TABLE["head"], target="tree", task=task, probe=PROBES, controls=False, **QUICK)
    assert results.probe().uuas > 0.97 and results.probe(probe="depth").root_accuracy > 0.9
    with warnings.catch_warnings():
        warnings.simplefilter("error")
        assert results.summary.assign(model="planted").shape[1] > 100


@pytest.mark.parametrize(
    ("heads", "message"),
    [
        ([2, 0, 4], 'line 6: .* sentence "b": word 3 has the head 4'),
        ([2, 0, -1], "word 3 has the head -1"),
        ([2, 0, 1.5], "word 3 has the head 1.5"),
        ([0, 1, 0], 'line 6: .* sentence "b": it has several roots, words 1 and 3'),
        ([2, 3, 1], 'sentence "b": the heads go in a circle'),
        ([0, 2, 2], 'line 5: .* "b": the heads go in a circle, from word 2'),
    ],
)
def test_heads_that_make_no_tree_are_refused_with_their_place(heads, message):
    table = pd.DataFrame({"head": [2, 0, 2, *heads], "sentence": list("aaabbb")})
    with pytest.raises(burnprobe.InputError, match=message):
        burnprobe.LatentSpace(np.eye(6)).sweep("head", target="tree", table=table, task={"sentence": "sentence"})


@pytest.mark.parametrize(
    ("sections", "message"),
    [
        ({"data": {"group": "word"}}, 'column "word" changes within sentence "s0"'),
        ({"table": TABLE.assign(split=["test", *TABLE.split[1:]]), "data": {"group": None}}, '"split" changes within'),
        ({"task": {"sentence": None}}, "task.sentence: is needed"),
        ({"task": {"ignore": {"upos": "PUNKT"}}}, 'task.ignore: no word .* has "PUNKT"'),
        ({"task": {"type": "word"}}, "task.type: does not apply to trees"),
        ({"task": {"target": "classes"}}, 'needs a task with target = "tree"'),
        ({"probe": {"kind": "linear"}}, 'must be "structural" or "depth"'),
        ({"probe": {"kind": "depth", "l2": 1}}, "does not apply to a depth probe"),
        ({"data": {"sequence": "sentence"}}, "a row must be one word"),
        ({"directions": {}}, "directions: does not apply to trees"),
        ({"evaluate": {"select": "chance"}}, "evaluate.select"),
    ],
)
def test_what_does_not_suit_trees_is_refused(sections, message):
    with pytest.raises(burnprobe.Error, match=message):
        run(**sections)


def test_only_a_study_fits_trees():
    with pytest.raises(burnprobe.Error, match='target = "tree"'):
        burnprobe.fit(LAYERS["clear"], TABLE["head"], kind="structural")


def test_an_extracted_treebank_needs_only_its_target_and_its_heads(command, tmp_path):
    random, lines = np.random.default_rng(0), []
    for _, words in TABLE.groupby("sentence", sort=False):
        for place, head in enumerate(words["head"], 1):
            lines.append(f"{place}\t{random.choice(tiny_models.WORDS)}\t_\tX\t_\t_\t{head}\tdep\t_\t_")
        lines.append("")
    (tmp_path / "treebank.conllu").write_text("\n".join(lines))
    model = burnprobe.TransformersAdapter(*tiny_models.gpt2())
    space = burnprobe.extract(model, tmp_path / "treebank.conllu", out=tmp_path / "words", layers=[1])
    results = space.sweep("head", target="tree", controls=False, **QUICK)
    assert list(results.summary.kind) == ["structural", "depth"] and results.manifest["grouped_by"] == "sentence"
    trees = results.probe().predict(space)
    assert list(trees.place) == list(space.rows["id"]) and list(trees.sentence) == list(space.rows.sentence)

    inputs = ["--activations", "words/activations.safetensors"]
    command("predict", results.folder, *inputs, "--probe", "depth", "--out", "depths.csv")
    assert list(pd.read_csv(tmp_path / "depths.csv").sentence) == list(space.rows.sentence)
    task = ["--labels", "words/rows.jsonl", "--label", "head", "--target", "tree"]
    command("run", *inputs, *task, "--out", "found", "--dry-run")


def test_seeds_repeats_and_a_final_fit():
    data = {"layers": ["blurred"], "split": {"repeats": 2}}
    sections = {"data": data, "probe": [probe | {"seeds": 2} for probe in PROBES], "controls": {"permutations": 1}}
    plain, final = run(**sections), run(**sections, evaluate={"final_fit": True})
    fits = plain.table("repeats").groupby("probe")
    assert plain.summary.uuas[0] == pytest.approx(fits.uuas.mean()["structural"], abs=0.005)
    assert plain.summary.uuas_sd[0] == pytest.approx(fits.uuas.std()["structural"])
    assert plain.summary.root_accuracy[1] == pytest.approx(fits.root_accuracy.mean()["depth"], abs=0.005)
    assert 0 < abs(final.summary.uuas[0] - plain.summary.uuas[0]) < 0.1


def test_a_folder_of_trees_grows_and_verifies(tmp_path):
    sections = {"probe": PROBES[0], "evaluate": {"select": "uuas"}}
    for layers in (["noise"], ["noise", "clear"]):
        grown = burnprobe.run(study(data={"layers": layers, "text": "word"}, **sections), tmp_path, **QUICK)
    assert list(grown.summary.selected) == [False, True] and len(grown.table("tree_examples"))
    assert burnprobe.verify(tmp_path, activations=LAYERS, refit=True)
