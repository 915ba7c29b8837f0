"""The estimators and the permutation test take what scikit-learn's own take, and keep groups whole."""

import numpy as np
import pytest
from scipy import sparse
from sklearn.model_selection import GridSearchCV, GroupKFold, StratifiedGroupKFold, cross_val_score
from sklearn.utils.estimator_checks import check_estimator

import burnprobe

KINDS = {
    "linear": {},
    "mean-difference": {},
    "sparse": {"size": 8},
    "low-rank": {"size": 2, "max_iterations": 150},
    "random-features": {"size": 64},
    "bilinear": {"size": 8, "max_iterations": 150},
    "mlp": {"size": [16], "max_iterations": 150},
}


@pytest.fixture(scope="module")
def data():
    random = np.random.default_rng(0)
    x = random.normal(size=(90, 6)) * (random.random((90, 6)) < 0.6)
    value = x[:, 0] - x[:, 1] + 0.3 * random.normal(size=90)
    return x, np.digitize(value, [-0.3, 0.8]), value


@pytest.fixture(scope="module")
def near_copies():
    """Forty examples, five times each, with labels that no feature tells."""
    random, groups = np.random.default_rng(0), np.tile(np.arange(40), 5)
    x = random.normal(size=(40, 100))[groups] + 0.1 * random.normal(size=(200, 100))
    return x, random.integers(2, size=40)[groups], groups


@pytest.mark.filterwarnings("ignore")
@pytest.mark.parametrize("kind", KINDS)
@pytest.mark.parametrize("estimator", [burnprobe.ProbeClassifier, burnprobe.ProbeRegressor])
def test_scikit_learns_own_checks(estimator, kind):
    results = check_estimator(estimator(kind, **KINDS[kind]), on_fail=None, on_skip=None)
    failed = {each["check_name"]: each["exception"] for each in results if each["status"] == "failed"}
    # These compare to 1e-7, which is finer than f32. The next test compares more coarsely.
    failed.pop("check_sample_weight_equivalence_on_dense_data", None)
    failed.pop("check_sample_weight_equivalence_on_sparse_data", None)
    assert len(results) > 40
    assert not failed


@pytest.mark.filterwarnings("ignore")
@pytest.mark.parametrize("estimator", [burnprobe.ProbeClassifier, burnprobe.ProbeRegressor])
def test_knn_passes_those_checks_that_a_vote_by_cosine_can(estimator):
    results = check_estimator(estimator("knn"), on_fail=None, on_skip=None)
    assert sum(each["status"] == "passed" for each in results) > 40
    for each in results:
        # A row of weight 2 is one neighbour, and its two copies are two.
        if each["status"] == "failed" and "sample_weight_equivalence" not in each["check_name"]:
            assert "has only zeros in row" in str(each["exception"].__cause__ or each["exception"])


@pytest.mark.parametrize("backend", ["cpu", "flex"])
@pytest.mark.parametrize("keys", [{"kind": "mean-difference"}, {"tolerance": 1e-8}])
def test_a_row_of_weight_two_counts_as_two_rows(data, keys, backend):
    x, y, value = data
    repeats = np.random.default_rng(1).choice([0, 2, 3, 7], 90)
    for estimator, labels in [
        (burnprobe.ProbeClassifier(backend=backend, **keys), y),
        (burnprobe.ProbeClassifier(backend=backend, class_weight="balanced", **keys), y == 2),
        (burnprobe.ProbeRegressor(backend=backend, **keys), value),
    ]:
        weighted = estimator.fit(x, labels, repeats).probe_
        repeated = estimator.fit(x.repeat(repeats, 0), labels.repeat(repeats)).probe_
        assert np.allclose(weighted.decision_function(x), repeated.decision_function(x), atol=3e-3)
        assert weighted.objective == pytest.approx(repeated.objective, rel=1e-3)


@pytest.mark.parametrize("scale", [1e-200, 1e-3, 1e5, 1e200])
@pytest.mark.parametrize("kind", ["linear", "sparse", "mlp"])
def test_the_scale_of_the_weights_changes_no_fit(data, kind, scale):
    x, y, value = data
    weights = np.random.default_rng(1).uniform(0.5, 2, 90)
    for labels in (y, value):
        keys = {"size": 3, "max_iterations": 30} if kind != "linear" else {}
        plain, scaled = (
            burnprobe.fit(x, labels, 0.1, kind, True, w, "cpu", **keys)[0] for w in (weights, scale * weights)
        )
        assert scaled.objective == pytest.approx(plain.objective, rel=1e-3)


