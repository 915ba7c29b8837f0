"""Writes an extraction of a tiny network, and the results of probing and editing it, in the folder named."""

import os
import subprocess
import sys
from collections import OrderedDict
from pathlib import Path

import pandas as pd
import torch

import burnprobe

STUDY = """\
data = { activations = "extraction/activations.safetensors", labels = "labels.csv", layers = ["inner"], group = "doc" }
task = [{ label = "y" }]
probe = [{ l2 = 0.1 }]
controls = { permutations = 1 }
directions = { methods = "probe" }
erasure = { methods = "leace", repeats = 1 }
"""


def score(output):
    return output.logits[:, 0]


os.mkdir(sys.argv[1])
os.chdir(sys.argv[1])
torch.manual_seed(0)
items, table = torch.randn(160, 4), pd.DataFrame({"y": [0, 1] * 80, "doc": [row // 2 for row in range(160)]})
items[1::2, 0] += 4
network = torch.nn.Sequential(OrderedDict(inner=torch.nn.Linear(4, 4), head=torch.nn.Linear(4, 1)))
model = burnprobe.ModuleAdapter(network, ["inner", "head"])
burnprobe.extract(model, items, untrained=True, out="extraction")

table.to_csv("labels.csv", index=False)
Path("study.toml").write_text(STUDY)
# The command, unlike `burnprobe.run`, records the paths as they are given.
subprocess.run(["burnprobe", "run", "study.toml", "--backend", "cpu", "--out", "results"], check=True)
probe = burnprobe.load("results").probe()
burnprobe.intervene(model, items, probe, behaviour=score, doses=[-1, 1], groups=table.doc, prediction="increase")
for left_out in ("report.html", ".burnprobe.lock"):
    os.remove(f"results/{left_out}")
