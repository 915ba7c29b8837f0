"""Scoring one sequence as its tokens arrive."""

from typing import Any

import numpy as np

from burnprobe import _engine
from burnprobe._data.arrays import Floats, as_floats
from burnprobe._errors import InputError


class Stream:
    """What `Probe.stream` gives. Its state does not grow with the tokens, and it scores as `predict` does."""

    def __init__(self, saved: _engine.SavedProbe, threshold_logit: float | None) -> None:
        self._saved, self._state, self._threshold = saved, saved.stream(), threshold_logit
        self.tokens = 0
        """How many tokens it has taken."""
        self.logits: Floats | None = None
        """What `decision_function` gives for those, once there is one."""

    def push(self, tokens: Any) -> Floats:
        """Takes the next [width] token, or [tokens, width] several, and gives the score of the sequence after each.

        For two classes that is the probability of the positive one. More classes, or columns of values, add an axis.
        """
        given, width = as_floats("tokens", tokens), self._saved.width()
        if given.ndim not in (1, 2) or given.shape[-1] != width or not given.size:
            raise InputError(f"tokens have shape {given.shape}, but the probe takes [{width}] or [tokens, {width}]")
        count = given.size // width
        logits = self._state.push(np.ascontiguousarray(given))
        self.tokens += count
        self.logits = np.frombuffer(logits, np.float32).reshape(count, -1)[-1].astype(np.float64)
        scores = np.frombuffer(self._saved.scores_of(logits)).reshape(*given.shape[:-1], -1)
        return (scores[..., 0] if len(self.logits) == 1 else scores).copy()[()]

    @property
    def flagged(self) -> bool | None:
        """Whether the sequence so far is above the probe's threshold, or `None` if it has none."""
        return None if self._threshold is None else self.logits is not None and bool(self.logits[0] > self._threshold)
