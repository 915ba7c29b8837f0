"""Writes inputs that the first releases read and split otherwise than later ones, and runs two studies of them."""

import subprocess
import sys
from pathlib import Path

import numpy as np
import pandas as pd
from safetensors.numpy import save_file

STUDY = """task = [{ label = "y" }, { label = "z" }]
probe = [{ l2 = 0.1 }]
controls = { permutations = 1 }
transfer = [{ name = "other", activations = "other.safetensors" }]
output = { report = false }

[data]
activations = "x.safetensors"
labels = "labels.csv"
axes = ["row", "token", "feature"]
pool = "mean"
"""

folder, random = Path(sys.argv[1]), np.random.default_rng(0)
folder.mkdir(exist_ok=True)
# The rows have copies and padding, and their ids are not in the table's order.
layers = {f"blocks.0.hook_resid_{place}": random.normal(size=(30, 2, 2)).astype("f2") for place in ("pre", "mid")}
layers = {name: np.tile(values, (2, 1, 1)) for name, values in layers.items()}
for values in layers.values():
    values[::3, 1] = 0
save_file(layers | {"id": np.arange(60, dtype="i1")[::-1].copy()}, folder / "x.safetensors")
save_file({name: np.roll(values, 1, 0) for name, values in layers.items()}, folder / "other.safetensors")
columns = {"id": range(60), "y": random.choice(["0", "1", "NA"], 60), "z": random.integers(2, size=60)}
pd.DataFrame(columns | {"doc": np.arange(60) // 4}).to_csv(folder / "labels.csv", index=False)
for name, keys in [("rows", ""), ("groups", 'group = "doc"\n')]:
    (folder / f"{name}.toml").write_text(STUDY + keys)
    subprocess.run(["burnprobe", "run", f"{name}.toml", "--backend", "cpu", "--out", name], cwd=folder, check=True)
