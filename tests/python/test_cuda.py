"""The CUDA backend without a card: a mock driver runs the kernels on the CPU, and NVIDIA's tools compile them."""

import ctypes
import json
import os
import platform
import re
import shutil
import subprocess
import sys
import sysconfig
from collections import Counter
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
import tomli_w

MOCK = Path(__file__).parent / "mock_cuda"
CRATES = Path(__file__).parents[2] / "crates"
PACKAGES = Path(sysconfig.get_path("purelib"))
GIB = 1 << 30
NEVER = 1 << 60

HAS_TOOLS = sys.platform == "linux" and platform.machine() == "x86_64" and shutil.which("g++")
pytestmark = pytest.mark.skipif(not HAS_TOOLS and "CI" not in os.environ, reason="the mock needs g++ on x86-64 Linux")


class Card:
    """Runs the command on the mock driver. `kernels` gathers the source of every kernel that it has run."""

    def __init__(self, folder):
        self.folder, self.kernels = folder, folder / "kernels"
        for name in ("kernels", "driver", "nvrtc", "include"):
            (folder / name).mkdir()
        for header in ("cuda_fp16.h", "mma.h"):
            (folder / "include" / header).touch()
        # Fortified jumps refuse to go from one coroutine's stack to another's.
        build = ["g++", "-std=c++20", "-O2", "-U_FORTIFY_SOURCE", "-shared", "-fPIC", MOCK / "driver.cpp"]
        subprocess.run([*build, "-o", folder / "driver/libcuda.so.1"], check=True)
        (folder / "nvrtc/libnvrtc.so").symlink_to(folder / "driver/libcuda.so.1")

    def run(self, *arguments, code=0, total=80 * GIB, free=None, version=99_000, fatal_upload=NEVER, **variables):
        """A card that never computes gets the real NVRTC, and what it saves is then PTX and no source."""
        libraries = ["driver", "nvrtc"] if fatal_upload else ["driver"]
        # A load that is not aligned faults on a card, so here it traps.
        checks = "-fsanitize=alignment -fsanitize-undefined-trap-on-error -fno-strict-aliasing"
        compiler = f"g++ -std=c++20 -O1 -w {checks} -shared -fPIC -I'{self.folder}/include' '{MOCK}/kernel.cpp'"
        settings = {
            "KERNELS": self.kernels if fatal_upload else self.folder,
            "COMPILER": compiler,
            "LOG": self.folder / "log",
            "VERSION": version,
            "COMPUTE_CAPABILITY": 8,
            "TOTAL_BYTES": total,
            "FREE_BYTES": free or total,
            "FATAL_UPLOAD": fatal_upload,
        }
        environment = os.environ | {f"MOCK_CUDA_{name}": str(value) for name, value in settings.items()}
        environment["LD_LIBRARY_PATH"] = ":".join(str(self.folder / name) for name in libraries)
        environment["VK_ICD_FILENAMES"] = os.devnull
        command = [sys.executable, "-m", "burnprobe", *map(str, arguments)]
        done = subprocess.run(command, env=environment | variables, capture_output=True, text=True, check=False)
        assert done.returncode == code and "panicked" not in done.stderr, (done.returncode, done.stderr)
        return done

    def described(self, **options):
        return json.loads(self.run("devices", "--json", **options).stdout)[0]

    def launches_between_reads(self):
        return [len(launches.split()) for launches in (self.folder / "log").read_text().split("read\n")]


@pytest.fixture(scope="module")
def card(tmp_path_factory):
    return Card(tmp_path_factory.mktemp("card"))


def write_study(folder, activations, probes, **sections):
    """Three classes, which the first feature gives away in part."""
    classes = np.arange(len(activations)) % 3
    activations[..., 0] += classes.reshape(-1, *[1] * (activations.ndim - 2))
    np.save(folder / "x.npy", activations)
    pd.DataFrame({"y": classes}).to_csv(folder / "y.csv", index=False)
    study = {"data": {"activations": "x.npy", "labels": "y.csv"} | sections.pop("data", {}), "task": [{"label": "y"}]}
    study |= {"probe": probes, "controls": {"permutations": 1}, "output": {"report": False}} | sections
    (folder / "study.toml").write_text(tomli_w.dumps(study))
    return folder / "study.toml"


def noise(*shape, dtype="f4"):
    return np.random.default_rng(0).normal(size=shape).astype(dtype)


def recorded(out):
    return json.loads((out / "run.json").read_text())


