"""Makes a results folder and a probe file of each kind that takes format 2: python protocols.py format-2"""

import subprocess
import sys
from pathlib import Path

import numpy as np
import pandas as pd
import tomli_w

import burnprobe

out = Path(sys.argv[1])
out.mkdir()
random = np.random.default_rng(0)
x = random.normal(size=(120, 4)).astype("f4")
rows = np.arange(len(x))
table = pd.DataFrame({"is_a": x[:, 0] > 0, "is_b": x[:, 1] > 0, "head": rows % 4, "sentence": rows // 4})
np.save(out / "x.npy", x)
table.assign(first=rows, second=rows ^ 1).to_csv(out / "labels.csv", index=False)

studies = {
    "unit": {
        "data": {"normalize": "unit"},
        "task": [{"label": "is_a"}],
        "probe": [{"kind": "knn", "k": [1, 3]}, {"C": 1}],
        "evaluate": {"final_fit": True},
        "episodes": {"shots": 2, "repeats": 2},
    },
    "multilabel": {
        "data": {"split": {"repeats": 2}},
        "task": [{"label": ["is_*"], "target": "multilabel"}],
        "probe": [{"l2": 0.1}],
    },
    "pairs": {
        "data": {"pairs": ["first", "second"], "combine": "difference"},
        "task": [{"label": "is_a"}],
        "probe": [{"l2": 0.1}],
    },
    "trees": {
        "data": {},
        "task": [{"label": "head", "target": "tree", "sentence": "sentence"}],
        "probe": [{"kind": kind, "rank": 2} for kind in ("structural", "depth")],
    },
}
for name, study in studies.items():
    data = study["data"] | {"activations": "x.npy", "labels": "labels.csv"}
    shared = {"data": data, "controls": {"permutations": 1}, "output": {"report": False}}
    (out / f"{name}.toml").write_text(tomli_w.dumps(study | shared))
    command = f"run {out}/{name}.toml --backend cpu --out {out}/{name}"
    subprocess.run([sys.executable, "-m", "burnprobe", *command.split()], check=True)
    probe = burnprobe.load(out / name).probe()
    probe.save(out / f"{name}.safetensors")
    keys = {"pairs": [[0, 1], [5, 2]]} if name == "pairs" else {}
    np.save(out / f"{name}.npy", probe.decision_function(x[:6], **keys))
