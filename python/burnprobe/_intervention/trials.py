"""The edits of each test, and their matched random controls. The engine turns what they measure into statistics."""

import zlib
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any, NamedTuple

import numpy as np
import torch
from torch import Tensor

from burnprobe._data.arrays import Floats
from burnprobe._editing.edit import Change
from burnprobe._editing.readout import Readout
from burnprobe._errors import InputError
from burnprobe._feedback import warn
from burnprobe._intervention.reruns import Reruns
from burnprobe._intervention.side_effects import SideEffects
from burnprobe._intervention.site import Behaviour, Texts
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
        name, weight = readout.direction(towards)
        axis, random = readout.basis @ weight, np.random.default_rng(seed)
        others = [_orthonormal(random.standard_normal(readout.basis.shape)) for _ in range(controls)]
        bases = [torch.from_numpy(readout.basis), *others]
        return cls(bases, torch.from_numpy(readout.mean), torch.from_numpy(axis / np.linalg.norm(axis)), name)

    @property
    def controls(self) -> int:
        return len(self.bases) - 1

    @property
    def direction(self) -> Tensor:
        return self.axis @ self.bases[0]

    def coordinates(self, rows: Tensor) -> Tensor:
        return (rows - self.mean) @ self.bases[0].T


@dataclass(frozen=True, kw_only=True)
class Design:
    """Which edits to make."""

    subspaces: Subspaces
    doses: Sequence[float]
    erasers: Mapping[str, Change | None]
    """Those that the user has named, by method. The probe's own, which is always made, needs no change."""
    seed: int


class Move(NamedTuple):
    """Each text's step, as [text, rank] coordinates in an orthonormal [rank, width] basis."""

    coordinates: Tensor
    basis: Tensor


@dataclass
class Arm:
    """One edit or control, and what has been measured under it."""

    moves: Sequence[Move]
    behaviour: list[float] = field(default_factory=list)
    kl: list[float] = field(default_factory=list)

    def steps(self, texts: slice) -> list[Tensor]:
        return [move.coordinates[texts] @ move.basis for move in self.moves]


