"""Figures of results, drawn with matplotlib. They read only the tables."""

import os
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any

import pandas as pd

from burnprobe._data.choosing import layer_name
from burnprobe._errors import FolderError, StudyError

if TYPE_CHECKING:
    from matplotlib.axes import Axes

# Okabe and Ito's colours, with markers that tell lines apart in grey too.
COLOURS = ["#0072b2", "#d55e00", "#009e73", "#cc79a7", "#e69f00", "#56b4e9", "#000000"]
MARKERS = "os^Dv"
GREY = "#6b7280"
MAX_TICKS = 13
MAX_SIZE_TICKS = 6
MAX_BASELINES = 3
METRIC_NAMES = {
    "r2": "R²",
    "auroc": "AUROC",
    "auprc": "AUPRC",
    "auprc_micro": "micro AUPRC",
    "f1_macro": "macro F1",
    "f1_micro": "micro F1",
    "mcc": "MCC",
    "top5_accuracy": "top-5 accuracy",
    "pearson": "Pearson correlation",
    "ece": "ECE",
    "rmse": "RMSE",
    "brier": "Brier score",
    "spearman": "Spearman correlation",
    "recall_at_1pct_fpr": "recall at 1% FPR",
    "cka": "CKA",
    "cka_unbiased": "unbiased CKA",
    "cca": "CCA",
    "rsa": "RSA",
    "procrustes": "Procrustes distance",
}
SIZE_COLUMNS = ("rank", "hidden", "features", "k")


@dataclass(frozen=True)
class Request:
    """What to draw. A choice that is `None` takes all that there are, or the selected layer."""

    table: Callable[[str], pd.DataFrame]
    layers: list[str]
    metric: str | None
    task: str | None
    probe: str | None
    layer: str | int | None

    def rows(self, name: str, section: str = "") -> pd.DataFrame:
        """Gives a table's rows of the task and the probe. The study's `section` makes that table."""
        try:
            rows = self.table(name)
        except FolderError as error:
            if not section:
                raise
            raise FolderError(f"these results have no {name}.csv to draw; it comes from {section}") from error
        for column, wanted in (("task", self.task), ("probe", self.probe)):
            if wanted is not None and wanted not in (known := list(rows[column].unique())):
                raise StudyError(f"{column}: unknown value {wanted!r}; the choices are {', '.join(known)}")
            rows = rows if wanted is None else rows[rows[column] == wanted]
        return rows

    def metric_of(self, rows: pd.DataFrame, prefix: str = "") -> str:
        """Gives the metric that was asked for, or else accuracy, R² or a multilabel task's AUPRC."""
        choices = ["accuracy", "r2", "auprc"] if self.metric is None else [self.metric]
        filled = [name for name in rows.select_dtypes("number").columns if rows[name].notna().any()]
        if found := [name for name in choices if prefix + name in filled]:
            return found[0]
        known = [name.removeprefix(prefix) for name in filled if name.startswith(prefix)]
        known = [name for name in known if not name.endswith(("_low", "_high"))]
        raise StudyError(f"metric: these results have no {choices[0]!r} to draw; the choices are {', '.join(known)}")

    def at_one_layer(self, rows: pd.DataFrame) -> pd.DataFrame:
        """The rows of the layer that was asked for, or of the one that each task's first probe selects."""
        if self.layer is not None:
            name = layer_name(self.layer, self.layers)
            if name not in set(rows["layer"]):
                raise StudyError(f"layer: unknown value {name!r}; the choices are {', '.join(rows['layer'].unique())}")
            return rows[rows["layer"] == name]
        summary = self.rows("summary")
        summary = summary[summary["layer"].isin(self.layers)]
        first = summary[summary["probe"] == summary["probe"].iloc[0]]
        # Where folds select different layers none is marked, and the validation loss decides.
        best = first.sort_values(["selected", "val_loss"], ascending=[False, True]).drop_duplicates("task")
        return rows.merge(best[["task", "layer"]])


def draw(kind: str, request: Request, ax: "Axes | None") -> "Axes":
    if kind not in FIGURES:
        raise StudyError(f"kind: unknown value {kind!r}; the choices are {', '.join(FIGURES)}")
    if request.metric in FIGURES:
        raise StudyError(f"metric: {request.metric!r} is a kind of figure; use kind={request.metric!r}")
    return drawn(lambda axes: FIGURES[kind](request, axes), ax, is_image=kind == "similarity")


