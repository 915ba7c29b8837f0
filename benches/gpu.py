#!/usr/bin/env python3
"""Measure all that matters about a GPU in ten minutes, and print each figure as soon as it is known.

The most important figures come first, and what finds no time is named as skipped. The exit status is 1 if a GPU's run
fails or disagrees with the CPU. It needs no network.
"""

import argparse
import json
import multiprocessing
import os
import re
import subprocess
import tempfile
import time
from collections import defaultdict
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

import blas
import numpy as np
import pandas as pd
from command import BINARY, Run, Study, write_study
from scipy.fft import dct

PENALTIES = [10, 1, 0.1, 0.01, 1e-3, 1e-4]
PARITY = 1e-3
"""The largest relative difference of an objective on a GPU from the CPU's."""
HELD_OUT_SHARE = 0.25
"""Validation rows, and test rows, for each training row."""
DECAY = 6
"""The variance along the k-th axis is exp(-DECAY · k / width) / √k. A steeper tail makes fits take more iterations."""
SIGNAL_AXES, SIGNAL = 256, 0.15
CACHES = ["CUDA_CACHE_PATH", "__GL_SHADER_DISK_CACHE_PATH", "MESA_SHADER_CACHE_DIR"]
"""These variables move the drivers' caches of compiled kernels, so that a first run is cold."""
UNITS = {"ns": 1e-6, "µs": 1e-3, "ms": 1, "s": 1e3}


@dataclass(frozen=True)
class Case:
    """The first `layers` layers, each with the real labels and `sets` - 1 permutations of them."""

    layers: int
    sets: int

    def __str__(self) -> str:
        return f"{self.layers * self.sets * len(PENALTIES):,} probes"

    def study(self) -> Study:
        layers = [f"layer_{layer}" for layer in range(self.layers)]
        return {
            "data": {"activations": "{layer}.npy", "labels": "labels.csv", "split": "split", "layers": layers},
            "task": [{"label": "y"}],
            "probe": [{"l2": PENALTIES}],
            "controls": {"tasks": 0, "permutations": self.sets - 1},
            "output": {"assignments": self.layers == 1, "report": False},
        }


def say(line: str) -> None:
    print(line, flush=True)


def write_inputs(folder: Path, layers: int, rows: int, width: int) -> None:
    """Layers of f16 whose spectrum falls to its very end, and labels that their leading axes partly give away."""
    held_out = int(HELD_OUT_SHARE * rows)
    split = ["train"] * rows + ["val"] * held_out + ["test"] * held_out
    labels = np.random.default_rng([0, 1]).integers(2, size=len(split))
    pd.DataFrame({"y": labels, "split": split}).to_csv(folder / "labels.csv", index=False)
    ranks = np.arange(1, width + 1, dtype="f4")

    def write_layer(layer: int) -> None:
        random = np.random.default_rng(layer)
        axes = random.standard_normal((len(labels), width), "f4")
        axes[:, :SIGNAL_AXES] += SIGNAL * random.standard_normal((2, min(SIGNAL_AXES, width)), "f4")[labels]
        axes *= np.sqrt(np.exp(-DECAY * ranks / width) / np.sqrt(ranks))
        # The cosine transform is a rotation that mixes every axis into every feature, at little cost.
        features = dct(axes.take(random.permutation(width), axis=1), norm="ortho", overwrite_x=True)
        np.save(folder / f"{layer}.npy", features.astype("f2"))

    with ThreadPoolExecutor(min(os.cpu_count() or 1, 16)) as pool:
        list(pool.map(write_layer, range(layers)))


def choose_devices(listed: list[dict[str, Any]], allow_software: bool) -> dict[str, int]:
    """The first device of CUDA, and then of wgpu, among those that `burnprobe devices --json` has listed."""
    chosen: dict[str, int] = {}
    for backend in ["cuda", "wgpu"]:
        for row in listed:
            if row["backend"] == backend and row["shaders"] and (allow_software or not row["software"]):
                chosen.setdefault(backend, row["device"])
    if not chosen:
        raise SystemExit("no hardware GPU can run here; to rehearse on a software adapter, pass --software")
    return chosen


