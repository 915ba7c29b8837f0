"""A permutation test whose permutations are fitted together."""

from typing import Any

import numpy as np
from numpy.typing import NDArray
from sklearn.base import is_classifier
from sklearn.metrics import r2_score
from sklearn.utils.multiclass import check_classification_targets
from sklearn.utils.validation import check_X_y

from burnprobe import _engine
from burnprobe._data.arrays import Floats
from burnprobe._errors import StudyError
from burnprobe._feedback import warn
from burnprobe._options import whole
from burnprobe._probes.fitted_probe import FittedProbe, likeliest
from burnprobe._training.estimators import FLOATS, Probe
from burnprobe._training.fit import Target, outputs_of
from burnprobe._training.folds import Codes, group_codes, seed_of, splitter_of

SCHEMES = {
    "groups": "each group has one label, so whole groups exchange their labels",
    "matched": "most groups have one label, so whole groups of one size exchange their labels",
    "rows": "the groups hold too little variety to shuffle within them, so any two rows exchange their labels",
}


def permutation_test_score(
    estimator: Any,
    x: Any,
    y: Any,
    groups: Any = None,
    cv: Any = None,
    n_permutations: int = 100,
    random_state: Any = 0,
) -> tuple[float, Floats, float]:
    """The cross-validated accuracy or R², that of each permutation of `y`, and the p-value.

    It is scikit-learn's function of this name for burnprobe's estimators, with all permutations of a fold in one stack.
    Labels are permuted as a study would: rotated within groups, or between whole groups if each has one label. Unless
    `cv` is a splitter of your own, no fold divides a group.
    """
    if not isinstance(estimator, Probe):
        raise StudyError(f"estimator: must be a ProbeClassifier or a ProbeRegressor, but is {type(estimator).__name__}")
    has_classes = is_classifier(estimator)
    x, y = check_X_y(x, y, accept_sparse="csr", dtype=FLOATS, multi_output=not has_classes, y_numeric=not has_classes)
    if has_classes:
        check_classification_targets(y)
    groups = group_codes(groups, len(y))
    splitter = splitter_of(cv, y, groups, has_classes)
    folds = list(splitter.split(x, y, groups))
    distinct, codes = np.unique(y, return_inverse=True, axis=0 if y.ndim > 1 else None)
    is_stratified = "Stratified" in type(splitter).__name__
    label_sets = _label_sets(
        codes.ravel(), groups, folds if is_stratified else [], n_permutations, seed_of(random_state)
    )

    def target(labels: NDArray[Any]) -> Target:
        return Target(labels, distinct) if has_classes else Target(distinct[labels].reshape(len(labels), -1), None)

    scores = np.zeros(len(label_sets))
    for train, test in folds:
        targets = [target(labels[train]) for labels in label_sets]
        probes = _fit_all(estimator, x[train], targets, None if groups is None else groups[train])
        outputs = _outputs(probes, x[test])
        scores += [_score(output, target(labels[test])) for output, labels in zip(outputs, label_sets, strict=True)]
    score, null = scores[0] / len(folds), scores[1:] / len(folds)
    return float(score), null, float((1 + (null >= score).sum()) / (1 + len(null)))


def _label_sets(
    codes: NDArray[Any], groups: Codes | None, stratified: list[Any], count: int, seed: int
) -> NDArray[Any]:
    """The real labels, then each permutation."""
    rows, sides = len(codes), np.zeros(len(codes), np.uint32)
    # Folds that were dealt by the real labels must keep their counts of each class under a permutation too.
    if stratified and np.bincount(np.concatenate([test for _, test in stratified])).max() == 1:
        for fold, (_, test) in enumerate(stratified):
            sides[test] = 1 + fold
    members = np.arange(rows) if groups is None else groups
    count = whole("n_permutations", count, 1)
    scheme, drawn = _engine.permutations(codes.astype(np.uint32), members.astype(np.uint32), sides, count, seed)
    if len(set(members)) < rows and scheme in SCHEMES:
        warn([f"{SCHEMES[scheme]}; scikit-learn would shuffle within groups"])
    return np.vstack([codes, np.frombuffer(drawn, np.uint32).reshape(count, rows)])


def _fit_all(estimator: Any, x: NDArray[Any], targets: list[Target], groups: Codes | None) -> list[FittedProbe]:
    if getattr(estimator, "class_weight", None) is None:
        probes: list[FittedProbe] = estimator._fit_sets(x, targets, None, groups)
        return probes
    # Class weights follow the labels, and a stack has one weight for each row.
    return [estimator._fit_sets(x, [target], estimator._weights(target, None), groups)[0] for target in targets]


def _outputs(probes: list[FittedProbe], x: NDArray[Any]) -> list[Floats]:
    """Linear probes share one product in f64."""
    if probes[0].kind == "knn" or any(len(probe._layers) > 1 for probe in probes):
        return outputs_of(probes, x)
    weights = [probe.weight for probe in probes]
    outputs = x @ np.vstack(weights).T + np.concatenate([probe.bias for probe in probes])
    return np.split(outputs, np.cumsum([len(weight) for weight in weights])[:-1], axis=1)


def _score(outputs: Floats, target: Target) -> float:
    if target.classes is None:
        return float(r2_score(target.labels, outputs))
    return float((likeliest(outputs) == target.labels).mean())
