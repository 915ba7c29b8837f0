#!/usr/bin/env python3
"""Time `intervene` at the middle layer of DistilGPT2, with its default 140 edits of each text.

It uses only what every release has, so the same file times an earlier one. The slope must come out the same.
"""

import argparse
import random
import time
import warnings
from typing import Any

import burnprobe

OPENINGS = ["The", "Today the", "I think the", "We know that the", "It seems the", "Luckily the", "She says the"]
LINKS = ["near the", "behind the", "next to the", "in front of the", "hired by the", "who thanked the"]
NOUNS = ["artist", "doctor", "author", "pilot", "senator", "teacher", "farmer", "lawyer", "driver", "singer"]
FITTED_TEXTS = 120


def sentences(count: int) -> list[str]:
    """The subject of every second one is plural."""
    draw = random.Random(0)
    return [
        f"{draw.choice(OPENINGS)} {draw.choice(NOUNS)}{'s' * (row % 2)} {draw.choice(LINKS)} {draw.choice(NOUNS)}"
        for row in range(count)
    ]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--texts", type=int, default=16)
    parser.add_argument("--pool", default="last", choices=["last", "mean"], help="mean edits every token")
    arguments = parser.parse_args()
    warnings.simplefilter("ignore", burnprobe.StudyWarning)
    model = burnprobe.TransformersAdapter("distilbert/distilgpt2", device="cpu")
    texts = sentences(FITTED_TEXTS + arguments.texts)
    space = burnprobe.extract(model, texts[:FITTED_TEXTS], layers=[3], pool=arguments.pool)
    probe = space.linear_probe([row % 2 for row in range(FITTED_TEXTS)], probe="mean-difference", controls=False)
    are, is_ = model.tokenizer.convert_tokens_to_ids(["Ġare", "Ġis"])

    def preference(output: Any) -> Any:
        return output.logits[:, are] - output.logits[:, is_]

    started, used = time.perf_counter(), time.process_time()
    effects = burnprobe.intervene(model, texts[FITTED_TEXTS:], probe, behaviour=preference)
    seconds, cpu_seconds = time.perf_counter() - started, time.process_time() - used
    (slope,) = effects.table.query("measure == 'slope' and edit == 'probe'")["value"]
    print(f"{arguments.texts} texts: {seconds:.1f} s, {cpu_seconds:.1f} CPU s; slope {slope:.4f}")


if __name__ == "__main__":
    main()
