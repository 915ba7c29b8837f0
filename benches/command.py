"""Run the burnprobe command on a study, and read what it wrote."""

import json
import os
import shutil
import subprocess
import time
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import pandas as pd

BINARY = os.environ.get("BURNPROBE", "burnprobe")
Study = dict[str, Any]
PENALTIES = [10, 1, 0.1, 0.01, 1e-3, 1e-4]
BARE: Study = {"evaluate": {"test": "none"}, "output": {"report": False}, "controls": {"tasks": 0, "permutations": 0}}
"""A study that only fits and validates the real labels."""


@dataclass
class Run:
    out: Path
    seconds: float
    peak_mib: float
    """Private memory, where the system tells it: mapped files are the page cache's."""

    def table(self, name: str) -> pd.DataFrame:
        return pd.read_csv(self.out / f"{name}.csv", keep_default_na=False, na_values=[""])

    def manifest(self) -> Any:
        return json.loads((self.out / "run.json").read_text())


def write_study(folder: Path, study: Study) -> Path:
    lines = [f"seed = {study.get('seed', 0)}"]
    for name, section in study.items():
        if name == "seed":
            continue
        for table in section if isinstance(section, list) else [section]:
            lines.append(f"[[{name}]]" if isinstance(section, list) else f"[{name}]")
            lines += [f"{key} = {json.dumps(value, default=str)}" for key, value in table.items() if value is not None]
    (folder / "study.toml").write_text("\n".join(lines) + "\n")
    return folder / "study.toml"


def private_mib(process: subprocess.Popen[bytes]) -> float:
    try:
        lines = Path(f"/proc/{process.pid}/status").read_text().splitlines()
    except OSError:
        return 0.0
    return sum(int(line.split()[1]) for line in lines if line.startswith("RssAnon")) / 1024


def run(folder: Path, study: Study, backend: str, *flags: str) -> Run:
    """Time the whole process, from an empty results folder."""
    out, log = folder / "out", folder / "log"
    shutil.rmtree(out, ignore_errors=True)
    command = [BINARY, "run", str(write_study(folder, study)), "--out", str(out), "--backend", backend, *flags]
    with log.open("wb") as errors:
        start, peak = time.perf_counter(), 0.0
        process = subprocess.Popen(command, stdout=subprocess.DEVNULL, stderr=errors)
        while process.poll() is None:
            peak = max(peak, private_mib(process))
            time.sleep(0.005)
    if process.returncode != 0:
        raise SystemExit(log.read_text())
    return Run(out, time.perf_counter() - start, peak)
