import subprocess
import sys
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

ROOT = Path(__file__).parents[2]
ROWS, WIDTH = 600, 12


@pytest.fixture
def table():
    """150 documents of four rows, with two classes, three classes and a value."""
    random = np.random.default_rng(0)
    columns = {"y": random.choice(["no", "yes"], ROWS), "tag": random.choice(["NA", "007", "=x"], ROWS)}
    return pd.DataFrame(
        columns | {"size": random.normal(size=ROWS), "doc": np.arange(ROWS) // 4, "word": np.arange(ROWS) * 7 % 41}
    )


@pytest.fixture
def layers(table):
    """Noise, and a layer that has `y` in feature 0, `tag` in 1 and 2, and `size` in 3. Every float type holds both."""
    noise, clear = np.random.default_rng(1).normal(size=(2, ROWS, WIDTH))
    clear[:, :4] += 4 * np.column_stack([table.y == "yes", table.tag == "NA", table.tag == "007", table["size"]])
    return {name: (np.round(8 * values) / 8).astype("f4") for name, values in {"noise": noise, "clear": clear}.items()}


@pytest.fixture
def command(tmp_path):
    """Runs the package's `burnprobe` in the test's folder."""

    def run(*arguments, code=0):
        done = subprocess.run(
            [sys.executable, "-m", "burnprobe", *map(str, arguments)],
            cwd=tmp_path,
            capture_output=True,
            text=True,
            check=False,
        )
        assert done.returncode == code, done.stderr
        return done

    return run


@pytest.fixture
def configs():
    return ROOT / "configs"


def pytest_configure(config):
    config.addinivalue_line("filterwarnings", "ignore::burnprobe.StudyWarning")