def worst_difference(found: pd.DataFrame, expected: pd.DataFrame) -> float:
    """The largest relative difference of an objective, over the fits in `expected`. A missing one gives infinity."""
    both = expected.merge(found, on=["layer", "labels", "labels_seed", "l2"], how="left")
    differences = np.abs(both.objective_y.to_numpy(float) / both.objective_x.to_numpy(float) - 1)
    return float(differences.max()) if len(both) and np.isfinite(differences).all() else np.inf


def milliseconds_by_kernel(log: str) -> dict[str, list[float]]:
    """The time of each launch in CubeCL's log, under the kernel's module and name."""
    launches = defaultdict(list)
    for value, unit, path in re.findall(r"^\| ([\d.]+)(ns|µs|ms|s) *\| (\w+(?:::\w+)+)", log, re.MULTILINE):
        launches["::".join(path.split("::")[-3:-1])].append(float(value) * UNITS[unit])
    return launches


class Bench:
    def __init__(self, folder: Path, devices: dict[str, int], arguments: argparse.Namespace) -> None:
        self.folder = folder
        self.devices = devices
        self.flags = ["--memory", arguments.memory] if arguments.memory else []
        self.deadline = time.monotonic() + 60 * arguments.minutes
        self.failures: list[str] = []

    def seconds_for(self, name: str, limit: float) -> float:
        seconds = max(min(limit, self.deadline - time.monotonic()), 0)
        if not seconds:
            say(f"{name}: skipped, because the time is up")
        return seconds

    def call(self, name: str, arguments: list[str], backend: str, limit: float, **variables: str) -> str | None:
        """What the command printed, or None if it failed or took over `limit` seconds."""
        if not (seconds := self.seconds_for(name, limit)):
            return None
        command = [BINARY, *arguments, "--backend", backend]
        environment = os.environ | dict.fromkeys(CACHES, str(self.folder)) | variables
        try:
            ended = subprocess.run(
                command, check=False, env=environment, capture_output=True, encoding="utf8", timeout=seconds
            )
        except subprocess.TimeoutExpired:
            say(f"{name}: stopped after {seconds:.0f} s")
            # The CPU, the reference and a profile may well be that slow, but a GPU's plain run has then hung.
            if seconds == limit and backend != "cpu" and "burn" not in arguments and not variables:
                self.failures.append(name)
            return None
        if ended.returncode:
            say(f"{name}: FAILED with status {ended.returncode}\n{ended.stderr[-1000:]}")
            self.failures.append(name)
            return None
        return ended.stdout

    def run(self, what: str, case: Case, backend: str, *flags: str, limit: float, **variables: str) -> Run | None:
        """Times the whole process."""
        name = f"{case} on {backend}, {what}"
        out = Path(tempfile.mkdtemp(dir=self.folder)) / "out"
        arguments = ["run", str(write_study(self.folder, case.study())), "--out", str(out), *self.flags, *flags]
        if backend in self.devices:
            arguments += ["--device", str(self.devices[backend])]
        start = time.perf_counter()
        if self.call(name, arguments, backend, limit, **variables) is None:
            return None
        run = Run(out, time.perf_counter() - start, peak_mib=0)
        manifest = run.manifest()
        probes = run.table("probes")
        waited = manifest["solver"]["device_seconds"]
        phases = [f"{phase} {manifest['timings'][phase]:.2f} ({seconds:.2f})" for phase, seconds in waited.items()]
        units = " with matrix units" if manifest["solver"]["tensor_cores"] else ""
        say(f"{name}: {run.seconds:.2f} s, {len(probes) / run.seconds:,.0f} probes a second")
        say(f"  {manifest['backend']} on {manifest['device']}{units}; {probes.status.value_counts().to_dict()}")
        say(f"  {probes.iterations.mean() * len(PENALTIES):.0f} iterations a label set")
        say(f"  seconds (of which waiting for the device): {', '.join(phases)}")
        return run

    def check_parity(self, name: str, on_gpu: Run | None, on_cpu: Run | None) -> None:
        if not (on_gpu and on_cpu):
            say(f"Parity of {name}: not known, because a run did not end")
            self.failures.append(f"the parity of {name}")
            return
        difference = worst_difference(on_gpu.table("probes"), on_cpu.table("probes"))
        verdict = "holds" if difference < PARITY else "FAILS"
        say(f"Parity of {name} {verdict}: objectives differ from the CPU's by up to {difference:.1e}")
        if difference >= PARITY:
            self.failures.append(f"the parity of {name}")

    def headline(self, case: Case) -> None:
        """Parity comes first, on one layer, so that the CPU's long run does not hold up the GPU's times."""
        one_layer = self.run("for parity", replace(case, layers=1), "cpu", limit=60)
        warm = {}
        for backend in self.devices:
            cold = self.run("cold", case, backend, limit=60)
            self.check_parity(f"{backend}'s first layer", cold, one_layer)
            if cold and (run := self.run("warm", case, backend, limit=45)):
                warm[backend] = run
        on_cpu = self.run("whole", case, "cpu", limit=90)
        for backend, run in warm.items():
            if on_cpu:
                self.check_parity(f"{backend}'s {case}", run, on_cpu)
                say(f"  {backend} has {on_cpu.seconds / run.seconds:.1f} times the speed of the host's CPU")

    def profile(self, case: Case, backend: str) -> None:
        log = self.folder / f"{backend}.log"
        variables = {"CUBECL_DEBUG_LOG": str(log), "CUBECL_DEBUG_OPTION": "profile-full"}
        self.run("waiting for each launch", case, backend, limit=45, **variables)
        launches = milliseconds_by_kernel(log.read_text("utf8") if log.exists() else "")
        for kernel, times in sorted(launches.items(), key=lambda item: -sum(item[1]))[:20]:
            say(f"  {sum(times):9.1f} ms = {len(times):6} × {1e3 * np.mean(times):9.1f} µs  {kernel}")

    def bulk(self, case: Case, backend: str) -> None:
        """The CPU would take minutes, so it fits an eighth of the layers."""
        if not (on_gpu := self.run("warm", case, backend, limit=90)):
            return
        part = replace(case, layers=max(case.layers // 8, 1))
        if on_cpu := self.run(f"{part.layers} of the layers", part, "cpu", limit=75):
            self.check_parity(f"{backend}'s {case}", on_gpu, on_cpu)
            ratio = on_cpu.seconds * case.layers / part.layers / on_gpu.seconds
            say(f"  {backend} has about {ratio:.1f} times the speed of the host's CPU, if all layers take as long")

    def race_peers(self, case: Case, backend: str) -> None:
        """Each peer fits one layer in a process of its own, which can be stopped and leaves the card's memory free."""
        if not (ours := self.run("for the peers", replace(case, layers=1), backend, limit=30)):
            return
        for name in ["PyTorch, hand-batched", "cuML", "PyTorch, looped"]:
            if not (limit := self.seconds_for(name, 35)):
                continue
            with multiprocessing.get_context("spawn").Pool(1) as pool:
                try:
                    seconds, outcome = pool.apply_async(time_peer, (name, self.folder, ours)).get(limit)
                except multiprocessing.TimeoutError:
                    say(f"{name}: stopped after {limit:.0f} s on one layer")
                except (ImportError, RuntimeError, MemoryError) as error:
                    say(f"{name}: did not run: {error}")
                else:
                    say(f"{name}: {seconds:.2f} s a layer, so about {seconds * case.layers:.1f} s for {case}")
                    say(f"  {outcome}")

    def race_burn(self, case: Case, backend: str) -> None:
        """Our product takes f16 where there are matrix units. Burn's takes f32, which is TF32 with CUDA."""
        tiny = ["--case", "linear", "--layers", "1", "--rows", "200", "--width", "10", "--permutations", "0"]
        for kernels in ["fused", "burn"]:
            name = f"A matrix product on {backend} with --kernels {kernels}"
            printed = self.call(name, ["bench", "--json", *tiny, "--kernels", kernels], backend, 30)
            for row in json.loads(printed or "[]"):
                say(f"{name}: {row['product_gflops']:,.1f} GFLOP/s on {row['device']}")
        self.run("with --kernels burn", replace(case, layers=1), backend, "--kernels", "burn", limit=30)


def time_peer(name: str, folder: Path, ours: Run) -> tuple[float, str]:
    """The seconds for all label sets of the first layer, and how near its objectives came to those in `ours`."""
    import peers
    import torch

    torch.backends.cuda.matmul.allow_tf32 = True
    device = "cuda" if torch.cuda.is_available() else "mps" if torch.backends.mps.is_available() else "cpu"
    assigned = ours.table("assignments")
    is_train = (assigned.split == "train").to_numpy()
    x = torch.tensor(np.load(folder / "0.npy")[is_train]).double()
    x = ((x - x.mean(0)) / x.std(0, correction=0)).float().to(device)
    labels = np.stack([pd.factorize(assigned[column], sort=True)[0][is_train] for column in assigned.columns[1:]])
    goals = ours.table("probes").objective.to_numpy("f4").reshape(-1, len(PENALTIES))
    # A loop takes as long for each label set, so a few stand for all.
    sets = len(labels) if "batched" in name else min(len(labels), 6)
    paths = peers.Paths(x, torch.tensor(labels[:sets]).to(device), PENALTIES, torch.tensor(goals[:sets]).to(device))
    if name == "cuML":
        seconds, reached = peers.cuml_linear(paths)
    else:
        seconds, reached = peers.torch_linear(paths, sets if "batched" in name else 1)
    excess = reached.cpu().numpy() / goals[:sets] - 1
    short = f"{np.sum(~(excess <= peers.EQUAL))} of {excess.size} fits fall short, and the worst by {excess.max():.1e}"
    precision = " with TF32" if device == "cuda" and name != "cuML" else ""
    return seconds * len(labels) / sets, f"{sets} label sets were timed on {device}{precision}; {short}"


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--layers", type=int, default=32)
    parser.add_argument("--rows", type=int, default=10_000, help="training rows")
    parser.add_argument("--width", type=int, default=4096)
    parser.add_argument("--sets", type=int, default=52, help="the real labels and their permutations")
    parser.add_argument("--bulk-sets", type=int, default=521, help="the same for the case of 100,000 probes")
    parser.add_argument("--minutes", type=float, default=9.5, help="nothing runs past this")
    parser.add_argument("--memory", help="as for `burnprobe run`")
    parser.add_argument("--software", action="store_true", help="rehearse on a software adapter")
    arguments = parser.parse_args()
    blas.show_kernels()

    listed = json.loads(subprocess.run([BINARY, "devices", "--json"], stdout=subprocess.PIPE, check=True).stdout)
    for row in listed:
        if row["backend"] in ("cuda", "wgpu"):
            say(json.dumps(row))
    devices = choose_devices(listed, arguments.software)
    first, *others = devices
    case = Case(arguments.layers, arguments.sets)
    half = replace(case, layers=max(case.layers // 2, 1))
    with tempfile.TemporaryDirectory() as scratch:
        bench = Bench(Path(scratch), devices, arguments)
        bench.failures += [
            f"opening {row['name']}" for row in listed if row["device"] is not None and not row["shaders"]
        ]
        say(f"Writing {case.layers} layers of {arguments.rows:,} × {arguments.width:,} training rows")
        write_inputs(bench.folder, case.layers, arguments.rows, arguments.width)
        bench.headline(case)
        bench.profile(half, first)
        bench.bulk(replace(case, sets=arguments.bulk_sets), first)
        bench.race_peers(case, first)
        bench.race_burn(case, first)
        for backend in others:
            bench.profile(half, backend)
        automatic = bench.run("as users run it", case, "auto", limit=45)
        if automatic and automatic.manifest()["backend"] == "cpu" and not arguments.software:
            bench.failures.append("auto, which took the CPU")
    if bench.failures:
        raise SystemExit(f"These failed: {'; '.join(bench.failures)}")


if __name__ == "__main__":
    main()
