"""Measure the coverage and the width of the 95% intervals of whole studies, on few groups of unequal size.

Each draw has new groups, with log-normal sizes, and layers of independent noise. The features are Gaussian, so the
score that a fitted probe would get on endless new groups follows from its saved weights.
"""

import argparse
import itertools
import warnings
from collections import defaultdict
from collections.abc import Iterator
from dataclasses import dataclass
from statistics import NormalDist
from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import NDArray
from safetensors.numpy import load_file

import burnprobe

Floats = NDArray[np.float64]
Outcomes = Iterator[tuple[str, float, float, float]]
"""A figure's name, the ends of its interval, and the truth."""

WIDTH, LAYERS, TYPES = 3, 8, 30
TRAINING_GROUPS, VALIDATION_GROUPS = 30, 5
GROUP_SHARE = 0.3
"""Of the noise's variance, the share that the rows of a group have in common."""
HARD_SHARE, HARD_SIGNAL = 0.1, 0.25
"""How many groups are hard, in a case that has some, and how much of the signal they keep."""
NORMAL = NormalDist()
QUICK: dict[str, Any] = {
    "threads": 1,
    "backend": "cpu",
    "progress": False,
    "probe": {"l2": 0.01},
    "output": {"report": False},
}


@dataclass(frozen=True)
class Case:
    labels: str
    """Drawn "by row" or "by group"; or by row with some "hard groups"."""
    groups: int
    """That are tested, or with repeats that there are."""
    score: float
    """The best probe's accuracy or R²."""
    target: str = "classes"
    folds: int = 0
    controls: int = 0
    repeats: int = 0

    @property
    def drawn_split(self) -> dict[str, int]:
        """It is empty if the split is given."""
        return {key: count for key, count in (("folds", self.folds), ("repeats", self.repeats)) if count}

    @property
    def kinds(self) -> list[tuple[float, float]]:
        """Each kind of group's share, and its strength of signal."""
        return [(1 - HARD_SHARE, 1), (HARD_SHARE, HARD_SIGNAL)] if self.labels == "hard groups" else [(1, 1)]

    @property
    def signal(self) -> float:
        if self.target == "values":
            return float(np.sqrt(self.score / (1 - self.score)))
        low, high = 0.0, 50.0
        while high - low > 1e-6:
            middle = (low + high) / 2
            accuracy = sum(share * NORMAL.cdf(strength * middle) for share, strength in self.kinds)
            low, high = (middle, high) if accuracy < self.score else (low, middle)
        return low

    def draw(self, random: np.random.Generator, groups: int) -> tuple[Floats, pd.DataFrame]:
        """[layer, row, feature], in which the first feature has the signal; and each row's label, group and type."""
        group = np.repeat(np.arange(groups), np.ceil(12 * random.lognormal(-0.5, 1, groups)).astype(int))
        y = random.normal(size=groups)[group] if self.labels == "by group" else random.normal(size=len(group))
        y = y if self.target == "values" else np.sign(y)
        shares, strengths = zip(*self.kinds, strict=True)
        x = np.sqrt(GROUP_SHARE) * random.normal(size=(LAYERS, groups, WIDTH))[:, group]
        x += np.sqrt(1 - GROUP_SHARE) * random.normal(size=x.shape)
        x[..., 0] += self.signal * random.choice(strengths, groups, p=shares)[group] * y
        word = random.integers(TYPES, size=len(group))
        if self.controls:
            # A type shows in the other features, so a control task can be partly learned, and each differently.
            x[..., 1:] += 2 * np.random.default_rng(0).normal(size=(LAYERS, TYPES, WIDTH - 1))[:, word]
        return x, pd.DataFrame({"y": y, "group": group, "word": word})

    def truth(self, weight: Floats, bias: float) -> dict[str, float]:
        slope, noise = self.signal * weight[0], float(np.linalg.norm(weight))
        if self.target == "values":
            return {"r2": 1 - (1 - slope) ** 2 - noise**2 - bias**2}
        sides, pairs = itertools.product(self.kinds, (-1, 1)), itertools.product(self.kinds, repeat=2)
        return {
            "accuracy": sum(p / 2 * NORMAL.cdf((k * slope + side * bias) / noise) for (p, k), side in sides),
            "auroc": sum(p * q * NORMAL.cdf((j + k) * slope / (2**0.5 * noise)) for (p, j), (q, k) in pairs),
        }


def sweep(case: Case, x: Floats, table: pd.DataFrame, seed: int, controls: int = 0, **study: Any) -> burnprobe.Results:
    """The first groups train and validate, unless the split is drawn."""
    part = np.digitize(table["group"], [TRAINING_GROUPS, TRAINING_GROUPS + VALIDATION_GROUPS])
    split = case.drawn_split or np.array(["train", "val", "test"])[part]
    space = burnprobe.LatentSpace({f"layer_{depth}": layer for depth, layer in enumerate(x)})
    study |= {"seed": seed, "controls": {"tasks": controls, "permutations": 0}, "target": case.target}
    return space.sweep("y", table=table, groups="group", types="word", split=split, **study | QUICK)


