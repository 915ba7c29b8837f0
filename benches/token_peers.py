"""The attention probe in PyTorch and in probelab. Only their fits are timed."""

from dataclasses import dataclass
from typing import Any

import torch
from torch import nn
from torch.nn.functional import binary_cross_entropy_with_logits

HEADS, BATCH, MOST_EPOCHS = 4, 32, 100
IDLE_EPOCHS = 3
"""burnprobe stops after as many checks without progress, once a probe has left its first plateau."""


@dataclass
class Sequences:
    """Each sequence's standardised [tokens, width] states, and the [sequences, sets] labels."""

    tokens: list[torch.Tensor]
    labels: torch.Tensor


def adamw(weights: list[Any], intercepts: list[Any], width: int) -> torch.optim.AdamW:
    """At burnprobe's default rate and decay."""
    scaled = {"params": weights, "lr": 0.03 / width**0.5, "weight_decay": 0.1 * width**0.5}
    return torch.optim.AdamW([scaled, {"params": intercepts, "lr": 0.03, "weight_decay": 0}], fused=True)


def initial_weights(units: int, width: int) -> torch.Tensor:
    return (2 * torch.rand(units, width) - 1).mul(0.1).div(width**0.5)


def hand_batched(train: Sequences, val: Sequences, seeds: int) -> torch.Tensor:
    """All probes in one product, without padding. Gives the best [sets, seeds] validation losses."""
    sets, width = train.labels.shape[1], train.tokens[0].shape[1]
    weight = initial_weights(2 * sets * seeds * HEADS, width).requires_grad_()
    intercept = train.labels.mean(0).logit()[:, None].repeat(1, seeds).requires_grad_()

    def losses(part: Sequences, rows: torch.Tensor) -> torch.Tensor:
        chosen = [part.tokens[row] for row in rows.tolist()]
        lengths = torch.tensor([len(own) for own in chosen])
        owners = torch.arange(len(rows)).repeat_interleave(lengths)
        queries, values = (torch.cat(chosen) @ weight.T).chunk(2, dim=1)
        zeros = queries.new_zeros(len(rows), queries.shape[1])
        with torch.no_grad():
            tops = torch.stack([own.amax(0) for own in queries.split(lengths.tolist())])[owners]
        odds = (queries - tops).exp()
        pooled = zeros.index_add(0, owners, odds * values) / zeros.index_add(0, owners, odds)
        logits = pooled.view(-1, sets, seeds, HEADS).sum(-1) + intercept
        labels = part.labels[rows, :, None].expand_as(logits)
        return binary_cross_entropy_with_logits(logits, labels, reduction="none").sum(0)

    optimiser = adamw([weight], [intercept], width)
    best, best_weight, idle = torch.full((sets, seeds), torch.inf), weight.detach().clone(), 0
    for _ in range(MOST_EPOCHS):
        for rows in torch.randperm(len(train.tokens))[: len(train.tokens) // BATCH * BATCH].split(BATCH):
            optimiser.zero_grad()
            (losses(train, rows).sum() / BATCH).backward()
            optimiser.step()
        with torch.no_grad():
            found = torch.stack([losses(val, rows) for rows in torch.arange(len(val.tokens)).split(BATCH)]).sum(0)
            found /= len(val.tokens)
            improved = (found < best).flatten().repeat_interleave(HEADS).repeat(2)
            best_weight[improved] = weight[improved]
        # One stack cannot stop in parts, so it goes by the mean loss on the real labels.
        idle = 0 if found[0].mean() < best[0].mean() else idle + 1
        best = torch.minimum(best, found)
        if idle == IDLE_EPOCHS:
            break
        for group in optimiser.param_groups if idle else []:
            group["lr"] /= 2
    return best


def probelab_loop(train: Sequences, val: Sequences, seeds: int, *, is_stock: bool) -> torch.Tensor:
    """One probe after another. Gives the best [sets, seeds] validation losses.

    Its stock attention probe has a network on each token. The other is burnprobe's model in probelab's loop.
    """
    import probelab

    class SameModel(probelab.probes.SoftAttention):  # type: ignore[misc]
        def initialize(self, sequences: torch.Tensor) -> None:
            with self._temporary_seed():
                self.weight = nn.Parameter(initial_weights(2 * HEADS, sequences.shape[-1]))
            self.intercept = nn.Parameter(train.labels.mean().logit())
            self._mark_initialized(torch.float32)

        def forward(self, sequences: torch.Tensor, mask: torch.Tensor) -> torch.Tensor:
            queries, values = (sequences @ self.weight.T).chunk(2, dim=2)
            return (queries.masked_fill(~mask[..., None], -torch.inf).softmax(1) * values).sum((1, 2)) + self.intercept

        def configure_optimizer(self) -> torch.optim.AdamW:
            return adamw([self.weight], [self.intercept], self.weight.shape[1])

    tokens, labels = val.tokens + train.tokens, torch.cat([val.labels, train.labels])
    share = (len(val.tokens) + 0.5) / len(tokens)
    best = torch.zeros(labels.shape[1], seeds)
    for seed in range(seeds):
        # It validates on the first rows of a seeded shuffle, so the validation rows are put there.
        order = torch.randperm(len(tokens), generator=torch.Generator().manual_seed(seed)).argsort()
        offsets = torch.tensor([0, *(len(tokens[row]) for row in order)]).cumsum(0)
        activations = probelab.Activations.from_flat(torch.cat([tokens[row] for row in order]), offsets)
        for column, own in enumerate(labels[order].T):
            probe = probelab.probes.SoftAttention() if is_stock else SameModel(patience=IDLE_EPOCHS)
            probe.seed = seed
            best[column, seed] = probe.fit(activations, own, val_split=share)._best_val_loss
    return best
