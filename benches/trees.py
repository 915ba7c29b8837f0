#!/usr/bin/env python3
"""Race burnprobe's structural probes against a PyTorch loop over the same fits, and compare their validation losses.

Each layer is fitted at every rank, on the real trees and on permutations of them. The table needs the columns `head`,
`sentence` and `split`. burnprobe's time is that of a whole study, from its files to its tables. The loop's is that of
its epochs alone, on the layers of --peer-layers, and is scaled up to all layers.
"""

import argparse
import tempfile
import time
from dataclasses import dataclass
from itertools import pairwise
from pathlib import Path

import blas  # noqa: F401
import numpy as np
import pandas as pd
import torch
from safetensors import safe_open
from scipy.sparse import coo_array
from scipy.sparse.csgraph import shortest_path

import burnprobe

# The rate, the minibatches and the schedule are those of Hewitt and Manning's code.
RATE, BATCH, MOST_EPOCHS, PLATEAUS = 1e-3, 20, 30, 4
VALIDATION_BATCH = 64
INITIAL_LENGTH = 0.3
"""Of a word's first projection, as in burnprobe. Their larger weights end at a worse loss on standardised features."""


@dataclass
class Sentences:
    """The first row and the length of each sentence, the shortest first, with its padded distances."""

    starts: torch.Tensor
    lengths: torch.Tensor
    distances: torch.Tensor

    @classmethod
    def of(cls, table: pd.DataFrame, heads: "pd.Series[float]", part: str) -> "Sentences":
        starts = np.flatnonzero(table["sentence"] != table["sentence"].shift())
        spans = [(start, end) for start, end in pairwise([*starts, len(table)]) if end - start > 1]
        spans = [span for span in spans if table["split"].iloc[span[0]] == part]
        spans.sort(key=lambda span: span[1] - span[0])
        lengths = [end - start for start, end in spans]
        distances = torch.zeros(len(spans), lengths[-1], lengths[-1])
        for padded, (start, end) in zip(distances, spans, strict=True):
            places = heads.iloc[start:end].to_numpy(int)
            words = np.flatnonzero(places)
            edges = coo_array((np.ones(len(words)), (words, places[words] - 1)), shape=(len(places), len(places)))
            padded[: len(places), : len(places)] = torch.from_numpy(shortest_path(edges.tocsr(), directed=False))
        return cls(torch.tensor([start for start, _ in spans]), torch.tensor(lengths), distances)

    def loss(self, states: torch.Tensor, weight: torch.Tensor, chosen: torch.Tensor) -> torch.Tensor:
        """The sum of the `chosen` sentences' mean errors. Padding is not projected, and pairs come of one product."""
        lengths = self.lengths[chosen]
        longest = int(lengths.max())
        places = torch.arange(longest)
        is_word = places < lengths[:, None]
        words = states[(self.starts[chosen, None] + places)[is_word]] @ weight
        points = words.new_zeros(len(chosen), longest, weight.shape[1]).index_put_((is_word,), words)
        products = points @ points.mT
        squares = products.diagonal(dim1=1, dim2=2)
        errors = squares[:, :, None] + squares[:, None] - 2 * products - self.distances[chosen, :longest, :longest]
        shares = is_word / (lengths * (lengths - 1)).sqrt()[:, None]
        return (errors.abs() * (shares[:, :, None] * shares[:, None])).sum()


