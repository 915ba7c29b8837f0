"""Runs the examples of the README and the manual, each page in an empty folder beside `configs/`."""

import json
import os
import re
import shutil
import subprocess
import sys
import tomllib
from pathlib import Path

import jsonschema
import nbclient
import nbformat
import pytest

import burnprobe

ROOT = Path(__file__).parents[2]
PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").glob("*.md"))]
TUTORIAL = ROOT / "docs/tutorial.md"
# These build, test or time the project itself.
NOT_RUN = re.compile(r"^(pip install|cargo|scripts/|mkdir -p fuzz|python benches/)(.*\\\n)*.*$", re.MULTILINE)

SBATCH = r"""#!/bin/sh
for last; do :; done
[ -f "$last" ] || exec sh -c "$last"
for task in $(seq $(sed -n 's/.*--array=\([0-9]*\)-\([0-9]*\).*/\1 \2/p' "$last")); do
  SLURM_ARRAY_TASK_ID=$task sh "$last" >&2 || exit
done
echo 1
"""
SLURM_CLUSTER = """
import dask_jobqueue, distributed

def on_loopback(n_workers, **job):
    assert "#SBATCH --gpus=1" in dask_jobqueue.slurm.SLURMJob("tcp://127.0.0.1:1", "job", **job).job_script()
    quiet = {"dashboard": False, "dashboard_address": "127.0.0.1:0"}
    return distributed.LocalCluster(
        n_workers=2, processes=False, host="127.0.0.1", protocol="tcp", dashboard_address=None, scheduler_kwargs=quiet
    )

dask_jobqueue.SLURMCluster = on_loopback
"""


def blocks(page, language):
    return re.findall(rf"^```{language}\n(.*?)^```", page.read_text(encoding="utf-8"), re.DOTALL | re.MULTILINE)


def pages_with(language):
    chosen = [page for page in PAGES if page != TUTORIAL and NOT_RUN.sub("", "".join(blocks(page, language))).strip()]
    return pytest.mark.parametrize("page", chosen, ids=lambda page: page.stem)


@pytest.fixture
def clone(tmp_path, monkeypatch):
    shutil.copytree(ROOT / "configs", tmp_path / "configs")
    (tmp_path / "sbatch").write_text(SBATCH)
    (tmp_path / "sbatch").chmod(0o755)
    monkeypatch.setenv("PATH", os.pathsep.join([str(tmp_path), str(Path(sys.executable).parent), os.environ["PATH"]]))
    monkeypatch.chdir(tmp_path)
    return tmp_path


def run(*command):
    done = subprocess.run(command, capture_output=True, text=True, check=False)
    assert done.returncode == 0, done.stderr


@pages_with("sh")
def test_commands_run(page, clone):
    (clone / "study.toml").write_text("".join(blocks(page, "toml")[:1]))
    run("bash", "-ec", NOT_RUN.sub("", "".join(blocks(page, "sh"))))


@pages_with("python")
def test_python_runs(page, clone):
    code = "".join(blocks(page, "python"))
    run(sys.executable, "-c", SLURM_CLUSTER * ("SLURMCluster" in code) + code)


@pages_with("toml")
def test_study_keys_exist(page, command):
    schema, least = json.loads(command("schema").stdout), {"activations": "x", "labels": "y"}
    for study in map(tomllib.loads, blocks(page, "toml")):
        jsonschema.validate({"task": [{"label": "y"}]} | study | {"data": least | study.get("data", {})}, schema)


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.stem)
def test_links_lead_somewhere(page):
    for path, anchor in re.findall(r"\]\((?!https:)([^)#]*)#?([^)]*)\)", page.read_text(encoding="utf-8")):
        headings = re.findall(r"^#+ (.*)", (page.parent / path if path else page).read_text("utf-8"), re.MULTILINE)
        assert not anchor or anchor in [re.sub(r"[^\w -]", "", own).lower().replace(" ", "-") for own in headings]


def test_the_tutorial_reaches_a_causal_result_in_a_notebook(clone):
    notebook = nbformat.v4.new_notebook(cells=list(map(nbformat.v4.new_code_cell, blocks(TUTORIAL, "python"))))
    nbclient.execute(notebook, cwd=clone, timeout=None)
    assert "The model uses this subspace" in notebook.cells[-1].outputs[0].data["text/html"]
    assert all((clone / name).stat().st_size > 0 for name in ("dose-response.png", "recovery.png"))
    assert burnprobe.load(clone / "results/tutorial").audit.mark.tolist() == ["supported"] * 7
