#!/usr/bin/env python3
"""Race `ProbeClassifier` and `permutation_test_score` against scikit-learn's on one layer, at an equal objective."""

import argparse
import statistics
import time
from collections.abc import Callable
from pathlib import Path
from typing import Any

import blas
import numpy as np
import pandas as pd
from safetensors.numpy import load_file
from sklearn import model_selection
from sklearn.linear_model import LogisticRegression
from sklearn.metrics import log_loss
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler

import burnprobe

EXAMPLE = Path(__file__).parent.parent / "configs/agreement"
EQUAL = 1e-3
FOLDS = 5


def seconds(work: Callable[[], object], repeats: int) -> float:
    """The median, after a pause in which the threads of the other side's BLAS stop spinning."""
    times = []
    time.sleep(0.5)
    for _ in range(repeats):
        start = time.perf_counter()
        work()
        times.append(time.perf_counter() - start)
    return statistics.median(times)


def peer(l2: float, rows: float) -> Any:
    return make_pipeline(StandardScaler(), LogisticRegression(C=1 / (l2 * rows), max_iter=5000))


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--activations", type=Path, default=EXAMPLE / "activations.safetensors")
    parser.add_argument("--labels", type=Path, default=EXAMPLE / "labels.csv")
    parser.add_argument("--layer", default="layer_3")
    parser.add_argument("--label", default="subject_number")
    parser.add_argument("--l2", type=float, default=0.01)
    arguments = parser.parse_args()
    blas.show_kernels()
    x = load_file(arguments.activations)[arguments.layer].astype(np.float32)
    y, l2 = pd.read_csv(arguments.labels)[arguments.label].to_numpy(), arguments.l2

    ours, theirs = burnprobe.ProbeClassifier(l2=l2).fit(x, y), peer(l2, len(x)).fit(x, y)
    reached = log_loss(y, ours.predict_proba(x)) + l2 / 2 * np.square(ours.coef_ * x.std(0)).sum()
    rival = log_loss(y, theirs.predict_proba(x)) + l2 / 2 * np.square(theirs[1].coef_).sum()
    if reached > rival * (1 + EQUAL):
        raise SystemExit(f"scikit-learn reached {rival} and burnprobe {reached}, so this is no race")
    own, other = (seconds(lambda model=model: model.fit(x, y), 15) for model in (ours, theirs))  # type: ignore[misc]
    print(f"One fit: burnprobe {1e3 * own:.1f} ms, scikit-learn {1e3 * other:.1f} ms, {other / own:.1f}x")
    print(f"  burnprobe's objective is {reached / rival - 1:+.0e} of theirs above it")

    folds, in_fold = model_selection.KFold(FOLDS), peer(l2, len(x) * (1 - 1 / FOLDS))
    own = seconds(lambda: burnprobe.permutation_test_score(ours, x, y, cv=folds), 3)
    other = seconds(lambda: model_selection.permutation_test_score(in_fold, x, y, cv=folds, n_jobs=-1), 1)
    print(f"100 permutations: burnprobe {own:.2f} s, scikit-learn on all cores {other:.1f} s, {other / own:.1f}x")


if __name__ == "__main__":
    main()
