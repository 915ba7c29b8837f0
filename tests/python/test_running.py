"""Whole studies: folders, shards, progress, Ctrl-C and the command."""

import gc
import json
import signal
import subprocess
import sys
import threading
import tomllib

import jsonschema
import numpy as np
import pytest

import burnprobe
from burnprobe._options import Options
from burnprobe._studies.study import Study
from burnprobe._training.fit import Settings, Target, fit_targets


@pytest.fixture
def study(layers, table):
    return {"data": {"activations": layers, "labels": table, "group": "doc"}, "task": {"label": "y"}}


def test_shards_merge_into_the_whole_run(study, tmp_path):
    for index in range(2):
        burnprobe.run(study, tmp_path / str(index), shard=f"{index}/2", backend="cpu")
    merged, whole = burnprobe.merge([tmp_path / "0", tmp_path / "1"]), burnprobe.run(study, backend="cpu")
    assert merged.summary.equals(whole.summary) and 0.5 < len(whole.probes) / burnprobe.dry_run(study)["probes"] < 2.5


def test_temporary_results_last_until_they_are_dropped_or_saved(study, tmp_path):
    results = burnprobe.run(study)
    temporary, probe = results.folder, results.probe()
    del results
    gc.collect()
    probe.results.save(tmp_path / "kept")
    gc.collect()
    assert not temporary.exists() and burnprobe.load(tmp_path / "kept").probe().accuracy == probe.accuracy
    with pytest.raises(burnprobe.FolderError, match="not empty"):
        probe.results.save(tmp_path / "kept")


def test_warnings_point_at_the_callers_line(layers, table):
    with pytest.warns(burnprobe.StudyWarning, match="no group column") as caught:
        burnprobe.LatentSpace(layers).linear_probe(table.y)
    assert {warning.filename for warning in caught} == {__file__}


def test_progress_reaches_its_total(study, tmp_path):
    shown = []
    Study.of(study).checked().run(Options.of(tmp_path, {}), lambda *news: shown.append(news))
    # Small layers are fitted side by side, so either may end last.
    assert shown[-1][0] in ("noise", "clear") and shown[-1][1] == shown[-1][2] > 0


@pytest.mark.parametrize("kind", ["linear", "mlp", "sparse"])
def test_the_progress_of_a_fit_on_arrays_reaches_its_total(kind):
    x, shown = np.random.default_rng(0).normal(size=(100, 40)), []
    targets = [Target((x[:, 0] > 0).astype(int), np.arange(2)), Target(x[:, :1], None)]
    settings = Settings.of({"kind": kind}, None, True, 0)
    fit_targets([x, -x], targets[: 2 - (kind == "sparse")], None, settings, {}, lambda *news: shown.append(news))
    assert shown[-1][0] == shown[-1][1] > 0


@pytest.fixture
def hearing_ctrl_c():
    """A shell's background job starts with SIGINT ignored, and Python then leaves it so."""
    inherited = signal.signal(signal.SIGINT, signal.default_int_handler)
    yield
    signal.signal(signal.SIGINT, inherited)


@pytest.mark.usefixtures("hearing_ctrl_c")
def test_ctrl_c_from_another_thread_stops_a_unit_and_frees_the_folder(tmp_path):
    """The unit would take minutes, and the thread can act only while the interpreter is released."""
    random, has_ended = np.random.default_rng(0), threading.Event()
    space, labels = burnprobe.LatentSpace(random.normal(size=(4000, 256))), random.integers(0, 20, 4000)

    def interrupt():
        while not has_ended.wait(0.3):
            if any(tmp_path.glob("units-*/plan.bin")):
                return signal.raise_signal(signal.SIGINT)

    threading.Thread(target=interrupt).start()
    endless = {"probe": {"l2": np.logspace(-9, -3, 200), "tolerance": 1e-12}, "controls": {"permutations": 300}}
    try:
        with pytest.raises(KeyboardInterrupt):
            space.sweep(labels, out=tmp_path, backend="cpu", **endless)
    finally:
        has_ended.set()
    assert not any(tmp_path.glob("units-*/unit-*"))
    assert len(space.sweep(labels % 2, out=tmp_path, controls={"permutations": 0}).summary) == 1


def test_the_engine_needs_neither_torch_nor_dask():
    code = "import sys; from burnprobe import *; assert not {'torch', 'transformers', 'distributed'} & set(sys.modules)"
    subprocess.run([sys.executable, "-c", code], check=True)


