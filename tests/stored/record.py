"""Makes two results folders that record their study, labels and digests: python record.py record-N"""

import subprocess
import sys
from pathlib import Path

import numpy as np
import pandas as pd

import burnprobe

out = Path(sys.argv[1])
out.mkdir()
text = """task = [{ label = "y" }]
controls = { permutations = 1 }
output = { report = false }
[data]
activations = "../inputs"
labels = "../labels.csv"
"""
# The second run grows the first.
for layers in ('layers = ["layer_1"]', ""):
    (out / "study.toml").write_text(text + layers)
    command = f"run {out}/study.toml --backend cpu --out {out}/files"
    subprocess.run([sys.executable, "-m", "burnprobe", *command.split()], check=True)

space = burnprobe.LatentSpace({name: np.load(f"inputs/{name}.npy") for name in ("layer_0", "layer_1")})
study = {"controls": {"tasks": 1, "permutations": 1}, "output": {"report": False}, "l2": [1, 0.01], "backend": "cpu"}
space.sweep("y", table=pd.read_csv("labels.csv"), types="word", where={"part": "own"}, out=out / "memory", **study)
