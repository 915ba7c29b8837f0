"""What a linear probe reads, and the changes that follow from it."""

import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from numbers import Real
from typing import Any

import numpy as np

from burnprobe._data.arrays import Floats
from burnprobe._editing.edit import Change
from burnprobe._errors import StudyError
from burnprobe._models.support import listed, unknown


@dataclass(frozen=True)
class Readout:
    """`Readout` in `crates/study` says what each holds."""

    outputs: list[str]
    has_classes: bool
    weight: Floats
    basis: Floats
    mean: Floats

    def direction(self, towards: object) -> tuple[str, Floats]:
        """The name of a class or column, and the weights by which its output rises above those of the other classes."""
        if towards is None and len(self.weight) > 1:
            raise StudyError(f"towards: name the one of {listed(self.outputs, 20)} that a positive dose moves towards")
        name = self.outputs[-1] if towards is None else _spelled_as(self.outputs, towards)
        if name not in self.outputs:
            raise StudyError(f"towards: the task has {unknown('class or column', name, self.outputs)}")
        place = self.outputs.index(name)
        if len(self.weight) < len(self.outputs):
            # Two classes have one row, which is the second's logit less the first's.
            weight = self.weight[0] if place else -self.weight[0]
        else:
            weight = self.weight[place] - self.has_classes * self.weight.mean(0)
        if not weight.any():
            raise StudyError(f"towards: the probe has no weights for {name!r}")
        return name, weight

    def deviations(self, logits: Floats) -> Floats:
        """Those of some rows' [row, output] logits, as a study saves them for its training rows."""
        is_softmax = self.has_classes and logits.shape[1] > 1
        deviations: Floats = np.nanstd(logits - is_softmax * logits.mean(1, keepdims=True), 0)
        return deviations

    def shift(self, dose: float, towards: object, deviations: Sequence[float] | Floats | None) -> Floats:
        """A step of `dose` deviations along the direction of `towards`."""
        if not isinstance(dose, Real) or not math.isfinite(dose):
            raise StudyError(f"dose: expected a finite number, but got {dose!r:.60}")
        name, weight = self.direction(towards)
        if deviations is None or len(deviations) != len(self.weight):
            raise StudyError(
                "activations: this probe does not know how far its training rows spread, which is the unit of a dose; "
                "pass those rows"
            )
        deviation = deviations[min(self.outputs.index(name), len(deviations) - 1)]
        if not deviation > 0:
            raise StudyError("the rows do not differ along the probe's direction, so a dose has no unit")
        shift: Floats = float(dose) * deviation * weight / (weight @ weight)
        return shift

    def projection(self, layer: str, record: Mapping[str, str]) -> Change:
        """It takes each row's part in the subspace to that of the training mean."""
        shift = np.zeros_like(self.mean)
        return Change(layer=layer, shift=shift, mean=self.mean, read=self.basis.T, write=self.basis, record=record)


def _spelled_as(names: list[str], label: Any) -> str:
    """1, 1.0 and `tensor(1)` are one class, as are True and "true"."""
    text = str(label.item() if hasattr(label, "item") and not isinstance(label, np.floating) else label)

    def value(spelling: str) -> object:
        try:
            return float(spelling)
        except ValueError:
            return spelling.lower() if spelling.lower() in ("true", "false") else spelling

    return text if text in names else next((name for name in names if value(name) == value(text)), text)
