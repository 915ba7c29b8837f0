#!/usr/bin/env python3
"""Time a bulk study on a GPU beside the same host's CPU and PyTorch on the same card, and print the manual's table.

It needs no network. PyTorch fits one layer, and its time is multiplied by the number of layers.
"""

import argparse
import subprocess
import tempfile
from pathlib import Path

import numpy as np
import pandas as pd
import peers
import torch
from command import BINARY, Run, Study
from race import PENALTIES
from scale import Bench

HELD_OUT_SHARE = 0.25
"""Validation rows, and test rows, for each training row."""


def write_inputs(bench: Bench, layers: int, rows: int, width: int) -> None:
    held_out = int(HELD_OUT_SHARE * rows)
    table = bench.write(rows + 2 * held_out, width, layers=layers)
    table["split"] = ["train"] * rows + ["val"] * held_out + ["test"] * held_out
    table.to_csv(bench.folder / "labels.csv", index=False)


def study(sets: int) -> Study:
    return {
        "data": {"activations": "{layer}.npy", "labels": "labels.csv", "split": "split"},
        "controls": {"tasks": 0, "permutations": sets - 1},
        "output": {"assignments": True, "report": False},
    }


def first_layer(folder: Path, ours: Run, device: str) -> peers.Paths:
    """The problems of layer 0, with the objectives that burnprobe reached as goals."""
    assigned, probes = ours.table("assignments"), ours.table("probes")
    is_train = (assigned.split == "train").to_numpy()
    x = torch.tensor(np.load(folder / "0.npy")[is_train], device=device).double()
    labels = np.stack([pd.factorize(assigned[name], sort=True)[0][is_train] for name in assigned.columns[1:]])
    goals = probes.objective[probes.layer == probes.layer[0]].to_numpy().reshape(-1, len(PENALTIES))
    standardised = ((x - x.mean(0)) / x.std(0, correction=0)).float()
    return peers.Paths(
        standardised, torch.tensor(labels, device=device), PENALTIES, torch.tensor(goals, device=device).float()
    )


def describe_counts(run: Run, stored_bytes: int) -> str:
    solver, timings = (run.manifest()[key] for key in ("solver", "timings"))
    phases = [
        f"{phase} {timings[phase] - waited:.1f} s on the host and {waited:.1f} s on the device"
        for phase, waited in solver["device_seconds"].items()
    ]
    return (
        f"The host did {solver['host_flops'] / solver['flops']:.1%} of the arithmetic, "
        f"{solver['uploaded_bytes'] / stored_bytes:.2f} times the stored bytes went up, "
        f"and matrix units were {'used' if solver['tensor_cores'] else 'not used'}.\nPhases: {'; '.join(phases)}."
    )


def race(folder: Path, arguments: argparse.Namespace) -> None:
    write_inputs(Bench(folder, "cpu"), arguments.layers, arguments.rows, arguments.width)
    on_cpu = Bench(folder, "cpu").run(study(arguments.sets))
    objectives = on_cpu.table("probes").objective
    on_gpu = Bench(folder, "wgpu").run(study(arguments.sets))
    difference = (on_gpu.table("probes").objective / objectives - 1).abs().max()
    if not difference < peers.EQUAL:
        raise SystemExit(f"an objective on the GPU differs from the CPU's by {difference:.1e}")

    device = "cuda" if torch.cuda.is_available() else "mps" if torch.backends.mps.is_available() else "cpu"
    paths = first_layer(folder, on_gpu, "cpu" if device == "mps" else device)
    paths = peers.Paths(paths.x.to(device), paths.labels.to(device), PENALTIES, paths.goals.to(device))
    times = {
        f"burnprobe on {on_gpu.manifest()['device']}": on_gpu.seconds,
        "burnprobe on the host's CPU": on_cpu.seconds,
        f"Hand-batched PyTorch on {device}": arguments.layers * peers.torch_linear(paths, arguments.sets)[0],
        f"Looped PyTorch on {device}": arguments.layers * peers.torch_linear(paths, 1)[0],
    }
    shape = f"{arguments.layers} layers of {arguments.rows:,} × {arguments.width:,}"
    print(f"| {len(objectives):,} two-class probes on {shape} | Seconds | Ratio |\n|---|---|---|")
    for name, seconds in times.items():
        print(f"| {name} | {seconds:.1f} | {seconds / on_gpu.seconds:.1f}× |")
    print(f"\nNo objective differs from the CPU's by more than {difference:.0e}.")
    print(describe_counts(on_gpu, sum(file.stat().st_size for file in folder.glob("*.npy"))), flush=True)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--layers", type=int, default=32)
    parser.add_argument("--rows", type=int, default=10_000, help="training rows")
    parser.add_argument("--width", type=int, default=4096)
    parser.add_argument("--sets", type=int, default=52, help="the real labels and their permutations")
    parser.add_argument("--race-only", action="store_true", help="leave out `burnprobe bench`")
    arguments = parser.parse_args()
    with tempfile.TemporaryDirectory() as scratch:
        race(Path(scratch), arguments)
    if not arguments.race_only:
        subprocess.run([BINARY, "bench"], check=True)


if __name__ == "__main__":
    main()
