"""Few-shot episodes: their rows, their choices, their intervals and where they are shown."""

import numpy as np
import pandas as pd
import pytest
from needles import Needles
from scipy import sparse, stats
from sklearn.linear_model import LogisticRegression

import burnprobe
from burnprobe import LatentSpace, StudyError

QUICK = {"controls": False, "backend": "cpu", "progress": False}
CLASSES, WIDTH = 3, 8
EQUAL_VOTES = {"kind": "knn", "temperature": np.inf}


def draw(train=20, val=5, test=60, signal=2.0):
    """So many rows of each class on each side."""
    split = np.repeat(["train", "val", "test"], CLASSES * np.array([train, val, test]))
    y = np.arange(len(split)) % CLASSES
    return np.random.default_rng(0).normal(size=(len(y), WIDTH)) + signal * np.eye(WIDTH)[y], y, split


def sweep(x, y, split, **study):
    return LatentSpace(x).sweep(y, split=split, **QUICK | study)


@pytest.mark.parametrize(("val", "study"), [(0, {}), (2, {"evaluate": {"final_fit": True}})])
def test_an_episode_of_the_whole_training_side_is_scikit_learns_fit(val, study):
    x, y, split = draw(train=8 - val, val=val)
    probe = {"C": 0.1, "tolerance": 1e-6}
    results = sweep(x, y, split, data={"standardize": False}, probe=probe, episodes={"repeats": 2}, **study)
    peer = LogisticRegression(C=0.1, tol=1e-10).fit(x[split != "test"], y[split != "test"])
    chances, tested = peer.predict_proba(x[split == "test"]), y[split == "test"]
    [mean] = results.table("few_shot").itertuples()
    assert (mean.shots, mean.episodes, mean.n_train, mean.accuracy_sd) == (8, 2, 24, 0)
    assert mean.accuracy == pytest.approx(peer.score(x[split == "test"], tested))
    assert mean.cross_entropy == pytest.approx(-np.log(chances[np.arange(len(tested)), tested]).mean(), abs=1e-3)


def test_no_validation_label_reaches_an_episode():
    x, y, split = draw()
    probes = [{"l2": [100, 0.1, 0.001]}, {"kind": "mlp", "hidden": [[8]]}]
    study = {"probe": probes, "episodes": {"shots": [1, 4], "repeats": 3}}
    misled = sweep(x, np.where(split == "val", (y + 1) % CLASSES, y), split, **study)
    results = sweep(x, y, split, **study)
    pd.testing.assert_frame_equal(results.table("episodes"), misled.table("episodes"))
    assert misled.summary.l2[0] == 100 != results.summary.l2[0]
    linear = results.table("episodes").query("probe == 'linear'")
    assert linear.l2[linear.shots == 1].eq(0.1).all() and linear.l2[linear.shots == 4].lt(100).all()


def test_an_episodes_own_rows_choose_a_strong_penalty_for_noise():
    x, y, split = draw(signal=0.0)
    episodes = sweep(x, y, split, l2=[100, 0.001, 0.0001], episodes={"shots": 10, "repeats": 5}).table("episodes")
    assert episodes.l2.eq(100).all()


def test_the_interval_adds_the_episodes_variance_to_that_of_the_test_groups():
    x, y, split = draw(test=1000, signal=1.5)
    results = sweep(x, y, split, C=1, episodes={"shots": 2, "repeats": 5})
    each, [mean] = results.table("episodes").accuracy, results.table("few_shot").itertuples()
    assert (mean.accuracy, mean.accuracy_sd) == pytest.approx((each.mean(), each.std()))
    of_episodes, of_rows = stats.t.ppf(0.975, 4) * each.sem(), 2 * (0.25 / 3000) ** 0.5
    assert of_rows < of_episodes < mean.accuracy_high - mean.accuracy < np.hypot(of_episodes, of_rows)

    [alone] = sweep(x, y, split, C=1, episodes={"shots": 2, "repeats": 1}).table("few_shot").itertuples()
    assert alone.accuracy == each[0] and np.isnan(alone.accuracy_low) and "one episode" in alone.note


@pytest.mark.parametrize("stored", [np.asarray, sparse.csr_array])
def test_every_kind_of_one_vector_learns_from_more_shots(stored):
    x, y, split = draw(signal=3.0)
    probes = [{"kind": kind} for kind in ("linear", "mean-difference", "mlp", "bilinear")]
    probes += [{"kind": "sparse", "k": [1, 4], "C": 1}, {"kind": "low-rank", "rank": 1, "l2": 0.01}]
    probes += [{"kind": "random-features", "features": 64, "l2": 0.1, "seeds": 2, "choose_seed": True}]
    results = sweep(stored(x), y, split, probe=probes, episodes={"shots": [1, 12], "repeats": 3})
    accuracy = results.table("few_shot").pivot(index="probe", columns="shots", values="accuracy")
    assert len(accuracy) == 7 and (accuracy[12] > accuracy[1]).all() and accuracy[12].min() > 0.55


