"""Follows transformers' `generate`, and hands over the states of the tokens that the model reads at each step."""

import inspect
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from functools import wraps
from typing import Any, NamedTuple

import torch
from torch import Tensor
from transformers import GenerationMixin, StoppingCriteriaList

from burnprobe._errors import StudyError
from burnprobe._models.hooks import replacing
from burnprobe._models.standing import every_pass
from burnprobe._models.transformers_adapter import TransformersAdapter

CANNOT_FOLLOW = "watch cannot follow this generation"
FOLLOWED_MODES = ("greedy_search", "sample")
# Why each other way of generating has no single sequence of states for a row.
CAUSES = {
    "beam": "beams replace one another at every step, so set num_beams=1",
    "assisted": "assisted decoding reads drafted tokens and takes them back, so generate without drafts",
}


class Step(NamedTuple):
    """The tokens that the model has read since the last step. The one just sampled is not yet among them."""

    states: Tensor
    """[row, token, width], with the layers side by side. Of a prompt, tokens that were in a cache have none."""
    present: Tensor
    """[row, token]: false under padding, and once a row has ended."""
    prompt: Tensor | None
    """The [row, token] ids of the prompt, at the first step."""


@contextmanager
def following(adapter: TransformersAdapter, layers: Sequence[str], on_step: Callable[[Step], None]) -> Iterator[None]:
    """Within the block, each call of the model's `generate` calls `on_step` before it asks whether to stop."""
    model = adapter.model
    generate = model.generate

    @wraps(generate)
    def followed(*args: Any, **kwargs: Any) -> Any:
        names = list(inspect.signature(GenerationMixin.generate).parameters)[1:]
        generation = _Generation(layers, dict(zip(names, args, strict=False)) | kwargs, on_step)
        # Only its list of criteria sees every sampled token, and knows which rows have ended.
        criteria = generation.observing(model._get_stopping_criteria)
        hooks = every_pass(adapter, layers, generation.keep)
        with replacing(model, "_get_stopping_criteria", criteria), hooks:
            output = generate(*args, **kwargs)
        if not generation.tokens_read:
            raise StudyError(f"{CANNOT_FOLLOW}: {adapter.name} generates by a loop of its own")
        return output

    with replacing(model, "generate", followed):
        yield


class _Generation:
    """One call of `generate`, which has these `arguments`."""

    def __init__(self, layers: Sequence[str], arguments: Mapping[str, Any], on_step: Callable[[Step], None]) -> None:
        for key in ("inputs_embeds", "custom_generate"):
            if arguments.get(key) is not None:
                raise StudyError(f"{CANNOT_FOLLOW}: with {key}, it cannot tell which tokens the model reads")
        if arguments.get("cache_implementation") == "paged":
            raise StudyError(f"{CANNOT_FOLLOW}: a paged cache mixes the rows, so use another cache_implementation")
        self._arguments = arguments
        self._on_step = on_step
        self._layers = layers
        self._passes: dict[str, list[Tensor]] = {layer: [] for layer in layers}
        self._config: Any = None
        self._has_ended = torch.tensor(False)
        self.tokens_read = 0

    def keep(self, layer: str, state: Tensor) -> Tensor:
        if layer in self._passes:
            self._passes[layer].append(state.detach().clone())
        return state

    def observing(self, make_criteria: Callable[..., Any]) -> Callable[..., Any]:
        def make(generation_config: Any, *args: Any, **kwargs: Any) -> Any:
            self._config = generation_config
            self._refuse_other_modes()
            return _Observed(make_criteria(generation_config, *args, **kwargs), self)

        return make

    def step(self, ids: Tensor, criteria: Any, *args: Any, **kwargs: Any) -> Tensor:
        """Hands over what was read to sample the last of the `ids`, and then asks the `criteria`."""
        read = ids[:, :-1]
        states = self._fresh_states(*read.shape)
        if self.tokens_read:
            self._on_step(Step(states, ~self._has_ended.expand(len(ids))[:, None], None))
        else:
            self._on_step(Step(states, self._unpadded(read).cpu(), read.cpu()))
        self.tokens_read = read.shape[1]
        is_done: Tensor = criteria(ids, *args, **kwargs)
        # Without a token that ends a text, `generate` pads no row, and all go on until the last is done.
        if any(hasattr(criterion, "eos_token_id") for criterion in criteria):
            self._has_ended = self._has_ended | is_done.cpu()
        return is_done

    def _refuse_other_modes(self) -> None:
        mode = self._config.get_generation_mode(self._arguments.get("assistant_model")).value
        if mode not in FOLLOWED_MODES:
            cause = next(
                (cause for name, cause in CAUSES.items() if name in mode), "it follows greedy search and sampling"
            )
            raise StudyError(f"{CANNOT_FOLLOW}, which is by {mode.replace('_', ' ')}: {cause}")
        if self._config.guidance_scale not in (None, 1):
            raise StudyError(f"{CANNOT_FOLLOW}: guidance_scale runs the model on a second text between its steps")

    def _fresh_states(self, rows: int, length: int) -> Tensor:
        """The states of the tokens up to this `length` that no step has had yet."""
        fresh = length - self.tokens_read
        found = []
        for layer in self._layers:
            # Inside a block, the tokens of all rows come as one list.
            passes = [state.reshape(rows, -1, state.shape[-1]) for state in self._passes[layer]]
            count = sum(state.shape[1] for state in passes)
            # A prompt may come in chunks. A later pass reads one token, or without a cache all of them again.
            is_expected = (fresh == 1 and count in (1, length)) if self.tokens_read else 0 < count <= length
            if not is_expected:
                raise StudyError(f"{CANNOT_FOLLOW}: {layer} gave {count} states for a step of {fresh} tokens")
            found.append(torch.cat(passes, 1)[:, -fresh:].cpu())
        for passes in self._passes.values():
            passes.clear()
        return torch.cat(found, -1)

    def _unpadded(self, prompt: Tensor) -> Tensor:
        """The flags of the prompt's own tokens, as `generate` takes them."""
        mask: Tensor | None = self._arguments.get("attention_mask")
        if mask is None:
            padding, ends = self._config.pad_token_id, self._config.eos_token_id
            is_known = padding is not None and (ends is None or padding not in torch.as_tensor(ends))
            return prompt != padding if is_known else torch.ones_like(prompt, dtype=torch.bool)
        if mask.shape[1] != prompt.shape[1]:
            raise StudyError(
                f"{CANNOT_FOLLOW}: its attention_mask is not as long as its prompt; pass all the input_ids"
            )
        return mask.bool().repeat_interleave(len(prompt) // len(mask), 0)


class _Observed(StoppingCriteriaList):
    """The criteria of a generation, which are asked by way of its `step`."""

    def __init__(self, criteria: Any, generation: _Generation) -> None:
        super().__init__(criteria)
        self._criteria = criteria
        self._generation = generation

    def __call__(self, input_ids: Tensor, *args: Any, **kwargs: Any) -> Tensor:
        return self._generation.step(input_ids, self._criteria, *args, **kwargs)
