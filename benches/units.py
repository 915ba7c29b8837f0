"""Time sparse probes against scikit-learn and skglm, and studies of many small layers, for docs/performance.md."""

import argparse
import sys
import tempfile
import time
from collections.abc import Callable
from functools import partial
from pathlib import Path
from typing import Any

import blas
import command
import numpy as np
import pandas as pd
from joblib import Parallel, delayed, parallel_config
from safetensors.numpy import save_file
from scipy import sparse

import burnprobe

Array = Any
MODEL, DEPTH = "distilbert/distilgpt2", 3
FEATURES, ACTIVE = 16_384, 32
SETS, SIZES = 20, [1, 2, 4, 8, 16, 32, 64, 128]
EQUAL = 1e-3
"""An objective within this share of another counts as equal."""


def prepare(options: argparse.Namespace) -> None:
    """The words' neurons, and their features under a top-k encoder whose dictionary is the states of random words."""
    import torch

    table = pd.read_csv(options.words, keep_default_na=False)
    sentences = table.groupby("sentence", sort=False).word.agg(list).tolist()
    extract = partial(burnprobe.extract, burnprobe.TransformersAdapter(MODEL), unit="word", overwrite=True)
    extract(sentences, site="neurons", layers=[DEPTH], out=options.folder / "neurons")

    states = torch.tensor(extract(sentences[::2], layers=[DEPTH])[f"layer_{DEPTH}"])
    centre, spread = states.median(0).values, (states - states.median(0).values).abs().median(0).values
    chosen = np.random.default_rng(0).choice(len(states), FEATURES, replace=False)
    dictionary = torch.nn.functional.normalize((states[chosen] - centre) / spread)

    def encode(states: Any) -> Any:
        cosines = torch.nn.functional.normalize((states - centre) / spread) @ dictionary.T
        top = cosines.topk(ACTIVE)
        return torch.zeros_like(cosines).scatter(1, top.indices, 10 * top.values)

    extract(sentences, encoder={f"layer_{DEPTH}": encode}, out=options.folder / "features")


def problem(options: argparse.Namespace) -> tuple[Array, Array]:
    """The training rows, and whether each has each of the commonest parts of speech, and then relations."""
    table = pd.read_csv(options.words, keep_default_na=False)
    train = np.flatnonzero(table.split == "train")[: options.rows]
    flags = pd.concat(
        [pd.get_dummies(table[name])[table[name].value_counts().index[:12]] for name in ("upos", "deprel")], axis=1
    )
    space = burnprobe.LatentSpace.open(options.folder / options.input)
    x = space[space.layers[0]][train]
    if sparse.issparse(x):
        x.indices, x.indptr = x.indices.astype("i4"), x.indptr.astype("i4")
    return x, flags.to_numpy()[train, : options.sets]


def objective(x: Array, y: Array, weight: Array, bias: float, l1: float, l2: float) -> float:
    used = np.flatnonzero(weight)
    logits = x[:, used] @ weight[used].astype("f8") + bias
    return float(
        np.logaddexp(0, np.where(y, -logits, logits)).mean() + l1 * np.abs(weight).sum() + l2 / 2 * weight @ weight
    )


def timed(work: Callable[[], Any], repeats: int = 1) -> tuple[float, Any]:
    """The least time, and what the work gave."""
    times = []
    for _ in range(repeats):
        start, cpu = time.perf_counter(), time.process_time()
        result = work()
        times.append((time.perf_counter() - start, time.process_time() - cpu))
    print(f"  {min(times)[0]:.3f} s, and {min(times)[1]:.3f} s of this process's CPU time")
    return min(times)[0], result


def in_processes(work: Callable[..., Any], jobs: list[tuple[Any, ...]], warm_up: tuple[Any, ...]) -> tuple[float, Any]:
    """A process on each core, all started and warmed up. That beats threads for both peers."""
    with parallel_config("loky", inner_max_num_threads=1), Parallel(-1, batch_size=1) as parallel:
        for _ in range(2):
            parallel(delayed(work)(*warm_up) for _ in range(4 * parallel._effective_n_jobs()))
        return timed(lambda: parallel(delayed(work)(*job) for job in jobs))


