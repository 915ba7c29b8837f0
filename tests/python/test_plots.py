"""What `Results.plot` draws, against the tables."""

import io

import matplotlib
import numpy as np
import pandas as pd
import pytest
from matplotlib import pyplot

import burnprobe

matplotlib.use("agg")


@pytest.fixture(scope="module")
def space():
    noise, labels = np.random.default_rng(0).normal(size=(3, 300, 4)), np.arange(300) % 2
    return burnprobe.LatentSpace({f"layer_{5 * at}": noise[at] + 0.4 * at * labels[:, None] for at in range(3)})


@pytest.fixture(scope="module")
def results(space):
    return space.sweep(
        np.arange(300) % 2,
        probe=["linear", {"kind": "random-features", "name": r"$\wrong$", "features": [2, 16]}],
        controls={"permutations": 2},
        curves={"sizes": [30, 100], "repeats": 2},
        transfer={"name": "flipped", "activations": {name: -space[name] for name in space}},
        backend="cpu",
    )


@pytest.fixture(autouse=True)
def closed_figures():
    # Tests of other files may have left some open.
    pyplot.close("all")
    yield
    pyplot.close("all")


def heights(ax):
    return {line.get_label(): list(line.get_ydata()) for line in ax.get_lines()}


def test_depth_has_the_scores_their_band_and_the_controls(results):
    ax, rows = results.plot(probe="linear"), results.summary.query("probe == 'linear'")
    assert heights(ax) == {"real labels": list(rows.accuracy), "permuted labels": list(rows.control_accuracy)}
    assert set(ax.collections[0].get_paths()[0].vertices[:, 1]) == {*rows.accuracy_low, *rows.accuracy_high}
    assert list(ax.get_lines()[0].get_xdata()) == [0, 5, 10] and ax.get_ylabel() == "Test accuracy"


def swept(names, **study):
    noise = np.random.default_rng(0).normal(size=(len(names), 100, 2))
    space = burnprobe.LatentSpace(dict(zip(names, noise, strict=True)))
    return space.sweep(np.arange(100) % 2, controls=False, l2=1, backend="cpu", **study)


def places(ax):
    return {line.get_label(): list(line.get_xdata()) for line in ax.get_lines()}


def test_two_results_keep_their_depths_on_shared_axes():
    deep = swept(["layer_0", "layer_10", "layer_40"])
    shallow = swept(["layer_0", "layer_2", "layer_4"])
    ax = shallow.plot(ax=deep.plot(label="deep"), label="shallow")
    assert places(ax) == {"deep": [0, 10, 40], "shallow": [0, 2, 4]}
    assert len({line.get_color() for line in ax.get_lines()}) == 2
    assert all(float(tick.get_text().replace("\u2212", "-")) == tick.get_position()[0] for tick in ax.get_xticklabels())
    with pytest.raises(burnprobe.StudyError, match='give every call depth="relative"'):
        deep.plot(ax=ax, depth="relative")

    ax = shallow.plot(
        "auroc", deep.plot(label="deep", depth="relative"), label="shallow", depth="relative", color="red"
    )
    assert places(ax) == {"deep": [0, 0.25, 1], "shallow": [0, 0.5, 1]} and ax.get_lines()[1].get_color() == "red"
    assert ax.get_ylabel() == "Test accuracy; Test AUROC"
    with pytest.raises(burnprobe.InputError, match="For a paired test"):
        burnprobe.compare(deep, shallow)


@pytest.mark.parametrize(
    ("names", "expected"),
    [
        ("token_1/layer_0 token_1/layer_3 token_2/layer_0 token_2/layer_3", {"token_1": [0, 3], "token_2": [0, 3]}),
        ("mlp_1 layer_1 mlp_4 layer_4", {"mlp": [1, 4], "layer": [1, 4]}),
        ("gpt2_3 gpt2_7", {"real labels": [3, 7]}),
        ("embed h_1 h_2 h_5 final", {"embed": [0], "h": [1, 2, 5], "final": [6]}),
        ("stem top", {"real labels": ["stem", "top"]}),
        ("t_0.25 t_0.5", {"real labels": ["t_0.25", "t_0.5"]}),
    ],
)
def test_each_pooling_or_site_is_a_line(names, expected):
    assert places(swept(names.split()).plot()) == expected


def test_a_baseline_of_each_layer_follows_depth():
    other = dict(zip(["layer_1", "layer_4"], np.random.default_rng(1).normal(size=(2, 100, 2)), strict=True))
    results = swept(list(other), baseline={"name": "other", "activations": other})
    ax = results.plot()
    assert places(ax)["baseline:other"] == [1, 4] and heights(ax)["baseline:other"] == list(
        results.summary.accuracy[2:]
    )


