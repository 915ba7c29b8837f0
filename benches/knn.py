#!/usr/bin/env python3
"""Race the k-NN probe against faiss's exact search, and time what permutations add to a study of it."""

import argparse
import os
import tempfile
import time
from collections.abc import Callable
from pathlib import Path
from typing import Any

import blas
import command
import numpy as np
import pandas as pd
from numpy.typing import NDArray
from safetensors.numpy import save_file

import burnprobe

Array = NDArray[Any]
# Two f32 products of the same rows may put cosines this close in either order.
TIE = 1e-6


def import_faiss() -> Any:
    """faiss brings an OpenBLAS that is older than most processors, and would give those its slowest kernels."""
    info = Path("/proc/cpuinfo")
    flags = info.read_text().split() if info.exists() else []
    if "avx2" in flags:
        os.environ["OPENBLAS_CORETYPE"] = "SkylakeX" if "avx512vl" in flags else "Haswell"
    import faiss

    os.environ.pop("OPENBLAS_CORETYPE", None)
    return faiss


def best_time(work: Callable[[], Array], repeats: int, clock: Callable[[], float]) -> tuple[float, Array]:
    times = []
    for _ in range(repeats):
        # The threads of the other side's BLAS stop spinning meanwhile.
        time.sleep(0.5)
        start = clock()
        found = work()
        times.append(clock() - start)
    return min(times), found


def count_ties(train: Array, queries: Array, theirs: Array) -> int:
    """How many `queries` have other neighbours than `theirs`. Each must have a tie for its last place, in f64."""
    k = theirs.shape[1]
    # With equal votes, a regression on random marks gives the mean of the neighbours' marks.
    marks = np.random.default_rng(1).normal(size=(len(train), 4))
    probe = burnprobe.ProbeRegressor("knn", size=k, temperature=np.inf).fit(train, marks)
    differing = queries[np.abs(probe.predict(queries) - marks[theirs].mean(1)).max(1) > 1e-5].astype(np.float64)
    rows = train.astype(np.float64)
    rows /= np.linalg.norm(rows, axis=1, keepdims=True)
    for query in differing:
        last, after = np.sort(rows @ query / np.linalg.norm(query))[::-1][k - 1 : k + 1]
        if last - after > TIE:
            raise SystemExit("faiss found other neighbours, so this is no race")
    return len(differing)


def race(train: Array, labels: Array, queries: Array, k: int, arguments: argparse.Namespace) -> None:
    """Both sides start from raw rows. burnprobe's time has its vote too."""
    faiss = import_faiss()
    blas.show_kernels()

    def by_faiss() -> Array:
        rows, sought = train.copy(), queries.copy()
        faiss.normalize_L2(rows)
        faiss.normalize_L2(sought)
        neighbours: Array = faiss.knn(sought, rows, k, faiss.METRIC_INNER_PRODUCT)[1]
        return neighbours

    def by_burnprobe() -> Array:
        [probe] = burnprobe.fit(train, labels, kind="knn", k=k, backend="cpu", progress=False)
        return probe.predict(queries)

    clock = time.process_time if arguments.cpu_time else time.perf_counter
    ours, _ = best_time(by_burnprobe, arguments.repeats, clock)
    theirs, neighbours = best_time(by_faiss, arguments.repeats, clock)
    print(f"k = {k}: burnprobe {ours:.2f} s, faiss {theirs:.2f} s, {theirs / ours:.2f}x", flush=True)
    print(f"  the same neighbours, but for {count_ties(train, queries, neighbours)} ties within {TIE}", flush=True)


def time_permutations(x: Array, labels: Array, arguments: argparse.Namespace) -> None:
    """Whole commands at the default k, with half of the queries for validation and half for the test."""
    half = arguments.queries // 2
    split = np.repeat(["train", "val", "test"], [arguments.rows, half, arguments.queries - half])
    with tempfile.TemporaryDirectory() as name:
        folder = Path(name)
        save_file({"layer": x}, folder / "x.safetensors")
        pd.DataFrame({"y": labels, "split": split}).to_csv(folder / "y.csv", index=False)
        data = {"activations": "x.safetensors", "labels": "y.csv", "split": "split"}

        def seconds(permutations: int) -> float:
            study = {"data": data, "task": [{"label": "y"}], "probe": [{"kind": "knn"}]}
            before = os.times().children_user
            run = command.run(folder, study | {"controls": {"tasks": 0, "permutations": permutations}}, "cpu")
            return os.times().children_user - before if arguments.cpu_time else run.seconds

        alone, permuted = (min(seconds(count) for _ in range(arguments.repeats)) for count in (0, 39))
    print(f"A study: {alone:.2f} s, and {permuted:.2f} s with 39 permutations, {permuted / alone - 1:+.0%}")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--rows", type=int, default=100_000)
    parser.add_argument("--queries", type=int, default=10_000)
    parser.add_argument("--width", type=int, default=384)
    parser.add_argument("--classes", type=int, default=100)
    parser.add_argument("--k", type=int, nargs="+", default=[200])
    parser.add_argument("--repeats", type=int, default=2)
    parser.add_argument("--cpu-time", action="store_true", help="count CPU seconds, as on a busy machine")
    parser.add_argument("--only", choices=["faiss", "permutations"])
    arguments = parser.parse_args()

    random = np.random.default_rng(0)
    labels = random.integers(arguments.classes, size=arguments.rows + arguments.queries)
    centres = random.standard_normal((arguments.classes, arguments.width), np.float32)
    x = centres[labels] / 4 + random.standard_normal((len(labels), arguments.width), np.float32)
    for k in [] if arguments.only == "permutations" else arguments.k:
        race(x[: arguments.rows], labels[: arguments.rows], x[arguments.rows :], k, arguments)
    if arguments.only != "faiss":
        time_permutations(x, labels, arguments)


if __name__ == "__main__":
    main()