def torch_fit(states: torch.Tensor, train: Sentences, val: Sentences, rank: int) -> tuple[float, int]:
    """The best validation loss, and the epochs. The rate falls to a tenth after each epoch that brings no gain."""
    width = states.shape[1]
    weight = (torch.randn(width, rank) * INITIAL_LENGTH / (width * rank) ** 0.5).requires_grad_()
    optimiser = torch.optim.AdamW([weight], lr=RATE, fused=True)
    best, plateaus, epochs = float("inf"), 0, 0
    while epochs < MOST_EPOCHS and plateaus < PLATEAUS:
        epochs += 1
        for chosen in torch.randperm(len(train.starts)).split(BATCH):
            optimiser.zero_grad()
            (train.loss(states, weight, chosen) / len(chosen)).backward()
            optimiser.step()
        with torch.no_grad():
            batches = torch.arange(len(val.starts)).split(VALIDATION_BATCH)
            loss = sum(float(val.loss(states, weight, chosen)) for chosen in batches) / len(val.starts)
        if loss > best - 1e-4:
            plateaus += 1
            optimiser.param_groups[0]["lr"] /= 10
        best = min(best, loss)
    return best, epochs


def torch_fits(arguments: argparse.Namespace, label_sets: pd.DataFrame) -> pd.DataFrame:
    table = pd.read_csv(arguments.labels, keep_default_na=False)
    fits = []
    for layer in arguments.peer_layers:
        with safe_open(arguments.activations, "pt") as file:
            states = file.get_tensor(layer).float()
        training = states[torch.tensor((table["split"] == "train").to_numpy())]
        states = (states - training.mean(0)) / training.std(0)
        for number, name in enumerate(label_sets):
            train, val = (Sentences.of(table, label_sets[name], part) for part in ("train", "val"))
            for rank in arguments.ranks:
                start = time.perf_counter()
                loss, epochs = torch_fit(states, train, val, rank)
                figures = {"torch_loss": loss, "epochs": epochs, "seconds": time.perf_counter() - start}
                fits.append({"layer": layer, "set": number, "rank": rank} | figures)
    return pd.DataFrame(fits)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("activations", type=Path, help="a safetensors file with a row for each word")
    parser.add_argument("labels", type=Path, help="a CSV table")
    parser.add_argument("--layers", nargs="+", help="default: all")
    parser.add_argument("--peer-layers", nargs="+", default=["layer_3"])
    parser.add_argument("--ranks", nargs="+", type=int, default=[16, 32, 64, 128])
    parser.add_argument("--permutations", type=int, default=3)
    parser.add_argument("--threads", type=int, default=torch.get_num_threads())
    arguments = parser.parse_args()
    torch.set_num_threads(arguments.threads)
    torch.manual_seed(0)

    data = {"activations": arguments.activations, "labels": arguments.labels, "split": "split"}
    study = {
        "data": data | {"layers": arguments.layers},
        "task": {"label": "head", "target": "tree", "sentence": "sentence"},
        "probe": {"kind": "structural", "rank": arguments.ranks},
        "controls": {"permutations": arguments.permutations},
        "evaluate": {"test": "none"},
        "output": {"assignments": True, "report": False},
    }
    with tempfile.TemporaryDirectory() as folder:
        start = time.perf_counter()
        results = burnprobe.run(study, folder, backend="cpu", threads=arguments.threads, progress=False)
        seconds = time.perf_counter() - start
        ours, label_sets = results.probes, results.table("assignments").drop(columns="split").astype(float)
    ours["set"] = np.where(ours["labels"] == "real", 0, 1 + ours["labels_seed"])
    print(f"burnprobe: {len(ours)} fits in {seconds:.1f} s", flush=True)

    both = torch_fits(arguments, label_sets).merge(ours[["layer", "set", "rank", "val_loss"]])
    print(both.rename(columns={"val_loss": "burnprobe_loss"}).to_string(index=False, float_format="{:.4f}".format))
    scaled = both["seconds"].sum() * len(ours) / len(both)
    print(f"PyTorch: {len(both)} fits in {both['seconds'].sum():.1f} s, so {scaled:.0f} s for all")
    print(f"burnprobe is {scaled / seconds:.1f} times as fast")
    for name, fits in both.groupby(np.where(both["set"] == 0, "real trees", "permutations")):
        ratios = fits["val_loss"] / fits["torch_loss"]
        print(f"On {name} its validation loss is {ratios.min():.3f} to {ratios.max():.3f} of the loop's")


if __name__ == "__main__":
    main()
