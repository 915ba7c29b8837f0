"""What the report's sentences say of a study. They are read without a browser."""

import base64
import hashlib
import html
import re

import numpy as np
import pandas as pd
import pytest

import burnprobe

pytestmark = pytest.mark.filterwarnings("ignore")

RANDOM = np.random.default_rng(0)
TRUTH = RANDOM.normal(size=(400, 8))
LAYERS = {
    f"layer_{depth}": strength * TRUTH + RANDOM.normal(size=TRUTH.shape) for depth, strength in enumerate([0, 1.5, 1.5])
}
FLAGS = pd.DataFrame(TRUTH > 0).add_prefix("flag_")
QUICK = {"controls": False, "probe": {"l2": 0.1}, "backend": "cpu", "progress": False}


def sweep(labels, **study):
    return burnprobe.LatentSpace(LAYERS).sweep(labels, **QUICK | study)


def text(results):
    """The words of the report, with one space in place of each run of tags and spaces."""
    return html.unescape(re.sub(r"(<[^>]+>|\s)+", " ", results.report().read_text("utf-8")))


def test_the_page_allows_its_own_script():
    results = sweep(FLAGS.flag_0)
    page = results.report().read_text("utf-8")
    (script,) = re.findall(r"<script>(.*?)</script>", page, re.DOTALL)
    digest = base64.b64encode(hashlib.sha256(script.encode()).digest()).decode()
    is_allowed = f"script-src 'sha256-{digest}'" in page
    assert is_allowed, f"The script changed: write 'sha256-{digest}' in crates/report/templates/page.html, and build."


@pytest.mark.parametrize("evaluate", [{"test": "none"}, {"bootstrap": 0}])
def test_tasks_that_were_not_tested_are_not_counted_as_failures(evaluate):
    page = text(sweep(FLAGS, evaluate=evaluate))
    assert "0 of 8" not in page and "Whether the 8 tasks can be decoded by the linear probe is not established" in page


def test_the_overview_names_a_lead_that_is_not_in_its_score():
    tasks = [{"label": name} for name in FLAGS] + [{"label": "rare"}]
    tasks += [{"name": "tags", "label": ["flag_0", "flag_1"], "target": "multilabel"}]
    data = {"activations": LAYERS, "labels": FLAGS.assign(rare=TRUTH[:, 0] > 1)}
    study = {"data": data, "task": tasks, "probe": {"l2": 0.1}, "controls": {"permutations": 19}}
    page = text(burnprobe.run(study | {"baseline": {"name": "line", "random_subspace": 1}}, progress=False))
    assert page.count(" points in accuracy over line") == 8 and page.count(" in AUPRC over line") == 1
    assert "The test AUPRC, as the mean over the labels, is" in page and "Benjamini and Hochberg" in page


def test_no_floor_is_noted_beside_an_adjusted_p_above_it():
    faint = {"faint": 0.25 * TRUTH + LAYERS["layer_0"], "clear": LAYERS["layer_1"]}
    faint |= {f"noise_{seed}": np.random.default_rng(seed + 1).normal(size=TRUTH.shape) for seed in range(12)}
    results = burnprobe.LatentSpace(faint).sweep(FLAGS.flag_0, **QUICK | {"controls": {"permutations": 19}})
    rows = results.summary
    at_floor = list(rows.layer[rows.p_adjusted == 0.05])
    assert (rows.p_value == 0.05).sum() > len(at_floor)
    assert re.findall(r"Note on ([\w, ]+): p is at its floor", text(results)) == [", ".join(at_floor)]


def test_repeats_are_not_called_folds_and_many_choices_are_counted():
    results = sweep(FLAGS.flag_0, split={"repeats": 12})
    chosen = pd.Series(results.summary.query("selected").fold_layers.item().split(", ")).value_counts()
    page = text(results)
    assert "each repeat's own layer" in page and "The repeats select different layers" in page
    assert len(chosen) == 2 and all(f"{layer} × {count}" in page for layer, count in chosen.items())
    assert "Test rows of all repeats" in page and "test rows, each left out of all repeats at once" in page
    assert "Test rows of the first repeat" in page


def test_confusions_say_when_they_are_of_one_seed_among_several():
    network = {"kind": "mlp", "hidden": [[4]]}
    pages = [text(sweep(FLAGS.flag_0, probe=network | {"seeds": seeds}, split={"folds": 2})) for seeds in (1, 2)]
    assert ["Commonest confusions of the first seed" in page for page in pages] == [False, True]


def test_outputs_that_try_every_penalty_are_not_said_to_stop_early():
    page = text(sweep(TRUTH[:, :3], target="values", probe={"l2_per_output": True}))
    assert "once validation got worse" not in page and "The test R², as the mean over the outputs, is" in page


def test_the_intervals_of_pairs_are_said_to_be_over_their_clusters():
    pairs = pd.DataFrame({"a": np.arange(400), "b": np.arange(400) // 4 * 4, "y": FLAGS.flag_0})
    data = {"activations": LAYERS, "labels": pairs, "pairs": ["a", "b"]}
    results = burnprobe.run({"data": data, "task": {"label": "y"}, "controls": False}, progress=False)
    row = results.summary.iloc[0]
    assert row.n_test == 4 * row.n_test_groups and f"{row.n_test} test pairs" in text(results)
    assert "a jackknife over the test clusters of connected pairs" in text(results)


def test_one_episode_is_not_said_to_have_an_interval():
    pages = [text(sweep(FLAGS.flag_0, episodes={"repeats": repeats})) for repeats in (1, 2)]
    assert ["the episodes' variance" in page for page in pages] == [False, True]
