"""The test scores of a probe, and whether they are of the weights that it holds."""

from abc import abstractmethod
from typing import Any

import numpy as np
import pandas as pd

from burnprobe._feedback import warn


class Tested:
    """The members of a `Probe` that read its row of the study's summary."""

    @property
    @abstractmethod
    def summary(self) -> "pd.Series[Any]":
        """Its row of the study's summary."""

    @property
    def accuracy(self) -> float:
        """On test rows, with the hyperparameters that validation chose. A regression has `r2` instead.

        Like the other scores, it warns if it is the mean of several fits, of which these weights are the first.
        """
        return self._score("accuracy")

    @property
    def auroc(self) -> float:
        """The area under the ROC curve, on test rows."""
        return self._score("auroc")

    @property
    def auprc(self) -> float:
        """The average precision on test rows. For a multilabel task it is the mean over the labels."""
        return self._score("auprc")

    @property
    def r2(self) -> float:
        """The R² of a regression, on test rows."""
        return self._score("r2")

    @property
    def uuas(self) -> float:
        """The share of the test sentences' edges that a structural probe finds."""
        return self._score("uuas")

    @property
    def root_accuracy(self) -> float:
        """The share of the test sentences whose root a depth probe finds."""
        return self._score("root_accuracy")

    @property
    def selectivity(self) -> float:
        """The test score less that on the controls."""
        return self._score("selectivity")

    @property
    def n_fits(self) -> int | None:
        """How many seeds, folds and repeats its scores are the mean of. Earlier releases did not record it."""
        fits = self._metric("n_fits")
        return None if np.isnan(fits) else int(fits)

    @property
    def first_fit_score(self) -> float:
        """The test accuracy, R² or macro AUPRC of the weights that it holds, which are those of the first fit."""
        return self._metric(self._primary if self.n_fits == 1 else "first_fit_score")

    @property
    def _primary(self) -> str:
        primaries = {"values": "r2", "multilabel": "auprc", "tree": "uuas", "depth": "root_accuracy"}
        return primaries.get(str(self.summary.get("target")), "accuracy")

    def _score(self, name: str) -> float:
        score = self._metric(name)
        if (self.n_fits or 1) > 1 and not np.isnan(score):
            alone = f"{self._primary} is {self.first_fit_score:.3f} (`first_fit_score`)"
            message = f"{name} is the mean of {self.n_fits} fits, and this probe holds the first, whose {alone}"
            warn([f"{message}; summary[{name!r}] gives the mean without this warning"])
        return score

    def _metric(self, name: str) -> float:
        return float(self.summary.get(name, np.nan))