def test_many_rare_tasks_are_a_heat_map_of_auroc(space):
    labels = pd.DataFrame(np.random.default_rng(0).random((300, 13)) < 0.2).add_prefix("is_")
    results = space.sweep(labels, controls=False, l2=1, backend="cpu")
    ax = results.plot()
    scores = results.summary.set_index(["task", "layer"]).auroc
    expected = [[scores[tick.get_text(), layer] for layer in space] for tick in ax.get_yticklabels()]
    assert len(expected) == 13 and ax.images[0].get_array().tolist() == expected


def test_without_test_scores_depth_says_that_it_shows_validation(space):
    results = space.sweep(np.arange(300) % 2, controls=False, evaluate={"test": "selected"})
    ax = results.plot()
    assert ax.get_ylabel() == "Validation accuracy" and heights(ax)["real labels"] == list(results.summary.val_accuracy)


def test_transfer_has_a_line_for_each_set_on_the_given_axes(results):
    _, ax = pyplot.subplots()
    assert results.plot("auroc", ax, kind="transfer", probe="linear") is ax
    flipped = results.table("metrics").query("probe == 'linear' and dataset == 'flipped' and metric == 'auroc'")
    assert heights(ax)["flipped"] == list(flipped.query("prevalence == 'natural'").value)


def test_curves_and_capacity_are_of_the_selected_layer(results):
    curves = results.table("curves").query("probe == 'linear' and layer == 'layer_10' and labels == 'real'")
    drawn = heights(results.plot(kind="curves", probe="linear"))["real labels"]
    assert drawn == list(curves.groupby("size").accuracy.mean())
    sizes = results.table("capacity").query("probe != 'linear' and layer == 'layer_10'")
    assert heights(results.plot(kind="capacity"))[r"\$\wrong\$"] == list(sizes.val_accuracy)


@pytest.mark.parametrize("split", [{}, {"split": {"folds": 3}}])
def test_shots_are_in_order_and_of_the_selected_layer_unless_one_is_named(space, split):
    study = {"episodes": {"shots": [8, 1], "repeats": 2}, "controls": False, "l2": 1, "backend": "cpu"}
    results = space.sweep(np.arange(300) % 2, **study | split)
    means = results.table("few_shot").sort_values("shots").groupby("layer")
    ax, best = results.plot(kind="shots"), means.get_group("layer_10")
    assert places(ax) == {"real labels": [1, 8]} and heights(ax) == {"real labels": list(best.accuracy)}
    assert set(ax.collections[0].get_paths()[0].vertices[:, 1]) == {*best.accuracy_low, *best.accuracy_high}
    results.plot("auroc", ax, kind="shots", layer=0, label="first")
    assert heights(ax)["first"] == list(means.get_group("layer_0").auroc)


def test_similarity_is_a_symmetric_heat_map(space):
    compared = burnprobe.compare(space, metrics=["cka"])
    grid = compared.plot().images[0].get_array()
    pair = compared.table("similarity").query("layer_a == 'layer_5' and layer_b == 'layer_10'")
    assert grid[1, 2] == grid[2, 1] == pair.value.item() and "cka" in str(compared)


@pytest.mark.parametrize("kind", ["depth", "transfer", "curves", "capacity"])
def test_a_name_is_not_read_as_mathematics(results, kind):
    with matplotlib.rc_context({"svg.fonttype": "none"}):
        results.plot(kind=kind).figure.savefig(picture := io.StringIO(), format="svg")
    assert r"$\wrong$" in picture.getvalue()


@pytest.mark.parametrize(
    ("arguments", "phrase"),
    [
        ({"metric": "r2"}, "no 'r2' to draw; the choices are .*auroc"),
        ({"metric": "curves"}, "use kind='curves'"),
        ({"kind": "bars"}, "the choices are depth"),
        ({"depth": "log"}, "the choices are number, relative"),
        ({"kind": "tasks", "label": "a"}, "label: does not apply"),
        ({"probe": "mlp"}, "probe: unknown value"),
        ({"kind": "shots"}, "it comes from a study with `episodes`"),
        ({"kind": "similarity"}, "it comes from burnprobe.compare"),
    ],
)
def test_what_cannot_be_drawn_is_refused_and_leaves_no_figure(results, arguments, phrase):
    with pytest.raises(burnprobe.Error, match=phrase):
        results.plot(**arguments)
    assert not pyplot.get_fignums()


def test_a_map_of_tasks_says_that_it_leaves_out_those_of_another_score(layers, table):
    tasks = [{"label": "y"}, {"label": "tag"}, {"label": "size", "target": "values"}]
    study = {"data": {"activations": layers, "labels": table}, "task": tasks, "controls": {"permutations": 0}}
    results = burnprobe.run(study, backend="cpu")
    assert results.plot(kind="tasks").get_ylabel() == "The 2 of 3 tasks that have this score"
    assert results.plot("r2", kind="tasks").get_ylabel() == "The 1 of 3 tasks that have this score"
