"""Sparse layers in every form are read as their own library reads them."""

import pickle

import numpy as np
import pandas as pd
import pytest
import torch
from safetensors.numpy import save_file
from scipy import sparse

import burnprobe
from burnprobe import InputError, LatentSpace, StudyError

pytestmark = pytest.mark.filterwarnings("ignore:Sparse:UserWarning")

# Unsorted, with a repeat, an empty row and an empty last column.
STARTS, INDICES, VALUES, SHAPE = [0, 3, 3, 5], [4, 1, 4, 0, 2], [1.0, 2.0, 0.5, -3.0, 4.0], (3, 6)
DENSE = [[0, 2, 0, 0, 1.5, 0], [0] * 6, [-3, 0, 4, 0, 0, 0]]
ROWS = [0, 0, 0, 2, 2]


def scipy_forms():
    csr = sparse.csr_matrix((VALUES, INDICES, STARTS), SHAPE)
    csc = sparse.csc_array(([-3, 2, 4, 1, 0.5], [2, 0, 2, 0, 0], [0, 1, 2, 3, 3, 5, 5]), SHAPE)
    return [csr, csc, sparse.coo_array((np.float32(VALUES), (ROWS, INDICES)), SHAPE)]


def torch_forms():
    coo = torch.sparse_coo_tensor([ROWS, INDICES], VALUES, SHAPE)
    return [coo, coo.bfloat16(), torch.sparse_csr_tensor(STARTS, INDICES, VALUES, SHAPE), coo.to_sparse_csc()]


def read(source, layer="h", **keys):
    return LatentSpace(source, **keys)[layer].toarray().tolist()


def test_scipys_and_torchs_matrices_in_files_and_in_memory(tmp_path):
    for matrix in scipy_forms():
        assert matrix.toarray().tolist() == DENSE
        sparse.save_npz(tmp_path / "h.npz", matrix)
        assert read(tmp_path / "h.npz") == read({"h": matrix}) == DENSE
    for tensor in torch_forms():
        torch.save({"h": tensor, "other": torch.ones(3, 2)}, tmp_path / "both.pt")
        assert read(tmp_path / "both.pt") == read({"h": tensor}) == DENSE
    assert read({"h": sparse.lil_array(np.array(DENSE))}) == DENSE
    assert pickle.loads(pickle.dumps(LatentSpace({"h": matrix})))["h"].toarray().tolist() == DENSE
    flags = sparse.coo_array(([True, True], ([0, 0], [1, 1])), (1, 2))
    assert read({"h": flags}) == flags.toarray().tolist()


def test_indices_with_values(tmp_path):
    top = {
        "h.indices": np.array([[4, 1, 4], [0, 0, 0], [0, 2, 0]]),
        "h.values": np.float16([VALUES[:3], [0] * 3, [-3, 4, 0]]),
    }
    compressed = {"h.indptr": np.array(STARTS), "h.indices": np.int16(INDICES), "h.values": np.array(VALUES)}
    listed = {"h.indices": np.array([ROWS, INDICES]), "h.values": np.array(VALUES)}
    for parts in [top, compressed, listed]:
        save_file(parts | {"h.shape": np.array(SHAPE)}, tmp_path / "h.safetensors")
        assert read(tmp_path / "h.safetensors") == DENSE
    assert read(top) == read(compressed) == [row[:5] for row in DENSE]
    with pytest.raises(InputError, match="needs h.shape"):
        read(listed)
    assert LatentSpace({"values": np.array(DENSE, "f4"), "indices": np.arange(3)})["values"].tolist() == DENSE
    for shard, rows in enumerate([slice(2, 3), slice(0, 2)]):
        np.savez(tmp_path / f"h_{shard}.npz", indices=top["h.indices"][rows], values=top["h.values"][rows])
    assert read(tmp_path / "h_{shard}.npz") == [DENSE[row][:5] for row in (2, 0, 1)]


@pytest.mark.parametrize("pool", ["mean", "max", "last"])
def test_sparse_tokens_are_pooled_as_dense_ones(pool):
    random = np.random.default_rng(0)
    tokens = torch.tensor(random.normal(size=(5, 4, 7)) * (random.random((5, 4, 7)) < 0.6))
    keys = {"axes": ["row", "token", "feature"], "pool": pool, "mask": np.arange(4) <= np.arange(5)[:, None] % 4}
    np.testing.assert_allclose(
        read({"h": tokens.to_sparse()}, **keys), LatentSpace({"h": tokens}, **keys)["h"], rtol=1e-6
    )
    with pytest.raises(InputError, match="features on the last axis alone"):
        read({"h": tokens.to_sparse()}, axes=["row", "feature", "token"], pool=pool)


def test_faults_are_refused_with_their_place(tmp_path):
    def saved(matrix, **changes):
        sparse.save_npz(tmp_path / "h.npz", matrix)
        np.savez(tmp_path / "h.npz", **dict(np.load(tmp_path / "h.npz")) | changes)
        return tmp_path / "h.npz"

    csr, csc, coo = scipy_forms()
    for matrix, changes, message in [
        (
            csr,
            {"indices": [4, 1, 4, 6, 2]},
            r"h.npz: .*index 6 in entry 3, of row 2 \(counting from 0\), but 6 features",
        ),
        (csc, {"indices": [2, 0, -1, 0, 0]}, "index -1 in entry 2, of column 2"),
        (coo, {"row": [0, 0, 0, 3, 2], "col": INDICES}, "index 3 in entry 3 .*but 3 places on axis 0"),
        (csr, {"indptr": [0, 4, 3, 5]}, "indptr that does not rise"),
        (csr, {"indptr": [0, 3, 5]}, "needs whole indices that fit"),
        (csr, {"indices": np.float32(INDICES)}, "needs whole indices that fit"),
        (csr, {"shape": [3, -6]}, "shape that is not a list"),
        (csr.astype(complex), {}, "complex128, and not real numbers"),
        (csr.tobsr(), {}, r"bsr format; save it after .tocsr\(\)"),
    ]:
        with pytest.raises(InputError, match=message):
            read(saved(matrix, **changes))
    with pytest.raises(InputError, match="index -1 at place 1 of row 0"):
        read({"h.indices": np.array([[2, -1]]), "h.values": np.ones((1, 2))})


