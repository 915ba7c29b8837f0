"""Files as torch, NumPy, safetensors, pyarrow and `json` write them are read, or refused with their true cause."""

import argparse
import collections
import datetime
import enum
import json
import warnings

import numpy as np
import pandas as pd
import pyarrow as pa
import pytest
import torch
from pyarrow import parquet
from safetensors.torch import save_file

import burnprobe
from burnprobe import InputError, LatentSpace, StudyWarning, _engine
from burnprobe._extraction.tables import READERS
from burnprobe._options import Options
from burnprobe._studies.study import Study

X = np.arange(1, 25, dtype="f4").reshape(6, 4)
STATES = torch.arange(1.0, 61.0).reshape(3, 4, 5)
LENGTHS = torch.tensor([2, 4, 1])
MASK = (torch.arange(4) < LENGTHS[:, None]).long()
LAST = {"axes": ["row", "token", "feature"], "pool": "last"}
BARE = {"controls": {"tasks": 0, "permutations": 0}, "evaluate": {"bootstrap": 0}, "output": {"report": False}}

Pair = collections.namedtuple("Pair", "states mask")


class Site(enum.Enum):
    MLP = "mlp"


@pytest.fixture
def saved(tmp_path):
    def save(content, **options):
        torch.save(content, tmp_path / "x.pt", **options)
        return tmp_path / "x.pt"

    return save


def dry_run(activations, labels, **data):
    return burnprobe.dry_run({"data": {"activations": activations, "labels": labels} | data, "task": {"label": "y"}})


@pytest.mark.parametrize(
    ("beside", "mask"),
    [
        ({"inputs": collections.UserDict(attention_mask=MASK)}, "inputs.attention_mask"),
        ({"inputs": collections.UserDict(attention_mask=MASK.tolist())}, "inputs.attention_mask"),
        ({"batch": argparse.Namespace(mask=MASK.bool())}, "batch.mask"),
        ({"attention_mask": MASK.numpy()}, "attention_mask"),
        ({"mask_of_tokens": MASK[:, None, None]}, "mask_of_tokens"),
        ({"lengths": LENGTHS}, "lengths"),
        ({"seq_len": LENGTHS.tolist()}, "seq_len"),
        ({"n_tokens": LENGTHS.numpy()}, "n_tokens"),
    ],
)
def test_padding_that_a_file_describes_is_refused_and_then_masked(saved, beside, mask):
    path = saved({"h": STATES} | beside)
    with pytest.raises(InputError, match=f'set mask = "{mask}"'):
        LatentSpace.open(path, **LAST)
    assert np.array_equal(LatentSpace.open(path, mask=mask, **LAST)["h"], STATES[range(3), LENGTHS - 1])
    assert np.array_equal(LatentSpace.open(path, mask="", **LAST)["h"], STATES[:, -1])


@pytest.mark.parametrize("mask", [[[1, 1], [1] * 4, [1]], list(MASK), (MASK[:, None, None] - 1) * 1e9])
def test_a_mask_of_another_form_is_refused(saved, mask):
    with pytest.raises(InputError, match="looks like a mask, but is not"):
        LatentSpace.open(saved({"h": STATES, "attention_mask": mask}), **LAST)


@pytest.mark.parametrize(
    "arrays",
    [{"h": STATES * MASK[..., None]}, {"h": STATES, "valid": MASK.bool()}, {"h": STATES, "input_ids": 7 * MASK}],
)
def test_signs_of_padding_are_refused(arrays):
    with pytest.raises(InputError, match='mask = "" if no token is padding'):
        LatentSpace(arrays, **LAST)
    assert len(LatentSpace(arrays, mask="", **LAST)) == 3


def test_one_padded_row_of_many_is_found():
    states = np.ones((1000, 2, 3), "f4")
    states[777, 1] = 0
    with pytest.raises(InputError, match="row 777 .* token of zeros"):
        LatentSpace(states, pool="mean")


def test_padding_that_is_not_read_raises_no_doubt():
    with warnings.catch_warnings(action="error"):
        LatentSpace({"h": STATES, "lengths": np.full(3, 4), "input_ids": np.arange(12).reshape(3, 4)}, **LAST)
        LatentSpace({"h": STATES * MASK.flip(1)[..., None]}, **LAST)


