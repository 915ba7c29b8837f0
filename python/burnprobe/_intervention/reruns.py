"""The passes over one batch, each with an edit of its own."""

from collections.abc import Iterator, Sequence
from contextlib import AbstractContextManager, nullcontext, suppress
from typing import Any

import numpy as np
import torch
from torch import Tensor, nn

from burnprobe._errors import Error
from burnprobe._intervention.saved_pass import SavedPass
from burnprobe._intervention.site import Behaviour, Chunk, Site, behaviour_of, moved_output
from burnprobe._models.protocol import Output
from burnprobe._models.transformers_adapter import TransformersAdapter

# A pass from saved states must match a whole one to this share of its values. Rounding in f32 stays below it.
TOLERANCE = 1e-4
# The Jacobian is seen through so many random sums of the logits, unless there are no more logits than that.
OUTPUT_VECTORS = 16


class Reruns:
    """They start from saved states if that gives what a whole pass gives, after the steps of one `trial` edit."""

    def __init__(self, site: Site, chunk: Chunk, behaviour: Behaviour, trial: Sequence[Tensor]) -> None:
        self._site, self._chunk, self._behaviour = site, chunk, behaviour
        model = getattr(site.adapter, "model", site.adapter)
        self._saved = SavedPass(model, _unpadded(site, chunk)) if isinstance(model, nn.Module) else None
        self._by_token = False
        with torch.no_grad():
            whole = self._run(trial, nullcontext())
            natural = self._verified(trial, whole) or moved_output(site, chunk, [])
        logits = natural.logits
        self._has_logits = logits is not None and logits.is_floating_point() and not logits.isnan().any()
        self._divergence = Divergence(natural) if self._has_logits and _predicts_tokens(site) else None

    def measure(self, steps: Sequence[Tensor]) -> tuple[list[float], list[float] | None]:
        """Each text's behaviour after its row has taken each [text, width] step, and its prediction's divergence."""
        with torch.no_grad():
            values, output = self._run(steps, self._shortcut(by_token=self._by_token))
        return values.double().tolist(), None if self._divergence is None else self._divergence.of(output)

    def gradients(self, seed: int) -> tuple[Tensor | None, Tensor | None]:
        """The behaviour's [text, width] gradient by each text's row, and the [text, vector, width] ones of logits.

        Either is `None` if it does not exist, is not finite, or finds no room.
        """
        step = torch.zeros(len(self._chunk.rows), self._site.width, requires_grad=True)
        gradient = jacobian = None
        # The passes before this one worked, so what fails here is the gradient: `Tensor.numpy` refuses one, say.
        with torch.enable_grad(), suppress(RuntimeError, Error):
            with self._shortcut(by_token=False):
                output = moved_output(self._site, self._chunk, [step])
            if self._has_logits and output.logits is not None:
                with suppress(RuntimeError):
                    vectors = _output_vectors(output.logits, self._chunk.rows, seed)
                    rows = [torch.autograd.grad(output.logits, step, each, retain_graph=True)[0] for each in vectors]
                    jacobian = torch.stack(rows, 1)
            (gradient,) = torch.autograd.grad(behaviour_of(self._behaviour, output, self._chunk).sum(), step)
        return _finite(gradient), _finite(jacobian)

    def _verified(self, trial: Sequence[Tensor], whole: tuple[Tensor, Output]) -> Output | None:
        """Saves an unedited pass and gives its output, or else gives the saved states up."""
        if self._saved is not None:
            # The whole pass worked, so whatever fails here fails for the saving, or for the room that it takes.
            with suppress(Error):
                with self._saved.recording():
                    natural = moved_output(self._site, self._chunk, [], self._saved.note_visit)
                # In half precision, a product over fewer tokens may round too differently.
                for by_token in (True, False):
                    values, output = self._run(trial, self._shortcut(by_token=by_token))
                    if _agree(values, whole[0]) and _agree(output.logits, whole[1].logits):
                        self._by_token = by_token
                        return natural
        self._saved = None
        return None

    def _shortcut(self, *, by_token: bool) -> AbstractContextManager[None]:
        return nullcontext() if self._saved is None else self._saved.replaying(by_token=by_token)

    def _run(self, steps: Sequence[Tensor], shortcut: AbstractContextManager[Any]) -> tuple[Tensor, Output]:
        with shortcut:
            output = moved_output(self._site, self._chunk, steps)
        return behaviour_of(self._behaviour, output, self._chunk), output


class Divergence:
    """KL(unedited ‖ edited) of the token that each text predicts, in nats."""

    def __init__(self, natural: Output) -> None:
        self._log_chances = _log_chances(natural)
        self._chances = self._log_chances.exp()
        self._is_impossible = self._chances == 0

    def of(self, edited: Output) -> list[float]:
        """Logits that are no longer finite count as the greatest damage."""
        terms = (self._log_chances - _log_chances(edited)).mul_(self._chances).masked_fill_(self._is_impossible, 0)
        largest = torch.finfo(torch.float32).max
        return terms.sum(1).nan_to_num(largest, largest).clamp(min=0).tolist()


def _unpadded(site: Site, chunk: Chunk) -> Tensor | None:
    """Only the adapter for transformers has tried whether its model ignores the padding."""
    mask = chunk.batch.mask
    return mask.bool() if mask is not None and isinstance(site.adapter, TransformersAdapter) else None


def _predicts_tokens(site: Site) -> bool:
    return isinstance(site.adapter, TransformersAdapter) and site.adapter._network.get_output_embeddings() is not None


def _log_chances(output: Output) -> Tensor:
    assert output.logits is not None
    return output.logits.log_softmax(1, dtype=torch.promote_types(output.logits.dtype, torch.float32))


def _agree(found: Tensor | None, expected: Tensor | None) -> bool:
    if found is None or expected is None:
        return found is expected
    if found.shape != expected.shape or not torch.equal(found.isfinite(), expected.isfinite()):
        return False
    found, expected = (values.cpu().double().nan_to_num(0, 0, 0) for values in (found, expected))
    return bool((found - expected).abs().sum() <= TOLERANCE * expected.abs().sum())


def _output_vectors(logits: Tensor, rows: Sequence[int], seed: int) -> Iterator[Tensor]:
    """Each text draws signs of its own, so that their noise averages out and does not depend on the batch."""
    count = logits.shape[1]
    if count <= OUTPUT_VECTORS:
        yield from torch.eye(count).to(logits)[:, None].expand(-1, len(rows), -1)
        return
    streams = [np.random.default_rng([seed, 3, row]) for row in rows]
    for _ in range(OUTPUT_VECTORS):
        flags = np.stack([stream.integers(0, 2, count, dtype=np.bool_) for stream in streams])
        yield 2 * torch.from_numpy(flags).to(logits) - 1


def _finite(gradient: Tensor | None) -> Tensor | None:
    return gradient.double() if gradient is not None and gradient.isfinite().all() else None
