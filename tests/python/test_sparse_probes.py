"""k-sparse and L1 probes against scikit-learn, and against the conditions of their optimum."""

import numpy as np
import pytest
from scipy import sparse
from scipy.special import log_softmax
from sklearn.feature_selection import f_classif, f_regression
from sklearn.linear_model import ElasticNet, LogisticRegression, Ridge
from sklearn.svm import l1_min_c

import burnprobe
from burnprobe import InputError, StudyError

ROWS, WIDTH = 400, 60


def sample(classes=2, rows=ROWS, width=WIDTH):
    """Correlated features that are mostly 0, beside one that is constant and one far from 0."""
    random = np.random.default_rng(classes)
    x = np.maximum(
        random.normal(size=(rows, 8)) @ random.normal(size=(8, width)) + 2 * random.normal(size=(rows, width)) - 3, 0
    )
    x[:, 3], x[:, 4] = 2, 100 + random.normal(size=rows)
    scores = (x - x.mean(0))[:, 4:12] @ random.normal(size=(8, classes)) + random.gumbel(size=(rows, classes))
    return x.astype("f4"), scores.argmax(1), scores


def standardised(x):
    return (x - x.mean(0, dtype="f8")) / np.where(x.std(0) > 0, x.std(0, dtype="f8"), 1)


def loss_and_slopes(x, y, logits, weights=None):
    logits = np.hstack([0 * logits, logits]) if logits.shape[1] == 1 else logits
    weights = np.full(len(y), 1 / len(y)) if weights is None else weights / weights.sum()
    logs = log_softmax(logits, 1)
    residuals = weights[:, None] * (np.exp(logs) - np.eye(logits.shape[1])[y])
    return -weights @ logs[np.arange(len(y)), y], (residuals.T @ x)[1 if logits.shape[1] == 2 else 0 :]


FORMS = pytest.mark.parametrize("form", [np.asarray, sparse.csr_array], ids=["dense", "sparse"])


@FORMS
@pytest.mark.parametrize("classes", [2, 4])
@pytest.mark.parametrize("ranking", ["mean-difference", "f-statistic"])
def test_k_sparse_is_scikit_learns_protocol(form, classes, ranking):
    x, y, _ = sample(classes)
    varying = np.flatnonzero(x.std(0))
    scores = np.max(
        [np.abs(x[y == own].mean(0, dtype="f8") - x[y != own].mean(0, dtype="f8")) for own in range(classes)], 0
    )[varying]
    order = varying[
        np.argsort(-(scores if ranking == "mean-difference" else f_classif(x[:, varying].astype("f8"), y)[0]))
    ]
    fits = burnprobe.fit(form(x), y, [0.001, 0.1], "sparse", standardize=False, k=[100, 1, 6], ranking=ranking)
    assert fits.table[["k", "l2"]].to_numpy().tolist() == [[k, l2] for k in (1, 6, 100) for l2 in (0.1, 0.001)]
    for fit in fits:
        assert fit.status == "converged" and fit.features.tolist() == order[: fit.k].tolist()
        chosen = x[:, fit.features].astype("f8")
        best = LogisticRegression(C=1 / (fit.l2 * ROWS), solver="newton-cholesky", tol=1e-10).fit(chosen, y)
        ours, theirs = (
            loss_and_slopes(chosen, y, logits.reshape(ROWS, -1))[0] + fit.l2 / 2 * np.sum(weight**2)
            for logits, weight in [
                (fit.decision_function(form(x)), fit.weight),
                (best.decision_function(chosen), best.coef_),
            ]
        )
        assert ours == pytest.approx(theirs, rel=2e-4) and fit.objective == pytest.approx(ours, rel=1e-4)


@FORMS
@pytest.mark.parametrize("classes", [2, 3, 5])
def test_an_elastic_net_meets_the_conditions_of_its_optimum(form, classes):
    x, y, _ = sample(classes)
    weights = np.random.default_rng(0).integers(3, size=ROWS).astype(float)
    fits = burnprobe.fit(form(x), y, [0, 0.05], standardize=False, sample_weight=weights, l1=[0.003, 10, 0.03])
    assert fits[0].nonzero == 0 == len(fits[0].features) and 0 < fits[1].nonzero < fits[2].nonzero
    for fit in fits:
        loss, slopes = loss_and_slopes(x - x.mean(0), y, fit.decision_function(x), weights)
        slopes += fit.l2 * fit.weight
        wrong = np.where(fit.weight == 0, np.maximum(np.abs(slopes) - fit.l1, 0), slopes + fit.l1 * np.sign(fit.weight))
        assert fit.status == "converged" and np.abs(wrong).max() < (0.01 * fit.l1 if fit.l2 == 0 else 3e-3)
        penalty = fit.l1 * np.abs(fit.weight).sum() + fit.l2 / 2 * np.sum(fit.weight**2)
        assert fit.objective == pytest.approx(loss + penalty, rel=1e-4)