def scikit_sparse(x: Array, y: Array, penalties: list[float]) -> list[tuple[Array, float]]:
    """SAEBench's protocol, with the ranking as one product and warm starts along the penalties."""
    from sklearn.linear_model import LogisticRegression

    order = np.argsort(-np.abs(np.where(y, 1 / y.sum(), -1 / (~y).sum()).astype("f4") @ x), kind="stable")
    leading, fits = x[:, order[: max(SIZES)]], []
    for k in SIZES:
        model, chosen = LogisticRegression(warm_start=True, max_iter=5000), leading[:, :k]
        for l2 in penalties:
            weight = np.zeros(x.shape[1])
            weight[order[:k]] = model.set_params(C=1 / (l2 * len(y))).fit(chosen, y).coef_[0]
            fits.append((weight, model.intercept_[0]))
    return fits


def skglm_path(x: Array, y: Array, penalties: list[float], tolerance: float) -> list[tuple[Array, float]]:
    # Numba looks for the package of this name, and would find the script beside this one.
    sys.modules["coverage"] = None  # type: ignore[assignment]
    from skglm import SparseLogisticRegression

    model = SparseLogisticRegression(warm_start=True, max_iter=200, tol=tolerance)
    fits = (model.set_params(alpha=l1).fit(x, y) for l1 in penalties)
    return [(fit.coef_[0].copy(), float(np.ravel(fit.intercept_)[0])) for fit in fits]


def report(x: Array, labels: Array, fits: Any, peer: Any, seconds: list[float]) -> None:
    """Both objectives are computed here, from the weights."""
    columns = x.tocsc() if sparse.issparse(x) else np.asfortranarray(x)
    excess = np.array([
        objective(columns, labels[:, fit.set], fit.weight[0], fit.bias[0], fit.l1 or 0, fit.l2)
        / objective(columns, labels[:, fit.set], theirs[0], theirs[1], fit.l1 or 0, fit.l2)
        - 1
        for fit, theirs in zip(fits, (own for path in peer for own in path), strict=True)
    ])  # fmt: skip
    print(f"{len(fits)} fits, of which {(fits.table.status != 'converged').sum()} did not converge")
    print(f"burnprobe's objective less the peer's, as a share: from {excess.min():.1e} to {excess.max():.1e}")
    print(f"burnprobe is {seconds[1] / seconds[0]:.1f} times as fast")
    if excess.max() > EQUAL:
        raise SystemExit("burnprobe's objective is the worse one")


def k_sparse(options: argparse.Namespace) -> None:
    x, labels = problem(options)
    print(f"burnprobe, on {x.shape}:")
    ours, fits = timed(lambda: burnprobe.fit(x, labels, options.l2, "sparse", False, backend="cpu", k=SIZES), 5)
    print(f"  {fits.table.iterations.mean():.1f} iterations a fit")
    if not options.alone:
        print("scikit-learn:")
        columns, penalties = x.tocsc() if sparse.issparse(x) else x, sorted(set(fits.table.l2), reverse=True)
        warm_up = (columns[:2000], labels[:2000, 0], [1.0])
        theirs, peer = in_processes(scikit_sparse, [(columns, y, penalties) for y in labels.T], warm_up)
        report(x, labels, fits, peer, [ours, theirs])


def l1_path(options: argparse.Namespace) -> None:
    x, labels = problem(options)
    steepest = np.abs((labels - labels.mean(0)).astype("f4").T @ x).max() / len(labels)
    penalties = (steepest * np.geomspace(0.5, options.weakest, 10)).tolist()
    print(f"burnprobe, on {x.shape}, down to l1 = {penalties[-1]:.2g}:")
    ours, fits = timed(lambda: burnprobe.fit(x, labels, standardize=False, backend="cpu", l1=penalties), 2)
    print(f"  {fits.table.iterations.mean():.1f} iterations a fit, and up to {fits.table.nonzero.max()} weights")
    if not options.alone:
        print("skglm:")
        columns = x.tocsc().astype("f8") if sparse.issparse(x) else np.asfortranarray(x, "f8")
        small = columns[:20_000, :20] if sparse.issparse(x) else np.asfortranarray(columns[:20_000, :20])
        jobs = [(columns, y, penalties, options.peer_tolerance) for y in labels.T]
        theirs, peer = in_processes(skglm_path, jobs, (small, labels[:20_000, 0], [1e-3, 1e-5], 1e-4))
        report(x, labels, fits, peer, [ours, theirs])