class Trials:
    """All edits of some texts. It is made from one unedited pass, and `run` makes the others."""

    def __init__(self, texts: Texts, twins: Texts | None, behaviour: Behaviour, design: Design) -> None:
        self._texts, self._behaviour, self._design = texts, behaviour, design
        self.rows, self._natural = texts.unedited(behaviour)
        subspaces = design.subspaces
        part = subspaces.coordinates(self.rows)
        along = part @ subspaces.axis
        if not (spread := along.std(correction=0)) > 0:
            raise InputError("the texts do not differ along the probe's direction, so a dose has no unit")
        step = (spread * subspaces.axis).expand_as(part)
        other = part[_opposites(along)] if twins is None else subspaces.coordinates(twins.read())
        self._steered = {dose: _arms(dose * step, subspaces.bases) for dose in design.doses}
        self._erased = {"probe": _arms(-part, [*subspaces.bases, *self._by_covariance("probe", len(part.T))])}
        self._erased |= {method: self._erasing(method, change) for method, change in design.erasers.items() if change}
        self._restored = _arms(part, subspaces.bases, Move(-part, subspaces.bases[0]))
        self._inserted = _arms(other - part, subspaces.bases)
        tests = [*self._steered.values(), *self._erased.values(), self._restored, self._inserted]
        self._arms = [arm for arms in tests for arm in arms]

    @property
    def passes(self) -> int:
        """How often `run` calls `on_pass`."""
        return len(self._arms) * len(self._texts.chunks)

    def run(self, side_effects: SideEffects, on_pass: Callable[[], object]) -> dict[str, Any]:
        """As `Trials` in `crates/analysis` reads them."""
        subspaces, seed = self._design.subspaces, self._design.seed
        gradients, shares = [], []
        first = 0
        for chunk in self._texts.chunks:
            texts = slice(first, first + len(chunk.rows))
            first = texts.stop
            # The trial is a random control, since the model may ignore the probe's own direction.
            reruns = Reruns(self._texts.site, chunk, self._behaviour, self._arms[1].steps(texts))
            for arm in self._arms:
                values, divergences = reruns.measure(arm.steps(texts))
                arm.behaviour += values
                arm.kl += divergences or []
                on_pass()
            gradient, jacobian = reruns.gradients(seed)
            gradients.append(gradient)
            shares.append(None if jacobian is None else _shares(jacobian, subspaces.bases))
            # The next batch's saved states need the room.
            del reruns
        if (gradient := _joined(gradients)) is None:
            warn(["the behaviour has no finite gradient by this layer, or no room for one, so that test is left out"])
        of_logits = _joined(shares)

        def outcome(arm: Arm) -> dict[str, Any]:
            edited = sum(arm.steps(slice(None)), self.rows)
            kl = arm.kl if len(arm.kl) == len(self.rows) else None
            return {"behaviour": arm.behaviour, "kl": kl} | side_effects.of(edited.numpy())

        def edited(arms: Sequence[Arm]) -> dict[str, Any]:
            sides = (arms[0].steps(slice(None))[0] @ subspaces.direction).sign()
            return {"sides": sides.tolist(), "arms": list(map(outcome, arms))}

        return {
            "controls": subspaces.controls,
            "kept": side_effects.kept,
            "natural": outcome(Arm([], self._natural.tolist())),
            "gradient": None if gradient is None else _shares(gradient[:, None], subspaces.bases).T.tolist(),
            "rising": None if gradient is None else (self._concepts() @ gradient.T > 0).double().tolist(),
            "jacobian": None if of_logits is None else of_logits.T.tolist(),
            "steered": [(dose, list(map(outcome, arms))) for dose, arms in self._steered.items()],
            "erased": [(method, edited(arms)) for method, arms in self._erased.items()],
            "restored": list(map(outcome, self._restored)),
            "inserted": edited(self._inserted),
        }

    def _erasing(self, method: str, change: Change) -> list[Arm]:
        """An eraser may be oblique, so its controls repeat its steps in other bases, and project nothing."""
        basis = _orthonormal(change.write)
        random = np.random.default_rng([self._design.seed, 2, zlib.crc32(method.encode())])
        uniform = [_orthonormal(random.standard_normal(basis.shape)) for _ in range(self._design.subspaces.controls)]
        return _arms(change.step(self.rows) @ basis.T, [basis, *uniform, *self._by_covariance(method, len(basis))])

    def _by_covariance(self, method: str, rank: int) -> list[Tensor]:
        """Random bases that lie where the rows vary, as few uniform ones do. They come with named erasers."""
        random = np.random.default_rng([self._design.seed, 4, zlib.crc32(method.encode())])
        centred = (self.rows - self.rows.mean(0)).numpy()
        count = self._design.subspaces.controls if self._design.erasers else 0
        return [_orthonormal(random.standard_normal((rank, len(centred))) @ centred) for _ in range(count)]

    def _concepts(self) -> Tensor:
        """For TCAV: the probe's direction, and then one for each control that is fitted to permuted labels.

        Those part the texts' own rows into random halves, since the study's rows are not at hand.
        """
        subspaces, random = self._design.subspaces, np.random.default_rng([self._design.seed, 1])
        halves = np.arange(len(self.rows)) % 2
        permuted = np.column_stack([random.permutation(halves) for _ in range(subspaces.controls)])
        fits = fit(self.rows, permuted, l2=PERMUTED_PENALTY, backend="cpu")
        return torch.stack([subspaces.direction, *(torch.from_numpy(fitted.weight[0]) for fitted in fits)])


def _arms(coordinates: Tensor, bases: Sequence[Tensor], *before: Move) -> list[Arm]:
    return [Arm([*before, Move(coordinates, basis)]) for basis in bases]


def _orthonormal(vectors: Floats) -> Tensor:
    """[rank, width] rows that span those given."""
    axes, triangle = np.linalg.qr(vectors.T)
    # QR's own choice of signs is not uniform.
    return torch.from_numpy(np.ascontiguousarray((axes * np.where(np.diag(triangle) < 0, -1, 1)).T))


def _opposites(along: Tensor) -> Tensor:
    """For the text that is k-th from one end of the direction, the one that is k-th from the other."""
    order = along.argsort(stable=True)
    return order.flip(0)[order.argsort()]


def _joined(parts: Sequence[Tensor | None]) -> Tensor | None:
    """The batches' parts end to end, unless a batch has none."""
    found = [part for part in parts if part is not None]
    return torch.cat(found) if len(found) == len(parts) else None


def _shares(gradients: Tensor, bases: Sequence[Tensor]) -> Tensor:
    """[text, basis]: how much of each text's squared [text, vector, width] gradients lies in each subspace."""
    whole = gradients.square().sum((1, 2)).clamp_min(torch.finfo(gradients.dtype).tiny)
    return torch.stack([(gradients @ basis.T).square().sum((1, 2)) / whole for basis in bases], 1)
