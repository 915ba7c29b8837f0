"""Figures of results, drawn with matplotlib. They read only the tables."""

from collections.abc import Callable
from dataclasses import dataclass, field
from typing import TYPE_CHECKING, Any

import pandas as pd

from burnprobe._data.choosing import layer_name
from burnprobe._errors import FolderError, StudyError
from burnprobe._output.depths import Depths
from burnprobe._output.drawing import COLOURS, GREY, SIZE, Lines, drawn, layer_axis, plain, slant_ticks

if TYPE_CHECKING:
    from matplotlib.axes import Axes

MAX_SIZE_TICKS = 6
MAX_BASELINES = 3
# More tasks than this are a heat map by default, and more than the second have no names in it.
MAX_TASK_LINES = 12
MAX_NAMED_TASKS = 60
TASK_INCHES = 0.13
# Beside a class with a larger share, accuracy says little. The engine's `Metric::for_contrasts` has the same.
COMMON_SHARE = 2 / 3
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
    "uuas": "UUAS",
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
PRIMARY_METRICS = ["accuracy", "r2", "auprc", "uuas", "root_accuracy"]
SIZE_COLUMNS = ("rank", "hidden", "features", "k")


@dataclass(frozen=True)
class Request:
    """What to draw. A choice that is `None` takes all that there are, or the selected layer."""

    table: Callable[[str], pd.DataFrame]
    layers: list[str]
    baselines: list[dict[str, Any]] = field(default_factory=list)
    """Those of the manifest."""
    metric: str | None = None
    task: str | None = None
    probe: str | None = None
    layer: str | int | None = None
    label: str | None = None
    color: Any = None
    depth: str | None = None

    def depths(self) -> Depths:
        return Depths.of(self.layers, is_relative=self.depth == "relative")

    def lines(self, ax: "Axes", score: str, depths: Depths | None = None) -> Lines:
        return Lines(ax, score, depths, None if self.label is None else str(self.label), self.color)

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
        """Gives the metric that was asked for, or else the first of the primary ones that the rows have."""
        choices = PRIMARY_METRICS if self.metric is None else [self.metric]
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


def draw(kind: str | None, request: Request, ax: "Axes | None") -> "Axes":
    tasks = request.rows("summary")["task"].nunique() if kind in (None, "tasks") and request.layers else 0
    if kind is None:
        wants_lines = any(key is not None for key in (request.label, request.color, request.depth))
        kind = "similarity" if not tasks else "depth" if tasks <= MAX_TASK_LINES or wants_lines else "tasks"
    if kind not in FIGURES:
        raise StudyError(f"kind: unknown value {kind!r}; the choices are {', '.join(FIGURES)}")
    if request.metric in FIGURES:
        raise StudyError(f"metric: {request.metric!r} is a kind of figure; use kind={request.metric!r}")
    if request.depth not in (None, "number", "relative"):
        raise StudyError(f"depth: unknown value {request.depth!r}; the choices are number, relative")
    for key, kinds in KINDS_OF_KEY.items():
        if getattr(request, key) is not None and kind not in kinds:
            raise StudyError(f"{key}: does not apply to kind={kind!r}, but to {', '.join(kinds)}")
    height = SIZE[1] / 4 + TASK_INCHES * tasks if kind == "tasks" and tasks <= MAX_NAMED_TASKS else 0
    return drawn(lambda axes: FIGURES[kind](request, axes), ax, (SIZE[0], max(SIZE[1], height)))


def _scores_by_layer(request: Request, summary: pd.DataFrame) -> tuple[str, str]:
    """The prefix of the summary's column to draw, and its metric."""
    # A study that tests only the selected layer has a curve only on validation rows.
    is_untested = summary["n_test"][summary["layer"].isin(request.layers)].isna().any()
    prefix = "val_" if is_untested and request.metric in (None, "accuracy", "r2", "uuas", "root_accuracy") else ""
    return prefix, request.metric_of(summary, prefix)


def _score_title(prefix: str, metric: str) -> str:
    return _title("Validation " if prefix else "" if metric.startswith("val_") else "Test ", metric)


def _depth(request: Request, ax: "Axes") -> None:
    summary = request.rows("summary")
    prefix, metric = _scores_by_layer(request, summary)
    column = prefix + metric
    control = f"{prefix}control_{metric}"
    depths = request.depths()
    lines = request.lines(ax, _score_title(prefix, metric), depths)
    layers = summary[summary["layer"].isin(request.layers) & summary[column].notna()]
    series = _series_by_depth(layers, ["task", "probe"], depths)
    has_bands = len(series) <= len(COLOURS)
    colours = [lines.draw(lines.places(rows), rows, column, name, has_band=has_bands) for name, rows in series]
    for colour, (_, rows) in zip(colours, series, strict=True):
        if control in rows and rows[control].notna().any():
            kind = "control tasks" if rows["control_kind"].iloc[0] == "control" else "permuted labels"
            style: dict[str, Any] = {"color": colour if lines.is_shared or len(series) > 1 else GREY, "linewidth": 1}
            ax.plot(
                lines.places(rows), rows[control], "--" if len(rows) > 1 else "_--", label=lines.once(kind), **style
            )
    if len(_series(layers, ["task", "probe"])) == 1:
        if column == "uuas":
            ax.axhline(layers["chain_uuas"].iloc[0], linestyle="-.", color=GREY, linewidth=1, label=lines.once("chain"))
        is_baseline = ~summary["layer"].isin(request.layers) & ~summary["selected"] & summary[column].notna()
        _baselines(request, lines, summary[is_baseline], column, len(series))
    lines.finish()