def test_the_command_passes_on_exit_codes(command):
    assert command("--version").stdout.split() == ["burnprobe", burnprobe.__version__]
    assert "cannot be read" in command("run", "missing.toml", code=2).stderr
    assert "--pool" in command("help", "extract").stdout


@pytest.fixture
def schema(command):
    return json.loads(command("schema").stdout)


def test_the_schema_takes_the_examples_and_refuses_slips(schema, configs):
    validator = jsonschema.Draft7Validator(schema)
    studies = [tomllib.loads(file.read_text()) for file in configs.glob("*.toml")]
    assert len(studies) >= 4 and all(map(validator.is_valid, studies))
    image = {"axes": ["row", "channel", "height", "width"], "pool": "mean"}
    assert validator.is_valid(studies[0] | {"data": studies[0]["data"] | image, "evaluate": {"bootstrap": 0}})
    for slip in [
        {"sead": 1},
        {"probe": [{"l2": [1, -1]}]},
        {"probe": [{"kind": "mlp", "hidden": [[64, 0]]}]},
        {"evaluate": {"bootstrap": 50}},
        {"evaluate": {"select": "f1"}},
        {"controls": {"tasks": -1}},
        {"probe": [{"kind": "tree"}]},
        {"baseline": [{"name": "b"}]},
    ]:
        assert not validator.is_valid(studies[0] | slip)


def test_the_schema_has_the_engines_keys_and_defaults(schema, study, layers):
    further = {"baseline": {"name": "b", "numbers": "size"}, "transfer": {"name": "t"}}
    further |= {name: {} for name in ("curves", "mdl", "directions", "erasure", "episodes")}
    resolved = burnprobe.run(study | further).manifest["study"]
    # These are recorded only where they are set, so that earlier studies keep their fingerprints.
    unset = {
        "data": {"combine", "normalize", "pairs", "shared_rows"},
        "evaluate": {"final_fit"},
        "probe": {"C", "l2_per_output", "temperature"},
        "task": {"ignore", "outputs", "sentence"},
        "transfer": {"outputs"},
    }
    assert resolved.keys() == schema["properties"].keys()
    for name in resolved.keys() - {"seed", "monitor", "conditional"}:
        section, described = resolved[name], schema["properties"][name]
        if "items" in described:
            section, described = section[0], described["items"]
        keys = described["properties"]
        assert section.keys() ^ keys.keys() == unset.get(name, set()) <= keys.keys(), name
        assert all(section[key] == keys[key].get("default", section[key]) for key in section), name


def test_kernels_go_with_every_backend(layers, table):
    x, space = layers["clear"], burnprobe.LatentSpace(layers)
    results = space.sweep(table.y, l2=0.1, controls=False, backend="flex", kernels="burn")
    assert (results.manifest["backend"], results.manifest["kernels"]) == ("flex", "burn")
    lacking = {"backend": "flex", "kernels": "fused"}
    for call in [
        lambda: space.sweep(table.y, **lacking),
        lambda: burnprobe.compare(space, **lacking),
        lambda: burnprobe.fit(x, table.y, **lacking),
        lambda: burnprobe.ProbeClassifier(**lacking).fit(x, table.y),
        lambda: results.probe(layer="clear").predict(x, **lacking),
        lambda: results.probe(layer="clear").predict_proba(x, **lacking),
    ]:
        with pytest.raises(burnprobe.DeviceError, match="no fused kernels"):
            call()


@pytest.mark.skipif(sys.platform != "linux", reason="it reads /proc")
def test_the_library_takes_no_signal_and_sets_no_threads_unless_asked(tmp_path):
    np.save(tmp_path / "x.npy", np.ones((9, 2)))
    script = """
import os, re, signal, sys, burnprobe
def is_caught():
    caught = re.search("SigCgt:(.*)", open("/proc/self/status").read())[1]
    return int(caught, 16) >> signal.SIGBUS - 1 & 1
burnprobe.LatentSpace.open(sys.argv[1])[0]
assert not is_caught() and "MATMUL_NUM_THREADS" not in os.environ
burnprobe.guard_process()
assert is_caught()
"""
    subprocess.run([sys.executable, "-c", script, tmp_path / "x.npy"], check=True)
