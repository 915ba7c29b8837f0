#!/usr/bin/env python3
"""Time what the host does before and after one stack of the GPU benchmark, while no thread waits for the device.

No GPU can be faster than this. A software adapter shows it roughly, since it competes for the same cores. The fits stop
after one iteration, which leaves the host's work as it is.
"""

import argparse
import tempfile
from pathlib import Path

from command import Run, Study
from scale import Bench

SPLIT = ["train"] * 10_000 + ["val"] * 2500 + ["test"] * 2500
WIDTH = 4096
STUDY: Study = {
    "data": {"activations": "{layer}.npy", "labels": "labels.csv", "split": "split"},
    "probe": [{"max_iterations": 1}],
    "controls": {"tasks": 0, "permutations": 51},
    "output": {"report": False},
}


def serial_seconds(run: Run) -> dict[str, float]:
    """Reading the inputs and the final statistics are left out, because they are spread over all cores."""
    timings = run.manifest()["timings"]
    waited = run.manifest()["solver"]["device_seconds"]
    seconds = {"starting": run.seconds - timings["inputs"] - timings["layers"] - timings["statistics"]}
    seconds |= {phase: timings[phase] - waited[phase] for phase in waited}
    seconds["saving"] = timings["layers"] - sum(timings[phase] for phase in waited)
    return seconds


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--backend", default="wgpu", choices=["wgpu", "cuda"])
    parser.add_argument("--layers", type=int, default=19, choices=range(1, 20), metavar="1..19", help="19 fill a stack")
    arguments = parser.parse_args()
    with tempfile.TemporaryDirectory() as scratch:
        bench = Bench(Path(scratch), arguments.backend)
        table = bench.write(len(SPLIT), WIDTH, layers=arguments.layers)
        table.assign(split=SPLIT).to_csv(bench.folder / "labels.csv", index=False)
        # The budget and the threads are those of a GPU's host, so that all layers make one stack.
        run = bench.run(STUDY, "--memory", "64GiB", "--threads", "16")
        seconds = serial_seconds(run)
        print(f"{arguments.layers} layers on {run.manifest()['device']}")
    for phase, spent in (seconds | {"in all": sum(seconds.values())}).items():
        print(f"{phase:9}{spent:6.2f} s")


if __name__ == "__main__":
    main()