def _baselines(request: Request, lines: Lines, rows: pd.DataFrame, column: str, colours_used: int) -> None:
    """Draws the strongest few. One that has a counterpart of each layer follows depth, and any other is level."""
    paired = {f"baseline:{each['name']}": each for each in request.baselines if each["counterpart"] is not None}
    if "fold_layers" in rows:
        rows = rows[rows["fold_layers"].isna()]
    rows = rows.assign(
        name=[f"baseline:{paired[layer]['series']}" if layer in paired else layer for layer in rows["layer"]],
        layer=rows["layer"].map({name: each["counterpart"] for name, each in paired.items()}),
    )
    strongest = rows.groupby("name", sort=False)[column].max().nlargest(MAX_BASELINES)
    for index, name in enumerate(strongest.index, colours_used):
        points = rows[rows["name"] == name]
        colour = lines.ax.get_lines()[-1].get_color() if lines.is_shared else COLOURS[index % len(COLOURS)]
        style: dict[str, Any] = {"linestyle": ":", "color": colour, "linewidth": 1.2, "label": lines.named(name)}
        if points["layer"].isna().any():
            lines.ax.axhline(points[column].iloc[0], **style)
            continue
        for _, family in _series_by_depth(points, [], request.depths()):
            lines.ax.plot(lines.places(family), family[column], marker=".", **style)
            style["label"] = None


def _tasks(request: Request, ax: "Axes") -> None:
    summary = request.rows("summary")
    summary = summary[(summary["probe"] == summary["probe"].iloc[0]) & summary["layer"].isin(request.layers)]
    prefix, metric = _scores_by_layer(request, summary)
    is_skewed = (summary["majority_accuracy"] > COMMON_SHARE) & summary["auroc"].notna()
    if request.metric is None and not prefix and is_skewed.any():
        metric = "auroc"
    grid = summary.pivot(index="task", columns="layer", values=prefix + metric)[request.layers].dropna(how="all")
    grid = grid.loc[grid.max(axis=1).sort_values(ascending=False, kind="stable").index]
    limits: dict[str, Any] = {"vmin": 0.5, "vmax": 1} if metric == "auroc" else {}
    image = ax.imshow(grid.to_numpy(float), cmap="cividis", aspect="auto", interpolation="nearest", **limits)
    is_clipped = bool(limits) and grid.min(axis=None) < limits["vmin"]
    ax.figure.colorbar(image, ax=ax, label=_score_title(prefix, metric), extend="min" if is_clipped else "neither")
    layer_axis(ax.xaxis, request.layers)
    tasks = summary["task"].nunique()
    counted = f"{tasks:,} tasks" if len(grid) == tasks else f"The {len(grid):,} of {tasks:,} tasks that have this score"
    if len(grid) > MAX_NAMED_TASKS:
        ax.set_ylabel(f"{counted}, by their highest score" if len(grid) == tasks else counted)
        return
    ax.set_ylabel("" if len(grid) == tasks else counted)
    ax.set_yticks(range(len(grid)), [plain(task) for task in grid.index], fontsize="x-small")
    selected = summary[summary["selected"] & summary["task"].isin(grid.index)]
    columns = grid.columns.get_indexer(pd.Index(selected["layer"]))
    rows = grid.index.get_indexer(pd.Index(selected["task"]))
    ax.scatter(columns, rows, s=9, color="white", edgecolors="black", linewidths=0.6)


def _transfer(request: Request, ax: "Axes") -> None:
    rows = request.rows("transfer_scores", "a study with `transfer` sets")
    metric = request.metric_of(rows)
    rows = rows[rows["layer"].isin(request.layers) & rows[metric].notna()]
    depths = request.depths()
    lines = request.lines(ax, _title("Held-out ", metric), depths)
    for name, series in _series_by_depth(rows, ["task", "probe", "dataset"], depths):
        lines.draw(lines.places(series), series, metric, name)
    if metric == "auroc":
        ax.axhline(0.5, linestyle=":", color=GREY, linewidth=1, label=lines.once("chance"))
    lines.finish()


