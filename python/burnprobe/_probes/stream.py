"""Scoring sequences as their tokens arrive."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from burnprobe._data.arrays import Floats, as_floats, mask_array
from burnprobe._data.sequences import numbering
from burnprobe._data.sparse import is_sparse
from burnprobe._errors import InputError, StudyError
from burnprobe._feedback import warn
from burnprobe._options import whole
from burnprobe._probes.described import Described


class Stream:
    """What `Probe.stream` gives. Its state does not grow with the tokens, and it scores as `predict_tokens` does.

    With a `batch`, whatever it takes and gives has a first axis for the sequences.
    """

    def __init__(self, probe: Described, batch: int | None, threshold_logit: float | None, *, check: bool) -> None:
        self._probe = probe
        self._threshold = threshold_logit
        self._check = check
        self._batch = None if batch is None else whole("batch", batch, 1)
        sequences = self._batch or 1
        self._state = probe._saved.stream(sequences)
        self._counts = np.zeros(sequences, np.int64)
        self._flags = np.zeros(sequences, bool)
        # Two classes share one logit.
        self._logits = np.full((sequences, len(probe._outputs) - (len(probe._description["classes"]) == 2)), np.nan)

    @property
    def tokens(self) -> Any:
        """How many tokens it has taken."""
        return int(self._counts[0]) if self._batch is None else self._counts.copy()

    @property
    def logits(self) -> Floats | None:
        """What `decision_function` gives for those, once there is one. Until then a row of a batch is NaN."""
        if self._batch is not None:
            return self._logits.copy()
        return self._logits[0].copy() if self._counts[0] else None

    @property
    def flagged(self) -> Any:
        """Whether any score so far was above the threshold for streams, or `None` if the probe has no threshold."""
        if self._threshold is None:
            return None
        return bool(self._flags[0]) if self._batch is None else self._flags.copy()

    def push(self, tokens: Any, *, mask: Any = None) -> Floats:
        """Takes the next [width] token, or [tokens, width] several, and gives the score of the sequence after each.

        For two classes that is the probability of the positive one. More classes, or columns of values, add an axis.
        Where `mask`, which lacks the last axis of `tokens`, is 0, the token is left out and its score is NaN.
        """
        given = as_floats("tokens", self._extracted(tokens) if hasattr(tokens, "_stored") else tokens)
        leading = () if self._batch is None else (self._batch,)
        width = self._probe._saved.width()
        has_axes = given.ndim - len(leading) in (1, 2) and given.shape[: len(leading)] == leading
        if not has_axes or given.shape[-1] != width or not given.size:
            one, several = [*leading, width], ", ".join(map(str, [*leading, "tokens", width]))
            raise InputError(f"tokens have shape {given.shape}, but the probe takes {one} or [{several}]")
        kept = np.ones(given.shape[:-1], bool) if mask is None else mask_array(mask).values != 0
        if kept.shape != given.shape[:-1]:
            raise InputError(f"mask has shape {kept.shape}, but the tokens need one of {given.shape[:-1]}")
        scores = np.full((kept.size, self._logits.shape[1]), np.nan)
        if kept.any():
            counts = kept.reshape(len(self._counts), -1).sum(1)
            scores[kept.ravel()] = self._advance(given.reshape(-1, width)[kept.ravel()], counts)
        return scores.reshape(kept.shape if scores.shape[1] == 1 else (*kept.shape, -1))[()]

    def _advance(self, tokens: Floats, counts: NDArray[np.int64]) -> Floats:
        """The scores of these tokens, of which each sequence in turn has its count."""
        found = self._state.push(np.ascontiguousarray(tokens), counts.tolist())
        logits = np.frombuffer(found, np.float32).reshape(len(tokens), -1)
        self._counts += counts
        self._logits[counts > 0] = logits[counts.cumsum()[counts > 0] - 1]
        if self._threshold is not None:
            owners = np.repeat(np.arange(len(counts)), counts)
            self._flags[owners[logits[:, 0] > self._threshold]] = True
        return np.frombuffer(self._probe._saved.scores_of(found)).reshape(logits.shape)

    def _extracted(self, space: Any) -> Any:
        """The probe's layer of a `LatentSpace`, which must have tokens of one sequence."""
        record = space._stored.recorded()
        column = numbering(record)
        has_several = column in getattr(space.rows, "columns", ()) and space.rows[column].nunique() > 1
        if record.get("unit") == "text" or has_several:
            raise InputError('tokens: a stream takes one text, extracted with unit="token"; predict_tokens takes more')
        if self._check and record:
            warn(self._probe._saved.check_states(record, "tokens"))
        layers = [space[name] for name in self._probe._saved.model_layers()]
        return np.hstack([layer.toarray() if is_sparse(layer) else layer for layer in layers])


def stream_threshold(probe: Described) -> float | None:
    """The logit that a probe's streams flag above. Refuses a monitor that has only ever seen whole texts."""
    probe._saved.stream_pool()
    logit, caution = probe._saved.stream_threshold()
    if caution and logit is None:
        raise StudyError(caution)
    warn([caution] if caution else [])
    return logit
