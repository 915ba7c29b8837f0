"""Time a sweep of arrays in memory against the command on the same data in files."""

import argparse
import statistics
import tempfile
import time
from pathlib import Path

import command
import pandas as pd
from safetensors.numpy import load_file

import burnprobe

EXAMPLE = Path(__file__).parents[1] / "configs/agreement"


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--activations", type=Path, default=EXAMPLE / "activations.safetensors")
    parser.add_argument("--labels", type=Path, default=EXAMPLE / "labels.csv")
    parser.add_argument("--label", default="subject_number")
    parser.add_argument("--group", default="template")
    parser.add_argument("--layers", nargs="+")
    parser.add_argument("--repeats", type=int, default=5)
    options = parser.parse_args()
    arrays, table = load_file(options.activations), pd.read_csv(options.labels, dtype=str, keep_default_na=False)
    layers = options.layers or sorted(arrays, key=lambda name: (len(name), name))
    files = {"activations": options.activations.absolute(), "labels": options.labels.absolute()}
    study = {"data": files | {"group": options.group, "layers": layers}, "task": [{"label": options.label}]}
    open_space = burnprobe.LatentSpace  # Imports the engine before the clock starts.

    seconds: dict[str, list[float]] = {"command": [], "in memory": []}
    for _ in range(options.repeats):
        with tempfile.TemporaryDirectory() as folder:
            run = command.run(Path(folder), study, "cpu")
            start = time.perf_counter()
            results = open_space(arrays).sweep(
                table[options.label], groups=table[options.group], layers=layers, backend="cpu", progress=False
            )
            seconds["in memory"].append(time.perf_counter() - start)
            seconds["command"].append(run.seconds)
            if (results.folder / "summary.csv").read_bytes() != (run.out / "summary.csv").read_bytes():
                raise SystemExit("the two summaries differ")
    for name, times in seconds.items():
        print(f"{name}: median {statistics.median(times):.3f} s, from {min(times):.3f} to {max(times):.3f}")


if __name__ == "__main__":
    main()