def nonzeros(options: argparse.Namespace) -> None:
    """Whole studies of random sparse features, with default controls."""
    random = np.random.default_rng(0)
    for rows, width, active in [
        (20_000, 16_384, 32),
        (20_000, 1_000_000, 32),
        (20_000, 16_384, 128),
        (80_000, 16_384, 32),
    ]:
        y, indices = random.integers(2, size=rows), random.integers(width, size=(rows, active), dtype="i4")
        indices[:, 0] = np.where(random.random(rows) < 0.6 * y, 7, indices[:, 0])
        with tempfile.TemporaryDirectory() as scratch:
            folder = Path(scratch)
            values = random.exponential(size=indices.shape).astype("f4")
            save_file(
                {"h.indices": indices, "h.values": values, "h.shape": np.array([rows, width])}, folder / "x.safetensors"
            )
            pd.DataFrame({"y": y}).to_csv(folder / "y.csv", index=False)
            data = {"activations": "x.safetensors", "labels": "y.csv", "standardize": False}
            run = command.run(folder, {"data": data, "task": [{"label": "y"}], "probe": [{"kind": "sparse"}]}, "cpu")
        print(f"{rows:,} × {width:,} with {indices.size:,} entries: {run.seconds:.2f} s, {run.peak_mib:.0f} MiB")


def heads(options: argparse.Namespace) -> None:
    """Whole studies of 2,000 × 128 layers, of which one has the label, with default controls and the report."""
    seconds = []
    for count in options.layers:
        random, y = np.random.default_rng(0), np.arange(2000) % 2
        layers = {
            f"head_{1 + at // 32}_{at % 32}": random.standard_normal((2000, 128), "f4").astype("f2")
            for at in range(count)
        }
        layers["head_1_5"][:, 0] += y
        with tempfile.TemporaryDirectory() as scratch:
            folder = Path(scratch)
            save_file(layers, folder / "x.safetensors")
            pd.DataFrame({"y": y, "word": random.integers(200, size=2000)}).to_csv(folder / "y.csv", index=False)
            study = {
                "data": {"activations": "x.safetensors", "labels": "y.csv"},
                "task": [{"label": "y", "type": "word"}],
            }
            run = command.run(folder, study, options.backend, "--memory", "1GiB")
            found = run.table("summary").query("p_adjusted <= 0.05").layer.tolist()
            print(f"{count} layers: {run.seconds:.2f} s, {run.peak_mib:.0f} MiB; found {found}")
            print(f"  {run.manifest()['timings']}")
        seconds.append(run.seconds)
    print(f"{seconds[-1] / seconds[0]:.1f} times as long")


def tags(options: argparse.Namespace) -> None:
    """How well the best k units tell each of the commonest parts of speech from all others."""
    table = pd.read_csv(options.words, keep_default_na=False)
    flags = pd.get_dummies(table.upos)[table.upos.value_counts().index[:8]]
    # Only a probe's chosen size is scored on test rows, so each size is a probe of its own.
    probes = [{"name": f"k={k}", "kind": "sparse", "k": k, "ranking": "l1", "resamples": 0} for k in (1, 4, 16, 128)]
    results = burnprobe.LatentSpace.open(options.folder / options.input).sweep(
        flags,
        groups=table.document,
        split=table.split,
        probe=[*probes, {"name": "all", "l2": [0.1, 0.01, 0.001]}],
        controls={"permutations": 0},
        backend="cpu",
    )
    print(results.summary.pivot_table("balanced_accuracy", "task", "probe", sort=False).round(3))
    print(results.summary.pivot_table("auroc", "task", "probe", sort=False).round(3))


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    cases = {
        "prepare": prepare,
        "k-sparse": k_sparse,
        "l1": l1_path,
        "nonzeros": nonzeros,
        "heads": heads,
        "tags": tags,
    }
    parser.add_argument("case", choices=cases)
    parser.add_argument("--words", type=Path, default=Path("pos.csv"), help="the table of the pos set")
    parser.add_argument("--folder", type=Path, default=Path("units"), help="where prepare saves the activations")
    parser.add_argument("--input", choices=["neurons", "features"], default="neurons")
    parser.add_argument("--rows", type=int, help="at most this many training rows")
    parser.add_argument("--sets", type=int, default=SETS)
    parser.add_argument("--l2", type=float, nargs="+", help="of k-sparse probes (default: a study's six)")
    parser.add_argument(
        "--weakest", type=float, default=0.01, help="the last l1, as a share of one that leaves no weight"
    )
    parser.add_argument("--peer-tolerance", type=float, default=1e-4)
    parser.add_argument("--alone", action="store_true", help="run no peer")
    parser.add_argument("--layers", type=int, nargs="+", default=[102, 1024])
    parser.add_argument("--backend", default="cpu", help="for heads")
    options = parser.parse_args()
    blas.show_kernels()
    cases[options.case](options)


if __name__ == "__main__":
    main()