def drawn(draw_on: Callable[["Axes"], None], ax: "Axes | None", *, is_image: bool = False) -> "Axes":
    """Draws on `ax` or on a new figure, in the style that all figures share."""
    try:
        from matplotlib import pyplot
    except ModuleNotFoundError as error:
        error.add_note("a figure needs matplotlib: pip install 'burnprobe[plot]'")
        raise
    figure = None if ax is not None else pyplot.figure(figsize=(4.8, 3.2), layout="constrained")
    axes = ax if ax is not None else pyplot.gca()
    try:
        draw_on(axes)
    except Exception:
        if figure is not None:
            pyplot.close(figure)
        raise
    if not is_image:
        axes.spines[["top", "right"]].set_visible(False)
        axes.grid(axis="y", color="#e5e7eb", linewidth=0.6)
        axes.set_axisbelow(True)
        lines = [line for line in axes.get_lines() if not str(line.get_label()).startswith("_")]
        if len(lines) > 1:
            axes.legend(handles=lines, frameon=False, fontsize="small")
    return axes


def _depth(request: Request, ax: "Axes") -> None:
    summary = request.rows("summary")
    is_layer = summary["layer"].isin(request.layers)
    # A study that tests only the selected layer has a curve only on validation rows.
    is_validation = summary["n_test"][is_layer].isna().any() and request.metric in (None, "accuracy", "r2")
    prefix = "val_" if is_validation else ""
    metric = request.metric_of(summary, prefix)
    column, control = prefix + metric, f"{prefix}control_{metric}"
    series = _series(summary[is_layer & summary[column].notna()], ["task", "probe"])
    for index, (name, rows) in enumerate(series):
        depths = _depths(request, rows)
        draw_line(ax, index, depths, rows, column, name or "real labels")
        if control in rows and rows[control].notna().any():
            kind = "control tasks" if rows["control_kind"].iloc[0] == "control" else "permuted labels"
            colour = GREY if len(series) == 1 else COLOURS[index % len(COLOURS)]
            ax.plot(depths, rows[control], "--", color=colour, linewidth=1, label=kind if index == 0 else None)
    if len(series) == 1:
        _baselines(ax, summary[~is_layer & ~summary["selected"] & summary[column].notna()], column)
    layer_axis(ax.xaxis, request.layers)
    part = "Validation " if is_validation else "" if metric.startswith("val_") else "Test "
    ax.set_ylabel(_title(part, metric))


def _baselines(ax: "Axes", rows: pd.DataFrame, column: str) -> None:
    """Draws the strongest few baselines, each as a level line."""
    for index, (_, row) in enumerate(rows.nlargest(MAX_BASELINES, column).iterrows()):
        ax.axhline(row[column], linestyle=":", color=COLOURS[index + 1], linewidth=1.2, label=_plain(row["layer"]))


def _transfer(request: Request, ax: "Axes") -> None:
    rows = request.rows("transfer_scores", "a study with `transfer` sets")
    metric = request.metric_of(rows)
    rows = rows[rows["layer"].isin(request.layers) & rows[metric].notna()]
    for index, (name, series) in enumerate(_series(rows, ["task", "probe", "dataset"])):
        draw_line(ax, index, _depths(request, series), series, metric, name)
    if metric == "auroc":
        ax.axhline(0.5, linestyle=":", color=GREY, linewidth=1, label="chance")
    layer_axis(ax.xaxis, request.layers)
    ax.set_ylabel(_title("Held-out ", metric))