@FORMS
def test_values_are_penalised_in_their_own_units(form):
    x, _, scores = sample()
    y, scaled = 50 * scores[:, 0] + 7, standardised(x)
    for fit in burnprobe.fit(form(x), y, [0, 0.1], l1=[5, 0.5]):
        strength = fit.l1 + fit.l2
        best = ElasticNet(strength, l1_ratio=fit.l1 / strength, tol=1e-10, max_iter=10_000).fit(scaled, y)
        objective = (
            np.mean((best.predict(scaled) - y) ** 2) / 2
            + fit.l1 * np.abs(best.coef_).sum()
            + fit.l2 / 2 * best.coef_ @ best.coef_
        )
        assert fit.objective == pytest.approx(objective, rel=1e-4)
        np.testing.assert_allclose(fit.predict(x), best.predict(scaled), atol=0.02 * y.std())

    [fit] = burnprobe.fit(form(x), y, 0.01, "sparse", k=5, ranking="f-statistic")
    assert fit.features.tolist() == np.argsort(-f_regression(scaled, y)[0])[:5].tolist()
    best = Ridge(0.01 * ROWS).fit(scaled[:, fit.features], y)
    np.testing.assert_allclose(fit.predict(x), best.predict(scaled[:, fit.features]), atol=0.01 * y.std())


def test_the_l1_ranking_passes_over_a_near_copy():
    random = np.random.default_rng(0)
    x = random.normal(size=(2000, 10))
    y = 2 * x[:, 0] + x[:, 5] + random.logistic(size=2000) > 0
    x[:, 1] = x[:, 0] + 0.5 * random.normal(size=2000)
    [by_means], [by_path] = (burnprobe.fit(x, y, 0.01, "sparse", k=2, ranking=own) for own in ["mean-difference", "l1"])
    assert by_means.features.tolist() == [0, 1] and by_path.features.tolist() == [0, 5]


def test_more_weights_than_a_matrix_of_them_would_pay_for():
    random = np.random.default_rng(0)
    x = sparse.random_array((3000, 5000), density=0.001, rng=random, format="csr")
    y = x @ random.normal(size=5000) + 0.1 * random.normal(size=3000) > 0
    x.indices, x.indptr = x.indices.astype("i4"), x.indptr.astype("i4")
    l1 = 0.03 / (l1_min_c(x, y, loss="log", fit_intercept=False) * 3000)
    [fit] = burnprobe.fit(x, y, standardize=False, l1=l1)
    best = LogisticRegression(l1_ratio=1, C=1 / (l1 * 3000), solver="liblinear", intercept_scaling=100, tol=1e-6).fit(
        x, y
    )
    theirs = (
        loss_and_slopes(np.zeros((3000, 1)), y.astype(int), best.decision_function(x)[:, None])[0]
        + l1 * np.abs(best.coef_).sum()
    )
    assert fit.status == "converged" and fit.nonzero > 1000 and fit.objective == pytest.approx(theirs, rel=1e-4)


@pytest.mark.parametrize("options", [{"l1": [0.03, 0.003]}, {"kind": "sparse", "k": [2, 40], "l2": 0.01}])
def test_a_fit_has_the_same_bits_alone_and_on_any_threads(options):
    x, y, _ = sample(3, rows=2500)
    labels = np.column_stack([y[::-1], y, y == 0])
    among, alone = burnprobe.fit(x, labels, threads=3, **options)[2:4], burnprobe.fit(x, y, threads=1, **options)
    assert all(np.array_equal(one.weight, other.weight) for one, other in zip(among, alone, strict=True))


@pytest.mark.parametrize("kind", ["linear", "mean-difference", "mlp"])
def test_other_kinds_take_sparse_features(kind):
    x, y, _ = sample()
    l2 = None if kind == "mean-difference" else 0.01
    [dense], [fit] = (burnprobe.fit(rows, y, l2, kind) for rows in (x, sparse.coo_array(x)))
    np.testing.assert_allclose(fit.predict_proba(sparse.csc_array(x)), dense.predict_proba(x), atol=0.02)


def test_an_estimator_chooses_k_on_sparse_features():
    random = np.random.default_rng(0)
    x = sparse.random_array((600, 300), density=0.2, rng=random, format="csc")
    y = 30 * x[:, [5, 9]].sum(1) - 4 + random.logistic(size=600) > 0
    probe = burnprobe.ProbeClassifier("sparse", 0.001, size=[1, 2, 200], cv=3).fit(x, y)
    assert np.flatnonzero(probe.coef_).tolist() == [5, 9] and probe.score(x, y) > 0.9


def test_what_cannot_be_fitted_is_refused():
    x, y, _ = sample()
    for options, message in [
        ({"k": 3}, "k: does not apply to a linear probe"),
        ({"kind": "sparse", "ranking": "weight"}, "ranking: unknown value"),
        ({"kind": "mlp", "l1": 0.1}, "l1: applies to a linear probe"),
        ({"l1": 0}, "l1: must be from"),
    ]:
        with pytest.raises(StudyError, match=message):
            burnprobe.fit(x, y, **options)
    matrix = sparse.csr_array(x)
    matrix.indices[-1] = WIDTH
    with pytest.raises(InputError, match=f"row {ROWS - 1}, feature {WIDTH}"):
        burnprobe.fit(matrix, y)
