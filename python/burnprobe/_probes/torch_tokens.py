"""A probe that reads every token, as a torch module."""

import math
from typing import Any, NamedTuple

import torch
from torch import nn

# The first token of a moving average weighs less than an f32 resolves after so many more.
EMA_REACH = 32


class TokenScores(NamedTuple):
    """Each is [..., tokens, outputs], and 0 under padding."""

    contributions: torch.Tensor
    """Each token's part of its sequence's logits."""
    logits: torch.Tensor
    """The logits of the sequence, were it to end at that token."""


class TokenProbe(nn.Module):
    """Maps [..., tokens, width] raw activations to [..., outputs]. A `mask` is [..., tokens], and 0 under padding."""

    __module__ = "burnprobe"

    def __init__(self, network: nn.Module, readout: nn.Linear, architecture: dict[str, Any]) -> None:
        super().__init__()
        self.network = network
        self.readout = readout
        aggregate = architecture.get("aggregate")
        self.kind = f"token_{aggregate}" if aggregate else architecture["kind"]
        self.window = {"multimax": 1, "token_max": 1}.get(self.kind, architecture.get("window") or 0)
        """The tokens of a stretch, of which the largest counts; 0 for the whole sequence."""

    def forward(self, tokens: torch.Tensor, mask: torch.Tensor | None = None) -> torch.Tensor:
        pooled = [self._parts(*self._scores(sequence[kept])).sum(0) for sequence, kept in _sequences(tokens, mask)]
        logits: torch.Tensor = self.readout(torch.stack(pooled))
        return logits.reshape(*tokens.shape[:-2], -1)

    def by_token(self, tokens: torch.Tensor, mask: torch.Tensor | None = None) -> TokenScores:
        """What each token contributes, and the logits of each prefix."""
        found = []
        for sequence, kept in _sequences(tokens, mask):
            queries, values = self._scores(sequence[kept])
            means, full = self._stretch_means(queries, values), self._first_full(len(values))
            prefixes = torch.cat([means[:full], means[full:].cummax(0).values])
            both = torch.stack([self._parts(queries, values) @ self.readout.weight.T, self.readout(prefixes)], -1)
            found.append(both.new_zeros(len(sequence), *both.shape[1:]).index_put((kept,), both))
        return TokenScores(*torch.stack(found).reshape(*tokens.shape[:-1], -1, 2).unbind(-1))

    def _scores(self, tokens: torch.Tensor) -> tuple[torch.Tensor, torch.Tensor]:
        """The [tokens, values] queries and values of one sequence. Without attention, the queries are 0."""
        scores = self.network(tokens.to(self.readout.weight.dtype))
        queries, values = scores[:, : -self.readout.in_features], scores[:, -self.readout.in_features :]
        if self.kind != "attention":
            return torch.zeros_like(values), values
        return queries.repeat_interleave(self.readout.out_features, dim=1), values

    def _first_full(self, tokens: int) -> int:
        """The token at which the first stretch ends that may be the largest."""
        return 0 if self.kind == "token_ema" else min(self.window or tokens, tokens) - 1

    def _stretch_means(self, queries: torch.Tensor, values: torch.Tensor) -> torch.Tensor:
        """The weighted mean of the stretch that ends at each token."""
        if self.kind == "token_ema":
            recent = torch.cat([values[:1].expand(EMA_REACH - 1, -1), values]).unfold(0, EMA_REACH, 1)
            return recent @ 0.5 ** torch.arange(EMA_REACH, 0, -1).to(values)
        if not self.window:
            # Running sums are taken of logarithms, so the values are first raised above 0.
            floor = values.detach().amin(0) - 1
            queries = queries - queries.detach().amax(0)
            return ((queries + (values - floor).log()).logcumsumexp(0) - queries.logcumsumexp(0)).exp() + floor
        padding = (0, 0, self.window - 1, 0)
        weights = nn.functional.pad(queries, padding, value=-math.inf).unfold(0, self.window, 1).softmax(-1)
        return (weights * nn.functional.pad(values, padding).unfold(0, self.window, 1)).sum(-1)

    def _parts(self, queries: torch.Tensor, values: torch.Tensor) -> torch.Tensor:
        """Each token's part of the pooled values."""
        if not self.window and self.kind != "token_ema":
            return queries.softmax(0) * values
        full, places = self._first_full(len(values)), torch.arange(len(values), device=values.device)[:, None]
        ages = full + self._stretch_means(queries, values)[full:].argmax(0) - places
        if self.kind == "token_ema":
            queries = -math.log(2) * (ages + (places > 0)).to(values)
        return queries.masked_fill((ages < 0) | (ages >= (self.window or len(values))), -math.inf).softmax(0) * values


def _sequences(tokens: torch.Tensor, mask: torch.Tensor | None) -> list[tuple[torch.Tensor, torch.Tensor]]:
    """Each sequence with the flags of its tokens. They are scored apart, so padding can change no score."""
    if tokens.ndim < 2 or (mask is not None and mask.shape != tokens.shape[:-1]):
        found = f"{list(tokens.shape)}" + ("" if mask is None else f" and {list(mask.shape)}")
        raise ValueError(f"expected [..., tokens, width] activations and any [..., tokens] mask, but got {found}")
    count = math.prod(tokens.shape[:-2])
    kept = (tokens.new_ones(tokens.shape[:-1]) if mask is None else mask).reshape(count, tokens.shape[-2]) != 0
    if empty := (~kept.any(1)).nonzero().flatten().tolist():
        raise ValueError(f"sequence {empty[0]} (counting from 0) has no token")
    return list(zip(tokens.reshape(count, *tokens.shape[-2:]), kept, strict=True))