def test_a_card_says_how_it_will_compute_and_its_matrix_units_can_be_switched_off(card):
    described = card.described(free=3 * GIB)
    expected = {"backend": "cuda", "device": 0, "shaders": "ptx", "matrix_shape": [16, 16, 16], "memory": 80 * GIB}
    assert described | expected == described and 2 * GIB < described["free_memory"] <= 3 * GIB
    described = card.described(BURNPROBE_NO_MATRIX_UNITS="1")
    assert described["matrix_shape"] is None and "BURNPROBE_NO_MATRIX_UNITS" in described["notes"][0]


def test_a_card_that_computes_nothing_is_noticed_and_the_run_ends_right_on_the_cpu(card, tmp_path):
    study = write_study(tmp_path, noise(300, 5), [{"l2": [1, 0.01]}])
    said = card.run("run", study, "--out", tmp_path / "auto", fatal_upload=0).stderr
    # The kernels got past the real NVRTC, or the cause would be another.
    assert "Mock card on CUDA is not used, because the GPU's results do not hold" in said
    card.run("run", study, "--out", tmp_path / "cpu", "--backend", "cpu")
    assert recorded(tmp_path / "auto")["backend"] == "cpu"
    assert (tmp_path / "auto/probes.csv").read_bytes() == (tmp_path / "cpu/probes.csv").read_bytes()
    # This driver would refuse the code of a later NVRTC, such as PyTorch's, so that of the `cuda` extra is taken.
    arguments = ["run", study, "--out", tmp_path / "cuda", "--backend", "cuda"]
    assert "do not hold" in card.run(*arguments, version=13_000, fatal_upload=0, code=1).stderr


def test_an_old_card_gets_an_nvrtc_that_compiles_for_it(card):
    """PyTorch's NVRTC is found first, and no longer knows a V100."""
    described = card.described(fatal_upload=0, MOCK_CUDA_COMPUTE_CAPABILITY="7")
    assert "do not hold" in described["notes"][0]
    described = card.described(fatal_upload=0, MOCK_CUDA_COMPUTE_CAPABILITY="3")
    assert "does not compile for this card's sm_30" in described["notes"][0]


@pytest.mark.parametrize(("version", "advice"), [(11_080, "driver 525"), (12_040, "nvidia-cuda-nvrtc-cu12==12.4.*")])
def test_an_old_driver_gets_advice(card, tmp_path, version, advice):
    study = write_study(tmp_path, noise(300, 5), [{"l2": 1}])
    for backend, code in [("cuda", 2), ("auto", 0)]:
        arguments = ["run", study, "--out", tmp_path / backend, "--backend", backend]
        assert advice in card.run(*arguments, version=version, fatal_upload=0, code=code).stderr


def test_a_card_of_8_gib_takes_no_more_launches_an_iteration_than_a_large_one(card, tmp_path):
    """The layers have the benchmark's shape. The card stops computing when they arrive, which the run must notice."""
    np.lib.format.open_memmap(tmp_path / "0.npy", "w+", "f2", (15_000, 4096))
    for layer in range(1, 19):
        os.link(tmp_path / "0.npy", tmp_path / f"{layer}.npy")
    rows = np.arange(15_000)
    table = {"y": rows % 2, "split": np.select([rows < 10_000, rows < 12_500], ["train", "val"], "test")}
    pd.DataFrame(table).to_csv(tmp_path / "y.csv", index=False)
    study = {
        "data": {"activations": "{layer}.npy", "labels": "y.csv", "split": "split"},
        "task": [{"label": "y"}],
        "controls": {"permutations": 51},
    }
    (tmp_path / "study.toml").write_text(tomli_w.dumps(study))

    def launches_of_a_round(total):
        arguments = ["run", tmp_path / "study.toml", "--out", tmp_path / str(total), "--memory", "64GiB"]
        said = card.run(*arguments, total=total, fatal_upload=1 << 20, code=1).stderr
        assert "the solver's iterations changed nothing there" in said
        # That shows in the second round of a few iterations, each of which ends in one read.
        return card.launches_between_reads()[-2]

    assert 0 < launches_of_a_round(8 * GIB) <= launches_of_a_round(80 * GIB)


