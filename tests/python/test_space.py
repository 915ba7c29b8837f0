"""Arrays and columns in memory, against the command on the same data in files."""

import csv

import numpy as np
import pandas as pd
import pytest
import torch
from safetensors.numpy import save_file

import burnprobe
from burnprobe import InputError, LatentSpace, StudyError

QUICK = {"controls": {"permutations": 2, "tasks": 2}, "backend": "cpu"}


def test_a_sweep_writes_the_bytes_of_the_command(layers, table, command, tmp_path):
    save_file(layers, tmp_path / "x.safetensors")
    table.to_csv(tmp_path / "y.csv", index=False)
    flags = "--activations x.safetensors --labels y.csv --label tag --group doc --type word --backend cpu --out out"
    command("run", *flags.split())
    in_order = dict(sorted(layers.items()))
    results = LatentSpace(in_order).sweep(table.tag, groups=table.doc, types=table.word, backend="cpu")
    for name in ("summary.csv", "probes.csv", "metrics.csv", "weights.safetensors", "audit.json"):
        assert (results.folder / name).read_bytes() == (tmp_path / "out" / name).read_bytes(), name


LAYOUTS = {
    "f64": lambda x: x.astype("f8"),
    "f16": lambda x: x.astype("f2"),
    "fortran": np.asfortranarray,
    "strided": lambda x: np.repeat(x, 2, axis=1)[:, ::2],
    "reversed": lambda x: x[::-1].copy()[::-1],
    "big-endian": lambda x: x.astype(">f4"),
    "lists": lambda x: x.tolist(),
    "frame": pd.DataFrame,
    "tensor": lambda x: torch.tensor(x, requires_grad=True),
    "transposed tensor": lambda x: torch.tensor(x.T.copy()).T,
    "bf16": lambda x: torch.tensor(x).bfloat16(),
}


@pytest.mark.parametrize("layout", LAYOUTS)
def test_every_layout_gives_the_same_probe(layers, table, layout):
    expected = LatentSpace(layers).linear_probe(table.y, "clear", **QUICK)
    space = LatentSpace({"clear": LAYOUTS[layout](layers["clear"])})
    assert np.array_equal(space["clear"], layers["clear"])
    assert np.array_equal(space.linear_probe(table.y, **QUICK).direction, expected.direction)


@pytest.mark.parametrize("layout", ["f16", "fortran", "strided", "transposed tensor", "bf16"])
def test_the_engine_reads_the_callers_own_memory(layers, table, layout):
    given = LAYOUTS[layout](layers["clear"])
    space = LatentSpace({"clear": given})
    given[5, 7] = float("nan")
    with pytest.raises(InputError, match=r'<activations>: layer "clear" has NaN at row 5, feature 7'):
        space.sweep(table.y)


def test_bf16_keeps_its_range():
    assert LatentSpace({"h": torch.full((2, 2), 2.0**100).bfloat16()})["h"][0, 0] == 2.0**100


def test_tokens_are_pooled_under_a_mask():
    states, mask = np.arange(24.0).reshape(2, 3, 4), np.array([[True, True, False], [False, True, True]])
    space = LatentSpace([states], axes=["row", "token", "feature"], pool="mean", mask=mask)
    assert np.array_equal(space["layer_0"], [states[0, :2].mean(0), states[1, 1:].mean(0)])


@pytest.mark.parametrize(
    "form", [list, np.array, torch.tensor, pd.Categorical, lambda y: pd.Series(y, index=y[::-1], dtype="Int64")]
)
def test_labels_meet_rows_by_order_in_any_form(layers, table, form):
    result = LatentSpace(layers).linear_probe(form((table.y == "yes").astype(int).tolist()), **QUICK)
    assert result.layer == "clear" and result.accuracy > 0.9
    assert result.results.manifest["tasks"]["label"]["classes"] == ["0", "1"]


@pytest.mark.parametrize("gap", [None, np.nan, pd.NA])
def test_a_gap_is_a_missing_label_and_not_a_class(layers, table, gap):
    labels = [gap if row < 100 else tag for row, tag in enumerate(table.tag)]
    task = LatentSpace(layers).sweep(labels, **QUICK).manifest["tasks"]["label"]
    assert task["classes"] == ["007", "=x", "NA"] and np.sum(list(task["class_counts"].values())) == 500


def test_tables_give_names_and_numbers_back_as_they_were(layers, table):
    space = LatentSpace({"=1+1": layers["clear"], "007": layers["noise"]})
    results = space.sweep(table.tag.rename("NA"), output={"assignments": True}, **QUICK)
    assert results.summary[["task", "layer", "selected"]].values.tolist() == [
        ["NA", "=1+1", True],
        ["NA", "007", False],
    ]
    with (results.folder / "probes.csv").open() as file:
        assert results.probes.val_loss.tolist() == [float(row["val_loss"]) for row in csv.DictReader(file)]
    assert results.table("assignments")["NA"].tolist() == table.tag.tolist()