def test_one_shot_goes_by_the_nearest_row_whatever_else_is_listed():
    x, y, split = draw(signal=4.0)
    probes = [{"kind": "knn", "name": "equal", "k": [20, 3, 1], "temperature": np.inf}, {"kind": "knn"}]
    equal, weighted = sweep(x, y, split, probe=probes, episodes={"shots": 1}).table("few_shot").accuracy
    assert equal == weighted > 0.6


def test_probes_of_tokens_have_episodes_too():
    results = Needles.draw().sweep({"kind": "token-linear", "aggregate": "max", "C": 1}, episodes={"shots": 30})
    assert results.table("few_shot").accuracy[0] > 0.7


def test_folds_pool_each_episodes_test_rows():
    x, y, _ = draw()
    groups = np.arange(len(y)) // 15
    results = sweep(x, y, {"folds": 5}, groups=groups, C=1, episodes={"shots": 4, "repeats": 3})
    each, [mean] = results.table("episodes"), results.table("few_shot").itertuples()
    assert len(each) == 3 and (each.accuracy * len(y)).to_numpy() == pytest.approx((each.accuracy * len(y)).round())
    assert 0.4 < mean.accuracy_low < mean.accuracy < mean.accuracy_high < 0.95


def test_threads_shards_and_further_shots_change_no_episode(tmp_path):
    x, y, split = draw()
    layers, study = {"a": x, "b": x[:, :4]}, {"episodes": {"shots": [2, 5], "repeats": 3}}
    whole = sweep(layers, y, split, threads=1, **study)
    for shard in (0, 1):
        sweep(layers, y, split, threads=3, shard=f"{shard}/2", out=tmp_path / str(shard), **study)
    merged = burnprobe.merge([tmp_path / "0", tmp_path / "1"], out=tmp_path / "all")
    for name in ("episodes.csv", "few_shot.csv"):
        assert (merged.folder / name).read_bytes() == (whole.folder / name).read_bytes()
    fewer = sweep(layers, y, split, episodes={"shots": 5, "repeats": 3}).table("episodes")
    pd.testing.assert_frame_equal(fewer, whole.table("episodes").query("shots == 5").reset_index(drop=True))


def test_the_terminal_and_the_report_show_the_layers_that_may_be_looked_at():
    x, y, split = draw()
    layers, study = {"clear": x, "noise": x[:, 3:]}, {"C": 1, "episodes": {"shots": [1, 4], "repeats": 2}}
    results = sweep(layers, y, split, baseline={"name": "random", "random_subspace": 2, "layers": ["clear"]}, **study)
    means = results.table("few_shot")
    assert means.layer.unique().tolist() == ["clear", "noise", "baseline:random"]
    page = results.report().read_text()
    assert "4-shot" in str(results) and "Few-shot accuracy by depth" in page and "means of 2 episodes" in page
    for accuracy in means.accuracy:
        assert f"{100 * accuracy:.1f} [" in str(results).split("Few shots")[1]
        assert f"<td>{100 * accuracy:.1f}%" in page.split("<h3>Few shots")[1]

    hidden = sweep(layers, y, split, evaluate={"test": "selected"}, **study)
    assert set(hidden.table("episodes").layer) == set(hidden.table("few_shot").layer) == {"clear"}


@pytest.mark.parametrize(
    ("study", "phrase"),
    [
        ({"episodes": {"shots": [2, 20]}}, 'episodes.shots: has 20, but .* down to 19: "1"; ask for fewer'),
        ({"episodes": {"shots": [8, 3]}, "probe": EQUAL_VOTES}, "k of probe .* 10, .*tie in the 3-shot .* most 8,"),
        ({"episodes": {"shots": 1}, "probe": EQUAL_VOTES | {"k": 2}}, "tie in the 1-shot .* at most 1,"),
        ({"episodes": {"shots": 0}}, "episodes.shots: must be from 1"),
        ({"episodes": True, "target": "values"}, "episodes: draw rows of each class"),
        ({"episodes": True, "evaluate": {"test": "none"}}, "episodes: are scored on test rows"),
    ],
)
def test_episodes_that_cannot_be_drawn_or_scored_are_refused(study, phrase):
    x, y, split = draw()
    with pytest.raises(StudyError, match=phrase):
        sweep(x, y, split, where=np.arange(len(y)) != 1, **study)


def test_no_episode_chooses_equal_votes_of_all_its_rows():
    results = sweep(*draw(signal=0), probe=EQUAL_VOTES | {"k": [3, 12]}, episodes={"shots": 4, "repeats": 20})
    assert set(results.table("episodes").k) == {3}