def compiled(source, architecture):
    """The PTX that the NVRTC of the `cuda` extra makes of a kernel, with the extra's headers."""
    nvrtc = ctypes.CDLL(PACKAGES / "nvidia/cuda_nvrtc/lib/libnvrtc.so.12")
    include = PACKAGES / "nvidia/cu13/include"
    options = [f"-arch={architecture}", f"-I{include}", f"-I{include}/cccl"]
    program, size = ctypes.c_void_p(), ctypes.c_size_t()
    assert nvrtc.nvrtcCreateProgram(ctypes.byref(program), source.encode(), None, 0, None, None) == 0
    failed = nvrtc.nvrtcCompileProgram(program, len(options), (ctypes.c_char_p * 3)(*map(str.encode, options)))
    product = "ProgramLog" if failed else "PTX"
    getattr(nvrtc, f"nvrtcGet{product}Size")(program, ctypes.byref(size))
    text = ctypes.create_string_buffer(size.value)
    getattr(nvrtc, f"nvrtcGet{product}")(program, text)
    assert not failed, text.value.decode()
    return text.value.decode()


def spilled_bytes(ptx, architecture, *options):
    ptxas = [PACKAGES / "triton/backends/nvidia/bin/ptxas", "-v", f"-arch={architecture}", "-o", os.devnull, *options]
    report = subprocess.run([*ptxas, "-"], input=ptx, capture_output=True, text=True, check=True).stderr
    return sum(map(int, re.search(r"(\d+) bytes spill stores, (\d+) bytes spill loads", report).groups()))


@pytest.fixture(scope="module")
def studies(card, tmp_path_factory):
    """Each study's table of probes on the mock card and on the CPU. Between them they launch every kernel."""
    steps = {"max_iterations": 3}
    pooled = [{"l2": [1, 0.01]}, {"kind": "mlp", "hidden": [[4]], "dropout": 0.1} | steps]
    pooled += [{"kind": "random-features", "features": 8, "l2": 0.1}, {"kind": "knn", "k": 3}]
    of_tokens = [{"kind": "attention", "window": 2} | steps]
    token_axes = {"axes": ["row", "token", "feature"], "pool": "mean"}
    tables = []
    for activations, probes, data in [
        (noise(150, 5, dtype="f2"), pooled, {}),
        (noise(60, 4, 5), of_tokens, token_axes),
    ]:
        folder = tmp_path_factory.mktemp("study")
        study = write_study(folder, activations, probes, data=data)
        for backend in ("cuda", "cpu"):
            card.run("run", study, "--out", folder / backend, "--backend", backend)
        tables.append([pd.read_csv(folder / backend / "probes.csv") for backend in ("cuda", "cpu")])
        assert recorded(folder / "cuda")["backend"] == "cuda"
    # A wide layer has kernels of its own. It is too large to compute here, but they are launched all the same.
    folder = tmp_path_factory.mktemp("wide")
    study = write_study(folder, noise(600, 2100), [{"l2": 1}])
    card.run("run", study, "--out", folder / "out", fatal_upload=1 << 20, code=1)
    return tables


def test_the_kernels_cuda_source_gives_the_cpus_fits_and_compiles_without_a_spill(card, studies):
    for there, here in studies:
        assert list(there.status) == list(here.status)
        np.testing.assert_allclose(there.objective, here.objective, rtol=1e-3)
        np.testing.assert_allclose(there.val_loss, here.val_loss, rtol=1e-2)

    rust = "".join(file.read_text() for file in CRATES.glob("kernels/src/**/*.rs") if file.name != "metal.rs")
    ours = Counter(re.findall(r"#\[cube\(launch.*?fn (\w+)", rust, re.DOTALL))
    sources = [file.read_text() for file in card.kernels.glob("*.cu")]
    # Metal's source is written by the same code, and there a lambda needs Metal 3.2. These include Burn's kernels.
    assert not any("[&]" in source for source in sources)
    named = [(re.search(r"__launch_bounds__\(\d+\)\s+(\w+)_\w+\(", source)[1], source) for source in sources]
    named = [(name, source) for name, source in named if name in ours]
    assert len(ours) > 25 and not ours - Counter(name for name, _ in named), "the studies must launch every kernel"
    on_matrix_units = [source for _, source in named if "mma_sync" in source]
    assert on_matrix_units

    for architecture in ("sm_80", "sm_90a"):
        spills = [(name, spilled_bytes(compiled(source, architecture), architecture)) for name, source in named]
        assert [(name, spilled) for name, spilled in spills if spilled] == []
    assert spilled_bytes(
        compiled(on_matrix_units[0], "sm_80"), "sm_80", "--override-directive-values", "--maxrregcount=32"
    )
