"""Time a generation with and without a monitor that watches it."""

import argparse
import statistics
import time
from contextlib import nullcontext
from pathlib import Path

import pandas as pd

import burnprobe

EXAMPLE = Path(__file__).parents[1] / "configs/agreement/labels.csv"


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--model", default="HuggingFaceTB/SmolLM2-135M-Instruct")
    parser.add_argument("--layer", type=int, default=15)
    parser.add_argument("--probe", default="attention")
    parser.add_argument("--batch", type=int, default=1)
    parser.add_argument("--tokens", type=int, default=64)
    parser.add_argument("--repeats", type=int, default=5)
    options = parser.parse_args()
    adapter = burnprobe.TransformersAdapter(options.model)
    table = pd.read_csv(EXAMPLE).sample(60, random_state=0)
    tokens = burnprobe.extract(adapter, table, unit="token", layers=[options.layer])
    results = tokens.sweep("subject_number", sequence="sequence", probe=options.probe, monitor={}, controls=False)
    # It is asked at every step and never stops one, so both generations have the same tokens.
    monitor = results.probe().with_threshold(1.0)
    inputs = adapter.tokenizer([table.text.iloc[0]] * options.batch, return_tensors="pt").to(adapter.model.device)
    lengths = {"min_new_tokens": options.tokens, "max_new_tokens": options.tokens}

    def generate(is_watched: bool) -> float:
        start = time.perf_counter()
        with monitor.watch(adapter) if is_watched else nullcontext() as watch:
            adapter.model.generate(**inputs, **lengths, do_sample=False, stopping_criteria=[watch] * is_watched)
        return time.perf_counter() - start

    generate(is_watched=True)
    seconds: dict[bool, list[float]] = {False: [], True: []}
    for repeat in range(options.repeats):
        # Neither always comes first.
        for is_watched in (repeat % 2 == 0, repeat % 2 == 1):
            seconds[is_watched].append(generate(is_watched))
    for name, times in zip(("plain", "watched"), seconds.values(), strict=True):
        print(f"{name}: median {statistics.median(times):.3f} s, from {min(times):.3f} to {max(times):.3f}")
    print(f"watch adds {statistics.median(seconds[True]) / statistics.median(seconds[False]) - 1:.1%}")


if __name__ == "__main__":
    main()
