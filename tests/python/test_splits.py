"""Rows that belong together stay on one side, a seed keeps its split, and permutations respect the groups."""

import numpy as np
import pandas as pd
import pytest
from safetensors.numpy import save_file
from scipy import signal, sparse

import burnprobe

QUICK_STUDY = {
    "controls": False,
    "probe": {"l2": 0.1},
    "evaluate": {"bootstrap": 0},
    "output": {"assignments": True, "report": False},
}
QUICK = QUICK_STUDY | {"backend": "cpu"}
GROUPS = np.repeat(np.arange(200), 1 + 2000 // np.arange(1, 201) ** 2)


@pytest.mark.parametrize(("seed", "first_test_groups"), [(0, 87), (2, 7), (4, 24)])
def test_only_an_unsound_split_differs_from_the_first_releases(seed, first_test_groups):
    rows = np.arange(len(GROUPS))
    space = burnprobe.LatentSpace({"h": (rows[:, None] * [3, 5] % 17).astype("f4")})
    results = space.sweep(
        rows % 2, groups=GROUPS, seed=seed, backend="cpu", controls={"permutations": 0}, probe={"l2": 1}
    )
    test_groups, is_sound = results.summary.n_test_groups[0], first_test_groups >= 15
    assert test_groups >= 15 and (test_groups == first_test_groups) == is_sound


def sides(results):
    return results.table("assignments").split


def pieces(results, keys):
    """The most sides that the rows of one key are on."""
    return sides(results).groupby(np.asarray(keys)).nunique().max()


def noise(rows, width=20, seed=0):
    return np.random.default_rng(seed).normal(size=(rows, width)).astype("f4")


def kinds(results):
    return results.manifest["warning_kinds"]


@pytest.fixture
def extraction(tmp_path):
    """A folder as the first release wrote it: 60 texts of 10 tokens, which all begin alike. The last two are copies."""
    x, text = noise(600), np.arange(600) // 10
    x[::10], x[-10:] = x[0], x[-20:-10]
    metadata = {"made_by": "burnprobe extract", "format_version": "1", "model": "m", "unit": "token"}
    save_file({"layer_0": x}, tmp_path / "activations.safetensors", metadata)
    columns = {"y": np.arange(600) % 2, "sequence": "input's", "extracted_sequence": text, "length": 10}
    columns |= {"position": np.arange(600) % 10, "truncated": False, "has_token": True}
    pd.DataFrame(columns).to_json(tmp_path / "rows.jsonl", orient="records", lines=True)
    return burnprobe.LatentSpace.open(tmp_path)


def test_tokens_of_an_extracted_text_stay_on_one_side(extraction, tmp_path):
    text, y = np.minimum(extraction.rows.extracted_sequence, 58), extraction.rows.y
    results = extraction.sweep("y", **QUICK)
    assert pieces(results, text) == 1 and results.summary.n_test_groups[0] == 12
    assert "no_groups" not in kinds(results) and results.manifest["grouped_by"] == "extracted_sequence"

    chosen = np.random.default_rng(0).permutation(500)
    taken = extraction.take(chosen).sweep("y", table=pd.DataFrame({"y": y.to_numpy()[chosen]}), **QUICK)
    assert pieces(taken, text[chosen]) == 1

    y.to_csv(tmp_path / "own.csv", index=False)
    for labels in ("rows.jsonl", "own.csv"):
        study = f"[data]\nactivations = 'activations.safetensors'\nlabels = '{labels}'\n[[task]]\nlabel = 'y'\n"
        (tmp_path / "study.toml").write_text(study + "[output]\nassignments = true\nreport = false")
        assert sides(burnprobe.run(tmp_path / "study.toml", backend="cpu")).equals(sides(results))


def test_texts_stay_whole_when_the_rows_of_two_extractions_are_joined(extraction):
    rows = pd.concat([extraction.rows, extraction.rows.assign(length=12)], ignore_index=True)
    study = {"data": {"activations": noise(1200), "labels": rows}, "task": {"label": "y"}}
    assert pieces(burnprobe.run(study | QUICK_STUDY, backend="cpu"), np.arange(1200) // 10) == 1


def test_a_given_split_that_cuts_texts_is_kept_and_has_no_groups(extraction):
    split = np.array(["train", "train", "val", "test"])[np.arange(600) // 2 % 4]
    results = extraction.sweep("y", split=split, **QUICK)
    assert sides(results).tolist() == split.tolist() and "no_groups" in kinds(results)


def test_a_transfer_set_has_no_token_of_a_training_text(extraction):
    is_early = extraction.rows.position < 6
    transfer = {"name": "late", "where": {"position": [6, 7, 8, 9]}}
    results = extraction.sweep("y", where=is_early, transfer=transfer, **QUICK)
    assert results.manifest["inputs"]["transfers"][0]["rows"] == results.summary.n_test[0] // 6 * 4


@pytest.mark.parametrize("form", [np.asarray, sparse.csr_array])
@pytest.mark.parametrize("split", [None, {"folds": 3}])
def test_copies_stay_on_one_side(form, split):
    original = np.arange(150) % 50
    results = burnprobe.LatentSpace(form(noise(50)[original])).sweep(original % 2, split=split, **QUICK)
    assert pieces(results, original) == 1 and "repeated_rows" not in kinds(results)


@pytest.mark.parametrize("place", ["another layer", "a late feature", "a common value"])
def test_rows_that_are_no_copies_are_split_as_any_others(place):
    layers, y = {"a": noise(300), "b": noise(300, seed=1)}, np.arange(300) % 2
    expected = sides(burnprobe.LatentSpace(layers).sweep(y, **QUICK))
    if place == "a common value":
        layers["a"][:30] = layers["b"][:30] = 0
    else:
        layers["b"][150:] = layers["b"][:150]
        layers["a"][150:, :19] = layers["a"][:150, :19] if place == "a late feature" else 0
    assert sides(burnprobe.LatentSpace(layers).sweep(y, **QUICK)).equals(expected)


def test_copies_in_the_users_groups_are_counted():
    original = np.arange(300) % 100
    results = burnprobe.LatentSpace(noise(100)[original]).sweep(original % 2, groups=np.arange(300), **QUICK)
    is_repeated = np.isin(original, original[sides(results) == "train"])[sides(results) == "test"]
    said = results.manifest["warnings"][kinds(results).index("repeated_rows")]
    assert said.startswith(f"{is_repeated.sum()} of {len(is_repeated)} test rows")


def test_copies_with_other_labels_still_get_a_p_value():
    x, y = noise(300), np.arange(300) % 2
    x[:, 0] += 3 * y
    x[1] = x[0]
    results = burnprobe.LatentSpace(x).sweep(y, **QUICK | {"controls": {"permutations": 19}})
    assert results.manifest["tasks"]["label"]["permutation"]["scheme"] == "matched"
    assert results.summary.p_value[0] == 0.05


def test_transfer_and_benign_sets_lose_copies_of_training_rows():
    """A copy of a mean of tokens is rounded to f32."""
    space, y = burnprobe.LatentSpace(noise(900).reshape(300, 3, 20), pool="mean", mask=""), np.arange(300) % 2
    both = np.vstack([space["layer"][:200], noise(40, seed=1)])
    sets = [{"name": "part", "activations": burnprobe.LatentSpace(both), "labels": y[:240]}]
    sets.append({"name": "benign", "activations": burnprobe.LatentSpace(both)})
    results = space.sweep(y, transfer=sets, monitor={"benign": "benign"}, **QUICK)
    expected = 40 + (sides(results)[:200] == "test").sum()
    assert [found["rows"] for found in results.manifest["inputs"]["transfers"]] == [expected] * 2


@pytest.mark.parametrize(("moved", "is_copy"), [(3e-7, True), (1e-3, False)])
def test_a_training_text_that_another_extraction_rounded_otherwise_is_a_copy(tmp_path, moved, is_copy):
    layers, y = {"a": noise(300), "b": noise(300, seed=1)}, np.arange(300) % 2
    again = {name: layer[:200] * (1 + moved * noise(200, seed=2)) for name, layer in layers.items()}
    again["a"][:50] += 0.01
    save_file(again, tmp_path / "again.safetensors", {"made_by": "burnprobe extract", "unit": "text"})
    transfer = {"name": "again", "activations": tmp_path / "again.safetensors", "labels": y[:200]}
    results = burnprobe.LatentSpace(layers).sweep(y, transfer=transfer, **QUICK)
    expected = 50 + (sides(results)[50:200] == "test").sum() if is_copy else 200
    assert results.manifest["inputs"]["transfers"][0]["rows"] == expected


@pytest.mark.parametrize(
    ("count", "split", "tested"), [(40, None, 10), (80, None, 12), (20, None, 3), (40, {"test": 0.1, "val": 0.2}, 4)]
)
def test_the_default_split_tests_on_enough_groups_for_an_interval_if_it_can(count, split, tested):
    rows = np.arange(4 * count)
    split = split and split | {"train": 0.7}
    results = burnprobe.LatentSpace(noise(len(rows))).sweep(rows % 2, groups=rows // 4, split=split, **QUICK)
    assert results.summary.n_test_groups[0] == tested and ("few_test_groups" in kinds(results)) == (tested < 10)


def test_a_sequence_that_comes_back_is_refused():
    sequence = np.arange(600) // 5 % 60
    with pytest.raises(burnprobe.InputError, match='line 301: "0" of column "sequence" comes back'):
        burnprobe.LatentSpace(noise(600)).sweep(sequence % 2, sequence=sequence, **QUICK)


@pytest.mark.parametrize("target", ["classes", "values"])
def test_a_further_task_does_not_redraw_the_split(target, table, layers):
    def split_of(*further):
        tasks = [{"label": "y"} if target == "classes" else {"label": "size", "target": target}, *further]
        data = {"activations": layers, "labels": table}
        return sides(burnprobe.run({"data": data, "task": tasks} | QUICK_STUDY, backend="cpu"))

    assert split_of().equals(split_of({"label": "tag"}))


def drift(random, groups, length, width):
    """Values with an autocorrelation of 0.8 along each group."""
    walks = signal.lfilter([1], [1, -0.8], random.normal(size=(groups, 40 + length, width)), axis=1)
    return walks[:, 40:].reshape(groups * length, width)


@pytest.mark.parametrize(
    "pattern",
    [[0, 1], [0] * 5 + [1] * 5, [0, 1] * 5, [0] * 9 + [1], None],
    ids=["pairs", "sorted", "alternating", "rare", "runs"],
)
def test_rotations_keep_their_level_and_their_power(pattern):
    """Each of 300 layers is a null case of its own, in which neighbouring rows are alike. 20 more have a signal."""
    random, length = np.random.default_rng(0), len(pattern or range(10))
    groups = 400 // length
    y = np.tile(pattern, groups) if pattern else (drift(random, groups, length, 1)[:, 0] > 0).astype(int)
    layers = [drift(random, groups, length, 2) + (layer >= 300) * 3 * y[:, None] for layer in range(320)]
    study = QUICK | {"controls": {"permutations": 19}, "output": {"report": False}}
    results = burnprobe.LatentSpace(layers).sweep(y, groups=np.arange(400) // length, **study)
    is_found = results.summary.p_value <= 0.05
    assert results.manifest["tasks"]["label"]["permutation"]["scheme"] == "rotate"
    # 15 are expected, with a deviation of 4.
    assert is_found[:300].sum() <= 27 and is_found[300:].sum() >= 19


@pytest.mark.parametrize("seed", range(6))
def test_every_fold_validates_on_some_of_a_few_labelled_rows(seed):
    labels = [str(row % 2) if row < 15 else None for row in range(2000)]
    results = burnprobe.LatentSpace(noise(2000, 2)).sweep(labels, split={"folds": 5}, seed=seed, **QUICK)
    assert results.summary.n_test[0] == 15