def test_a_probe_predicts_and_decomposes_as_its_weights_say(layers, table):
    result, rows = LatentSpace(layers).linear_probe(table.tag, "clear", **QUICK), layers["clear"]
    bias = result.results.tensors("weights")[f"{result.summary['id']}.bias"]
    chances = torch.tensor(rows @ result.direction.T + bias).softmax(1).numpy()
    assert np.allclose(result.predict(rows)[["p/007", "p/=x", "p/NA"]], chances, atol=1e-5)

    concept, residual = result.decompose(torch.tensor(rows))
    assert np.allclose(concept + residual, rows) and np.linalg.matrix_rank(concept, tol=1e-6) == 2
    assert np.allclose((concept * residual).sum(1), 0, atol=1e-9)
    assert np.allclose(np.ptp(residual @ result.direction.T, axis=1), 0, atol=1e-4)


def test_columns_and_a_lone_layer_may_be_named(layers, table):
    summary = LatentSpace(layers).sweep(["y", "tag"], table=table, layers="clear", **QUICK).summary
    assert summary[["task", "layer"]].values.tolist() == [["y", "clear"], ["tag", "clear"]]


def test_a_matrix_of_values_is_one_task(layers, table):
    values = np.column_stack([table["size"], -table["size"]])
    result = LatentSpace(layers).linear_probe(values, target="values", **QUICK)
    assert result.summary["r2"] > 0.9 and result.direction.shape == (2, 12) and result.direction[1, 3] < 0


def test_every_analysis_is_reachable(layers, table):
    space = LatentSpace(layers)
    results = space.sweep(
        "y",
        table=table,
        groups="doc",
        probe=[{}, {"kind": "mlp", "hidden": [[4]], "max_iterations": 20}],
        curves={"sizes": np.array([50, 200]), "repeats": 1},
        mdl={"fractions": [0.5]},
        directions={"resamples": 2},
        erasure={"methods": "leace", "repeats": 1},
        baseline=[{"name": "other", "activations": layers["noise"]}, {"name": "word", "categories": "word"}],
        transfer={"name": "flipped", "activations": {name: -values for name, values in layers.items()}},
        **QUICK,
    )
    for name in ("curves", "mdl", "stability", "erasure", "comparisons", "group_splits"):
        assert len(results.table(name)) > 0
    flipped = results.table("metrics").query("dataset == 'flipped' and metric == 'auroc' and layer == 'clear'")
    assert flipped.value.iloc[0] < 0.1

    train = table.doc.astype(str).isin(results.table("group_splits").query("split == 'train'").group)
    erased = results.erase(space)["clear"][train]
    assert np.allclose(erased[table.y[train] == "yes"].mean(0), erased[table.y[train] == "no"].mean(0), atol=1e-4)
    with pytest.raises(burnprobe.FolderError, match="not linear"):
        _ = results.probe(probe="mlp").direction


def test_compare_gives_the_closed_form(layers, table):
    x, y = (values - values.mean(0) for values in layers.values())
    expected = np.sum((x.T @ y) ** 2) / np.linalg.norm(x.T @ x) / np.linalg.norm(y.T @ y)
    similarity = burnprobe.compare({"a": x}, LatentSpace({"b": y}), metrics=["cka"], by=table.y).table("similarity")
    assert similarity.stimuli.tolist() == ["all", "y=no", "y=yes"]
    assert similarity.value[0] == pytest.approx(expected, rel=1e-4)


@pytest.mark.parametrize(
    ("call", "error", "phrase"),
    [
        (lambda space, y: space.sweep(y[:-1]), InputError, "599 rows of labels, but <activations> has 600"),
        (lambda space, y: space.sweep(y, groups=y[:5].tolist()), InputError, "'group' has 5 rows"),
        (lambda space, y: space.sweep(y, controls={"permutatons": 1}), StudyError, 'controls: .*"permutations"'),
        (lambda space, y: space.sweep(y, probe={"l2": float("nan")}), StudyError, "l2 of probe .* NaN"),
        (lambda space, y: space.sweep(y, seed=object()), StudyError, "seed: expected"),
        (lambda space, y: space.sweep(y, thread=2), StudyError, "did you mean `threads`"),
        (lambda space, y: space.sweep(y, threads=0), StudyError, "threads: must be"),
        (lambda space, y: space.sweep(y, backend="tpu"), StudyError, "backend: unknown value"),
        (lambda space, y: space.sweep(y, kernels="fast"), StudyError, "kernels: unknown value"),
        (lambda space, y: space.sweep(y, memory="1KiB"), burnprobe.BudgetError, "too small"),
        (lambda space, y: space.sweep(y, backend="wgpu", device=99), burnprobe.DeviceError, "device 99|no Vulkan"),
        (lambda space, y: space.sweep({"a": y, "b": y}).probe(), burnprobe.FolderError, "needs the argument task"),
        (lambda space, y: space.sweep(y, client=object()), StudyError, "expected a Dask Client"),
        (lambda space, y: space.linear_probe(y, "claer"), InputError, 'did you mean "clear"'),
        (lambda space, y: space["claer"], InputError, 'did you mean "clear"'),
        (lambda space, y: LatentSpace({"h": np.zeros((2, 3, 4))}), InputError, "more than two axes"),
        (lambda space, y: LatentSpace({"h": np.array([["a"]])}), InputError, "array of numbers"),
        (lambda space, y: LatentSpace({}), InputError, "holds no layer"),
        (lambda space, y: burnprobe.load("nowhere"), burnprobe.FolderError, "nowhere"),
    ],
)
def test_bad_input_raises_a_typed_error_with_its_cause(layers, table, call, error, phrase):
    with pytest.raises(error, match=phrase):
        call(LatentSpace(layers), table.y)
