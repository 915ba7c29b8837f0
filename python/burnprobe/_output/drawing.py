"""The style that all figures share, and lines that share their axes with those of other results."""

import os
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any
from weakref import WeakKeyDictionary

import pandas as pd

from burnprobe._errors import StudyError
from burnprobe._output.depths import Depths

if TYPE_CHECKING:
    from matplotlib.axes import Axes
    from matplotlib.lines import Line2D

# Okabe and Ito's colours, with markers that tell lines apart in grey too.
COLOURS = ["#0072b2", "#d55e00", "#009e73", "#cc79a7", "#e69f00", "#56b4e9", "#000000"]
MARKERS = "os^Dv"
GREY = "#6b7280"
SIZE = (4.8, 3.2)
MAX_TICKS = 13
# A longer legend stands beside the axes, in columns of at most so many names.
MAX_NAMES_INSIDE = 5
MAX_NAMES_IN_COLUMN = 16
SCALES = {"number": "layers by their numbers", "relative": "relative depth", "name": "layers by their names"}


@dataclass(frozen=True)
class Meaning:
    """What the two axes of a line stand for."""

    scale: str | None
    score: str


_MEANINGS: "WeakKeyDictionary[Line2D, Meaning]" = WeakKeyDictionary()


def drawn(draw_on: Callable[["Axes"], None], ax: "Axes | None", size: tuple[float, float] = SIZE) -> "Axes":
    """Draws on `ax`, or on a new figure of this `size` in inches."""
    try:
        from matplotlib import pyplot
    except ModuleNotFoundError as error:
        error.add_note("a figure needs matplotlib: pip install 'burnprobe[plot]'")
        raise
    figure = None if ax is not None else pyplot.figure(figsize=size, layout="constrained")
    axes = ax if ax is not None else pyplot.gca()
    try:
        draw_on(axes)
    except Exception:
        if figure is not None:
            pyplot.close(figure)
        raise
    return axes


class Lines:
    """Draws the lines of one figure, in colours that follow those already on its axes."""

    def __init__(
        self, ax: "Axes", score: str, depths: Depths | None = None, label: str | None = None, colour: Any = None
    ) -> None:
        self.ax = ax
        self._depths = depths
        self._label = label
        self._colour = colour
        self._meaning = Meaning(None if depths is None else depths.scale, score)
        self._earlier = [_MEANINGS[line] for line in ax.get_lines() if line in _MEANINGS]
        self._count = len(self._earlier)
        scales = {meaning.scale for meaning in self._earlier if meaning.scale is not None}
        if depths is not None and (others := scales - {depths.scale}):
            cause = f"shows {SCALES[others.pop()]}, and these results would add {SCALES[depths.scale]}"
            raise StudyError(f'ax: {cause}; give every call depth="relative"')

    @property
    def is_shared(self) -> bool:
        """Whether other results are on its axes, or seem about to be."""
        return bool(self._earlier) or self._label is not None or self._colour is not None

    def places(self, rows: pd.DataFrame) -> list[Any]:
        """Where the layers of `rows` lie."""
        assert self._depths is not None
        places = [self._depths.places[layer] for layer in rows["layer"]]
        return [plain(place) if isinstance(place, str) else place for place in places]

    def named(self, name: str) -> str:
        return plain(", ".join(part for part in (self._label, name) if part))

    def draw(self, x: Any, rows: pd.DataFrame, column: str, name: str, *, has_band: bool = True) -> Any:
        """Draws `column` with a band between its ends, or an error bar for a lone point. It gives the colour."""
        colour = COLOURS[self._count % len(COLOURS)] if self._colour is None else self._colour
        style: dict[str, Any] = {"marker": MARKERS[self._count % len(MARKERS)], "markersize": 4 if len(x) < 20 else 2.5}
        (line,) = self.ax.plot(x, rows[column], color=colour, label=self.named(name) or "real labels", **style)
        _MEANINGS[line] = self._meaning
        self._count += 1
        if has_band and f"{column}_low" in rows:
            low = rows[f"{column}_low"]
            high = rows[f"{column}_high"]
            if len(rows) == 1:
                self.ax.vlines(x, low, high, color=colour, linewidth=1)
            else:
                self.ax.fill_between(x, low, high, color=colour, alpha=0.15, linewidth=0)
        return colour

    def once(self, name: str) -> str | None:
        """The name of a reference line, unless the legend has it already."""
        return None if any(line.get_label() == name for line in self.ax.get_lines()) else name

    def finish(self) -> None:
        """Labels the axes, and makes the legend."""
        ax = self.ax
        ax.set_ylabel("; ".join(dict.fromkeys(meaning.score for meaning in [*self._earlier, self._meaning])))
        if self._depths is not None:
            self._depth_axis(self._depths)
        ax.spines[["top", "right"]].set_visible(False)
        ax.grid(axis="y", color="#e5e7eb", linewidth=0.6)
        ax.set_axisbelow(True)
        lines = [line for line in ax.get_lines() if not str(line.get_label()).startswith("_")]
        lines.sort(key=lambda line: line not in _MEANINGS)
        columns = -(-len(lines) // MAX_NAMES_IN_COLUMN)
        if len(lines) > MAX_NAMES_INSIDE and columns <= 2:
            beside: dict[str, Any] = {"loc": "center left", "bbox_to_anchor": (1, 0.5), "ncols": columns}
            ax.legend(handles=lines, frameon=False, fontsize="x-small", **beside)
        elif columns == 1 and (len(lines) > 1 or self._label is not None):
            ax.legend(handles=lines, frameon=False, fontsize="small")

    def _depth_axis(self, depths: Depths) -> None:
        """The ticks follow the axis and not these layers, so they hold for every line on it."""
        from matplotlib.ticker import MaxNLocator

        title = plain(depths.title)
        is_agreed = not self._earlier or self.ax.get_xlabel() == title or depths.scale == "relative"
        self.ax.set_xlabel(title if is_agreed else "Layer")
        if depths.scale == "number":
            self.ax.xaxis.set_major_locator(MaxNLocator("auto", integer=True, steps=[1, 2, 5, 10], min_n_ticks=1))
        elif depths.scale == "name":
            self.ax.xaxis.set_major_locator(MaxNLocator(MAX_TICKS, integer=True, min_n_ticks=1))
            slant_ticks(self.ax)


def slant_ticks(ax: "Axes") -> None:
    for label in ax.get_xticklabels():
        label.set(rotation=40, horizontalalignment="right")


def layer_axis(axis: Any, names: Sequence[str]) -> None:
    """Labels the cells of a heat map. Names that differ only in a last number are shown as that number."""
    stem = os.path.commonprefix(names).rstrip("0123456789")
    is_numbered = all(name.removeprefix(stem).isdigit() for name in names)
    places = range(0, len(names), -(-len(names) // MAX_TICKS))
    labels = [plain(names[place].removeprefix(stem if is_numbered else "")) for place in places]
    slant = {"rotation": 40, "ha": "right"} if not is_numbered and axis.axis_name == "x" else {}
    axis.set_ticks(places, labels, **slant)
    axis.set_label_text(f"Layer ({plain(stem)}N)" if is_numbered and stem not in ("", "layer_") else "Layer")


def plain(text: str) -> str:
    """Matplotlib would read what stands between dollar signs as mathematics."""
    return text.replace("$", r"\$")
