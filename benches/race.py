#!/usr/bin/env python3
"""Race burnprobe against scikit-learn, PyTorch and himalaya on real activations.

Without arguments it uses the bundled example. It needs no network, and PyTorch uses a CUDA GPU if there is one.
"""

import argparse
import tempfile
from collections.abc import Callable
from pathlib import Path

import blas
import numpy as np
import pandas as pd
import peers
import torch
from command import BARE, PENALTIES, Run, Study, run
from safetensors.torch import load_file

EXAMPLE = Path(__file__).parent.parent / "configs/agreement"
RACES = ["linear", "default", "mlp", "mlp-accuracy", "ridge"]
LINEAR_PEERS: dict[str, Callable[[peers.Paths], tuple[float, torch.Tensor]]] = {
    "scikit-learn": peers.scikit_learn,
    "looped-pytorch": lambda paths: peers.torch_linear(paths, 1),
    "batched-pytorch": lambda paths: peers.torch_linear(paths, len(paths.labels)),
}
MLPS, EPOCHS, TARGETS = 64, 4, 1000


class Race:
    def __init__(self, arguments: argparse.Namespace, folder: Path) -> None:
        self.arguments, self.folder = arguments, folder
        self.device = "cuda" if torch.cuda.is_available() else "cpu"
        self.task = {"label": arguments.label, "type": arguments.type}
        files = {"activations": arguments.activations.resolve(), "labels": arguments.labels.resolve()}
        self.data = files | {"layers": arguments.layer[:1], "group": arguments.group, "split": arguments.split}
        self.controls = {"tasks": arguments.controls, "permutations": 0 if arguments.type else arguments.controls}

        drawn = {"controls": self.controls, "output": {"assignments": True}, "probe": [{"kind": "mean-difference"}]}
        self.assigned = self.ours(drawn).table("assignments")
        self.layers = load_file(arguments.activations)
        self.x = self.standardised(arguments.layer[0])

    def standardised(self, layer: str) -> torch.Tensor:
        x = self.layers[layer].double()
        train = x[self.rows("train")]
        scaled: torch.Tensor = (x - train.mean(0)) / train.std(0, correction=0)
        return scaled.nan_to_num(0, 0, 0).float().to(self.device)

    def ours(self, study: Study) -> Run:
        whole = BARE | {"data": self.data, "task": [self.task]} | study
        # The first run on a GPU compiles and tunes its kernels.
        runs = [run(self.folder, whole, self.arguments.backend) for _ in range(2 if self.device == "cuda" else 1)]
        return runs[-1]

    def rows(self, part: str) -> torch.Tensor:
        return torch.tensor(np.flatnonzero(self.assigned.split == part))

    def labelled(self, part: str, column: str) -> peers.Labelled:
        codes = torch.tensor(pd.factorize(self.assigned[column], sort=True)[0])
        return self.x[self.rows(part)], codes[self.rows(part)].to(self.device)

    def linear(self) -> None:
        data = self.data | {"layers": self.arguments.layer}
        study = {"data": data, "controls": self.controls, "probe": [{"l2": self.arguments.l2}]}
        runs = [self.ours(study) for _ in range(3)]
        ours, fits = float(np.median([each.seconds for each in runs])), runs[-1].table("probes")
        penalties = sorted(self.arguments.l2, reverse=True)
        labels = torch.stack([self.labelled("train", column)[1] for column in self.assigned.columns[1:]])
        print(f"{len(fits):,} linear probes of {len(labels)} label sets: burnprobe {ours:.2f} s")
        for name in self.arguments.peers:
            theirs, excess = 0.0, -np.inf
            for layer in self.arguments.layer:
                goals = torch.tensor(fits.objective[fits.layer == layer].to_numpy()).float().reshape(-1, len(penalties))
                x = self.standardised(layer)[self.rows("train")]
                seconds, reached = LINEAR_PEERS[name](peers.Paths(x, labels, penalties, goals.to(self.device)))
                theirs += seconds
                excess = max(excess, float((goals / reached.cpu() - 1).max()))
            if excess > peers.EQUAL:
                raise SystemExit(f"{name} reached an objective lower by {excess:.1e}, so this is no race")
            peer = name if name == "scikit-learn" else f"{name} on {self.device}"
            show(peer, theirs, ours, f"burnprobe's objective is at most {excess:+.1e} of theirs above it")

    def default(self) -> None:
        """What users run: every layer, with the default search, controls, statistics and report."""
        ours = run(self.folder, {"data": self.data | {"layers": None}, "task": [self.task]}, self.arguments.backend)
        print(f"A default study of {len(self.layers)} layers: {ours.seconds:.1f} s, {len(ours.table('probes')):,} fits")

    def batch(self) -> int:
        """As burnprobe chooses it."""
        return min(max(1 << (len(self.rows("train")) // 32).bit_length() - 1, 32), 512)

    def mlp(self) -> None:
        train, val = (self.labelled(part, self.arguments.label) for part in ("train", "val"))
        steps = EPOCHS * (len(train[0]) // self.batch())
        ours = self.ours({"probe": [{"kind": "mlp", "seeds": MLPS, "max_iterations": steps}]})
        if set(ours.table("probes").iterations) != {steps}:
            raise SystemExit("some of burnprobe's MLPs stopped early, so the steps are not the same")
        print(f"{MLPS} MLPs of 64 units, {steps} steps: burnprobe {ours.seconds:.2f} s")
        peers.train_mlps(1, train, val, self.batch(), 1)
        looped = peers.timed(lambda: [peers.train_mlps(1, train, val, self.batch(), EPOCHS) for _ in range(MLPS)])
        show(f"looped PyTorch on {self.device}", looped, ours.seconds)
        batched = peers.timed(lambda: peers.train_mlps(MLPS, train, val, self.batch(), EPOCHS))
        show(f"hand-batched PyTorch on {self.device}", batched, ours.seconds)

    def mlp_accuracy(self) -> None:
        train, val, test = (self.labelled(part, self.arguments.label) for part in ("train", "val", "test"))
        ours = self.ours({"probe": [{"kind": "mlp", "seeds": 3}], "evaluate": {"bootstrap": 0}}).table("summary")
        alone = [peers.train_mlps(1, train, val, self.batch(), 200) for _ in range(3)]
        theirs = np.mean([float((model(test[0]).argmax(1) == test[1]).float().mean()) for model in alone])
        print(f"Test accuracy of an MLP, over 3 seeds: stacked {ours.accuracy[0]:.2%}, alone in PyTorch {theirs:.2%}")

    def ridge(self) -> None:
        """The targets are features of the deepest other layers."""
        others = [layer for name, layer in sorted(self.layers.items(), reverse=True) if name != self.arguments.layer[0]]
        y = torch.cat(others, 1)[:, :TARGETS].float()
        table = pd.DataFrame(y.numpy()).add_prefix("y").assign(split=self.assigned.split)
        table.to_parquet(self.folder / "targets.parquet")
        data = self.data | {"labels": "targets.parquet", "split": "split", "group": None}
        ours = self.ours({"data": data, "task": [{"label": ["y*"], "target": "values"}], "probe": [{"l2": PENALTIES}]})
        fitting = ours.manifest()["timings"]["layers"]
        print(f"Ridge, {y.shape[1]} targets: burnprobe {fitting:.2f} s, or {ours.seconds:.2f} s with its files")
        train, val = ((self.x[self.rows(part)], y[self.rows(part)].to(self.device)) for part in ("train", "val"))
        seconds, loss = peers.himalaya_ridge(train, val, PENALTIES)
        difference = abs(ours.table("probes").val_loss.min() / loss - 1)
        show("himalaya", seconds, fitting, f"the best validation losses differ by {difference:.1e} of theirs")


def show(peer: str, theirs: float, ours: float, remark: str = "") -> None:
    print(f"  {peer}: {theirs:.2f} s, {theirs / ours:.1f}x{remark and '; '}{remark}", flush=True)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--races", nargs="+", choices=RACES, default=RACES)
    parser.add_argument("--peers", nargs="+", choices=LINEAR_PEERS, default=LINEAR_PEERS, help="of the linear race")
    parser.add_argument("--activations", type=Path, default=EXAMPLE / "activations.safetensors")
    parser.add_argument("--labels", type=Path, default=EXAMPLE / "labels.csv")
    parser.add_argument("--layer", nargs="+", default=["layer_3"], help="only the linear race takes more than one")
    parser.add_argument("--label", default="subject_number")
    for column in ("group", "type", "split"):
        parser.add_argument(f"--{column}", help="a column, as in a study")
    parser.add_argument("--controls", type=int, default=19, help="control tasks with --type, or else permutations")
    parser.add_argument("--l2", type=float, nargs="+", default=PENALTIES)
    parser.add_argument("--backend", default="auto")
    arguments = parser.parse_args()
    blas.show_kernels()
    torch.manual_seed(0)
    with tempfile.TemporaryDirectory() as scratch:
        race = Race(arguments, Path(scratch))
        for name in arguments.races:
            getattr(race, name.replace("-", "_"))()


if __name__ == "__main__":
    main()