def _curves(request: Request, ax: "Axes") -> None:
    rows = request.at_one_layer(request.rows("curves", "a study with curves=True"))
    metric = request.metric_of(rows)
    rows = rows.assign(labels=rows["labels"].map({"control": "control tasks"}).fillna(rows["labels"] + " labels"))
    for index, (name, series) in enumerate(_series(rows, ["task", "probe", "labels"])):
        columns = {metric: (metric, "mean"), f"{metric}_low": (metric, "min"), f"{metric}_high": (metric, "max")}
        points = series.groupby("size").agg(n_train=("n_train", "mean"), **columns)
        draw_line(ax, index, points["n_train"], points, metric, name)
    ax.set(xscale="log", xlabel=f"Training rows{_of_layer(rows)}", ylabel=_title("Validation ", metric))
    # A logarithmic axis's own labels run into each other over a short range.
    sizes = rows.groupby("size")["n_train"].mean()
    sizes = sizes.iloc[:: -(-len(sizes) // MAX_SIZE_TICKS)]
    ax.set_xticks(sizes, [f"{size:,.0f}" for size in sizes])
    ax.set_xticks([], minor=True)


def _capacity(request: Request, ax: "Axes") -> None:
    rows = request.at_one_layer(request.rows("capacity", "a study with several probes or sizes"))
    metric = request.metric_of(rows, "val_")
    sizes = rows[[name for name in SIZE_COLUMNS if name in rows]].astype(object)
    size = [next((str(cell).removesuffix(".0") for cell in cells if pd.notna(cell)), "") for cells in sizes.to_numpy()]
    places: dict[str, int] = {}
    scores = [f"val_{metric}", f"val_control_{metric}"]
    for index, (name, series) in enumerate(_series(rows.assign(size=size), ["task", "probe"])):
        points = series.groupby(["probe", "size"], sort=False)[scores].mean()
        x = [places.setdefault(" ".join(key).strip(), len(places)) for key in points.index]
        draw_line(ax, index, x, points, scores[0], name or "real labels")
        if points[scores[1]].notna().any():
            style: dict[str, Any] = {"color": COLOURS[index % len(COLOURS)], "markerfacecolor": "none", "markersize": 4}
            ax.plot(x, points[scores[1]], "o--", linewidth=1, label="controls" if index == 0 else None, **style)
    ax.set_xticks(range(len(places)), [_plain(name) for name in places], rotation=40, ha="right")
    ax.set(xlabel=f"Probe and size{_of_layer(rows)}", ylabel=_title("Validation ", metric))


def _similarity(request: Request, ax: "Axes") -> None:
    rows = Request(request.table, [], None, None, None, None).rows("similarity", "burnprobe.compare")
    rows = rows[rows["stimuli"] == "all"]
    metric = request.metric or rows["metric"].iloc[0]
    if metric not in (known := list(rows["metric"].unique())):
        raise StudyError(f"metric: unknown value {metric!r}; the choices are {', '.join(known)}")
    rows = rows[rows["metric"] == metric]
    first, second = (list(rows[column].unique()) for column in ("layer_a", "layer_b"))
    grid = rows.pivot(index="layer_a", columns="layer_b", values="value").loc[first, second]
    if first == second and len(rows) < grid.size:
        # One model's table has each pair once.
        grid = grid.fillna(grid.T)
    image = ax.imshow(
        grid.to_numpy(float), origin="lower", cmap="cividis", aspect="equal" if first == second else "auto"
    )
    ax.figure.colorbar(image, ax=ax, label=_title("", metric))
    layer_axis(ax.yaxis, first)
    layer_axis(ax.xaxis, second)


FIGURES = {"depth": _depth, "curves": _curves, "capacity": _capacity, "transfer": _transfer, "similarity": _similarity}


def _series(rows: pd.DataFrame, keys: list[str]) -> list[tuple[str, pd.DataFrame]]:
    """The rows of each line, named by those `keys` that differ between lines."""
    varied = [key for key in keys if rows[key].nunique() > 1]
    if not varied:
        return [("", rows)]
    return [(", ".join(map(str, names)), series) for names, series in rows.groupby(varied, sort=False)]


def _depths(request: Request, rows: pd.DataFrame) -> list[int]:
    places = {name: place for place, name in enumerate(request.layers)}
    return [places[name] for name in rows["layer"]]


def draw_line(ax: "Axes", index: int, x: Any, rows: pd.DataFrame, column: str, name: str) -> None:
    """Draws a line with a band between `column`'s low and high ends, or an error bar for a lone point."""
    colour, marker = COLOURS[index % len(COLOURS)], MARKERS[index % len(MARKERS)]
    ax.plot(x, rows[column], color=colour, marker=marker, markersize=4 if len(rows) < 20 else 2.5, label=_plain(name))
    if f"{column}_low" in rows:
        low, high = rows[f"{column}_low"], rows[f"{column}_high"]
        if len(rows) == 1:
            ax.vlines(x, low, high, color=colour, linewidth=1)
        else:
            ax.fill_between(x, low, high, color=colour, alpha=0.15, linewidth=0)


def layer_axis(axis: Any, names: Sequence[str]) -> None:
    """Names that differ only in a last number are shown as that number."""
    stem = os.path.commonprefix(names).rstrip("0123456789")
    is_numbered = all(name.removeprefix(stem).isdigit() for name in names)
    places = range(0, len(names), -(-len(names) // MAX_TICKS))
    labels = [_plain(names[place].removeprefix(stem if is_numbered else "")) for place in places]
    slant = {"rotation": 40, "ha": "right"} if not is_numbered and axis.axis_name == "x" else {}
    axis.set_ticks(places, labels, **slant)
    axis.set_label_text(f"Layer ({_plain(stem)}N)" if is_numbered and stem not in ("", "layer_") else "Layer")


def _of_layer(rows: pd.DataFrame) -> str:
    layers = rows["layer"].unique()
    return f" ({_plain(layers[0])})" if len(layers) == 1 else ""


def _title(part: str, metric: str) -> str:
    title = part + METRIC_NAMES.get(metric, metric.replace("_", " "))
    return title[0].upper() + title[1:]


def _plain(text: str) -> str:
    """Matplotlib would read what stands between dollar signs as mathematics."""
    return text.replace("$", r"\$")
