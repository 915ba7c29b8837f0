"""Where layers lie along a figure's axis, as far as their names tell it."""

import re
from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Literal

Scale = Literal["number", "relative", "name"]
NUMBER = re.compile("[0-9]+")


@dataclass(frozen=True)
class Depths:
    scale: Scale
    places: dict[str, float | str]
    """Each layer's number or relative depth; or its name, if the names have no numbers to go by."""
    families: dict[str, str]
    """Each layer's name with N for its depth, such as `mean/layer_N`. The layers of one family make a line."""
    unnumbered: list[str]
    """The layers that have no number, although others have. They lie before or after those."""

    @classmethod
    def of(cls, layers: Sequence[str], *, is_relative: bool = False) -> "Depths":
        found = _depth_numbers(layers)
        numbers = {layer: int(match[0]) for layer, match in found.items()}
        families = {layer: f"{layer[: match.start()]}N{layer[match.end() :]}" for layer, match in found.items()}
        is_ambiguous = len({(families[layer], number) for layer, number in numbers.items()}) < len(numbers)
        if is_ambiguous or len(numbers) <= len(layers) / 2:
            numbers = {layer: place for place, layer in enumerate(layers)}
            families = dict.fromkeys(layers, "")
            if not is_relative:
                return cls("name", {layer: layer for layer in layers}, families, [])
        deepest = max(numbers.values())
        unnumbered = [layer for layer in layers if layer not in numbers]
        leading = next(place for place, layer in enumerate(layers) if layer in numbers)
        before = range(min(numbers.values()) - leading, min(numbers.values()))
        after = range(deepest + 1, deepest + 1 + len(unnumbered) - leading)
        numbers |= zip(unnumbered, [*before, *after], strict=True)
        families |= {layer: layer for layer in unnumbered}
        if is_relative:
            return cls("relative", {layer: at / max(deepest, 1) for layer, at in numbers.items()}, families, unnumbered)
        return cls("number", dict(numbers), families, unnumbered)

    @property
    def title(self) -> str:
        if self.scale == "relative":
            return "Relative depth"
        families = {family for layer, family in self.families.items() if layer not in self.unnumbered}
        family = families.pop() if len(families) == 1 else ""
        return "Layer" if family in ("", "N", "layer_N") else f"Layer ({family})"


def _depth_numbers(layers: Sequence[str]) -> dict[str, re.Match[str]]:
    """The number in each name that is its depth: the first after any slash that differs among names of its form."""
    if any(re.search(r"[0-9]\.[0-9]", layer) for layer in layers):
        # Such a name may hold a fraction, or a place in nested lists.
        return {}
    forms: dict[str, dict[str, list[re.Match[str]]]] = defaultdict(dict)
    for layer in layers:
        if matches := list(NUMBER.finditer(layer, layer.rfind("/") + 1)) or list(NUMBER.finditer(layer)):
            forms[NUMBER.sub("0", layer)][layer] = matches
    found: dict[str, re.Match[str]] = {}
    for form in forms.values():
        columns = zip(*form.values(), strict=True)
        depth = next((at for at, column in enumerate(columns) if len({match[0] for match in column}) > 1), 0)
        found |= {layer: matches[depth] for layer, matches in form.items()}
    return found
