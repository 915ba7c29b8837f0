"""Writes a study of sequences, a monitor's file and its scores to the folder that is named."""

import sys
from pathlib import Path

import numpy as np
import pandas as pd
from safetensors.numpy import save_file

import burnprobe

out, random = Path(sys.argv[1]), np.random.default_rng(0)
out.mkdir()
labels, offsets = np.arange(80) % 2, np.cumsum([0, *random.integers(1, 6, 80)])
tokens = random.normal(size=(offsets[-1], 3)).astype("f4")
tokens[offsets[:-1], 0] += 5 * labels
table = pd.DataFrame({"y": labels}).loc[np.repeat(range(80), np.diff(offsets))].reset_index(names="sequence")

probes = [{"kind": "attention", "heads": 2, "window": 2, "hidden": [[3]]}, {"kind": "multimax", "heads": 2}]
probes.append({"kind": "token-linear", "aggregate": "rolling", "window": 2, "l2": 0.1})
study = {"probe": probes, "monitor": {}, "controls": {"permutations": 0}, "output": {"report": False}}
results = burnprobe.LatentSpace({"h": tokens}).sweep(
    "y", table=table.assign(token="word"), sequence="sequence", out=out / "results", backend="cpu", **study
)
results.probe(probe="attention").save(out / "probe.safetensors")
save_file({"h": tokens[: offsets[6]], "offsets": offsets[:7]}, out / "tokens.safetensors")
space = burnprobe.LatentSpace.open(out / "tokens.safetensors", offsets="offsets")
results.probe(probe="attention").predict_tokens(space).to_csv(out / "scores.csv", index=False)
