"""The edits of each test, and their matched random controls. The engine turns what they measure into statistics."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
import torch
from torch import Tensor

from burnprobe._errors import InputError, StudyError
from burnprobe._feedback import warn
from burnprobe._intervention.site import Behaviour, Texts
from burnprobe._models.support import listed, unknown
from burnprobe._probes.probe import Readout
from burnprobe._training.fit import fit

PERMUTED_PENALTY = 0.1


@dataclass(frozen=True)
class Subspaces:
    """An edit has coordinates in the probe's basis. In a random basis of the same rank, it is its own control."""

    bases: list[Tensor]
    """Orthonormal [rank, width]: the probe's, and then the random ones."""
    mean: Tensor
    axis: Tensor
    """The unit coordinates of the direction that a positive dose moves in."""
    towards: str

    @classmethod
    def of(cls, readout: Readout, towards: object, controls: int, seed: int) -> "Subspaces":
        names, weight = readout.outputs, readout.weight
        if towards is None and len(weight) > 1:
            raise StudyError(f"towards: name the one of {listed(names, 20)} that a positive dose moves towards")
        name = names[-1] if towards is None else _spelled_as(names, towards)
        if name not in names:
            raise StudyError(f"towards: the task has {unknown('class or column', name, names)}")
        if readout.has_classes:
            # Two classes have one row, which is the second's logit less the first's.
            weight = np.vstack([0 * weight, weight]) if len(weight) == 1 else weight
            weight = weight - weight.mean(0)
        axis, random = readout.basis @ weight[names.index(name)], np.random.default_rng(seed)
        if not axis.any():
            raise StudyError(f"towards: the probe has no weights for {name!r}")
        others = [_random_basis(random, readout.basis.shape) for _ in range(controls)]
        bases = [torch.from_numpy(basis) for basis in (readout.basis, *others)]
        return cls(bases, torch.from_numpy(readout.mean), torch.from_numpy(axis / np.linalg.norm(axis)), name)

    def coordinates(self, rows: Tensor) -> Tensor:
        return (rows - self.mean) @ self.bases[0].T


def _spelled_as(names: list[str], label: Any) -> str:
    """1, 1.0 and `tensor(1)` are one class, as are True and "true"."""
    text = str(label.item() if hasattr(label, "item") and not isinstance(label, np.floating) else label)

    def value(spelling: str) -> object:
        try:
            return float(spelling)
        except ValueError:
            return spelling.lower() if spelling.lower() in ("true", "false") else spelling

    return text if text in names else next((name for name in names if value(name) == value(text)), text)


def _random_basis(random: np.random.Generator, shape: tuple[int, ...]) -> np.ndarray[Any, Any]:
    axes, triangle = np.linalg.qr(random.standard_normal(shape).T)
    # QR's own choice of signs is not uniform.
    return np.ascontiguousarray((axes * np.sign(np.diag(triangle))).T)


def passes(doses: Sequence[float], subspaces: Subspaces) -> int:
    """Those of `run_trials` that call `on_pass`."""
    return 1 + (len(doses) + 3) * len(subspaces.bases)


def run_trials(
    texts: Texts,
    twins: Texts | None,
    *,
    behaviour: Behaviour,
    subspaces: Subspaces,
    doses: Sequence[float],
    seed: int,
    on_pass: Callable[[], object],
) -> dict[str, Any]:
    """As `Trials` in `crates/analysis` reads them."""

    def measure(*steps: Tensor) -> list[float]:
        values: list[float] = texts.measure(behaviour, *steps).tolist()
        on_pass()
        return values

    def arms(edit: Tensor, *before: Tensor) -> list[list[float]]:
        return [measure(*before, edit @ basis) for basis in subspaces.bases]

    def edited(edit: Tensor) -> dict[str, Any]:
        return {"sides": (edit @ subspaces.axis).sign().tolist(), "arms": arms(edit)}

    natural, rows = measure(), texts.read()
    part = subspaces.coordinates(rows)
    along = part @ subspaces.axis
    if not (spread := along.std(correction=0)) > 0:
        raise InputError("the texts do not differ along the probe's direction, so a dose has no unit")
    step = (spread * subspaces.axis).expand_as(part)
    other = part[_opposites(along)] if twins is None else subspaces.coordinates(twins.read())
    gradient = _finite(texts.gradient(behaviour))
    return {
        "natural": natural,
        "gradient": None if gradient is None else _shares(gradient, subspaces.bases),
        "rising": None if gradient is None else (_concepts(rows, subspaces, seed) @ gradient.T > 0).double().tolist(),
        "steered": [(dose, arms(dose * step)) for dose in doses],
        "erased": edited(-part),
        "restored": arms(part, -part @ subspaces.bases[0]),
        "inserted": edited(other - part),
    }


def _opposites(along: Tensor) -> Tensor:
    """For the text that is k-th from one end of the direction, the one that is k-th from the other."""
    order = along.argsort(stable=True)
    return order.flip(0)[order.argsort()]


def _finite(gradient: Tensor | None) -> Tensor | None:
    if gradient is None or not gradient.isfinite().all():
        warn(["the behaviour has no finite gradient by this layer, or no room for one, so that test is left out"])
        return None
    return gradient


def _concepts(rows: Tensor, subspaces: Subspaces, seed: int) -> Tensor:
    """For TCAV: the probe's direction, and then one for each control that is fitted to permuted labels.

    Those part the texts' own rows into random halves, since the study's rows are not at hand.
    """
    direction, random = subspaces.axis @ subspaces.bases[0], np.random.default_rng([seed, 1])
    halves = np.arange(len(rows)) % 2
    permuted = np.column_stack([random.permutation(halves) for _ in subspaces.bases[1:]])
    fits = fit(rows, permuted, l2=PERMUTED_PENALTY, backend="cpu")
    return torch.stack([direction, *(torch.from_numpy(fitted.weight[0]) for fitted in fits)])


def _shares(gradient: Tensor, bases: Sequence[Tensor]) -> list[list[float]]:
    whole = gradient.square().sum(1).clamp_min(torch.finfo(gradient.dtype).tiny)
    return [((gradient @ basis.T).square().sum(1) / whole).tolist() for basis in bases]
