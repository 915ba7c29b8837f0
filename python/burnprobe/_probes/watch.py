"""A monitor that scores a model's generation as it goes, and can stop it."""

import json
from collections.abc import Sequence
from contextlib import ExitStack
from typing import Any, Self

import numpy as np
import torch
from torch import Tensor

from burnprobe._data.arrays import Floats
from burnprobe._errors import InputError, StudyError
from burnprobe._extraction.corpus import read_corpus
from burnprobe._models.blocks import site_of
from burnprobe._models.faults import explained
from burnprobe._models.generation import CANNOT_FOLLOW, Step, following
from burnprobe._models.resolve import as_adapter, at_site
from burnprobe._models.selection import overlapping
from burnprobe._models.standing import layer_widths
from burnprobe._models.support import listed, unknown
from burnprobe._models.transformers_adapter import TransformersAdapter
from burnprobe._probes.described import Described
from burnprobe._probes.live import check_model
from burnprobe._probes.stream import Stream, stream_threshold

GENERATED_ROLE = "assistant"
# A long prompt is widened to f64 so many tokens at a time.
TOKENS_AT_ONCE = 256


class Watch:
    """What `Probe.watch` gives. It tells of the latest `generate` in its block, and is a stopping criterion for it."""

    def __init__(self, probe: Described, model: Any, chats: Any, *, check: bool) -> None:
        record = probe._description["extraction"] or {}
        if check and (record.get("unit") == "word" or "span" in record):
            raise StudyError(
                "watch: this probe was fitted on words or spans, and nothing marks those in a generation; "
                "to score every token, pass check=False"
            )
        self._roles: list[str] | None = json.loads(record.get("roles", "null"))
        if chats is None and self._roles not in (None, [GENERATED_ROLE]):
            raise StudyError(
                f"watch: this probe reads the messages of {listed(self._roles or [])}, which are in the prompt; "
                "pass the prompts' messages as chats="
            )
        self._probe = probe
        self._threshold = stream_threshold(probe)
        self._layers = probe._saved.model_layers()
        self._adapter = _generating(model, self._layers)
        check_model(probe, self._adapter, check=check)
        self._chats = None if chats is None else read_corpus(chats, None, "text").items
        self._stream: Stream | None = None
        self._scores: list[list[Floats]] = []
        self._has_new_step = False
        self._block = ExitStack()

    def __enter__(self) -> Self:
        self._block.enter_context(following(self._adapter, self._layers, self._score))
        return self

    def __exit__(self, *_: object) -> None:
        self._block.close()

    def __call__(self, input_ids: Tensor, *_: Any, **__: Any) -> Tensor:
        """Whether each row is flagged, and so should stop."""
        if not self._has_new_step:
            raise StudyError("a watch stops only the `generate` of the model that it watches, within its `with` block")
        if self._threshold is None:
            raise StudyError("this probe has no threshold, so it cannot stop a generation; set one by with_threshold")
        self._has_new_step = False
        return torch.as_tensor(self.flagged, device=input_ids.device)

    @property
    def scores(self) -> list[Floats]:
        """For each row, the score after each token that the monitor reads. A row's last token is never read."""
        self._seen()
        return [np.concatenate(parts) for parts in self._scores]

    @property
    def flagged(self) -> Any:
        """For each row, whether any score was above the threshold for streams; or `None` if the probe has none."""
        return self._seen().flagged

    def _seen(self) -> Stream:
        if self._stream is None:
            raise StudyError("this watch has seen no generation; call the model's `generate` within its `with` block")
        return self._stream

    def _score(self, step: Step) -> None:
        if step.states.shape[-1] != (width := self._probe._saved.width()):
            found = f"the model's {listed(self._layers)} is {step.states.shape[-1]} wide"
            raise StudyError(f"watch: the probe takes {width} features, but {found}")
        if step.prompt is None:
            wanted = step.present & (self._roles is None or GENERATED_ROLE in self._roles)
        else:
            wanted = self._in_prompt(step.prompt, step.present)
            self._stream = Stream(self._probe, len(wanted), self._threshold, check=False)
            self._scores = [[] for _ in wanted]
        cached = wanted.shape[1] - step.states.shape[1]
        if cached and wanted[:, :cached].any():
            raise StudyError(f"{CANNOT_FOLLOW}: the probe reads tokens that were in the cache already; pass no cache")
        chunks = zip(step.states.split(TOKENS_AT_ONCE, 1), wanted[:, cached:].split(TOKENS_AT_ONCE, 1), strict=True)
        for states, flags in chunks:
            mask = flags.numpy()
            scores = self._seen().push(states.double().numpy(), mask=mask)
            for parts, row_scores, row_mask in zip(self._scores, scores, mask, strict=True):
                parts.append(row_scores[row_mask])
        self._has_new_step = True

    def _in_prompt(self, prompt: Tensor, present: Tensor) -> Tensor:
        """The flags of the prompt's tokens that extraction would have read."""
        if self._roles is None:
            return present
        wanted = torch.zeros_like(present)
        if self._chats is None:
            return wanted
        if len(prompt) % len(self._chats):
            raise InputError(f"chats: there are {len(self._chats)}, but {len(prompt)} rows are generated")
        # Several replies to one prompt are neighbouring rows.
        replies = len(prompt) // len(self._chats)
        for row, places in enumerate(flags.nonzero().flatten() for flags in present):
            wanted[row, places[self._of_roles(row // replies, prompt[row, places])]] = True
        return wanted

    def _of_roles(self, number: int, prompt: Tensor) -> Tensor:
        """The places of the roles' tokens in the chat of this `number`, which the unpadded `prompt` must begin as."""
        assert self._chats is not None and self._roles is not None
        with explained(f"reading chat {number}"):
            batch = self._adapter.encode([self._chats[number]])
        if batch.alignments is None or any(part.role is None for part in batch.alignments[0].parts):
            raise InputError("chats: expected lists of messages, and a tokenizer that gives character offsets")
        alignment = batch.alignments[0]
        spans = [(part.start, part.end) for part in alignment.parts if part.role in self._roles]
        places = overlapping(alignment.offsets, spans).nonzero().flatten()
        length = int(places[-1]) + 1 if len(places) else 0
        is_cut = overlapping(alignment.cut, spans).any()
        if is_cut or not torch.equal(batch.inputs["input_ids"][0, :length].cpu(), prompt[:length]):
            raise InputError(
                f"chats: prompt {number} (counting from 0) does not begin with the tokens of its chat; make it by "
                "apply_chat_template, with the same tools and no further special tokens"
            )
        return places


def _generating(model: Any, layers: Sequence[str]) -> TransformersAdapter:
    """The adapter of a model that generates, at the site of these `layers`, which it must have."""
    adapter = as_adapter(model)
    if not isinstance(adapter, TransformersAdapter) or not adapter.model.can_generate():
        raise StudyError("watch needs a transformers model that generates; push any other's states to stream()")
    if adapter.model.config.is_encoder_decoder:
        raise StudyError(
            f"watch: the layers of {adapter.name} are its encoder's, which reads nothing that it generates"
        )
    located = at_site(adapter, site_of(layers[0]))
    assert isinstance(located, TransformersAdapter)
    if not all(layer in located._sites for layer in layers):
        with torch.no_grad(), explained("finding the probe's layer"):
            known = layer_widths(located)
        if absent := [layer for layer in layers if layer not in known]:
            raise StudyError(f"watch: the model has {unknown('layer', absent[0], known)}")
    return located