@pytest.fixture
def features(layers):
    return np.maximum(layers["clear"] - 1, 0)


def test_a_study_gives_what_it_gives_on_dense_features(features, table):
    whole = {"search": "all"}
    probes = [
        whole,
        whole | {"kind": "sparse", "k": [1, 3]},
        {"name": "lasso", "l1": 0.01},
        {"kind": "mean-difference"},
    ]
    study = {"data": {"standardize": True}, "controls": {"permutations": 2}, "curves": {"sizes": [40], "repeats": 1}}
    dense, found = (
        LatentSpace({"h": own}).sweep(table.tag, probe=probes, **study)
        for own in (features, sparse.csr_array(features))
    )
    np.testing.assert_allclose(found.table("probes").objective, dense.table("probes").objective, rtol=5e-4)
    pd.testing.assert_series_equal(found.table("features").feature, dense.table("features").feature)
    probe = found.probe(probe="sparse")
    for own in (sparse.csr_array(features), torch.tensor(features).to_sparse()):
        np.testing.assert_allclose(
            probe.predict_proba(own), dense.probe(probe="sparse").predict_proba(features), atol=5e-3
        )

    with pytest.raises(StudyError, match="do not apply to the sparse layer"):
        LatentSpace(sparse.csr_array(features)).sweep(table.y, directions={})
    features[7, 2] = np.nan
    with pytest.raises(InputError, match="NaN at row 7, feature 2"):
        LatentSpace(sparse.csr_array(features)).sweep(table.y)


def test_rare_features_and_words_do_not_drown_a_telling_one():
    random = np.random.default_rng(0)
    y = random.integers(2, size=400)
    terms = np.column_stack([y, random.integers(2, 8000, size=(400, 40))])
    x = sparse.csr_array((np.ones(terms.size, "f4"), (np.arange(terms.size) // 41, terms.ravel())), shape=(400, 8000))
    table = pd.DataFrame({"y": y, "text": [" ".join(f"w{term}" for term in row) for row in terms]})
    study = {"table": table, "baseline": {"name": "words", "words": "text"}, "controls": False}
    unscaled, scaled = (LatentSpace(x).sweep("y", data=data, **study).summary for data in ({}, {"standardize": True}))
    assert unscaled.accuracy.min() > 0.98 and unscaled.cross_entropy.max() < scaled.cross_entropy.min() / 2


def test_a_layer_in_tiny_units_is_read_as_well():
    random = np.random.default_rng(0)
    y = random.integers(2, size=400)
    x = random.random((400, 20), "f4") * (random.random((400, 20)) < 0.3)
    x[:, 0] += y
    tiny = sparse.csr_array(x * np.float32(1e-7))
    probe = LatentSpace(tiny).linear_probe(y, controls=False)
    assert probe.accuracy > 0.85
    assert (probe.predict(tiny).predicted == y).mean() > 0.95


def test_rows_without_any_chosen_feature_still_count(features, table):
    """They are pooled for the fit, which the dense features' fit does not do."""
    rare = features * (np.random.default_rng(0).random(features.shape) < 0.2)
    table.loc[::7, "tag"] = None
    study = {"probe": {"kind": "sparse", "k": [1, 3], "l2": [0.1, 0.001]}, "task": {"balance": True}}
    study["data"] = {"standardize": True}
    dense, found = (
        LatentSpace(own).sweep(table[["y", "tag"]], controls={"permutations": 0}, **study).table("probes")
        for own in (rare, sparse.csr_array(rare))
    )
    np.testing.assert_allclose(found.objective, dense.objective, rtol=2e-4)
    np.testing.assert_allclose(found.train_accuracy, dense.train_accuracy, atol=0.01)


def test_probes_that_read_every_token_take_sparse_ones(features, table):
    table["any"] = (table.y == "yes").groupby(table.doc).transform("first")
    probes = [{}, {"kind": "token-linear", "l2": 0.1}, {"kind": "sparse", "k": 2}, {"kind": "multimax", "heads": 1}]
    study = {"task": {"label": "any"}, "probe": probes, "controls": {"permutations": 0}}
    data = {"labels": table, "sequence": "doc", "pool": "mean", "standardize": True}
    dense, found = (
        burnprobe.run(study | {"data": {"activations": {"h": own}} | data})
        for own in (features, sparse.csr_array(features))
    )
    np.testing.assert_allclose(found.summary.val_loss, dense.summary.val_loss, rtol=2e-2)


def test_indices_without_a_shape_take_the_width_of_the_study(features, table):
    def top(count):
        order = np.argsort(-features[:, :count])[:, :3]
        return {"h.indices": order, "h.values": np.take_along_axis(features, order, 1)}

    sets = [{"name": name, "activations": top(count)} for name, count in [("narrower", 4), ("wider", 12)]]
    results = burnprobe.LatentSpace(top(8)).sweep(table.y, transfer=sets, controls={"permutations": 0})
    accuracy = results.table("metrics").query("metric == 'accuracy'").groupby("dataset").value.min()
    assert len(accuracy) == 3 and accuracy.min() > 0.9
    assert np.mean(results.probe().predict_proba(top(4)).argmax(1) == (table.y == "yes")) > 0.9
