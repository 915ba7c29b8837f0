"""The figure of what `recovery` finds."""

from typing import TYPE_CHECKING

import pandas as pd

from burnprobe._errors import InputError
from burnprobe._output.depths import Depths
from burnprobe._output.drawing import GREY, Lines, drawn

if TYPE_CHECKING:
    from matplotlib.axes import Axes

LINES = {"unedited": "without the edit", "fixed": "the same probes, under it", "refitted": "new probes, under it"}


def plot_recovery(table: pd.DataFrame, ax: "Axes | None" = None) -> "Axes":
    """Draws the scores of `recovery` by depth, on `ax` or on a new figure. The band is that of the recovered share."""
    if not isinstance(table, pd.DataFrame) or not {"layer", *LINES, "low", "high", "chance"} <= set(table.columns):
        raise InputError("table: expected the DataFrame that burnprobe.recovery gives")
    lead = table["unedited"] - table["chance"]
    rows = table.assign(**{f"refitted_{end}": table["chance"] + table[end] * lead for end in ("low", "high")})

    def draw(axes: "Axes") -> None:
        score = "Held-out accuracy" if rows["chance"].iloc[0] > 0 else "Held-out R²"
        lines = Lines(axes, score, Depths.of(list(rows["layer"])))
        for column, name in LINES.items():
            lines.draw(lines.places(rows), rows, column, name)
        axes.axhline(rows["chance"].iloc[0], linestyle=":", color=GREY, linewidth=1, label=lines.once("chance"))
        lines.finish()

    return drawn(draw, ax)
