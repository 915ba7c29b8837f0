"""Probes as scikit-learn estimators."""

import warnings
from collections.abc import Iterator
from dataclasses import replace
from typing import Any, Self

import numpy as np
from numpy.typing import NDArray
from sklearn.base import BaseEstimator, ClassifierMixin, RegressorMixin, is_classifier
from sklearn.exceptions import ConvergenceWarning
from sklearn.utils.class_weight import compute_class_weight
from sklearn.utils.multiclass import check_classification_targets
from sklearn.utils.validation import check_array, check_is_fitted, column_or_1d, validate_data

from burnprobe._data.arrays import Floats
from burnprobe._errors import InputError, StudyError
from burnprobe._options import Placement
from burnprobe._probes.fitted_probe import FittedProbe, likeliest
from burnprobe._training.fit import Settings, Target, defaults_of, fit_targets, multilabel_target, outputs_of
from burnprobe._training.folds import Codes, group_codes, seed_of, splitter_of

FLOATS = [np.float64, np.float32]
PENALTY = 0.01
MULTILABEL_KINDS = ("linear", "mean-difference", "random-features", "knn")


class Probe(BaseEstimator):  # type: ignore[misc]
    """What the two estimators share."""

    C: Any = None
    temperature: float | None = None
    """An estimator that an earlier release pickled has neither of its own."""

    def __init__(
        self,
        kind: str = "linear",
        l2: Any = PENALTY,
        standardize: bool = True,
        *,
        C: Any = None,
        size: Any = None,
        temperature: float | None = None,
        cv: Any = 5,
        tolerance: float | None = None,
        max_iterations: int | None = None,
        backend: str = "cpu",
        kernels: str | None = None,
        random_state: Any = 0,
    ) -> None:
        self.kind = kind
        self.l2 = l2
        self.C = C
        self.standardize = standardize
        self.size = size
        self.temperature = temperature
        self.cv = cv
        self.tolerance = tolerance
        self.max_iterations = max_iterations
        self.backend = backend
        self.kernels = kernels
        self.random_state = random_state

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        return replace(tags, input_tags=replace(tags.input_tags, sparse=True))

    def _keys(self) -> dict[str, Any]:
        """Its parameters as the keys of a probe."""
        keys = {"kind": self.kind, "l2": self.l2, "tolerance": self.tolerance, "max_iterations": self.max_iterations}
        keys["C"] = self.C
        keys["temperature"] = self.temperature
        # The constructor's own penalty is no choice of the user's, so neither `C` nor a kind without one refuses it.
        if (self.C is not None or defaults_of(self.kind).get("l2") is None) and np.array_equal(self.l2, PENALTY):
            del keys["l2"]
        return keys

    def _fit_sets(
        self, x: NDArray[Any], targets: list[Target], weights: Floats | None, groups: Codes | None
    ) -> list[FittedProbe]:
        """A probe for each of `targets`. Where there are several penalties, each set's own held-out loss chooses."""
        settings = Settings.of(self._keys(), self.size, self.standardize, seed_of(self.random_state))
        placement = Placement(backend=self.backend, kernels=self.kernels)
        fits = fit_targets([x], targets, weights, settings, placement)
        penalties = len(fits) // len(targets)
        if penalties == 1:
            return fits
        losses = np.zeros((len(targets), penalties))
        splitter = splitter_of(self.cv, targets[0].labels, groups, is_classifier(self) and not targets[0].is_multilabel)
        for train, held_out in splitter.split(x, targets[0].labels, groups):
            trained = [target._replace(labels=target.labels[train]) for target in targets]
            tried = fit_targets([x[train]], trained, None if weights is None else weights[train], settings, placement)
            labels = [targets[probe.set].labels[held_out] for probe in tried]
            by_row = _losses_by_row(tried, x[held_out], labels)
            sums = [rows.sum() if weights is None else rows @ weights[held_out] for rows in by_row]
            totals = np.reshape(sums, (len(targets), -1))
            # A fold may have too few rows for the largest of the default k.
            losses += np.pad(totals, [(0, 0), (0, penalties - totals.shape[1])], constant_values=np.inf)
        best = np.where(np.isnan(losses), np.inf, losses).argmin(1)
        return [fits[place * penalties + choice] for place, choice in enumerate(best)]

    def _keep(self, probe: FittedProbe) -> None:
        self.probe_ = probe
        self.l2_: float | NDArray[np.float64] | None = probe.l2
        self.n_iter_ = probe.iterations
        self.C_ = probe.setting.get("C")
        if probe.status not in ("converged", "early_stopped"):
            warnings.warn(f"the probe did not converge: its status is {probe.status}", ConvergenceWarning, stacklevel=3)

    def _checked(self, x: Any) -> Any:
        check_is_fitted(self)
        return validate_data(self, x, accept_sparse="csr", dtype=FLOATS, reset=False)


