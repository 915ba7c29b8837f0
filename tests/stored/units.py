"""Writes the sparse features of a tiny encoder, and the results of sparse probes on them, in the folder named."""

import os
import subprocess
import sys
from collections import OrderedDict
from pathlib import Path

import pandas as pd
import torch

import burnprobe

STUDY = """\
task = [{ label = "y" }]
probe = [{ kind = "sparse", k = [1, 2], l2 = 0.1 }, { l1 = 0.05 }]
controls = { permutations = 1 }
conditional = { given = "head" }

[data]
activations = "extraction/activations.safetensors"
labels = "labels.csv"
join = { both = ["inner", "head"] }
"""

os.mkdir(sys.argv[1])
os.chdir(sys.argv[1])
torch.manual_seed(0)
items = torch.randn(160, 4)
items[1::2, 0] += 4
network = torch.nn.Sequential(OrderedDict(inner=torch.nn.Identity(), head=torch.nn.Linear(4, 1)))
model = burnprobe.ModuleAdapter(network, ["inner", "head"])
burnprobe.extract(model, items, layers=["head"], encoder={"inner": lambda h: torch.relu(h - 1)}, out="extraction")

pd.DataFrame({"y": [0, 1] * 80}).to_csv("labels.csv", index=False)
Path("study.toml").write_text(STUDY)
subprocess.run(["burnprobe", "run", "study.toml", "--backend", "cpu", "--out", "results"], check=True)
for left_out in ("report.html", ".burnprobe.lock"):
    os.remove(f"results/{left_out}")
