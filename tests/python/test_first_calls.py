"""The short forms that Python takes, against the long forms that they stand for."""

import numpy as np
import pandas as pd
import pytest
import torch
from sklearn.metrics import r2_score, roc_auc_score

import burnprobe
from burnprobe import InputError, LatentSpace, StudyError

QUICK = {"controls": False, "backend": "cpu"}


def named(*names):
    return LatentSpace({name: np.full((4, 2), float(place)) for place, name in enumerate(names)})


@pytest.mark.parametrize(
    ("names", "number", "place"),
    [
        (["layer_0", "layer_2", "layer_10"], 2, 1),
        (["layer_0", "layer_2", "layer_10"], np.int64(-1), 2),
        (["mlp_1", "mlp_2", "mlp_3"], 2, 1),
        (["early", "late"], 1, 1),
    ],
)
def test_a_number_is_the_one_in_a_layers_name_or_else_its_place(names, number, place):
    assert named(*names)[number][0, 0] == place


@pytest.mark.parametrize(
    ("names", "layer", "phrase"),
    [
        (["layer_0", "layer_2"], 1, "no layer 1; the layers are layer_0, layer_2"),
        (["layer_0", "layer_2"], -3, "no layer -3"),
        (["head_1_0", "head_1_1"], 1, "fits several layers"),
        (["layer_0", "layer_1"], True, "a name or a whole number"),
        (["layer_0"], slice(2), "use space.take"),
        (["layer_0"], np.ones(4, bool), "use space.take"),
    ],
)
def test_a_number_that_names_no_one_layer_is_refused(names, layer, phrase):
    with pytest.raises(burnprobe.Error, match=phrase):
        named(*names)[layer]


def test_numbers_name_layers_in_every_call(layers, table):
    space = LatentSpace({"layer_0": layers["noise"], "layer_5": layers["clear"], "layer_7": layers["noise"]})
    results = space.sweep(table.y, layers=[0, 5], erasure={"methods": "leace", "repeats": 1}, **QUICK)
    assert results.summary.layer.tolist() == ["layer_0", "layer_5"] and results.probe(layer=0).layer == "layer_0"
    assert results.erase(space, layers=5).layers == ["layer_5"] and space.shape == (3, len(space), 12)
    assert set(burnprobe.compare(space, layers=[0, -1]).table("similarity").layer_b) == {"layer_0", "layer_7"}


@pytest.mark.parametrize(
    "rows", [slice(2, 5), [2, 3, -596], torch.arange(2, 5), pd.Series(np.isin(range(600), [2, 3, 4]))]
)
def test_take_gives_those_rows_of_the_layers_and_the_table(layers, table, rows):
    space = LatentSpace(layers)
    space.rows, space.untrained = table, LatentSpace(layers["noise"])
    taken = space.take(rows)
    assert taken.layers == ["noise", "clear"] and np.array_equal(taken["clear"], layers["clear"][2:5])
    assert taken.rows.equals(table[2:5].reset_index(drop=True)) and len(taken.untrained) == 3


@pytest.mark.parametrize("rows", [[], [600], [0.5], np.ones(5, bool), np.zeros(600, bool), "a"])
def test_take_refuses_rows_that_are_not_there(layers, rows):
    with pytest.raises(InputError, match=r"^rows: "):
        LatentSpace(layers).take(rows)


def test_hidden_states_are_pooled_without_naming_their_axes():
    states, mask = torch.arange(36.0).reshape(3, 3, 4), torch.tensor([[1, 1, 0], [1, 1, 1], [1, 0, 0]])
    space = LatentSpace((states, -states), pool="mean", mask={"attention_mask": mask})
    expected = np.stack([states[0, :2].mean(0), states[1].mean(0), states[2, 0]])
    assert np.array_equal(space[1], -expected) and np.array_equal(space.take([2, 0])[0], expected[[2, 0]])


def test_take_keeps_the_tokens_of_sequences():
    tokens = np.random.default_rng(0).normal(size=(300, 3))
    taken = LatentSpace(tokens, offsets=np.cumsum([0, *[2, 4] * 50])).take(slice(1, None))
    direct = LatentSpace(tokens[2:], offsets=np.cumsum([0, 4, *[2, 4] * 49]))
    probe = {"probe": {"kind": "token-linear", "aggregate": "max"}}
    first, second = (space.sweep(np.arange(99) % 2, **QUICK | probe).summary for space in (taken, direct))
    assert first.equals(second)


