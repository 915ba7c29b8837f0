"""Fitting a study's units on a Dask cluster. They come back to the client, which alone writes the results folder."""

import getpass
import os
import tempfile
import threading
import uuid
from collections.abc import Callable
from contextlib import closing, suppress
from dataclasses import replace
from functools import cache
from pathlib import Path
from typing import Any

import locket
from distributed import Client, Worker, WorkerPlugin, as_completed, get_worker

from burnprobe import _engine
from burnprobe._errors import StudyError
from burnprobe._options import Options
from burnprobe._studies.study import Study

# A unit fills a worker's threads or its GPU, so each worker has one of this resource.
SLOT = "burnprobe"
MEMORY_SHARE = 0.6
GPU_BACKENDS = ("cuda", "wgpu")


def run_on(client: Client, study: Study, options: Options, show: Callable[[str, int, int], None]) -> list[str]:
    """Fits the units that the folder lacks on the workers, and returns the warnings."""
    if options.shard is not None or options.devices:
        raise StudyError("shard and device do not go with a client, whose workers each take units and a GPU")
    checked = study.checked()
    backend, kernels = checked.backend(options)
    options = replace(options, backend=backend, kernels=kernels)
    # The backend is part of what makes two runs the same, and the client may lack the GPU that its workers have.
    backend, kernels = client.submit(_engine.resolve_backend, options, pure=False).result()
    options = replace(options, backend=backend, kernels=kernels)
    with closing(_engine.Collector(checked, options)) as collector:
        fitting = _Fitting(study, collector.edition(), options)
        client.register_plugin(fitting)
        futures: dict[Any, tuple[tuple[int, int], int]] = {}
        try:
            for key, cost in collector.missing():
                task = client.submit(_fit, fitting.name, key, pure=False, priority=cost, resources={SLOT: 1})
                futures[task] = key, cost
            done, total = 0, sum(cost for _, cost in futures.values())
            for task in as_completed(list(futures), loop=client.loop):
                key, cost = futures.pop(task)
                collector.accept(key, task.result())
                task.release()
                show("units", done := done + cost, total)
        finally:
            client.cancel(list(futures))
            client.unregister_worker_plugin(fitting.name)
        return collector.finish()


def _fit(name: str, key: tuple[int, int]) -> bytes:
    plugin: Any = get_worker().plugins[name]
    unit: bytes = plugin.fitter().fit(key)
    return unit


class _Fitting(WorkerPlugin):
    """Brings the study to every worker, those that join or restart later too."""

    def __init__(self, study: Study, edition: int, options: Options) -> None:
        self.name = f"burnprobe-{uuid.uuid4().hex}"
        self.study = study
        self.edition = edition
        self.options = options

    async def setup(self, worker: Worker) -> None:
        self.worker, self.lock = worker, threading.Lock()
        self.made: _engine.UnitFitter | None = None
        self.scratch = tempfile.TemporaryDirectory(dir=worker.local_directory, ignore_cleanup_errors=True)
        if SLOT not in worker.state.total_resources:
            await worker.set_resources(**{SLOT: 1})

    def teardown(self, worker: Worker) -> None:
        if self.made is not None:
            self.made.stop()
        self.scratch.cleanup()

    def fitter(self) -> _engine.UnitFitter:
        """The inputs are read and checked once for each worker."""
        with self.lock:
            if self.made is None:
                limit = self.worker.memory_manager.memory_limit
                options = replace(
                    self.options,
                    out=Path(self.scratch.name),
                    devices=[_claimed_gpu(self.options.backend)[0]] if self.options.backend in GPU_BACKENDS else [],
                    threads=self.options.threads or self.worker.state.nthreads,
                    memory=self.options.memory or (f"{int(MEMORY_SHARE * limit)}B" if limit else None),
                )
                self.made = _engine.UnitFitter(self.study.checked(), self.edition, options)
            return self.made


@cache
def _claimed_gpu(backend: str) -> tuple[int, object]:
    return claim_gpu(_engine.count_gpus(backend), Path(tempfile.gettempdir()))


def claim_gpu(count: int, folder: Path) -> tuple[int, object]:
    """The first GPU that no other worker of this machine has, and the claim, which ends with the process."""
    for number in range(count):
        claim = locket.lock_file(folder / f"burnprobe-{getpass.getuser()}-gpu-{number}.lock", timeout=0)
        with suppress(locket.LockError):
            claim.acquire()
            return number, claim
    return os.getpid() % max(count, 1), None
