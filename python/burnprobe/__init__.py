"""Fit thousands of probes on a frozen model's activations, with controls, and test whether the model uses them."""

import os
from importlib import import_module
from typing import TYPE_CHECKING, Any

from burnprobe._errors import (
    BudgetError,
    DeviceError,
    Error,
    FolderError,
    InputError,
    StudyError,
    StudyWarning,
    WriteError,
)
from burnprobe._migrations import register_former_modules

if TYPE_CHECKING:
    from burnprobe._editing.edit import Edit as Edit
    from burnprobe._editing.live import editing as editing
    from burnprobe._engine import guard_process as guard_process
    from burnprobe._extraction.extract import extract as extract
    from burnprobe._extraction.hdf5 import read_hdf5 as read_hdf5
    from burnprobe._intervention.effects import Effects as Effects
    from burnprobe._intervention.intervene import intervene as intervene
    from burnprobe._intervention.recovery import fit_erasers as fit_erasers
    from burnprobe._intervention.recovery import recovery as recovery
    from burnprobe._models.module_adapter import ModuleAdapter as ModuleAdapter
    from burnprobe._models.protocol import Batch as Batch
    from burnprobe._models.protocol import ModelAdapter as ModelAdapter
    from burnprobe._models.protocol import Output as Output
    from burnprobe._models.transformers_adapter import TransformersAdapter as TransformersAdapter
    from burnprobe._output.recovery_plot import plot_recovery as plot_recovery
    from burnprobe._probes.fitted_probe import FittedProbe as FittedProbe
    from burnprobe._probes.probe import Probe as Probe
    from burnprobe._probes.probe_result import ProbeResult as ProbeResult
    from burnprobe._probes.torch_knn import KnnProbe as KnnProbe
    from burnprobe._probes.torch_probe import PairProducts as PairProducts
    from burnprobe._probes.torch_probe import UnitLength as UnitLength
    from burnprobe._probes.torch_tokens import TokenProbe as TokenProbe
    from burnprobe._studies.commands import devices as devices
    from burnprobe._studies.commands import dry_run as dry_run
    from burnprobe._studies.commands import merge as merge
    from burnprobe._studies.commands import run as run
    from burnprobe._studies.compare import compare as compare
    from burnprobe._studies.loading import load as load
    from burnprobe._studies.loading import load_probe as load_probe
    from burnprobe._studies.space import LatentSpace as LatentSpace
    from burnprobe._studies.space import Results as Results
    from burnprobe._studies.verification import Verification as Verification
    from burnprobe._studies.verification import verify as verify
    from burnprobe._training.estimators import ProbeClassifier as ProbeClassifier
    from burnprobe._training.estimators import ProbeRegressor as ProbeRegressor
    from burnprobe._training.fit import Fits as Fits
    from burnprobe._training.fit import fit as fit
    from burnprobe._training.permutation_test import permutation_test_score as permutation_test_score

    __version__: str

register_former_modules()

# Outside a desktop, Mesa's GPU-choosing layer prints errors about a display that nothing here needs.
if "XDG_RUNTIME_DIR" not in os.environ:
    os.environ.setdefault("NODEVICE_SELECT", "1")

# Each is imported at first use, so that the command starts without pandas and the package without torch.
# A class that users pickle sets `__module__ = "burnprobe"`, so that moving its file strands no pickle.
_HOMES = {
    "LatentSpace": "_studies.space",
    "Probe": "_probes.probe",
    "ProbeResult": "_probes.probe_result",
    "KnnProbe": "_probes.torch_knn",
    "PairProducts": "_probes.torch_probe",
    "UnitLength": "_probes.torch_probe",
    "TokenProbe": "_probes.torch_tokens",
    "Results": "_studies.space",
    "load": "_studies.loading",
    "load_probe": "_studies.loading",
    "run": "_studies.commands",
    "dry_run": "_studies.commands",
    "merge": "_studies.commands",
    "verify": "_studies.verification",
    "Verification": "_studies.verification",
    "devices": "_studies.commands",
    "guard_process": "_engine",
    "fit": "_training.fit",
    "Fits": "_training.fit",
    "FittedProbe": "_probes.fitted_probe",
    "ProbeClassifier": "_training.estimators",
    "ProbeRegressor": "_training.estimators",
    "permutation_test_score": "_training.permutation_test",
    "compare": "_studies.compare",
    "extract": "_extraction.extract",
    "read_hdf5": "_extraction.hdf5",
    "intervene": "_intervention.intervene",
    "Effects": "_intervention.effects",
    "Edit": "_editing.edit",
    "editing": "_editing.live",
    "recovery": "_intervention.recovery",
    "fit_erasers": "_intervention.recovery",
    "plot_recovery": "_output.recovery_plot",
    "ModelAdapter": "_models.protocol",
    "Batch": "_models.protocol",
    "Output": "_models.protocol",
    "ModuleAdapter": "_models.module_adapter",
    "TransformersAdapter": "_models.transformers_adapter",
}

__all__ = [
    "BudgetError",
    "DeviceError",
    "Error",
    "FolderError",
    "InputError",
    "StudyError",
    "StudyWarning",
    "WriteError",
]
# A star imports all that works without torch and scikit-learn.
_OPTIONAL = (
    "_models",
    "_editing.live",
    "_intervention",
    "_probes.torch",
    "_training.estimators",
    "_training.permutation_test",
)
__all__ += [name for name, home in _HOMES.items() if not home.startswith(_OPTIONAL)]


def __dir__() -> list[str]:
    return sorted({*__all__, *_HOMES, "__version__"})


def _find(name: str) -> Any:
    if name == "__version__":
        return import_module("burnprobe._engine").VERSION
    if name not in _HOMES:
        raise AttributeError(f"module 'burnprobe' has no attribute {name!r}")
    try:
        return getattr(import_module(f"burnprobe.{_HOMES[name]}"), name)
    except ModuleNotFoundError as error:
        if error.name == "torch":
            error.add_note(f"burnprobe.{name} runs a model: pip install 'burnprobe[transformers]'")
        if error.name == "sklearn":
            error.add_note(f"burnprobe.{name} needs scikit-learn: pip install scikit-learn")
        raise


# Hidden from type checkers, which would otherwise accept any name.
if not TYPE_CHECKING:
    __getattr__ = _find
