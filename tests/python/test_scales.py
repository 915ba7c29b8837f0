"""Features and rows of extreme sizes."""

import numpy as np
import pytest
from scipy import sparse

import burnprobe

QUICK = {"backend": "cpu", "progress": False, "controls": False}


@pytest.fixture
def data():
    random = np.random.default_rng(0)
    x = random.standard_normal((400, 8), dtype="f4")
    return x, (x[:, 0] + x[:, 3] + random.normal(size=400) / 2 > 0).astype(int)


@pytest.mark.parametrize("size", [1e-32, 1e-20])
@pytest.mark.parametrize("store", [np.asarray, sparse.csr_array])
def test_a_dead_feature_gets_no_weight(data, size, store):
    x, y = data
    x[:, 3] *= size
    for options in ({"l2": 0.01}, {"l2": 0.01, "standardize": False}, {"kind": "sparse", "k": 8}, {"l1": 0.001}):
        weight = burnprobe.fit(store(x), y, backend="cpu", **options)[-1].weight
        assert weight[0, 3] == 0 and weight[0, 0] > 1


def test_studies_estimators_tokens_and_directions_take_dead_features(data):
    x, y = data
    x[:, 3:] *= 1e-32
    assert not burnprobe.ProbeClassifier().fit(x, y).coef_[0, 3:].any()
    results = burnprobe.LatentSpace(x).sweep(y, directions={"methods": ["probe", "pca"]}, **QUICK)
    assert results.summary.accuracy.iloc[0] > 0.6 and not results.probe().direction[0, 3:].any()
    space = burnprobe.LatentSpace(np.repeat(x, 2, axis=0), offsets=np.arange(401) * 2)
    assert space.sweep(y, probe="token-linear", **QUICK).summary.accuracy.iloc[0] > 0.6


@pytest.mark.parametrize("width", [2, 8])
def test_a_massive_feature_costs_no_other_its_weight(data, width):
    x, y = data[0][:, :width], data[1]
    sizes = np.where(np.arange(width) == 1, 1e20, 1).astype("f4")
    plain, scaled = (burnprobe.fit(x, y, l2=0.01, backend="cpu")[0].weight for x in (x, x * sizes))
    assert scaled * sizes == pytest.approx(plain, abs=1e-3)
