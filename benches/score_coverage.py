"""Measure how often the 95% intervals of F1, MCC, top-5 accuracy, Pearson's r and multilabel scores hold the truth.

One probe is fitted for each case. Each draw of new groups is a transfer set, and the truth is scikit-learn's or
NumPy's score of that probe on very many more.
"""

import argparse
import warnings
from dataclasses import dataclass
from typing import Any, Literal

import numpy as np
import pandas as pd
from numpy.typing import NDArray
from sklearn import metrics

import burnprobe

Floats = NDArray[np.float64]

WIDTH = 8
FITTED_ROWS, TRUE_ROWS = 4000, 100_000
GROUP_SHARE = 0.3
"""Of the noise's variance, the share that the rows of a group have in common."""


@dataclass(frozen=True)
class Case:
    target: Literal["classes", "values", "multilabel"]
    outputs: int
    signal: float
    groups: int
    """That are tested in each draw."""
    group_rows: float = 1
    """The mean size of a group. Sizes above 1 are log-normal."""
    rarest: float = 0.3
    """How common the last class is beside the first. A multilabel task's first label is in 30% of the rows."""

    def draw(self, random: np.random.Generator, groups: int) -> tuple[Floats, NDArray[Any], NDArray[np.int64]]:
        """The features, the labels and the groups."""
        sizes = np.ceil(self.group_rows * random.lognormal(-0.5, 1, groups)) if self.group_rows > 1 else 1
        group = np.repeat(np.arange(groups), np.asarray(sizes, int))

        def noise(width: int) -> Floats:
            shared, single = random.normal(size=(groups, width)), random.normal(size=(len(group), width))
            return np.asarray(np.sqrt(GROUP_SHARE) * shared[group] + np.sqrt(1 - GROUP_SHARE) * single)

        directions = np.random.default_rng(0).normal(size=(self.outputs, WIDTH))
        directions /= np.linalg.norm(directions, axis=1, keepdims=True)
        shares = np.geomspace(1, self.rarest, self.outputs)
        x = noise(WIDTH)
        if self.target == "classes":
            y = random.choice(self.outputs, len(group), p=shares / shares.sum())
            return x + self.signal * directions[y], y, group
        values = (self.signal * x @ directions.T + noise(self.outputs)) / np.hypot(self.signal, 1)
        if self.target == "values":
            return x, values, group
        normal = np.random.default_rng(1).normal(size=100_000)
        return x, (values > np.quantile(normal, 1 - 0.3 * shares)).astype(int), group

    def truth(self, outputs: Floats, y: NDArray[Any]) -> dict[str, float]:
        if self.target == "values":
            return {"pearson": float(np.mean([np.corrcoef(a, b)[0, 1] for a, b in zip(outputs.T, y.T, strict=True)]))}
        if self.target == "multilabel":
            return {
                "auprc": metrics.average_precision_score(y, outputs),
                "auprc_micro": metrics.average_precision_score(y, outputs, average="micro"),
                "auroc": metrics.roc_auc_score(y, outputs),
                "f1_macro": metrics.f1_score(y, outputs > 0, average="macro"),
                "f1_micro": metrics.f1_score(y, outputs > 0, average="micro"),
            }
        predicted = outputs[:, 0] > 0 if self.outputs == 2 else outputs.argmax(1)
        scores = {
            "f1_macro": metrics.f1_score(y, predicted, average="macro"),
            "mcc": metrics.matthews_corrcoef(y, predicted),
        }
        return scores | ({"top5_accuracy": metrics.top_k_accuracy_score(y, outputs, k=5)} if self.outputs > 5 else {})


CASES = {
    "12 groups, 2 classes": Case("classes", 2, 1.5, 12, 12),
    "12 groups, 3 classes": Case("classes", 3, 1.5, 12, 12),
    "20 groups, 10 classes": Case("classes", 10, 2, 20, 12),
    "20 groups, nearly perfect": Case("classes", 8, 6, 20, 12),
    "a rare class": Case("classes", 2, 2.5, 200, rarest=0.05),
    "40 classes": Case("classes", 40, 4, 200),
    "300 classes": Case("classes", 300, 7, 900),
    "20 labels": Case("multilabel", 20, 1, 200, rarest=0.05),
    "20 labels, no signal": Case("multilabel", 20, 0, 200, rarest=0.05),
    "15 groups, 5 labels": Case("multilabel", 5, 2, 15, 12),
    "12 groups, 1 output": Case("values", 1, 1, 12, 12),
    "30 outputs": Case("values", 30, 1, 30),
}


def simulate(case: Case, draws: int, seed: int) -> pd.DataFrame:
    """For each score: its truth, the share of its intervals that hold that, their mean width and their number."""
    random = np.random.default_rng(seed)
    fitted = int(FITTED_ROWS / case.group_rows)
    x, y, group = case.draw(random, fitted + draws * case.groups)
    labels = pd.DataFrame(y).add_prefix("y")
    # Each draw is a transfer set of its own, and the study itself has only the groups before them.
    table = labels.assign(group=group, draw=np.maximum((group - fitted) // case.groups, -1))
    sets = {draw: (x[rows.index], rows) for draw, rows in table.groupby("draw")}
    study_x, study_table = sets.pop(-1)
    transfer = [
        {"name": f"draw {draw!s}", "activations": rows, "labels": cells} for draw, (rows, cells) in sets.items()
    ]
    with warnings.catch_warnings():
        warnings.simplefilter("ignore", burnprobe.StudyWarning)
        results = burnprobe.LatentSpace(study_x).sweep(
            list(labels) if len(labels.columns) > 1 else "y0",
            table=study_table,
            groups="group",
            target=case.target,
            transfer=transfer,
            l2=0.001,
            controls=False,
            output={"report": False},
            threads=1,
            progress=False,
        )
    x, y, _ = case.draw(random, int(TRUE_ROWS / case.group_rows))
    scores, found = results.table("transfer_scores").query("dataset != 'test'"), {}
    for name, truth in case.truth(results.probe().decision_function(x), y).items():
        low, high = scores[[f"{name}_low", f"{name}_high"]].dropna().to_numpy().T
        holds = (low <= truth) & (truth <= high)
        found[name] = {"truth": truth, "coverage": holds.mean(), "width": (high - low).mean(), "intervals": len(low)}
    return pd.DataFrame(found).T


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--draws", type=int, default=300)
    parser.add_argument("--only", default="", help="run the cases whose name has this text")
    parser.add_argument("--seed", type=int, default=0)
    options = parser.parse_args()
    for name, case in CASES.items():
        if options.only in name:
            print(name, simulate(case, options.draws, options.seed).round(3), sep="\n", end="\n\n", flush=True)


if __name__ == "__main__":
    main()