def _losses_by_row(probes: list[FittedProbe], x: NDArray[Any], labels: list[NDArray[Any]]) -> Iterator[Floats]:
    """k-NN probes of classes or values share one search, and those of classes are judged by their errors."""
    if probes[0].kind != "knn" or (probes[0].classes is not None and labels[0].ndim > 1):
        yield from (_row_losses(probe, x, wanted) for probe, wanted in zip(probes, labels, strict=True))
        return
    for probe, outputs, wanted in zip(probes, outputs_of(probes, x), labels, strict=True):
        yield ((outputs - wanted) ** 2).sum(1) if probe.classes is None else 1.0 * (likeliest(outputs) != wanted)


def _row_losses(probe: FittedProbe, x: NDArray[Any], labels: NDArray[Any]) -> Floats:
    if probe.classes is None:
        errors: Floats = ((probe.decision_function(x) - labels) ** 2).sum(1)
        return errors
    if probe._is_multilabel:
        of_labels: Floats = np.logaddexp(0, (1 - 2 * labels) * probe.decision_function(x)).mean(1)
        return of_labels
    # A class that the fold's training rows lack has no probability there.
    known = np.hstack([probe.predict_proba(x), np.zeros((len(labels), len(probe.classes)))])
    losses: Floats = -np.log(np.maximum(known[np.arange(len(labels)), labels], 1e-15))
    return losses


def _checked_weights(sample_weight: Any, rows: int) -> Floats | None:
    if sample_weight is None:
        return None
    weights: Floats = check_array(np.atleast_1d(np.asarray(sample_weight)), dtype=np.float64, ensure_2d=False)
    if weights.shape != (rows,):
        raise InputError(f"sample_weight: has the shape {weights.shape}, and x has {rows} rows")
    return weights


class ProbeClassifier(ClassifierMixin, Probe):  # type: ignore[misc]
    """A probe of classes. The linear one is `LogisticRegression(C=1 / (l2 * rows))`, on standardised features.

    `C` may be given in place of `l2`. A list of either is chosen among by the log loss over the folds of `cv`, which
    keep the `groups` of `fit` whole.
    `size` is the kind's rank, hidden widths, number of random features or k, which accuracy chooses among.
    A `y` of [rows, labels] of 0 and 1 is a multilabel task, whose labels share one `l2`.
    """

    __module__ = "burnprobe"

    def __init__(
        self,
        kind: str = "linear",
        l2: Any = PENALTY,
        standardize: bool = True,
        class_weight: Any = None,
        *,
        C: Any = None,
        size: Any = None,
        temperature: float | None = None,
        cv: Any = 5,
        tolerance: float | None = None,
        max_iterations: int | None = None,
        backend: str = "cpu",
        kernels: str | None = None,
        random_state: Any = 0,
    ) -> None:
        super().__init__(
            kind,
            l2,
            standardize,
            C=C,
            size=size,
            temperature=temperature,
            cv=cv,
            tolerance=tolerance,
            max_iterations=max_iterations,
            backend=backend,
            kernels=kernels,
            random_state=random_state,
        )
        self.class_weight = class_weight

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        return replace(tags, classifier_tags=replace(tags.classifier_tags, multi_label=self.kind in MULTILABEL_KINDS))

    def fit(self, X: Any, y: Any, sample_weight: Any = None, groups: Any = None) -> Self:
        x, y = validate_data(self, X, y, accept_sparse="csr", dtype=FLOATS, multi_output=True)
        rows = x.shape[0]
        weights = _checked_weights(sample_weight, rows)
        if y.ndim == 2 and y.shape[1] > 1:
            if self.class_weight not in (None, "balanced"):
                raise StudyError('class_weight: for a multilabel task, it is None or "balanced"')
            target = multilabel_target(y, rows)._replace(balance=self.class_weight == "balanced")
            self.classes_, self._flag_type = np.arange(y.shape[1]), y.dtype
        else:
            y = column_or_1d(y, warn=True)
            check_classification_targets(y)
            self.classes_, codes = np.unique(y, return_inverse=True)
            target = Target(codes, self.classes_)
            weights = self._weights(target, weights)
        self._keep(self._fit_sets(x, [target], weights, group_codes(groups, rows))[0])
        return self

    def _weights(self, target: Target, weights: Floats | None) -> Floats | None:
        """The rows' own weights times those of their classes."""
        if self.class_weight is None or target.classes is None:
            return weights
        y = target.classes[target.labels]
        present, codes = np.unique(y, return_inverse=True)
        given = np.ones(len(y)) if weights is None else weights
        if self.class_weight == "balanced":
            # scikit-learn 1.6 balances the classes by their rows, whatever those weigh.
            totals = np.bincount(codes, given)
            of_classes = totals.sum() / np.count_nonzero(totals) / np.where(totals == 0, 1, totals)
        else:
            of_classes = compute_class_weight(self.class_weight, classes=present, y=y)
        combined: Floats = of_classes[codes] * given
        return combined

    @property
    def coef_(self) -> Floats:
        return self.probe_.weight

    @property
    def intercept_(self) -> Floats:
        return self.probe_.bias

    def decision_function(self, X: Any) -> Floats:
        x = self._checked(X)
        logits = self.probe_.decision_function(x)
        return logits[:, 0] if logits.shape[1] == 1 else logits

    def predict_proba(self, X: Any) -> Floats:
        x = self._checked(X)
        return self.probe_.predict_proba(x)

    def predict(self, X: Any) -> NDArray[Any]:
        x = self._checked(X)
        predicted = self.probe_.predict(x)
        return predicted.astype(self._flag_type) if self.probe_._is_multilabel else predicted


