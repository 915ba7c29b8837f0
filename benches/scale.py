#!/usr/bin/env python3
"""How time and memory follow the size of a study, on synthetic activations."""

import argparse
import random
import subprocess
import tempfile
import time
from collections.abc import Callable
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
from command import BARE, BINARY, PENALTIES, Run, Study, run

FACTORS, BLOCK = 256, 20_000
HELD_OUT = 5000
"""The validation rows of a case of many classes, and its test rows."""


class Bench:
    def __init__(self, folder: Path, backend: str, repeats: int = 1, iterations: int | None = None) -> None:
        self.folder, self.backend, self.random = folder, backend, np.random.default_rng(0)
        self.repeats, self.iterations = repeats, iterations

    def write(self, rows: int, width: int, classes: int = 2, layers: int = 1, signal: float = 0.15) -> pd.DataFrame:
        """Layers of f16 whose spectrum falls as a transformer's does, and labels that they partly give away."""
        draw = self.random.standard_normal
        labels, centres = self.random.integers(classes, size=rows), signal * draw((classes, FACTORS), "f4")
        loadings = draw((FACTORS, width), "f4") / np.sqrt(np.arange(1, FACTORS + 1, dtype="f4"))[:, None]
        for old in self.folder.glob("*.npy"):
            old.unlink()
        for layer in range(layers):
            x: Any = np.lib.format.open_memmap(self.folder / f"{layer}.npy", "w+", "f2", (rows, width))
            for first in range(0, rows, BLOCK):
                block = labels[first : first + BLOCK]
                factors = centres[block] + draw((len(block), FACTORS), "f4")
                x[first : first + BLOCK] = factors @ loadings + draw((len(block), width), "f4")
            x.flush()
        table = pd.DataFrame({"y": labels, "word": self.random.integers(5000, size=rows)})
        table.to_csv(self.folder / "labels.csv", index=False)
        return table

    def write_classes(self, rows: int, classes: int) -> Study:
        """`rows` training rows of 384 features, as of an image encoder, and the study of their labels."""
        table = self.write(rows + 2 * HELD_OUT, 384, classes, signal=0.3)
        split = np.repeat(["train", "val", "test"], [rows, HELD_OUT, HELD_OUT])
        table[["y"]].assign(split=split).to_csv(self.folder / "labels.csv", index=False)
        return {"data": {"activations": "0.npy", "labels": "labels.csv", "split": "split"}, "task": [{"label": "y"}]}

    def run(self, study: Study, *flags: str, repeats: int = 1) -> Run:
        whole = {"data": {"activations": "{layer}.npy", "labels": "labels.csv"}, "task": [{"label": "y"}]} | study
        runs = [run(self.folder, whole, self.backend, *flags) for _ in range(repeats)]
        return sorted(runs, key=lambda each: each.seconds)[repeats // 2]

    def tasks(self, table: pd.DataFrame, count: int, missing: float) -> Study:
        """Noisy copies of the label."""
        random = np.random.default_rng(1)
        copies = table.y.to_numpy()[:, None] ^ (random.random((len(table), count)) < 0.1)
        cells = np.where(random.random(copies.shape) < missing, "", copies.astype(str))
        pd.DataFrame(cells).add_prefix("task_").to_csv(self.folder / "labels.csv", index=False)
        return {"task": [{"label": "task_*"}]}


def compare(what: str, first: Run, second: Run) -> str:
    return f"{what}: {first.seconds:.2f} s and {second.seconds:.2f} s, {second.seconds / first.seconds:.2f}x"


def rows(bench: Bench) -> str:
    runs = []
    for count in (20_000, 200_000):
        bench.write(count, 768, classes=5)
        runs.append(bench.run({"controls": {"permutations": 3}}, repeats=bench.repeats))
    return compare("20,000 and 200,000 rows", *runs)


def probes(bench: Bench) -> str:
    bench.write(10_000, 768)
    studies = [{"probe": [{"l2": PENALTIES}], "controls": {"permutations": sets - 1}} for sets in (200, 2000)]
    runs = [bench.run(study, repeats=bench.repeats) for study in studies]
    return compare("1,200 and 12,000 probes", *runs)


def few_rows(bench: Bench) -> str:
    runs = []
    for width in (2048, 8192):
        bench.write(1500, width)
        runs.append(bench.run({}, repeats=bench.repeats))
    return compare("1,500 rows of 2,048 and 8,192 features", *runs)


def wide(bench: Bench) -> str:
    bench.write(20_000, 4096)
    done = bench.run({})
    basis = done.manifest()["timings"]["basis"]
    return f"20,000 rows of 4,096 features: {done.seconds:.2f} s, of which the basis {basis / done.seconds:.0%}"


def missing(bench: Bench) -> str:
    table, controls = bench.write(10_000, 768), {"controls": {"permutations": 1}}
    runs = [bench.run(bench.tasks(table, 500, share) | controls) for share in (0, 0.2)]
    return compare("500 tasks with no and 20% missing labels", *runs)


def missing_values(bench: Bench) -> str:
    table, study = bench.write(10_000, 768), {"task": [{"label": "task_*", "target": "values"}]}
    runs = [bench.run(bench.tasks(table, 20, share) | study) for share in (0, 0.2)]
    return compare("20 regression tasks with no and 20% missing labels", *runs)


def vocabulary(bench: Bench) -> str:
    words = np.char.add("w", bench.random.integers(50_000, size=(50_000, 20)).astype(str))
    bench.write(50_000, 16).assign(text=[" ".join(row) for row in words]).to_csv(bench.folder / "labels.csv")
    done = bench.run({"baseline": [{"name": "words", "words": "text"}], "controls": {"permutations": 3}})
    return f"a bag of 50,000 words on 50,000 rows: {done.seconds:.1f} s, {done.peak_mib:.0f} MiB"


def layers(bench: Bench) -> str:
    peaks = []
    for count in (4, 40):
        bench.write(20_000, 128, classes=10, layers=count)
        peaks.append(bench.run({"probe": [{"l2": 0.1}], "controls": {"permutations": 3}}).peak_mib)
    return f"4 and 40 layers: {peaks[0]:.0f} and {peaks[1]:.0f} MiB"


def many(bench: Bench) -> str:
    grid = {"probe": [{"l2": PENALTIES}], "controls": {"permutations": 19}}
    done = bench.run(bench.tasks(bench.write(2000, 128, layers=10), 84, 0) | grid)
    sizes = ", ".join(
        f"{name} {(done.out / name).stat().st_size / 1e6:.1f} MB" for name in ("probes.csv", "report.html")
    )
    return f"{len(done.table('probes')):,} probes: {done.seconds:.1f} s, {done.peak_mib:.0f} MiB; {sizes}"


def million(bench: Bench) -> str:
    bench.write(1_000_000, 768, classes=17)
    study = {"probe": [{"l2": 0.01}], "controls": {"permutations": 1}}
    ample = bench.run(study)
    expected = (ample.out / "summary.csv").read_bytes()
    tight = bench.run(study, "--memory", "1GiB")
    same = "the same" if (tight.out / "summary.csv").read_bytes() == expected else "ANOTHER"
    memory = f"{ample.peak_mib:.0f} and {tight.peak_mib:.0f} MiB, and {same} summary"
    return f"{compare('1,000,000 rows with ample memory and 1 GiB', ample, tight)}; {memory}"


def classes(bench: Bench) -> str:
    """One fit of ImageNet's size and one of a tenth of it. The cost of fitting includes the certificate."""
    lines, costs = [], []
    for count in (128_000, 1_280_000):
        probe = {"probe": [{"l2": 1e-3, "max_iterations": bench.iterations}], "evaluate": {}}
        done = bench.run(bench.write_classes(count, 1000) | BARE | probe, "--memory", "2GiB")
        [fit] = done.table("probes").itertuples()
        costs.append(1e6 * done.manifest()["timings"]["fitting"] / count / fit.iterations)
        outcome = f"{fit.iterations} iterations ({fit.status}), {costs[-1]:.3g} µs a row and iteration"
        lines.append(f"{count:,} x 384, 1,000 classes, 2 GiB: {done.seconds:.1f} s, {done.peak_mib:.0f} MiB, {outcome}")
    return "\n".join(lines) + f", {costs[1] / costs[0]:.2f}x the cost"


def kills(bench: Bench) -> str:
    """A run is killed at random moments until it finishes, and then begins afresh, until there have been 50 kills."""
    bench.write(3000, 64, classes=4, layers=6)
    whole, chance, killed, finished = bench.run({}), random.Random(0), 0, 0
    while killed < 50:
        out = bench.folder / f"killed{finished}"
        command = [BINARY, "run", str(bench.folder / "study.toml"), "--out", str(out), "--backend", bench.backend]
        process = subprocess.Popen(command, stdout=subprocess.DEVNULL, stderr=subprocess.DEVNULL)
        time.sleep(chance.uniform(0, whole.seconds))
        process.kill()
        killed += process.wait() != 0
        if process.returncode == 0 or killed == 50:
            if process.returncode != 0:
                subprocess.run(command, check=True, capture_output=True)
            if any((out / name).read_bytes() != (whole.out / name).read_bytes() for name in whole.manifest()["files"]):
                raise SystemExit(f"after {killed} kills the results differ")
            finished += 1
    return f"{killed} kills in {finished} runs: each ended in the bytes of an uninterrupted one"


CASES: list[Callable[[Bench], str]] = [
    rows,
    probes,
    few_rows,
    wide,
    missing,
    missing_values,
    vocabulary,
    layers,
    many,
    kills,
    million,
    classes,
]


def main() -> None:
    cases = {case.__name__.replace("_", "-"): case for case in CASES}
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--cases", nargs="+", choices=list(cases), default=list(cases))
    parser.add_argument("--backend", default="cpu")
    parser.add_argument("--repeats", type=int, default=3, help="of the short cases, whose median is given")
    parser.add_argument("--iterations", type=int, help="stops the fits of `classes` there, before they converge")
    arguments = parser.parse_args()
    for name in arguments.cases:
        with tempfile.TemporaryDirectory() as scratch:
            bench = Bench(Path(scratch), arguments.backend, arguments.repeats, arguments.iterations)
            print(cases[name](bench), flush=True)


if __name__ == "__main__":
    main()
