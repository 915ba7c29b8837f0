#!/usr/bin/env python3
"""Measure the probes that read every token: their scores, their misses on long inputs, and their speed.

It takes one layer with a row for each token, and a table with the columns that are named. The label has two classes.
"""

import argparse
import tempfile
import time
from collections.abc import Callable
from pathlib import Path
from typing import Any

import blas
import numpy as np
import pandas as pd
import token_peers
import torch
from command import Run, Study, run
from safetensors import safe_open
from safetensors.torch import save_file

PARTS = ["scores", "race", "losses", "growth"]
PROBES = [
    {"name": "mean", "kind": "linear"},
    {"kind": "token-linear", "aggregate": "max"},
    {"kind": "attention"},
    {"name": "windowed", "kind": "attention", "window": 10},
    {"kind": "multimax"},
]
SEEDS, SETS, TIMES_AS_LONG, GROWTH_STEPS, SHUFFLES = 32, 4, 10, 30, 16
BARE = {"evaluate": {"test": "none"}, "output": {"report": False, "assignments": True}}


class Bench:
    def __init__(self, arguments: argparse.Namespace, folder: Path) -> None:
        self.arguments, self.folder = arguments, folder
        table = pd.read_csv(arguments.labels, keep_default_na=False)
        names = table[arguments.sequence]
        starts = np.flatnonzero(names != names.shift())
        columns = {"y": arguments.label, "group": arguments.group, "split": arguments.split}
        self.table = pd.DataFrame({name: table[column].to_numpy()[starts] for name, column in columns.items()})
        self.table["y"] = pd.factorize(self.table.y, sort=True)[0]
        with safe_open(arguments.activations, "pt") as file:
            self.tokens = list(file.get_tensor(arguments.layer).tensor_split(starts[1:].tolist()))

    def write(self, name: str, sequences: list[torch.Tensor], table: pd.DataFrame) -> Study:
        offsets = torch.tensor([0, *map(len, sequences)]).cumsum(0)
        save_file({"h": torch.cat(sequences), "offsets": offsets}, self.folder / f"{name}.safetensors")
        table.to_csv(self.folder / f"{name}.csv", index=False)
        return {"activations": f"{name}.safetensors", "labels": f"{name}.csv", "offsets": "offsets", "group": "group"}

    def ours(self, files: Study, study: Study) -> Run:
        whole = {"data": files | {"split": "split"}, "task": [{"label": "y"}]} | study
        return run(self.folder, whole, self.arguments.backend)

    def lengthened(self) -> Study:
        """Each test sequence at a random place among test negatives, which leave its label as it is."""
        random, test = np.random.default_rng(0), self.table[self.table.split == "test"]
        sequences = []
        for row in test.index:
            rows = random.permutation([row, *random.choice(test.index[test.y == 0], TIMES_AS_LONG - 1)])
            sequences.append(torch.cat([self.tokens[own] for own in rows]))
        return {"name": "long"} | self.write("long", sequences, test)

    def scores(self) -> None:
        study = {"probe": PROBES, "transfer": [self.lengthened()], "monitor": {}, "controls": {"permutations": 0}}
        found = self.ours(self.write("all", self.tokens, self.table), study)
        print(found.table("summary")[["probe", "auroc", "auroc_low", "auroc_high", "cross_entropy", "ece"]].round(3))
        rates = found.table("monitor").assign(missed=lambda table: 1 - table.recall)
        shown = ["probe", "dataset", "length_from", "length_to", "negatives", "positives"]
        print(rates[[*shown, "false_positive_rate", "missed", "auroc"]].round(3).to_string(index=False))

    def attention(self, times: int, steps: int | None = None) -> Run:
        """Fits the real labels and their permutations, on sequences that are each repeated so many `times`."""
        fitted = self.table[self.table.split != "test"]
        # A study needs a test side, which is not scored here.
        kept = pd.concat([fitted, self.table[self.table.split == "test"].head(2)])
        files = self.write("race", [self.tokens[row].repeat(times, 1) for row in kept.index], kept)
        probe = {"kind": "attention", "seeds": SEEDS, "max_iterations": steps}
        return self.ours(files, BARE | {"probe": [probe], "controls": {"permutations": SETS - 1}})

    def for_peers(self, labels: dict[Any, pd.DataFrame]) -> list[token_peers.Sequences]:
        """The training and the validation sequences, given each side's label sets."""
        sides = [[self.tokens[row] for row in self.table.index[self.table.split == part]] for part in ("train", "val")]
        deviation, mean = torch.std_mean(torch.cat(sides[0]).float(), 0)
        return [
            token_peers.Sequences(
                [((own - mean) / deviation).nan_to_num(0, 0, 0) for own in side],
                torch.tensor(labels[part].to_numpy()).float(),
            )
            for part, side in zip(("train", "val"), sides, strict=True)
        ]

    def losses(self) -> None:
        """The seeds of a stack share their minibatches, so one race cannot tell a better loss from a lucky order."""
        files = self.write("all", self.tokens, self.table)
        study = BARE | {"probe": [{"kind": "attention"}], "controls": {"permutations": 0}}
        ours = [self.ours(files, study | {"seed": seed}).table("probes").val_loss[0] for seed in range(SHUFFLES)]
        train, val = self.for_peers({part: own[["y"]] for part, own in self.table.groupby("split")})
        found = {"burnprobe": ours}
        found["hand-batched PyTorch"] = [float(token_peers.hand_batched(train, val, 1)) for _ in range(SHUFFLES)]
        if self.arguments.looped_seeds:
            found["probelab's loop"] = token_peers.probelab_loop(train, val, SHUFFLES, is_stock=False)[0].tolist()
        print(f"Validation loss over {SHUFFLES} orders of the minibatches")
        print(pd.DataFrame(found).agg(["mean", "sem"]).round(4))

    def race(self) -> None:
        ours = self.attention(1)
        fits, assigned = ours.table("probes"), ours.table("assignments")
        real = fits.labels == "real"
        print(f"{len(fits)} attention probes: burnprobe {ours.seconds:.2f} s, {fits.iterations.mean():.0f} steps each")
        print(f"  validation loss {fits.val_loss[real].mean():.4f}, permuted {fits.val_loss[~real].mean():.4f}")

        train, val = self.for_peers({part: own.iloc[:, -SETS:] for part, own in assigned.groupby("split")})

        def show(name: str, fit: Callable[[int], torch.Tensor], seeds: int) -> None:
            start = time.perf_counter()
            losses = fit(seeds)
            seconds = (time.perf_counter() - start) * SEEDS / seeds
            print(f"{name}, from {seeds} seeds: {seconds:.1f} s, {seconds / ours.seconds:.1f}x")
            print(f"  validation loss {losses[0].mean():.4f}, permuted {losses[1:].mean():.4f}", flush=True)

        token_peers.hand_batched(train, val, 1)
        show("hand-batched PyTorch", lambda seeds: token_peers.hand_batched(train, val, seeds), SEEDS)
        if looped := self.arguments.looped_seeds:
            loop = token_peers.probelab_loop
            loop(val, val, 1, is_stock=False)
            show("probelab, the same model", lambda seeds: loop(train, val, seeds, is_stock=False), looped)
            show("probelab, its own", lambda seeds: loop(train, val, seeds, is_stock=True), looped)

    def growth(self) -> None:
        seconds = []
        for times in (1, TIMES_AS_LONG):
            found = self.attention(times, GROWTH_STEPS)
            if set(found.table("probes").iterations) != {GROWTH_STEPS}:
                raise SystemExit("some probes stopped early, so the steps are not the same")
            seconds.append(found.seconds)
        print(f"{GROWTH_STEPS} steps: {seconds[0]:.2f} s, and on {TIMES_AS_LONG} times the tokens {seconds[1]:.2f} s")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--parts", nargs="+", choices=PARTS, default=PARTS)
    parser.add_argument("--activations", type=Path, required=True, help="a safetensors file")
    parser.add_argument("--labels", type=Path, required=True)
    parser.add_argument("--layer", default="layer_3")
    for column in ("sequence", "label", "group", "split"):
        parser.add_argument(f"--{column}", required=True, help="a column, as in a study")
    parser.add_argument(
        "--looped-seeds", type=int, default=1, help="probelab's time is scaled from so many; 0 for none"
    )
    parser.add_argument("--backend", default="cpu")
    arguments = parser.parse_args()
    blas.show_kernels()
    torch.manual_seed(0)
    with tempfile.TemporaryDirectory() as scratch:
        bench = Bench(arguments, Path(scratch))
        for part in arguments.parts:
            getattr(bench, part)()


if __name__ == "__main__":
    main()