@pytest.mark.parametrize(
    ("short", "long"),
    [
        ({"l2": 0.5}, {"probe": {"l2": 0.5}}),
        (
            {"probe": ["mean-difference", "linear"], "l2": [1, 2]},
            {"probe": [{"kind": "mean-difference"}, {"kind": "linear", "l2": [1, 2]}]},
        ),
        ({"controls": False}, {"controls": {"tasks": 0, "permutations": 0}}),
        ({"directions": True, "curves": False}, {"directions": {}}),
        ({"where": {"tag": "NA"}}, {"data": {"where": {"tag": "NA"}}}),
        ({"positive": "no"}, {"task": {"positive": "no"}}),
    ],
)
def test_a_short_form_is_the_study_that_it_stands_for(layers, table, short, long):
    first, second = (LatentSpace(layers).sweep("y", table=table, **QUICK | form) for form in (short, long))
    assert first.manifest["study"] == second.manifest["study"]


def test_a_mask_under_where_gives_the_probe_of_those_rows(layers, table):
    space, keep = LatentSpace(layers), table.tag != "NA"
    masked, taken = (
        space.linear_probe(table.y, where=keep, **QUICK),
        space.take(keep).linear_probe(table.y[keep], **QUICK),
    )
    assert np.array_equal(masked.direction, taken.direction)


@pytest.mark.parametrize(
    ("slip", "phrase"),
    [
        ({"group": "doc"}, "did you mean `groups`"),
        ({"layer": 1}, "did you mean `layers`"),
        ({"alpha": 1}, "the penalty is `C`"),
        ({"cv": 5}, 'split={"folds": 5}'),
        ({"permutations": 5}, 'controls={"permutations": ...}'),
        ({"split": {"train": 0.8, "test": 0.2}}, '^split: the share of "val" is missing'),
        ({"probe": "mpl"}, '^probe.kind: unknown value "mpl"; did you mean "mlp"'),
        ({"target": "numbers"}, "^target: unknown value"),
        ({"controls": 5}, "^controls: expected keys with values"),
        ({"where": np.arange(600)}, "^where: expected True or False"),
        ({"probe": "mean-difference", "l2": 1}, "^l2: "),
    ],
)
def test_a_slip_is_named_in_the_callers_terms(layers, table, slip, phrase):
    with pytest.raises(StudyError, match=phrase):
        LatentSpace(layers).sweep(table.y, **slip)


def test_one_hot_labels_get_advice_before_anything_is_fitted(layers, table):
    with pytest.raises(StudyError, match=r"labels.argmax\(1\)"):
        LatentSpace(layers).linear_probe(pd.get_dummies(table.tag).to_numpy())


def test_each_output_has_the_r2_that_scikit_learn_gives(layers, table):
    targets = pd.DataFrame({"size": table["size"], "word": table.word})
    split = np.array(["train", "train", "val", "test"])[np.arange(600) % 4]
    results = LatentSpace(layers).sweep(targets, target="values", split=split, **QUICK)
    predicted = results.probe().decision_function(layers["clear"])
    expected = r2_score(targets[split == "test"], predicted[split == "test"], multioutput="raw_values")
    scores = results.table("output_scores").query("selected")
    assert scores.output.tolist() == ["size", "word"] and np.allclose(scores.r2, expected, atol=1e-5)
    assert (scores.r2_low < scores.r2).all() and f"{expected[0]:.3f}" in str(results)


def test_transfer_scores_are_scikit_learns_whichever_way_the_labels_come(layers, table):
    other = LatentSpace({name: values[:200] + layers["noise"][200:400] for name, values in layers.items()})
    other.rows = table[:200]
    forms = {"plain": {"labels": table.y[:200].tolist()}, "table": {"labels": table[:200]}, "own": {}}
    sets = [{"name": name, "activations": other} | form for name, form in forms.items()]
    results = LatentSpace(layers).sweep(table.y, transfer=sets, **QUICK)
    scores = results.table("transfer_scores").query("selected").set_index("dataset").auroc
    expected = roc_auc_score(table.y[:200], results.probe().predict_proba(other)[:, 1])
    assert np.allclose(scores[list(forms)], expected) and scores["test"] == results.probe().auroc


def test_print_shows_the_commands_table(command, configs, tmp_path):
    printed = command("run", configs / "agreement.toml", "--out", "out").stdout
    assert f"{burnprobe.load(tmp_path / 'out')}\n" == printed and "layer_6" in printed
