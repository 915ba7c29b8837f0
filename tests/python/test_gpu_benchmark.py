"""The guards of benches/gpu.py, which must hold before it has its few minutes with a card."""

import importlib
from pathlib import Path

import numpy as np
import pandas as pd
import pytest


@pytest.fixture
def benchmark_script(monkeypatch):
    monkeypatch.syspath_prepend(Path(__file__).parents[2] / "benches")
    return importlib.import_module("gpu")


def fits(*objectives):
    return pd.DataFrame(
        {"layer": "layer_0", "labels": "real", "labels_seed": np.nan, "l2": range(len(objectives))}
    ).assign(objective=objectives)


def test_a_nan_or_a_missing_fit_fails_parity(benchmark_script):
    def holds(found, expected):
        return benchmark_script.worst_difference(found, expected) < benchmark_script.PARITY

    assert holds(fits(0.5, 0.2501), fits(0.5, 0.25))
    assert not holds(fits(0.5, 0.251), fits(0.5, 0.25))
    assert not holds(fits(0.5, np.nan), fits(0.5, 0.25))
    assert not holds(fits(0.5, 0.25), fits(np.nan, 0.25))
    assert not holds(fits(0.5), fits(0.5, 0.25))


def test_a_software_adapter_is_refused_unless_it_is_asked_for(benchmark_script):
    no_driver = {"backend": "cuda", "device": None, "software": False, "shaders": None}
    software = {"backend": "wgpu", "device": 0, "software": True, "shaders": "spirv"}
    cpu = {"backend": "cpu", "device": None, "software": False, "shaders": None}
    with pytest.raises(SystemExit, match="--software"):
        benchmark_script.choose_devices([no_driver, software, cpu], allow_software=False)
    assert benchmark_script.choose_devices([no_driver, software, cpu], allow_software=True) == {"wgpu": 0}

    card = [software | {"device": 1, "software": False}, no_driver | {"device": 0, "shaders": "ptx"}]
    chosen = benchmark_script.choose_devices([software, *card], allow_software=False)
    assert list(chosen.items()) == [("cuda", 0), ("wgpu", 1)]
