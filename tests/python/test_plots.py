"""What `Results.plot` draws, against the tables."""

import io

import matplotlib
import numpy as np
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
    yield
    pyplot.close("all")


def heights(ax):
    return {line.get_label(): list(line.get_ydata()) for line in ax.get_lines()}


def test_depth_has_the_scores_their_band_and_the_controls(results):
    ax, rows = results.plot(probe="linear"), results.summary.query("probe == 'linear'")
    assert heights(ax) == {"real labels": list(rows.accuracy), "permuted labels": list(rows.control_accuracy)}
    assert set(ax.collections[0].get_paths()[0].vertices[:, 1]) == {*rows.accuracy_low, *rows.accuracy_high}
    assert [tick.get_text() for tick in ax.get_xticklabels()] == ["0", "5", "10"] and ax.get_ylabel() == "Test accuracy"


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
        ({"probe": "mlp"}, "probe: unknown value"),
        ({"kind": "similarity"}, "it comes from burnprobe.compare"),
    ],
)
def test_what_cannot_be_drawn_is_refused_and_leaves_no_figure(results, arguments, phrase):
    with pytest.raises(burnprobe.Error, match=phrase):
        results.plot(**arguments)
    assert not pyplot.get_fignums()