def test_padding_in_memory_follows_the_same_rules():
    inputs, expected = collections.UserDict(attention_mask=MASK), STATES[range(3), LENGTHS - 1]
    with pytest.raises(InputError, match=r"inputs\.attention_mask"):
        LatentSpace({"h": STATES, "inputs": inputs}, **LAST)
    for mask in (inputs, LENGTHS):
        assert np.array_equal(LatentSpace({"h": STATES}, mask=mask, **LAST)["h"], expected)
    with pytest.raises(InputError, match="the length 5 in row 1, which has 4 tokens"):
        LatentSpace({"h": STATES}, mask=LENGTHS + 1, **LAST)


@pytest.mark.parametrize("key", [int, np.int64, np.int8])
def test_negative_keys_count_from_the_end(saved, key):
    layers = {key(depth): torch.tensor(X) for depth in (-1, 3, -2, -10)}
    assert LatentSpace.open(saved(layers)).layers == ["layer_3", "layer_-10", "layer_-2", "layer_-1"]


def test_a_dict_of_many_numbered_layers_is_in_order_of_depth():
    names = ["stem", *(f"layer_{depth}" for depth in range(12)), "final"]
    assert LatentSpace(dict.fromkeys([names[0], *sorted(names[1:-1]), names[-1]], X)).layers == names


@pytest.mark.parametrize(("protocol", "is_zip"), [(2, True), (2, False), (5, True)])
def test_any_key_names_a_tensor_and_no_value_spoils_the_file(saved, protocol, is_zip):
    keys = {
        0.5: "0.5",
        None: "None",
        b"raw": "raw",
        np.str_("np"): "np",
        Site.MLP: "mlp",
        ("a", 1, 2, 3, 4): "a.1.2.3.4",
    }
    keys |= {"long" * 200: "item_6", frozenset([1]): "item_7", 2**70: "item_8"}
    circle = argparse.Namespace(weights=torch.ones(2, 2))
    circle.itself = circle
    others = {
        "circle": circle,
        "model": torch.nn.Linear(2, 2),
        "when": datetime.datetime.now(datetime.UTC),
        "complex": torch.ones(2, 2, dtype=torch.complex64),
        "f8": torch.ones(2, 2).to(torch.float8_e5m2),
        "sparse": torch.eye(2).to_sparse(1),
        "array": np.ones((2, 2)),
        "frame": pd.DataFrame({"a": [1.0, 2.0]}),
        "scores": [0.5, None],
    }
    content = dict.fromkeys(keys, torch.tensor(X)) | others
    space = LatentSpace.open(saved(content, pickle_protocol=protocol, _use_new_zipfile_serialization=is_zip))
    assert sorted(space) == sorted(keys.values()) and all(np.array_equal(space[name], X) for name in space)


@pytest.mark.parametrize("protocol", [2, 4, 5])
@pytest.mark.parametrize(
    "content",
    [
        ("a model", torch.tensor(X)),
        {0: np.asfortranarray(X, ">f8")},
        X,
        argparse.Namespace(h=X),
        Pair(torch.tensor(X), 1),
    ],
)
def test_a_lone_layer_is_found_wherever_it_lies(saved, content, protocol):
    space = LatentSpace.open(saved(content, pickle_protocol=protocol))
    assert [space[name].tolist() for name in space] == [X.tolist()]


def test_a_type_that_is_not_read_is_named_and_spoils_nothing(tmp_path):
    save_file({"h": torch.tensor(X), "f8": torch.tensor(X).to(torch.float8_e4m3fnuz)}, tmp_path / "x.safetensors")
    assert LatentSpace.open(tmp_path / "x.safetensors").layers == ["h"]
    for dtype, name in [(np.longdouble, "long double|f64"), ("c8", "complex64"), ("M8[s]", "datetime64")]:
        np.save(tmp_path / "x.npy", np.ones((2, 2), int).astype(dtype))
        with pytest.raises(InputError, match=f"such as .*({name})"):
            LatentSpace.open(tmp_path / "x.npy")


def test_a_matrix_of_labels_is_no_layer(layers, table):
    codes, labels = pd.factorize(table.tag)[0], table.assign(y=table.tag)
    one_hot = np.eye(3)[codes]
    assert LatentSpace(layers | {"labels_onehot": one_hot, "y_train": one_hot}).layers == list(layers)
    for matrix in (one_hot, 0.9 * one_hot + 0.03, np.column_stack([one_hot, table.y == "yes"])):
        with pytest.raises(InputError, match='layer "T" is the labels of column "y"'):
            dry_run(layers | {"T": matrix}, labels)
    assert dry_run(layers | {"T": one_hot}, labels, layers=["T", "clear"])["units"] == 2
    with pytest.warns(StudyWarning, match='feature 1 of layer "T" is a copy of column "size"'):
        LatentSpace(layers | {"T": table[["doc", "size"]].astype("f4")}).sweep(table["size"], target="values", **BARE)


