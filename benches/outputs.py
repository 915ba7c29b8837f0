#!/usr/bin/env python3
"""Race `l2_per_output` against himalaya on synthetic voxels, with the same penalties and folds.

`regressor` cross-validates arrays in memory. `study` goes from files to scores and saved weights, within `--memory`.
`defaults` shows what a study's default intervals and controls add to that.
"""

import argparse
import tempfile
import time
from collections.abc import Callable
from functools import partial
from pathlib import Path
from typing import Any

import blas
import numpy as np
import pandas as pd
from command import Study, run
from himalaya.backend import set_backend
from himalaya.ridge import RidgeCV
from himalaya.scoring import correlation_score, r2_score

import burnprobe

Array = Any
PENALTIES = np.logspace(4, -4, 9)
FOLDS = 5
SHARES = {"train": 0.7, "val": 0.15, "test": 0.15}
SET_UPS = [(backend, batch) for backend in ("numpy", "torch") for batch in (None, 2000)]
"""himalaya's backend, and how many outputs it takes at a time. The fastest is raced."""


def sample(rows: int, width: int, outputs: int) -> tuple[Array, Array]:
    """Standardised features with a falling spectrum, and outputs from pure noise to mostly signal."""
    rng = np.random.default_rng(0)
    mixing = np.linalg.qr(rng.normal(size=(width, width)))[0] / np.arange(1, width + 1)[:, None] ** 0.5
    x = rng.normal(size=(rows, width)) @ mixing
    x = ((x - x.mean(0)) / x.std(0)).astype("f4")
    strengths = rng.choice(np.array([0, 0.3, 1, 3], "f4"), outputs) / width**0.5
    y = x @ (rng.standard_normal((width, outputs), "f4") * strengths)
    y += rng.standard_normal((rows, outputs), "f4")
    return x, y


def timed(work: Callable[[], Array]) -> tuple[float, Array]:
    start = time.perf_counter()
    found = work()
    return time.perf_counter() - start, found


def himalaya_model(rows: int, cv: Any, set_up: tuple[str, int | None]) -> Any:
    """Its alpha is l2 times the `rows` that each fold fits."""
    set_backend(set_up[0])
    batches = {"n_targets_batch": set_up[1], "n_targets_batch_refit": set_up[1]}
    return RidgeCV((PENALTIES * rows).astype("f4"), fit_intercept=True, cv=cv, solver_params=batches)


def himalaya_regressor(x: Array, y: Array, set_up: tuple[str, int | None]) -> Array:
    rows = len(x) - len(x) // FOLDS
    return np.asarray(himalaya_model(rows, FOLDS, set_up).fit(x, y).best_alphas_) / rows


def himalaya_study(folder: Path, split: Array, set_up: tuple[str, int | None]) -> Array:
    """Chooses on the validation rows, fits those too, scores the test rows and saves the weights."""
    x, y = np.load(folder / "x.npy"), np.load(folder / "y.npy")
    train, val, test = (np.flatnonzero(split == side) for side in SHARES)
    model = himalaya_model(len(train), [(train, val)], set_up).fit(x[: test[0]], y[: test[0]])
    predicted = model.predict(x[test[0] :])
    scores = [np.asarray(score(y[test[0] :], predicted)) for score in (r2_score, correlation_score)]
    chosen = np.asarray(model.best_alphas_) / len(train)
    np.savez(folder / "theirs.npz", np.asarray(model.coef_), chosen, *scores)
    return chosen


def race(ours: tuple[float, Array], theirs: Callable[[tuple[str, int | None]], Array]) -> None:
    runs = {set_up: timed(partial(theirs, set_up)) for set_up in SET_UPS}
    best = min(runs, key=lambda set_up: runs[set_up][0])
    seconds, chosen = runs[best]
    is_same = np.isclose(ours[1], chosen, rtol=1e-3, atol=0)
    # An output of pure noise gets next to no weights at any strong penalty, so there rounding makes the choice.
    is_noise = np.minimum(ours[1], chosen) > 99
    print(f"  burnprobe {ours[0]:.2f} s; himalaya {seconds:.2f} s at its best {best}: {seconds / ours[0]:.1f} times")
    others = (~is_same & ~is_noise).sum()
    print(f"  {is_same.mean():.2%} of the choices are the same; {others} of the rest have an l2 below 100")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("part", choices=["regressor", "study", "defaults"])
    parser.add_argument("--shape", type=int, nargs=3, default=[3000, 768, 20_000], metavar=("ROWS", "WIDTH", "OUTPUTS"))
    parser.add_argument("--memory", default="1GiB")
    arguments = parser.parse_args()
    x, y = sample(*arguments.shape)
    blas.show_kernels()
    if arguments.part == "regressor":
        model = burnprobe.ProbeRegressor(l2=PENALTIES, standardize=False, l2_per_output=True, cv=FOLDS)
        race(timed(lambda: model.fit(x, y).l2_), partial(himalaya_regressor, x, y))
        return

    with tempfile.TemporaryDirectory() as name:
        folder = Path(name)
        split = np.array(list(SHARES))[
            np.digitize((np.arange(len(x)) + 0.5) / len(x), np.cumsum(list(SHARES.values())))
        ]
        np.save(folder / "x.npy", x)
        np.save(folder / "y.npy", y)
        pd.DataFrame({"split": split}).to_csv(folder / "rows.csv", index_label="row")
        study: Study = {
            "data": {"activations": "x.npy", "labels": "rows.csv", "split": "split", "standardize": False},
            "task": [{"label": "voxel", "outputs": "y.npy", "target": "values"}],
            "probe": [{"l2": PENALTIES.tolist(), "l2_per_output": True}],
            "evaluate": {"final_fit": True, "bootstrap": 0},
            "controls": {"permutations": 0},
        }
        intervals = study | {"evaluate": {"final_fit": True}}
        studies = {"no intervals or controls": study}
        if arguments.part == "defaults":
            studies |= {"with intervals": intervals, "with 39 permutations too": intervals | {"controls": {}}}
        for title, keys in studies.items():
            ours = run(folder, keys, "cpu", "--memory", arguments.memory)
            print(f"{title}: {ours.seconds:.2f} s, {ours.peak_mib:.0f} MiB; {ours.manifest()['timings']}", flush=True)
        if arguments.part == "study":
            race((ours.seconds, ours.table("output_scores").l2.to_numpy()), partial(himalaya_study, folder, split))


if __name__ == "__main__":
    main()
