"""So many classes and rows that their logits are made by tiles, and never held in memory."""

import re

import numpy as np
import pytest
from scipy.special import log_softmax
from sklearn.metrics import average_precision_score, roc_auc_score

import burnprobe

pytestmark = pytest.mark.filterwarnings("ignore::burnprobe.StudyWarning")
CLASSES, WIDTH, L2 = 500, 4, 0.01
SPLIT = np.repeat(["train", "val", "test"], [9000, 500, 4500])


@pytest.fixture(scope="module")
def sample():
    random, y = np.random.default_rng(0), np.arange(len(SPLIT)) % CLASSES
    x = 0.3 * random.normal(size=(CLASSES, WIDTH))[y] + random.normal(size=(len(y), WIDTH))
    return x.astype("f4"), y


def sweep_in_any_memory(x, y, tmp_path, **keys):
    """The results in ample memory, whose bytes are those of the least."""
    study = {"l2": L2, "controls": False, "evaluate": {"bootstrap": 100}, "backend": "cpu"} | keys
    with pytest.raises(burnprobe.BudgetError) as refusal:
        burnprobe.LatentSpace(x).sweep(y, memory="1KiB", threads=1, **study)
    [least] = re.findall(r'memory="([\d.]+MiB)"', str(refusal.value))
    burnprobe.LatentSpace(x).sweep(y, out=tmp_path / "least", memory=least, threads=1, **study)
    results = burnprobe.LatentSpace(x).sweep(y, out=tmp_path / "ample", threads=3, **study)
    for name in ("probes.csv", "summary.csv", "metrics.csv", "reliability.csv", "weights.safetensors"):
        assert (tmp_path / "least" / name).read_bytes() == (tmp_path / "ample" / name).read_bytes()
    return results


def test_the_least_memory_gives_the_bytes_of_any_and_the_metrics_of_scikit_learn(sample, tmp_path):
    x, y = sample
    results = sweep_in_any_memory(x, y, tmp_path, split=SPLIT)
    [row] = results.summary.itertuples()
    chances, truth = results.probe().predict_proba(x[SPLIT == "test"]), np.eye(CLASSES)[y[SPLIT == "test"]]
    assert row.auroc == pytest.approx(roc_auc_score(truth, chances), abs=1e-4)
    assert row.auprc == pytest.approx(average_precision_score(truth, chances), rel=1e-3)
    assert row.auroc_low < row.auroc < row.auroc_high


@pytest.mark.parametrize("probe", [{"kind": "mean-difference"}, {"kind": "mlp", "hidden": [8], "max_iterations": 20}])
def test_other_kinds_score_their_training_rows_by_tiles(sample, tmp_path, probe):
    x, y = sample
    results = sweep_in_any_memory(x, y, tmp_path, split=SPLIT, probe=probe, l2=None)
    x, y = x[SPLIT == "train"], y[SPLIT == "train"]
    chances, [fit] = results.probe().predict_proba(x), results.probes.itertuples()
    assert fit.train_accuracy == pytest.approx(np.mean(chances.argmax(1) == y), abs=3e-4)
    assert fit.objective == pytest.approx(-np.log(chances[np.arange(len(y)), y]).mean(), rel=1e-5)


def test_a_fit_is_at_the_optimum_by_its_gradient_in_f64(sample):
    x, y = (array[SPLIT == "train"] for array in sample)
    [fit] = burnprobe.fit(x, y, l2=L2, standardize=False, backend="cpu")
    weight = fit.weight.astype("f8")
    log_chances = log_softmax(x @ weight.T + fit.bias, axis=1)
    objective = -log_chances[np.arange(len(y)), y].mean() + L2 / 2 * np.square(weight).sum()
    assert fit.status == "converged" and fit.objective == pytest.approx(objective, rel=1e-6)
    # The penalty's curvature bounds what the weights could still gain.
    gradient = (np.exp(log_chances) - np.eye(CLASSES)[y]).T @ x / len(y) + L2 * weight
    assert np.square(gradient).sum() / (2 * L2) < 2e-4 * (np.log(CLASSES) - objective)


def test_a_fit_that_massive_rows_mislead_is_finished_by_tiles(tmp_path):
    classes, rows, massive = 120, 9000, 2
    random, y = np.random.default_rng(0), np.arange(rows + 1000) % classes
    x = (random.normal(size=(classes, 2))[y] + random.normal(size=(len(y), 2))).astype("f4")
    share = 1 - massive / rows
    [clean] = burnprobe.fit(x[massive:rows], y[massive:rows], L2 / share, standardize=False, backend="cpu")
    # Rows that the optimum of the others classifies with certainty leave it where it is.
    x[:massive] *= 1e5
    y[:massive] = clean.predict(x[:massive])

    split = np.repeat(["train", "val", "test"], [rows, 500, 500])
    results = sweep_in_any_memory(x, y, tmp_path, split=split, data={"standardize": False})
    [fit] = results.probes.itertuples()
    assert fit.status == "converged" and fit.objective == pytest.approx(share * clean.objective, rel=5e-5)
    picked = results.probe().predict_proba(x[:rows]).argmax(1)
    assert fit.train_accuracy == pytest.approx(np.mean(picked == y[:rows]), abs=3e-4)