def _curves(request: Request, ax: "Axes") -> None:
    rows = request.at_one_layer(request.rows("curves", "a study with curves=True"))
    metric = request.metric_of(rows)
    rows = rows.assign(labels=rows["labels"].map({"control": "control tasks"}).fillna(rows["labels"] + " labels"))
    lines = request.lines(ax, _title("Validation ", metric))
    is_overlay = bool(ax.get_lines())
    for name, series in _series(rows, ["task", "probe", "labels"]):
        columns = {metric: (metric, "mean"), f"{metric}_low": (metric, "min"), f"{metric}_high": (metric, "max")}
        points = series.groupby("size").agg(n_train=("n_train", "mean"), **columns)
        lines.draw(points["n_train"], points, metric, name)
    sizes = list(rows.groupby("size")["n_train"].mean())
    _size_axis(ax, "Training rows" + ("" if is_overlay else _of_layer(rows)), sizes)
    lines.finish()


def _shots(request: Request, ax: "Axes") -> None:
    rows = request.rows("few_shot", "a study with `episodes`")
    rows = rows[rows["selected"]] if request.layer is None else request.at_one_layer(rows)
    metric = request.metric_of(rows)
    lines = request.lines(ax, _title("Test ", metric))
    is_overlay = bool(ax.get_lines())
    for name, series in _series(rows, ["task", "probe"]):
        points = series.sort_values("shots")
        lines.draw(points["shots"], points, metric, name)
    _size_axis(ax, "Rows of each class" + ("" if is_overlay else _of_layer(rows)), sorted(set(rows["shots"])))
    lines.finish()


def _size_axis(ax: "Axes", title: str, sizes: list[float]) -> None:
    ax.set(xscale="log", xlabel=title)
    # A logarithmic axis's own labels run into each other over a short range.
    ticks = sizes[:: -(-len(sizes) // MAX_SIZE_TICKS)]
    ax.set_xticks(ticks, [f"{size:,.0f}" for size in ticks])
    ax.set_xticks([], minor=True)


def _capacity(request: Request, ax: "Axes") -> None:
    rows = request.at_one_layer(request.rows("capacity", "a study with several probes or sizes"))
    metric = request.metric_of(rows, "val_")
    sizes = rows[[name for name in SIZE_COLUMNS if name in rows]].astype(object)
    size = [next((str(cell).removesuffix(".0") for cell in cells if pd.notna(cell)), "") for cells in sizes.to_numpy()]
    scores = [f"val_{metric}", f"val_control_{metric}"]
    lines = request.lines(ax, _title("Validation ", metric))
    is_overlay = bool(ax.get_lines())
    for name, series in _series(rows.assign(size=size), ["task", "probe"]):
        points = series.groupby(["probe", "size"], sort=False)[scores].mean()
        x = [plain(" ".join(key).strip()) for key in points.index]
        colour = lines.draw(x, points, scores[0], name)
        if points[scores[1]].notna().any():
            style: dict[str, Any] = {"color": colour, "markerfacecolor": "none", "markersize": 4}
            ax.plot(x, points[scores[1]], "o--", linewidth=1, label=lines.once("controls"), **style)
    slant_ticks(ax)
    ax.set_xlabel("Probe and size" + ("" if is_overlay else _of_layer(rows)))
    lines.finish()


def _similarity(request: Request, ax: "Axes") -> None:
    rows = Request(request.table, []).rows("similarity", "burnprobe.compare")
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


FIGURES = {
    "depth": _depth,
    "tasks": _tasks,
    "curves": _curves,
    "shots": _shots,
    "capacity": _capacity,
    "transfer": _transfer,
    "similarity": _similarity,
}
LINE_KINDS = ("depth", "curves", "shots", "capacity", "transfer")
KINDS_OF_KEY = {"label": LINE_KINDS, "color": LINE_KINDS, "depth": ("depth", "transfer")}


def _series(rows: pd.DataFrame, keys: list[str]) -> list[tuple[str, pd.DataFrame]]:
    """The rows of each line, named by those `keys` that differ between lines."""
    varied = [key for key in keys if rows[key].nunique() > 1]
    if not varied:
        return [("", rows)]
    return [(", ".join(map(str, names)), series) for names, series in rows.groupby(varied, sort=False)]


def _series_by_depth(rows: pd.DataFrame, keys: list[str], depths: Depths) -> list[tuple[str, pd.DataFrame]]:
    """As `_series`, with a line for each pooling or site too, whose rows are in order of depth."""
    rows = rows.assign(family=[_family_name(depths.families[layer]) for layer in rows["layer"]])
    found = _series(rows, [*keys, "family"])
    if depths.scale == "name":
        return found
    return [(name, line.sort_values("layer", key=lambda layers: layers.map(depths.places))) for name, line in found]


def _family_name(family: str) -> str:
    """Such as `mean` for `mean/layer_N`, and `mlp` for `mlp_N`."""
    return family.removesuffix("/layer_N") if family.endswith("/layer_N") else family.removesuffix("_N")


def _of_layer(rows: pd.DataFrame) -> str:
    layers = rows["layer"].unique()
    return f" ({plain(layers[0])})" if len(layers) == 1 else ""


def _title(part: str, metric: str) -> str:
    title = part + METRIC_NAMES.get(metric, metric.replace("_", " "))
    return title[0].upper() + title[1:]