class ProbeRegressor(RegressorMixin, Probe):  # type: ignore[misc]
    """A probe of one column of values or several. The linear one is `Ridge(alpha=l2 * rows)`, on standardised features.

    `C`, which is 1 / alpha, may be given in place of `l2`. A list of either is chosen among by the squared error over
    the folds of `cv`, which keep the `groups` of `fit` whole. With `l2_per_output`, each output makes its own choice,
    and `l2_` lists them.
    """

    __module__ = "burnprobe"

    l2_per_output = False
    """An estimator that an earlier release pickled has none of its own."""

    def __init__(
        self,
        kind: str = "linear",
        l2: Any = PENALTY,
        standardize: bool = True,
        *,
        l2_per_output: bool = False,
        C: Any = None,
        size: Any = None,
        temperature: float | None = None,
        cv: Any = 5,
        tolerance: float | None = None,
        max_iterations: int | None = None,
        backend: str = "cpu",
        kernels: str | None = None,
        random_state: Any = 0,
    ) -> None:
        super().__init__(
            kind,
            l2,
            standardize,
            C=C,
            size=size,
            temperature=temperature,
            cv=cv,
            tolerance=tolerance,
            max_iterations=max_iterations,
            backend=backend,
            kernels=kernels,
            random_state=random_state,
        )
        self.l2_per_output = l2_per_output

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        return replace(tags, target_tags=replace(tags.target_tags, multi_output=True))

    def fit(self, X: Any, y: Any, sample_weight: Any = None, groups: Any = None) -> Self:
        x, y = validate_data(self, X, y, accept_sparse="csr", dtype=FLOATS, multi_output=True, y_numeric=True)
        self._is_flat = y.ndim == 1
        target = Target(np.asarray(y, np.float32 if y.dtype == np.float32 else np.float64).reshape(len(y), -1), None)
        weights = _checked_weights(sample_weight, len(y))
        self._keep(self._fit_sets(x, [target], weights, group_codes(groups, len(y)))[0])
        if self.l2_per_output:
            self.l2_ = self.probe_.penalties[0] if self._is_flat else self.probe_.penalties
        return self

    def _fit_sets(
        self, x: NDArray[Any], targets: list[Target], weights: Floats | None, groups: Codes | None
    ) -> list[FittedProbe]:
        if not self.l2_per_output:
            return super()._fit_sets(x, targets, weights, groups)
        # The constructor's lone penalty would leave nothing to choose from.
        keys = self._keys() | {"l2_per_output": True} | ({"l2": None} if np.array_equal(self.l2, PENALTY) else {})
        settings = Settings.of(keys, self.size, self.standardize, seed_of(self.random_state))
        splits = splitter_of(self.cv, targets[0].labels, groups, False).split(x, targets[0].labels, groups)
        settings = replace(settings, folds=[(list(train), list(held_out)) for train, held_out in splits])
        return fit_targets([x], targets, weights, settings, Placement(backend=self.backend, kernels=self.kernels))

    @property
    def coef_(self) -> Floats:
        return self.probe_.weight[0] if self._is_flat else self.probe_.weight

    @property
    def intercept_(self) -> Any:
        return self.probe_.bias[0] if self._is_flat else self.probe_.bias

    def predict(self, X: Any) -> Floats:
        x = self._checked(X)
        outputs = self.probe_.decision_function(x)
        return outputs[:, 0] if self._is_flat else outputs