def test_balanced_classes_weigh_the_same(data):
    x, y, _ = data
    weights = np.where(y == 0, 9.0, 1.0)
    probe = burnprobe.ProbeClassifier(l2=1e6, class_weight="balanced").fit(x, y, weights)
    assert np.allclose(probe.predict_proba(x), 1 / 3, atol=1e-3)


@pytest.mark.parametrize("generator", [np.random.RandomState, np.random.default_rng])
def test_a_generator_seeds_a_fit_and_the_permutations(data, generator):
    x, y, _ = data

    def logits(state):
        return burnprobe.ProbeClassifier("random-features", size=16, random_state=state).fit(x, y).decision_function(x)

    def null(state):
        return burnprobe.permutation_test_score(burnprobe.ProbeClassifier(), x, y, None, 2, 5, state)[1]

    for draw in (logits, null):
        state = generator(1)
        first, second = draw(state), draw(state)
        assert np.array_equal(first, draw(generator(1))) and not np.array_equal(first, second)


@pytest.mark.parametrize("form", ["csr", "csc", "coo", "bsr", "dia", "dok", "lil"])
def test_every_sparse_format_gives_the_dense_result(data, form):
    x, y, _ = data
    given, probe = sparse.coo_array(x).asformat(form), burnprobe.ProbeClassifier(tolerance=1e-7)
    assert np.allclose(probe.fit(given, y).predict_proba(given), probe.fit(x, y).predict_proba(x), atol=2e-3)
    found, expected = (burnprobe.permutation_test_score(probe, rows, y, cv=2, n_permutations=3) for rows in (given, x))
    assert np.allclose([found[0], *found[1]], [expected[0], *expected[1]], atol=0.012)
    for space in (burnprobe.LatentSpace(given), burnprobe.LatentSpace({"layer": given})):
        assert np.allclose(space["layer"].toarray(), x)


def test_the_penalty_is_chosen_on_groups_that_were_held_out(near_copies):
    x, y, groups = near_copies
    penalties = [100, 1e-3]
    assert burnprobe.ProbeClassifier(l2=penalties).fit(x, y).l2_ == 1e-3, "without groups, the copies leak"
    search = GridSearchCV(
        burnprobe.ProbeClassifier(), {"l2": penalties}, cv=StratifiedGroupKFold(), scoring="neg_log_loss"
    )
    assert search.fit(x, y, groups=groups).best_params_["l2"] == 100
    assert burnprobe.ProbeClassifier(l2=penalties).fit(x, y, groups=groups).l2_ == 100
    assert burnprobe.ProbeRegressor(l2=penalties).fit(x, y, groups=groups.astype(str)).l2_ == 100


@pytest.mark.filterwarnings("ignore::burnprobe.StudyWarning")
@pytest.mark.parametrize("cv", [None, 3])
def test_the_permutation_test_keeps_groups_out_of_training(near_copies, cv):
    x, y, groups = near_copies
    for probe, splitter in [
        (burnprobe.ProbeClassifier(), StratifiedGroupKFold),
        (burnprobe.ProbeRegressor(), GroupKFold),
    ]:
        score, _, _ = burnprobe.permutation_test_score(probe, x, y, groups, cv, n_permutations=3)
        assert score == pytest.approx(
            cross_val_score(probe, x, y, groups=groups, cv=splitter(cv or 5)).mean(), abs=0.02
        )
        assert score < 0.75


@pytest.mark.parametrize(
    ("groups", "phrase"),
    [
        ([0, 1], "one for each of the 90 rows"),
        ([None, *range(89)], "row 0 is NaN or None"),
        ([0, 1] * 45, "5 folds need"),
    ],
)
def test_groups_that_cannot_make_folds_are_refused(data, groups, phrase):
    with pytest.raises(burnprobe.InputError, match=phrase):
        burnprobe.permutation_test_score(burnprobe.ProbeClassifier(), *data[:2], groups)
