"""Dask, on a cluster of local processes that listens on loopback alone."""

import os
import signal

import pytest
from distributed import Client, LocalCluster, WorkerPlugin

import burnprobe
from burnprobe._studies.cluster import claim_gpu

FILES = ("summary.csv", "probes.csv", "metrics.csv", "comparisons.csv", "weights.safetensors", "audit.json")


@pytest.fixture(scope="module")
def client():
    options = {"host": "127.0.0.1", "dashboard_address": None, "worker_dashboard_address": None}
    quiet = {"scheduler_kwargs": {"dashboard": False, "dashboard_address": "127.0.0.1:0"}, "silence_logs": 50}
    with LocalCluster(n_workers=2, threads_per_worker=2, **options, **quiet) as cluster, Client(cluster) as client:
        yield client


def assert_same(results, local):
    for name in FILES:
        assert (results.folder / name).read_bytes() == (local.folder / name).read_bytes(), name


def test_a_run_survives_a_killed_worker_and_equals_a_local_one(client, configs, tmp_path):
    witness = tmp_path / "killed"

    class Saboteur(WorkerPlugin):
        """Kills the first worker that starts its third unit."""

        started = 0

        def transition(self, key, start, finish, **_):
            self.started += finish == "executing" and str(key).startswith("_fit")
            if self.started == 3 and not witness.exists():
                witness.touch()
                os.kill(os.getpid(), signal.SIGKILL)

    client.register_plugin(Saboteur(), name="saboteur")
    results = burnprobe.run(configs / "agreement.toml", tmp_path / "out", client=client, backend="cpu")
    client.unregister_worker_plugin("saboteur")
    assert witness.exists()
    again = burnprobe.run(configs / "agreement.toml", tmp_path / "out", client=client, backend="cpu")
    assert "CPU" in again.manifest["device"]
    assert_same(results, burnprobe.run(configs / "agreement.toml", backend="cpu"))


def test_arrays_reach_the_workers_and_a_local_run_is_resumed(client, layers, table, tmp_path):
    space = burnprobe.LatentSpace(layers)
    study = {"groups": table.doc, "split": {"folds": 3}, "probe": [{}, {"kind": "mlp", "max_iterations": 30}]}
    local = space.sweep(table.tag, backend="cpu", **study)
    space.sweep(table.tag, backend="cpu", out=tmp_path, shard="0/2", **study)
    finished = {unit: unit.stat().st_mtime_ns for unit in tmp_path.glob("units-*/unit-*")}
    assert_same(space.sweep(table.tag, backend="cpu", out=tmp_path, client=client, **study), local)
    assert len(finished) == 3 and all(unit.stat().st_mtime_ns == time for unit, time in finished.items())


def test_a_worker_that_sees_other_inputs_is_refused(client, layers, table, tmp_path):
    labels = tmp_path / "labels.csv"
    table.to_csv(labels, index=False)

    class Editor(WorkerPlugin):
        """Changes the table once the client has read it."""

        def transition(self, key, start, finish, **_):
            if start == "released" and str(key).startswith("_fit"):
                table[::-1].to_csv(draft := tmp_path / str(os.getpid()), index=False)
                draft.replace(labels)

    client.register_plugin(Editor(), name="editor")
    with pytest.raises(burnprobe.FolderError, match="other inputs"):
        burnprobe.run({"data": {"activations": layers, "labels": labels}, "task": {"label": "y"}}, client=client)
    client.unregister_worker_plugin("editor")


def test_workers_of_one_machine_take_different_gpus(tmp_path):
    claims = [claim_gpu(3, tmp_path) for _ in range(3)]
    assert [number for number, _ in claims] == [0, 1, 2]
    claims[1][1].release()
    assert claim_gpu(3, tmp_path)[0] == 1


def test_a_folder_is_repeated_on_its_own_backend(client, layers, table, tmp_path):
    study = {"data": {"activations": layers, "labels": table}, "task": {"label": "y"}, "controls": False}
    burnprobe.run(study, tmp_path / "first", backend="flex")
    again = burnprobe.run(tmp_path / "first", tmp_path / "again", activations=layers, client=client)
    assert again.manifest["backend"] == "flex"
