"""Other tools' files and conventions are read as they are meant, or refused with the way on."""

import json

import numpy as np
import pandas as pd
import pyarrow as pa
import pytest
import torch
from safetensors.numpy import save_file

import burnprobe
from burnprobe import InputError, LatentSpace

QUICK = {"controls": False, "probe": {"l2": 0.01}, "evaluate": {"bootstrap": 0}, "output": {"report": False}}
Y = np.random.default_rng(0).integers(2, size=120)
X = (np.random.default_rng(1).normal(size=(120, 4)) + 4 * Y[:, None]).astype("f4")
NAMES = [f"request-{row}.x" for row in range(120)]


def run(activations, labels, label="y", task=(), study=(), **data):
    data |= {"activations": activations, "labels": labels}
    return burnprobe.run({"data": data, "task": {"label": label, **dict(task)}} | QUICK | dict(study), backend="cpu")


def shuffled(**columns):
    return pd.DataFrame(columns).sample(frac=1, random_state=0)


@pytest.fixture
def requests(tmp_path):
    """As vLLM writes them: [tokens, layers, width], with `X` as the last token of the second layer."""
    for row, name in enumerate(NAMES):
        states = np.random.default_rng(row).normal(size=(2 + row % 3, 2, 4)).astype("f4")
        states[-1, 1] = X[row]
        save_file({"hidden_states": states, "token_ids": np.arange(len(states))}, tmp_path / f"{name}.safetensors")
    return tmp_path / "{id}.safetensors"


@pytest.mark.parametrize("axes", [["token", "layer", "feature"], ["row", "token", "layer", "feature"]])
def test_a_file_for_each_request_is_joined_on_its_name(requests, axes):
    assert np.array_equal(LatentSpace.open(requests, axes=axes, pool="last")["layer_1"], X)
    assert run(requests, shuffled(id=NAMES, y=Y), axes=axes, pool="last").summary.accuracy[1] == 1
    assert run(requests, shuffled(name=NAMES, y=Y), axes=axes, pool="last", id="name").summary.accuracy[1] == 1
    with pytest.raises(InputError, match='has no column "id"'):
        run(requests, {"y": Y}, axes=axes, pool="last")


def test_tokens_of_one_file_are_a_group(requests):
    summary = run(requests, shuffled(id=NAMES, y=Y), axes=["row", "layer", "feature"]).summary
    assert summary.n_test[0] > 2 * summary.n_test_groups[0]


def test_a_folder_of_examples_is_told_the_pattern(requests):
    with pytest.raises(InputError, match=r"FOLDER/\{id\}"):
        LatentSpace.open(requests.parent, axes=["row", "layer", "feature"])
    with pytest.raises(InputError, match=r"FOLDER/\{id\}"):
        LatentSpace.open(requests.parent)
    with pytest.raises(InputError, match='needs "row"'):
        LatentSpace({"h": X}, axes=["token", "feature"], pool="mean")


def test_esm_files_give_their_means_or_their_residues(tmp_path):
    residues = [torch.tensor(X[row : 2 * row + 2]) for row in range(5)]
    for row, states in enumerate(residues):
        content = {"label": f"P{row}", "representations": {33: states}, "mean_representations": {33: states.mean(0)}}
        torch.save(content, tmp_path / f"P{row}.pt")
    means = np.stack([states.mean(0) for states in residues])
    pooled = LatentSpace.open(tmp_path / "{id}.pt", axes=["token", "feature"], pool="mean")
    assert pooled.layers == ["representations.33"] and np.allclose(pooled[33], means, atol=1e-6)
    assert np.array_equal(LatentSpace.open(tmp_path / "{id}.pt", axes=["feature"])["mean_representations.33"], means)


@pytest.mark.parametrize("save", [np.savez, np.savez_compressed])
def test_more_files_than_are_mapped_at_once(tmp_path, save):
    rows = np.arange(3300, dtype="f4").reshape(1100, 3)
    for row, values in enumerate(rows):
        save(tmp_path / f"{row}.npz", h=values)
    assert np.array_equal(LatentSpace.open(tmp_path / "{id}.npz")["h"], rows)
    save(tmp_path / "7.npz", h=rows[7, :2])
    with pytest.raises(InputError, match=r"/7\.npz: has a shard"):
        LatentSpace.open(tmp_path / "{id}.npz")


