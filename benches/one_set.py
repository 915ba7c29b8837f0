#!/usr/bin/env python3
"""Race burnprobe against scikit-learn on one label set, where no other shares its products, at an equal objective.

`path` fits six penalties to your own activations and labels. `classes` fits one to 1,000 synthetic classes.
"""

import argparse
import tempfile
import time
from pathlib import Path
from typing import Any

import blas
import numpy as np
import pandas as pd
from command import BARE, PENALTIES, Study, run
from safetensors.numpy import load_file
from scale import Bench
from scipy.special import logsumexp
from sklearn.linear_model import LogisticRegression
from sklearn.preprocessing import StandardScaler
from threadpoolctl import threadpool_limits

Array = Any
EXAMPLE = Path(__file__).parent.parent / "configs/agreement"
EQUAL = 1e-3
"""An objective within this share of another counts as equal."""
DEAD_SHARE = 1e-12
"""A feature whose deviation is below this share of the median one is dead, as in a study."""
BLOCK = 10_000
SET_UPS: dict[str, dict[str, int]] = {
    "all threads": {},
    "one thread of BLAS": {"blas": 1},
    "one thread of OpenMP": {"openmp": 1},
}
"""The threads of scikit-learn's products and of its loss can get in each other's way."""


def objective(x: Array, labels: Array, weight: Array, bias: Array, l2: float) -> float:
    """The mean cross-entropy and the penalty, in f64."""
    weight, loss = weight.astype("f8"), 0.0
    for first in range(0, len(x), BLOCK):
        logits = x[first : first + BLOCK] @ weight.T + bias
        if len(weight) == 1:
            logits = np.hstack([np.zeros_like(logits), logits])
        loss += (logsumexp(logits, axis=1) - logits[np.arange(len(logits)), labels[first : first + BLOCK]]).sum()
    return float(loss / len(x) + l2 / 2 * np.square(weight).sum())


def scikit_learn(x: Array, labels: Array, penalties: list[float], set_up: str) -> tuple[float, dict[float, float]]:
    """The seconds of a path with warm starts, and its objective at each penalty."""
    model, seconds, objectives = LogisticRegression(warm_start=True, max_iter=5000), 0.0, {}
    for l2 in sorted(penalties, reverse=True):
        with threadpool_limits(SET_UPS[set_up]):
            start = time.perf_counter()
            model.set_params(C=1 / (l2 * len(x))).fit(x, labels)
            seconds += time.perf_counter() - start
        objectives[l2] = objective(x, labels, model.coef_, model.intercept_, l2)
    return seconds, objectives


def race(folder: Path, study: Study, x: Array, penalties: list[float], backend: str) -> None:
    """`x` is the layer that `study` names."""
    drawn = {"output": {"assignments": True, "report": False}, "probe": [{"l2": 10, "max_iterations": 1}]}
    assigned = run(folder, study | BARE | drawn, backend).table("assignments")
    runs = [run(folder, study | BARE | {"probe": [{"l2": penalties}]}, backend) for _ in range(3)]
    ours, fits = float(np.median([each.seconds for each in runs])), runs[-1].table("probes").set_index("l2")

    is_train = (assigned.split == "train").to_numpy()
    labels = pd.factorize(assigned.iloc[:, 1][is_train], sort=True)[0]
    x = x[is_train].astype("f8")
    # Scaled up, the rounding in a dead feature would give scikit-learn a feature that burnprobe leaves out.
    is_dead = x.std(0) < DEAD_SHARE * np.median(x.std(0))
    x = StandardScaler().fit_transform(x[:, ~is_dead]).astype("f4")
    # A few iterations do not tell which set-up is fastest, so each fits the whole path.
    paths = {set_up: scikit_learn(x, labels, penalties, set_up) for set_up in SET_UPS}
    excess = max(fits.objective[l2] / objectives[l2] - 1 for _, objectives in paths.values() for l2 in penalties)
    if excess > EQUAL:
        raise SystemExit(f"scikit-learn reached an objective lower by {excess:.1e}, so this is no race")
    print(f"{len(x):,} x {x.shape[1]} with {labels.max() + 1:,} classes, at l2 = {penalties}:")
    print(f"  burnprobe: {ours:.2f} s, {fits.iterations.sum()} iterations, {runs[-1].peak_mib:.0f} MiB")
    for set_up, (theirs, _) in sorted(paths.items(), key=lambda each: each[1][0]):
        print(f"  scikit-learn with {set_up}: {theirs:.2f} s, {theirs / ours:.1f}x")
    print(f"  burnprobe's objective is at most {excess:+.1e} of theirs above it")


def path(folder: Path, arguments: argparse.Namespace) -> None:
    data = {"activations": arguments.activations.resolve(), "labels": arguments.labels.resolve()}
    data |= {"layers": [arguments.layer], "group": arguments.group, "split": arguments.split}
    x = load_file(arguments.activations)[arguments.layer]
    race(folder, {"data": data, "task": [{"label": arguments.label}]}, x, arguments.l2, arguments.backend)


def classes(folder: Path, arguments: argparse.Namespace) -> None:
    study = Bench(folder, arguments.backend).write_classes(arguments.rows, arguments.classes)
    race(folder, study, np.load(folder / "0.npy"), [arguments.l2], arguments.backend)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--backend", default="cpu")
    races = parser.add_subparsers(required=True)
    real = races.add_parser("path")
    real.set_defaults(race=path)
    real.add_argument("--activations", type=Path, default=EXAMPLE / "activations.safetensors")
    real.add_argument("--labels", type=Path, default=EXAMPLE / "labels.csv")
    real.add_argument("--layer", default="layer_3")
    real.add_argument("--label", default="subject_number")
    for column in ("group", "split"):
        real.add_argument(f"--{column}", help="a column, as in a study")
    real.add_argument("--l2", type=float, nargs="+", default=PENALTIES)
    synthetic = races.add_parser("classes")
    synthetic.set_defaults(race=classes)
    synthetic.add_argument("--rows", type=int, default=50_000, help="to train on")
    synthetic.add_argument("--classes", type=int, default=1000)
    synthetic.add_argument("--l2", type=float, default=1e-3)
    arguments = parser.parse_args()
    blas.show_kernels()
    with tempfile.TemporaryDirectory() as scratch:
        arguments.race(Path(scratch), arguments)


if __name__ == "__main__":
    main()
