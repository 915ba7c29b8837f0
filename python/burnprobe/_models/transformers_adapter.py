"""The adapter for transformers' text encoders, decoders and vision models."""

import copy
import inspect
import os
from collections.abc import Sequence
from contextlib import ExitStack
from typing import Any, Self

import torch
from torch import Tensor, nn

from burnprobe._errors import StudyError
from burnprobe._models.hooks import Site, evaluating, visiting
from burnprobe._models.protocol import Batch, Output, Visit
from burnprobe._models.support import require
from burnprobe._models.texts import TextEncoder
from burnprobe._models.tracing import ELSEWHERE, find_sites, sees_padding

# The pass that finds the layers keeps every intermediate tensor, so it is short.
TRACED_TOKENS = 8


class TransformersAdapter:
    """A transformers model, whose layers `layer_0` (the embedding) to `layer_n` are its `hidden_states`.

    Args:
        model: A hub name, a folder, or a loaded model. Of an encoder-decoder, the encoder is used.
        tokenizer: The tokenizer, or a vision model's image processor. By default, the one saved with the model.
        device: By default, where a loaded model is; else CUDA if there is one. A loaded model is moved.
        dtype: By default, a loaded model's; else float32 on the CPU and the checkpoint's elsewhere.
        max_length: Tokens to keep of a text, the special ones included. By default, as many as the model takes.
        all_logits: Whether `Output.raw` has a language model's logits at every token, which takes longer.
    """

    def __init__(
        self,
        model: str | os.PathLike[str] | nn.Module,
        tokenizer: Any = None,
        *,
        device: str | torch.device | None = None,
        dtype: str | torch.dtype | None = None,
        max_length: int | None = None,
        all_logits: bool = False,
    ) -> None:
        require("transformers", "burnprobe[transformers]")
        from transformers import PreTrainedModel

        from burnprobe._models import loading
        from burnprobe._models.images import ImageEncoder

        device = None if device is None else loading.checked_device(device)
        dtype = None if dtype is None else loading.checked_dtype(dtype)
        self.model: Any
        if isinstance(model, str | os.PathLike):
            self.model = loading.load_model(os.fspath(model), device, dtype)
        elif isinstance(model, PreTrainedModel):
            self.model = model if device is None and dtype is None else nn.Module.to(model, device, dtype)
        else:
            raise StudyError(f"{type(model).__name__} is not a transformers model; {ELSEWHERE}")
        self.name: str = self.model.name_or_path or type(self.model).__name__
        self.tokenizer = tokenizer
        self._all_logits = all_logits
        self._sites: dict[str, Site] = {}
        self._ignores_padding = False
        self._encoder: TextEncoder | ImageEncoder
        takes = self._network.main_input_name
        if hasattr(self.model, "text_model") and hasattr(self.model, "vision_model"):
            raise StudyError(f"{self.name} has two towers; load it, and pass its text_model or its vision_model")
        if takes == "input_ids":
            self.tokenizer = loading.load_tokenizer(self.model.name_or_path) if tokenizer is None else tokenizer
            self._encoder = TextEncoder(self._network, self.tokenizer, max_length)
        elif takes == "pixel_values":
            self._encoder = ImageEncoder(self.model, tokenizer)
        else:
            raise StudyError(f"{self.name} takes {takes}, not texts or images; {ELSEWHERE}")

    def encode(self, items: Sequence[Any]) -> Batch:
        """Prepares texts or lists of words; for a vision model, PIL images, their paths or pixel tensors."""
        return self._encoder.encode(items, self.model.device)

    def forward(self, batch: Batch, visit: Visit) -> Output:
        """Runs the model, and goes on from `visit(name, state)` in place of each layer's state."""
        network = self._network
        options = {"return_dict": True}
        if "use_cache" in inspect.signature(network.forward).parameters:
            options["use_cache"] = False
        self._examine(batch.inputs, options)
        head = network.get_output_embeddings() if "input_ids" in batch.inputs else None
        with evaluating(network), visiting(network, self._sites, visit):
            if head is not None:
                return self._predicted(batch, head, options)
            raw = network(**batch.inputs, **options)
        logits = getattr(raw, "logits", None)
        is_by_class = logits is not None and logits.shape[1:] == (network.config.num_labels,)
        return Output(raw=raw, logits=logits if is_by_class else None)

    def untrained(self, seed: int) -> Self:
        """The same architecture and tokenizer, with the weights that training would start from."""
        twin = copy.copy(self)
        with torch.random.fork_rng(devices=[]), torch.device("cpu"):
            torch.default_generator.manual_seed(seed)
            fresh = type(self.model)._from_config(copy.deepcopy(self.model.config), dtype=self.model.dtype)
        twin.model, twin._sites = fresh.to(self.model.device).eval(), {}
        return twin

    @property
    def _network(self) -> Any:
        has_decoder = self.model.config.is_encoder_decoder and hasattr(self.model.base_model, "decoder")
        return self.model.get_encoder() if has_decoder else self.model

    def _examine(self, inputs: dict[str, Tensor], options: dict[str, bool]) -> None:
        """Learns, once, where the layers are and that padding is safe."""
        ids = inputs.get("input_ids")
        if not self._sites:
            if ids is None:
                sample = {key: values[:1] for key, values in inputs.items()}
            else:
                start = ids[:1, :TRACED_TOKENS]
                sample = {"input_ids": start, "attention_mask": torch.ones_like(start)}
            self._sites = find_sites(self._network, sample | options)
        if ids is not None and not self._ignores_padding and not inputs["attention_mask"].all():
            if sees_padding(self._network, self._sites, ids, options):
                raise StudyError(
                    f"{self.name} does not mask padding, which would change its states; set batch_size to 1"
                )
            self._ignores_padding = True

    def _predicted(self, batch: Batch, head: nn.Module, options: dict[str, bool]) -> Output:
        """Runs a language model, with its head on one token of each text."""
        ids, attended = batch.inputs["input_ids"], batch.inputs["attention_mask"].bool()
        if self.model.can_generate():
            places = attended.sum(1) - 1
            is_asked = torch.tensor([bool(tokens) for tokens in batch.tokens] if batch.tokens else [True])
        else:
            masked = attended & (ids == (-1 if self.tokenizer.mask_token_id is None else self.tokenizer.mask_token_id))
            places, is_asked = masked.int().argmax(1), masked.any(1)

        def chosen(states: Tensor) -> Tensor:
            """[item, 1, width], which passes through unchanged. Some heads never call their output layer."""
            if states.shape[:2] != ids.shape:
                return states
            return states[torch.arange(len(states)), places.to(states.device)][:, None]

        with ExitStack() as stack:
            if not self._all_logits:
                stack.enter_context(head.register_forward_pre_hook(lambda _, args: (chosen(args[0]), *args[1:])))
            raw = self.model(**batch.inputs, **options)
        if getattr(raw, "logits", None) is None:
            return Output(raw=raw)
        logits = chosen(raw.logits)[:, 0]
        return Output(raw=raw, logits=logits.masked_fill(~is_asked.to(logits.device)[:, None], torch.nan))
