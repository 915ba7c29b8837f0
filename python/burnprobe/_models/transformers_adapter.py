"""The adapter for transformers' text encoders, decoders and vision models."""

import copy
import inspect
import json
import os
from collections.abc import Collection, Sequence
from contextlib import ExitStack
from dataclasses import replace
from functools import partial
from typing import Any, Self

import torch
from torch import Tensor, nn

from burnprobe._errors import StudyError
from burnprobe._feedback import warn
from burnprobe._models import placement
from burnprobe._models.blocks import InnerSites, SiteKind
from burnprobe._models.channels import ChannelAxis, Channels
from burnprobe._models.faults import NeedsOneItem, explained
from burnprobe._models.hooks import Site, evaluating, visiting
from burnprobe._models.identity import weights_digest
from burnprobe._models.protocol import Batch, Output, Visit
from burnprobe._models.support import ELSEWHERE, require, unknown
from burnprobe._models.texts import TextEncoder
from burnprobe._models.tracing import find_sites, patch_flags, sees_context, sees_padding

# The pass that finds the layers keeps every intermediate tensor, so it is short.
TRACED_TOKENS = 8


class TransformersAdapter:
    """A transformers model, whose layers `layer_0` (as a rule, the embedding) to `layer_n` are its `hidden_states`.

    Args:
        model: A hub name, a folder, or a loaded model, which may be offloaded, quantised or tuned by LoRA. Of an
            encoder-decoder, the encoder is used.
        tokenizer: The tokenizer, or a vision model's image processor. By default, the one saved with the model.
        device: By default, where a loaded model is; else CUDA, MPS or the CPU, in that order. A loaded model is moved.
        dtype: By default, a loaded model's; else float32 on the CPU and the checkpoint's elsewhere. A loaded model
            of another type is copied.
        max_length: Tokens to keep of a text, the special ones included. By default, as many as the model takes.
        all_logits: Whether `Output.raw` has a language model's logits at every token, which takes longer.
        channel_axis: -1 for a vision model whose maps are [item, height, width, channel], or a dict by layer.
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
        channel_axis: ChannelAxis = None,
    ) -> None:
        require("transformers", "burnprobe[transformers]")
        from transformers import PreTrainedModel

        from burnprobe._models import loading
        from burnprobe._models.images import ImageEncoder

        device = None if device is None else placement.checked_device(device)
        dtype = None if dtype is None else placement.checked_dtype(dtype)
        self._channels = Channels(channel_axis)
        self.model: Any
        self._revision: str | None = None
        with explained("setting the model up"):
            if isinstance(model, str | os.PathLike):
                self.model = loading.load_model(os.fspath(model), device, dtype)
                self._revision = loading.revision_of(os.fspath(model))
            elif isinstance(inner := loading.unwrapped(model), PreTrainedModel):
                self.model = placement.placed(inner, device, dtype)
            else:
                raise StudyError(f"{type(model).__name__} is not a transformers model; {ELSEWHERE}")
            takes = self._network.main_input_name
        self.name: str = self.model.name_or_path or type(self.model).__name__
        self.tokenizer = tokenizer
        self._all_logits = all_logits
        self._sites: dict[str, Site] = {}
        self._normalized: list[str] = []
        self._unnormalized: Collection[str] = ()
        self._patches: dict[torch.Size, Tensor] = {}
        self._kind: SiteKind = "residual"
        self._inner: InnerSites | None = None
        self._ignores_padding = self._is_twin = False
        self._encoder: TextEncoder | ImageEncoder
        if hasattr(self.model, "text_model") and hasattr(self.model, "vision_model"):
            raise StudyError(f"{self.name} has two towers; load it, and pass its text_model or its vision_model")
        if takes == "input_ids":
            self.tokenizer = loading.load_tokenizer(self.model.name_or_path) if tokenizer is None else tokenizer
            if not hasattr(self.tokenizer, "num_special_tokens_to_add"):
                raise StudyError(f"tokenizer is a {type(tokenizer).__name__}; expected one from AutoTokenizer")
            with explained("setting the tokenizer up"):
                self._encoder = TextEncoder(self._network, self.tokenizer, max_length)
        elif takes == "pixel_values":
            self._encoder = ImageEncoder(self.model, tokenizer)
        else:
            raise StudyError(f"{self.name} takes {takes}, not texts or images; {ELSEWHERE}")

    def encode(self, items: Sequence[Any]) -> Batch:
        """Prepares texts, lists of words or chats; for a vision model, PIL images, their paths or pixel tensors."""
        batch = self._encoder.encode(items, placement.input_device(self._network) or torch.device("cpu"))
        if "pixel_values" not in batch.inputs:
            return batch
        return replace(batch, find_patches=partial(self._patch_flags, batch.inputs["pixel_values"]))

    def forward(self, batch: Batch, visit: Visit) -> Output:
        """Runs the model, and goes on from `visit(name, state)` in place of each layer's state."""
        network = self._network
        options = {"return_dict": True}
        if "use_cache" in inspect.signature(network.forward).parameters:
            options["use_cache"] = False
        self._examine(batch.inputs, options)
        if "pixel_values" in batch.inputs:
            # It takes a pass of its own, which must not start inside another.
            self._patch_flags(batch.inputs["pixel_values"])
        if "attention_mask" in batch.inputs:
            self._check_rotation(batch.inputs["attention_mask"].sum(1))
        head = network.get_output_embeddings() if "input_ids" in batch.inputs else None
        if self._inner is None:
            hooks = visiting(network, self._sites, visit, self._channels)
        else:
            items = len(batch.inputs[network.main_input_name])
            hooks = visiting(network, self._inner.sites, self._inner.visitor(visit, items), Channels(-1))
        with evaluating(network), hooks:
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
        # A model that had to be offloaded would not fit on its device.
        twin.model = (fresh if placement.is_spread(self.model) else fresh.to(self.model.device)).eval()
        twin._sites, twin._is_twin = {}, True
        return twin

    def _at(self, kind: SiteKind, unnormalized: Collection[str] = ()) -> Self:
        """The same model, whose layers are the sites of this kind. Those `unnormalized` come before a final norm."""
        moved = copy.copy(self)
        moved._kind, moved._sites = kind, {}
        moved._unnormalized = unnormalized
        return moved

    def _record(self) -> dict[str, str]:
        """What an extraction records of the model, once it has run."""
        known = {
            "architecture": self.model.config.model_type,
            "revision": self._revision,
            "weights": weights_digest(self._network.base_model),
            "normalized": json.dumps(self._normalized if self._kind == "residual" else []),
        }
        return {key: value for key, value in known.items() if value}

    @property
    def _network(self) -> Any:
        has_decoder = self.model.config.is_encoder_decoder and hasattr(self.model.base_model, "decoder")
        return self.model.get_encoder() if has_decoder else self.model

    def _examine(self, inputs: dict[str, Tensor], options: dict[str, bool]) -> None:
        """Learns, once, where the layers are and that padding is safe."""
        ids = inputs.get("input_ids")
        if not self._sites:
            if ids is None or not isinstance(self._encoder, TextEncoder):
                sample = {key: values[:1] for key, values in inputs.items()}
            else:
                # A model may treat a lone token in a way of its own, so a short text is repeated.
                start = ids[:1].repeat(1, TRACED_TOKENS)[:, : min(TRACED_TOKENS, self._encoder.max_length)]
                sample = {"input_ids": start, "attention_mask": torch.ones_like(start)}
            layout = find_sites(self._network, sample | options, self._kind)
            early = {layer: site for layer, site in layout.before_norm.items() if layer in self._unnormalized}
            sites = layout.layers | early
            self._inner = layout.inner
            self._normalized = [layer for layer in layout.before_norm if layer not in early]
            if strays := [layer for layer in self._channels.named_layers if layer not in sites]:
                raise StudyError(f"channel_axis: {unknown('layer', strays[0], sites)}")
            self._sites = sites
            has_layer_0 = ids is not None and not self._is_twin and self._inner is None
            if has_layer_0 and sees_context(self._network, sites["layer_0"], start, options):
                message = (
                    f"layer_0 of {self.name} is no embedding: it has already seen other tokens, so it is no "
                    f"baseline without context. It is the first of transformers' hidden_states, at "
                    f"{sites['layer_0'].module!r}; ModuleAdapter can read the embedding"
                )
                warn([message])
        if ids is not None and not self._ignores_padding and not inputs["attention_mask"].all():
            if sees_padding(self._network, self._sites, ids, options):
                raise NeedsOneItem(f"{self.name} does not mask padding, which would change its states")
            self._ignores_padding = True

    def _patch_flags(self, pixels: Tensor) -> Tensor:
        size = pixels.shape[1:]
        if size not in self._patches:
            self._examine({"pixel_values": pixels}, {"return_dict": True})
            self._patches[size] = patch_flags(self._network, self._sites["layer_0"], pixels, self._channels)
        return self._patches[size]

    def _check_rotation(self, lengths: Tensor) -> None:
        """LongRoPE rotates all of a batch by other frequencies once one text passes a length."""
        config = self._network.config.get_text_config()
        rope = getattr(config, "rope_parameters", None) or {}
        limit = rope.get("original_max_position_embeddings")
        if rope.get("rope_type") == "longrope" and limit and lengths.min() <= limit < lengths.max():
            raise NeedsOneItem(f"{self.name} encodes positions in another way beside a text of over {limit:,} tokens")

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
