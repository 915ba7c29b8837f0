"""Pickles one of each thing that users keep, and what each gives, to the file that is named."""

import pickle
import sys
from pathlib import Path

import numpy as np

import burnprobe

HERE = Path(__file__).parent
random = np.random.default_rng(0)
x = random.normal(size=(60, 3)).astype("f4")
y = (x[:, 0] + x[:, 1] * x[:, 2] > 0).astype(int)
tokens = x.reshape(10, 6, 3)

space = burnprobe.LatentSpace({"h": x})
study = {"controls": False, "evaluate": {"bootstrap": 0}, "output": {"report": False}, "backend": "cpu"}
results = space.sweep(y, probe=[{"l2": 0.1}, {"kind": "bilinear", "rank": 2}], **study)
monitor = burnprobe.load_probe(HERE / "monitor-1/probe.safetensors")
kept = {
    "space": space,
    "results": results,
    "result": results.probe(),
    "monitor": monitor,
    "bilinear_module": results.probe(probe="bilinear").to_torch(),
    "monitor_module": monitor.to_torch(),
    "linear": burnprobe.fit(x, y, [1, 0.1], backend="cpu"),
    "mlp": burnprobe.fit(x, y, kind="mlp", size=2, backend="cpu"),
    "sparse": burnprobe.fit(x, y, 0.1, "sparse", k=2, backend="cpu"),
    "classifier": burnprobe.ProbeClassifier(backend="ndarray").fit(x, np.array(["a", "b"])[y]),
    "regressor": burnprobe.ProbeRegressor().fit(x, x[:, 0] + y),
}
gave = {name: kept[name][-1].decision_function(x) for name in ("linear", "mlp", "sparse")}
gave |= {name: kept[name].predict(x) for name in ("classifier", "regressor")}
gave["result"] = kept["result"].decision_function(x)
gave["monitor"] = monitor.decision_function(list(tokens))
gave["bilinear_module"] = results.probe(probe="bilinear").decision_function(x)
Path(sys.argv[1]).write_bytes(pickle.dumps({"x": x, "y": y, "kept": kept, "gave": gave}))