@pytest.mark.parametrize("dtype", ["f2", "f4", "f8"])
@pytest.mark.parametrize("is_fixed", [False, True])
def test_a_parquet_column_of_embeddings_is_a_layer(tmp_path, dtype, is_fixed):
    fixed = pa.FixedSizeListArray.from_arrays(X.astype(dtype).ravel(), 4)
    columns = {
        "h": fixed if is_fixed else list(X.astype(dtype)),
        "y": range(6),
        "ragged": [[0.5] * n for n in range(6)],
        "records": [[{"score": 0.5}]] * 6,
    }
    parquet.write_table(pa.table(columns), tmp_path / "x.parquet", row_group_size=4)
    space = LatentSpace.open(tmp_path / "x.parquet")
    assert space.layers == ["h"] and np.array_equal(space["h"], X)


def test_parquet_lists_of_tokens_are_pooled_and_uneven_lists_refused(tmp_path):
    path = tmp_path / "x.parquet"
    parquet.write_table(pa.table({"h": STATES.tolist(), "mask": MASK.tolist(), "length": LENGTHS.tolist()}), path)
    for mask in ("mask", "length"):
        assert np.array_equal(LatentSpace.open(path, mask=mask, **LAST)["h"], STATES[range(3), LENGTHS - 1])
    for rows, cause in [
        ([[1.0, 2.0], [3.0], [4.0, 5.0, 6.0]], "another length than the first row's, in row 1"),
        ([[1.0, 2.0], [3.0, 4.0], [5.0, None]], "has a null.*in row 2"),
        ([[1.0, 2.0], None], "null or differ in length"),
    ]:
        parquet.write_table(pa.table({"h": rows}), path)
        with pytest.raises(InputError, match=cause):
            LatentSpace.open(path)["h"]


def test_one_parquet_file_gives_the_layer_and_the_labels(tmp_path, layers, table):
    path = tmp_path / "x.parquet"
    table.assign(h=list(layers["clear"])).to_parquet(path)
    found = burnprobe.run({"data": {"activations": path, "labels": path}, "task": {"label": "y"}} | BARE)
    assert np.array_equal(found.probe().direction, LatentSpace(layers["clear"]).linear_probe(table.y, **BARE).direction)
    with pytest.raises(InputError, match='column "h" has lists'):
        burnprobe.dry_run({"data": {"activations": path, "labels": path}, "task": {"label": "h"}})


def test_texts_keep_their_types_in_json_and_parquet(tmp_path):
    columns = {"text": [["a", "b"], []], "n": [1, None], "chat": [[{"role": "user"}], None], "ok": [True, False]}
    records = [dict(zip(columns, cells, strict=True)) for cells in zip(*columns.values(), strict=True)]
    (tmp_path / "t.json").write_text(json.dumps(records, indent=2))
    parquet.write_table(pa.table(columns), tmp_path / "t.parquet", compression="brotli")
    for path in tmp_path.iterdir():
        assert list(READERS[path.suffix](path).items()) == list(columns.items())


@pytest.mark.parametrize("start", ["sep=;\n", "My data\n", "My data;\n;\n"])
def test_texts_are_read_as_labels_are(tmp_path, start):
    (tmp_path / "t.csv").write_bytes(f"{start}text;y\n„groß“;1\nb;0\nc;1\n".encode("cp1252"))
    with pytest.warns(StudyWarning, match="Windows-1252"):
        assert READERS[".csv"](tmp_path / "t.csv") == {"text": ["„groß“", "b", "c"], "y": ["1", "0", "1"]}


def test_an_array_that_is_rewritten_after_its_check_gives_no_unit(layers, table, tmp_path):
    study = Study.of({"data": {"activations": layers, "labels": table}, "task": {"label": "y"}} | BARE)
    fitter = _engine.UnitFitter(study.checked(), 1, Options.of(tmp_path, {"backend": "cpu"}))
    assert fitter.fit((0, 0))
    layers["clear"][:] = layers["noise"]
    with pytest.raises(InputError, match="was changed"):
        fitter.fit((1, 0))