def scores(case: Case, draws: int, random: np.random.Generator) -> Outcomes:
    """With folds or repeats, the truth is the mean over all their probes."""
    for seed in range(draws):
        x, table = case.draw(random, case.groups + (0 if case.drawn_split else TRAINING_GROUPS + VALIDATION_GROUPS))
        try:
            results = sweep(case, x, table, seed)
        except burnprobe.InputError as error:
            # So few labels by group can all be the same.
            if "class" not in str(error):
                raise
            continue
        weights, of_layer = load_file(results.folder / "weights.safetensors"), defaultdict(list)
        for fit in results.probes.itertuples():
            of_layer[fit.layer].append(case.truth(weights[f"{fit.id}.weight"][0], weights[f"{fit.id}.bias"][0]))
        truths = {
            layer: {key: float(np.mean([own[key] for own in all_])) for key in all_[0]}
            for layer, all_ in of_layer.items()
        }
        for row in results.summary.to_dict("records"):
            for metric, truth in truths.get(row["layer"], {}).items():
                yield metric, row[f"{metric}_low"], row[f"{metric}_high"], truth
        for row in results.table("comparisons").to_dict("records"):
            layer, against, metric = row["layer"], row["against"], row["metric"]
            if layer > against and metric in truths[layer]:
                yield f"{metric} difference", row["low"], row["high"], truths[layer][metric] - truths[against][metric]


def selectivities(case: Case, draws: int, random: np.random.Generator) -> Outcomes:
    """Only the test groups and the controls are drawn anew. The truth is the score with very many of both."""
    fitted = TRAINING_GROUPS + VALIDATION_GROUPS
    x, table = case.draw(random, fitted + 1000)
    truths = sweep(case, x, table, draws, controls=300, evaluate={"bootstrap": 0}).summary["selectivity"]
    is_kept = (table["group"] < fitted).to_numpy()
    for seed in range(draws):
        new_x, new_table = case.draw(random, case.groups)
        new_table["group"] += fitted
        rows = np.concatenate([x[:, is_kept], new_x], 1), pd.concat([table[is_kept], new_table], ignore_index=True)
        summary = sweep(case, *rows, seed, controls=case.controls).summary
        for low, high, truth in zip(summary["selectivity_low"], summary["selectivity_high"], truths, strict=True):
            yield "selectivity", low, high, truth


def cases() -> Iterator[Case]:
    for labels, groups in itertools.product(["by row", "by group", "hard groups"], [10, 20, 50]):
        yield from (Case(labels, groups, accuracy) for accuracy in (0.6, 0.8, 0.9, 0.96, 0.995))
    for labels, groups in itertools.product(["by row", "by group"], [10, 20, 50]):
        yield from (Case(labels, groups, r2, "values") for r2 in (0.3, 0.9))
    for labels, groups in itertools.product(["by row", "by group"], [15, 50]):
        yield from (Case(labels, groups, accuracy, folds=5) for accuracy in (0.5, 0.6, 0.8, 0.995))
        yield Case(labels, groups, 0.6, "values", folds=5)
    for groups, controls in itertools.product([10, 50], [2, 5]):
        yield Case("by row", groups, 0.8, controls=controls)
    yield Case("by row", 20, 0.6, "values", controls=5)
    for labels, (groups, folds) in itertools.product(["by row", "by group"], [(40, 0), (100, 0), (15, 5), (50, 5)]):
        yield from (Case(labels, groups, accuracy, folds=folds, repeats=5) for accuracy in (0.5, 0.6, 0.8, 0.995))
        yield Case(labels, groups, 0.6, "values", folds=folds, repeats=5)
    yield from (Case("hard groups", 100, accuracy, repeats=20) for accuracy in (0.6, 0.9))


def described(figure: str, outcomes: list[tuple[bool, float]]) -> str:
    """Each outcome is whether an interval held, and its width."""
    coverage, width = np.mean(outcomes, 0)
    return f"{figure} {coverage:.1%} of {len(outcomes)}, {width:.3f} wide;"


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--draws", type=int, default=125, help=f"studies for each case, each of {LAYERS} layers")
    parser.add_argument("--only", default="", help="run the cases whose description has this text")
    parser.add_argument("--repeats", action="store_true", help="run the cases of repeated splits, and not the others")
    parser.add_argument("--seed", type=int, default=0)
    options = parser.parse_args()
    warnings.simplefilter("ignore", burnprobe.StudyWarning)
    for number, case in enumerate(cases()):
        if options.only not in str(case) or bool(case.repeats) != options.repeats:
            continue
        simulate = selectivities if case.controls else scores
        outcomes = defaultdict(list)
        for figure, low, high, truth in simulate(case, options.draws, np.random.default_rng([options.seed, number])):
            if not np.isnan(low):
                outcomes[figure].append((low <= truth <= high, high - low))
        print(case, *(described(figure, found) for figure, found in outcomes.items()), flush=True)


if __name__ == "__main__":
    main()