def test_ids_in_another_order_are_joined_or_refused():
    arrays, ids = {"h": X, "id": np.arange(120)}, np.arange(120)
    results = run(arrays, shuffled(id=ids, y=Y))
    assert results.summary.accuracy[0] == 1 and "notice" not in results.manifest["warning_kinds"]
    assert run({"h": X, "doc_id": ids // 2}, {"doc_id": ids // 2, "y": Y}).summary.accuracy[0] == 1
    for other_ids in (ids + 1, ids // 2):
        with pytest.raises(InputError, match='id = "" to match rows by their order'):
            run(arrays, {"id": other_ids, "y": Y})
        assert run(arrays, {"id": other_ids, "y": Y}, id="").summary.accuracy[0] == 1

    other = {"h": X[::-1] + 0.01, "id": ids[::-1]}
    transfer = {"name": "other", "activations": other, "labels": {"id": ids, "y": Y}}
    scores = run(arrays, {"y": Y}, study={"transfer": transfer}).table("transfer_scores")
    assert scores.accuracy.min() > 0.95
    with pytest.raises(burnprobe.StudyError, match="in the same order"):
        run(arrays, {"y": Y}, study={"baseline": {"name": "other", "activations": other}})


@pytest.mark.parametrize("target", ["classes", "values"])
def test_na_among_numbers_is_missing(target):
    labels = {"y": np.where(np.arange(120) % 4 == 0, "NA", Y.astype(str))}
    transfer = {"name": "ones", "activations": X + 0.01, "labels": {"y": np.where(Y, "1", "NA")}}
    results = run(X, labels, task={"target": target}, study={"transfer": transfer})
    assert results.manifest["tasks"]["y"]["classes"] == (["0", "1"] if target == "classes" else [])
    assert results.probes.n_train[0] < 70


@pytest.mark.parametrize("end", ["\n", ",\n"])
def test_a_pattern_finds_the_header_of_a_lone_column(tmp_path, end):
    (tmp_path / "y.csv").write_text("".join(cell + end for cell in ["concept", *(f"c{label}" for label in Y)]))
    assert run(X, tmp_path / "y.csv", "c*").summary.task.tolist() == ["concept"]


@pytest.mark.parametrize("stem", ["top_", "layers.3.latent_"])
def test_top_k_values_go_with_their_indices(stem):
    space = LatentSpace({f"{stem}acts": X[:2, :2], f"{stem}indices": np.array([[4, 0], [1, 2]])})
    assert space[0 if stem == "top_" else 3].toarray().tolist() == [[X[0, 1], 0, 0, 0, X[0, 0]], [0, *X[1, :2], 0, 0]]


@pytest.mark.parametrize("name", ["x.npz", "x.safetensors", "x.pt"])
def test_labels_may_lie_beside_the_embeddings(tmp_path, name):
    arrays = {"embeddings": X, "y": Y, "doc": np.arange(120) // 2}
    save = {
        "x.npz": lambda path: np.savez(path, **arrays),
        "x.safetensors": lambda path: save_file(arrays, path),
        "x.pt": lambda path: torch.save({"embeddings": torch.tensor(X), "y": Y.tolist(), "doc": arrays["doc"]}, path),
    }
    save[name](tmp_path / name)
    results = run(tmp_path / name, tmp_path / name, group="doc")
    assert results.summary.accuracy[0] == 1 and "notice" not in results.manifest["warning_kinds"]


def test_a_file_without_labels_says_so(tmp_path):
    np.savez(tmp_path / "x.npz", embeddings=X, names=np.array([None] * 120))
    for label, cause in [("y", "has no vector"), ("names", "pickled objects")]:
        with pytest.raises(InputError, match=cause):
            run(tmp_path / "x.npz", tmp_path / "x.npz", label)


def test_a_saved_data_set_is_told_how_to_become_parquet(tmp_path):
    table, file = pa.table({"h": list(X), "y": Y}), tmp_path / "data-00000-of-00001.arrow"
    with pa.ipc.new_stream(file, table.schema) as stream:
        stream.write_table(table)
    for name in ("state.json", "dataset_info.json"):
        (tmp_path / name).write_text("{}")
    for inputs in [(tmp_path, {"y": Y}), (file, {"y": Y}), (X, tmp_path), (X, file)]:
        with pytest.raises(InputError, match="to_parquet"):
            run(*inputs)


def test_inspect_guesses_no_column_of_extract(tmp_path, command):
    added = {"truncated": False, "has_token": True}
    rows = [{"category": f"c{row % 30}", "length": row % 47 + 1, "position": row % 47} | added for row in range(120)]
    rows[0]["truncated"] = True
    (tmp_path / "rows.jsonl").write_text("\n".join(map(json.dumps, rows)))
    starter = command("inspect", "rows.jsonl").stdout.split("# A study to start from:")[1]
    assert 'label = "category"' in starter and "length" not in starter


def test_lists_of_tags_are_no_classes_but_bracketed_tokens_are():
    results = LatentSpace(X).sweep("y", table=pd.DataFrame({"y": [["p", "q"], ["q", "p"], []] * 40}), **QUICK)
    assert results.summary.target[0] == "multilabel" and results.probe().classes.tolist() == ["p", "q"]
    assert LatentSpace(X).linear_probe(np.where(Y, "[CLS]", "[SEP]"), **QUICK).accuracy > 0.9
