#!/usr/bin/env python3
"""Hold directions, angles, similarity and LEACE to other libraries, and race CKA against NumPy.

Without arguments it uses the bundled example. Each check prints its largest error, and fails above the tolerance.
"""

import argparse
import itertools
import subprocess
import tempfile
import time
from pathlib import Path
from typing import Any

import blas
import numpy as np
import pandas as pd
import torch
from command import BINARY, run
from safetensors.numpy import load_file
from scipy.linalg import orthogonal_procrustes, subspace_angles
from scipy.spatial.distance import pdist
from scipy.stats import spearmanr
from sklearn.cross_decomposition import PLSRegression
from sklearn.decomposition import PCA
from sklearn.discriminant_analysis import LinearDiscriminantAnalysis

Array = Any
EXAMPLE = Path(__file__).resolve().parent.parent / "configs/agreement"
DEGREES, SHARE = 0.01, 1e-4


def check(name: str, error: float, tolerance: float) -> None:
    print(f"{name}: {error:.1e} (tolerance {tolerance:g})")
    if not error <= tolerance:
        raise SystemExit(f"{name} is past its tolerance")


def compare(folder: Path, arguments: argparse.Namespace, *flags: str) -> tuple[pd.DataFrame, float]:
    start = time.perf_counter()
    command = [BINARY, "compare", arguments.activations, "--out", folder / "similarity", "--overwrite"]
    subprocess.run([*command, "--backend", arguments.backend, *flags], check=True, stdout=subprocess.DEVNULL)
    return pd.read_csv(folder / "similarity/similarity.csv"), time.perf_counter() - start


def directions_and_leace(folder: Path, arguments: argparse.Namespace, layer: str, whole: Array) -> None:
    study = {
        "data": {"activations": arguments.activations, "labels": arguments.labels, "layers": [layer]},
        "task": [{"label": arguments.label, "name": "y"}],
        "controls": {"permutations": 0},
        "directions": {},
        "erasure": {"methods": ["leace"], "repeats": 1},
        "output": {"assignments": True},
    }
    done = run(folder, study, arguments.backend)
    assigned, saved = done.table("assignments"), load_file(done.out / "directions.safetensors")
    x, y = whole[assigned.split == "train"], pd.get_dummies(assigned.y[assigned.split == "train"]).to_numpy("f8")
    z, rank = (x - x.mean(0)) / x.std(0), y.shape[1] - 1
    lda = LinearDiscriminantAnalysis(solver="lsqr", shrinkage=0.1).fit(z, y.argmax(1)).coef_
    expected = {
        "lda": (lda if rank == 1 else lda[1:] - lda[0]) / x.std(0),
        "pca": PCA(rank, svd_solver="full").fit(x).components_,
        "pls": PLSRegression(rank, scale=False, tol=1e-20, max_iter=10**5).fit(z, y).x_weights_.T / x.std(0),
    }
    ours = {name.rpartition("/")[2]: rows.astype("f8").T for name, rows in saved.items()}
    for method, rows in expected.items():
        check(f"{method}, degrees from scikit-learn", np.degrees(subspace_angles(ours[method], rows.T).max()), DEGREES)
    pairs = done.table("angles").groupby(["method", "other_method"]).degrees
    errors = [abs(own - np.degrees(subspace_angles(ours[str(a)], ours[str(b)]))[::-1]).max() for (a, b), own in pairs]
    check("angles, degrees from SciPy", max(errors), DEGREES)

    out = folder / "erased.safetensors"
    subprocess.run([BINARY, "erase", done.out, "--activations", arguments.activations, "--out", out], check=True)
    # concept-erasure decorates a helper with torch.jit.script, which recent releases of PyTorch lack.
    vars(torch.jit).setdefault("script", lambda function: function)
    from concept_erasure import LeaceFitter

    options = {"shrinkage": False, "constrain_cov_trace": False, "svd_tol": 1e-9}
    theirs = LeaceFitter.fit(torch.tensor(x), torch.tensor(y), **options).eraser(torch.tensor(whole)).numpy()
    error = np.linalg.norm(load_file(out)[layer] - theirs) / np.linalg.norm(whole - theirs)
    check("LEACE against concept-erasure, over the size of the edit", float(error), SHARE)


def similarity(folder: Path, arguments: argparse.Namespace, layers: dict[str, Array]) -> None:
    found = compare(folder, arguments, "--layers", ",".join(layers))[0].query("layer_a != layer_b").set_index("metric")
    a, b = ((x - x.mean(0)) / np.linalg.norm(x - x.mean(0)) for x in layers.values())
    distance = np.linalg.norm(a @ orthogonal_procrustes(a, b)[0] - b)
    check("Procrustes against SciPy", abs(found.value["procrustes"] - distance), SHARE)
    rows = np.arange(min(len(a), 1000)) * len(a) // min(len(a), 1000)
    check("RSA against SciPy", abs(found.value["rsa"] - spearmanr(pdist(a[rows]), pdist(b[rows]))[0]), SHARE)


def numpy_cka(layers: list[Array]) -> Array:
    """Through whichever is smaller: all Gram matrices in one product, or a product of features for each pair."""
    xs = [x - x.mean(0) for x in (x.astype("f4") for x in layers)]
    if len(xs[0]) < len(xs) * xs[0].shape[1] and len(xs) * len(xs[0]) ** 2 < 1e9:
        grams = np.stack([(x @ x.T).ravel() for x in xs])
        overlaps = (grams @ grams.T).astype("f8")
    else:
        overlaps = np.zeros((len(xs), len(xs)))
        for a, b in itertools.combinations_with_replacement(range(len(xs)), 2):
            overlaps[a, b] = overlaps[b, a] = np.square(xs[a].T @ xs[b], dtype="f8").sum()
    return overlaps / np.sqrt(np.outer(overlaps.diagonal(), overlaps.diagonal()))


def race_cka(folder: Path, arguments: argparse.Namespace) -> None:
    """Both sides read the file."""
    found, ours = compare(folder, arguments, "--metrics", "cka,cka_unbiased")
    start = time.perf_counter()
    layers = load_file(arguments.activations)
    expected, theirs = numpy_cka(list(layers.values())), time.perf_counter() - start
    print(f"CKA of {len(layers)} layers: burnprobe {ours:.2f} s, NumPy {theirs:.2f} s, {theirs / ours:.2f}x")
    place, found = {name: index for index, name in enumerate(layers)}, found[found.metric == "cka"]
    check(
        "CKA against NumPy", abs(expected[found.layer_a.map(place), found.layer_b.map(place)] - found.value).max(), 1e-3
    )


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument(
        "--activations", type=lambda path: Path(path).resolve(), default=EXAMPLE / "activations.safetensors"
    )
    parser.add_argument("--labels", type=lambda path: Path(path).resolve(), default=EXAMPLE / "labels.csv")
    parser.add_argument("--label", default="distance")
    parser.add_argument("--layers", nargs=2, default=["layer_3", "layer_4"])
    parser.add_argument("--backend", default="cpu")
    parser.add_argument("--race-only", action="store_true")
    arguments = parser.parse_args()
    blas.show_kernels()
    with tempfile.TemporaryDirectory() as scratch:
        if not arguments.race_only:
            layers = {name: load_file(arguments.activations)[name].astype("f8") for name in arguments.layers}
            directions_and_leace(Path(scratch), arguments, arguments.layers[0], layers[arguments.layers[0]])
            similarity(Path(scratch), arguments, layers)
        race_cka(Path(scratch), arguments)


if __name__ == "__main__":
    main()
