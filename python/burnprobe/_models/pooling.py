"""How a layer's tokens become one row. Interventions edit the same tokens that extraction reads."""

import re
from collections.abc import Sequence
from numbers import Integral

import torch
from torch import Tensor

from burnprobe._errors import StudyError
from burnprobe._models.faults import NeedsOneItem
from burnprobe._models.protocol import Batch

Pool = str
"""One of `NAMES`, or `token_N` for the token at place N."""
NAMES = ("first", "last", "mean", "max", "patches")
BY_PLACE = re.compile(r"(?:token_)?(-?[0-9]{1,9})")


def check_pool(pool: object) -> Pool:
    """Gives the name by which layers and records call a pooling."""
    is_number = isinstance(pool, Integral) and not isinstance(pool, bool)
    if (is_number or isinstance(pool, str)) and (place := BY_PLACE.fullmatch(str(pool))):
        return f"token_{int(place[1])}"
    if not isinstance(pool, str) or pool not in (*NAMES, "cls"):
        hint = "; for a row a token, set unit to 'token'" * (str(pool).lower() == "none")
        raise StudyError(f"pool: unknown value {pool!r}; expected {', '.join(NAMES)}, or a token's place{hint}")
    return "first" if pool == "cls" else pool


def place_of(pool: Pool) -> int | None:
    """The place of the one token that a pooling reads, from 0 or from -1. Those that read several have none."""
    found = BY_PLACE.fullmatch(pool)
    return int(found[1]) if found else {"first": 0, "last": -1}.get(pool)


def fitting(layer: str, state: Tensor, among: Tensor | None) -> Tensor:
    """The [row, token] flags for a state. A mask without padding fits any, as that of sound does fewer frames."""
    if among is not None and among.shape == state.shape[:2]:
        return among.to(state.device)
    if among is not None and not among.all():
        raise NeedsOneItem(
            f"layer {layer!r} has shape {list(state.shape)}, which does not fit the mask, {list(among.shape)}, "
            "so its padding cannot be left out"
        )
    return torch.ones(state.shape[:2], dtype=torch.bool, device=state.device)


def narrowed(among: Tensor, pool: Pool, batch: Batch | None = None) -> Tensor:
    """Those of the [row, token] flags that `pool` reads. Only `patches` needs the batch."""
    if pool == "patches":
        return among & _patches(batch, among.shape[1]).to(among.device)
    place = place_of(pool)
    if place is None:
        return among
    count = among.cumsum(1)
    return among & (count == (place + 1 if place >= 0 else count[:, -1:] + place + 1))


def narrowed_places(places: Sequence[int], pool: Pool, batch: Batch) -> Sequence[int]:
    """Those of one row's places that `pool` reads."""
    if pool == "patches":
        return [place for place, is_patch in zip(places, _patches(batch, len(places)), strict=True) if is_patch]
    place = place_of(pool)
    return places if place is None else places[place : place + 1 or None]


def pooled(state: Tensor, among: Tensor, pool: Pool, batch: Batch | None = None) -> Tensor:
    """[row, width], in at least f32, from [row, token, width] and its flags. A row without a token is NaN."""
    state = state.to(torch.promote_types(state.dtype, torch.float32))
    read = narrowed(among, pool, batch)[..., None]
    if pool == "max":
        return state.masked_fill(~read, -torch.inf).amax(1).masked_fill(~read.any(1), torch.nan)
    return state.masked_fill(~read, 0).sum(1) / read.sum(1)


def _patches(batch: Batch | None, tokens: int) -> Tensor:
    if batch is None or batch.find_patches is None:
        raise StudyError("pool: only the images of a transformers model have 'patches'; use 'mean'")
    flags = batch.find_patches()
    # The maps of a model without a class token may shrink from layer to layer.
    if flags.all():
        return flags.new_ones(tokens)
    if len(flags) != tokens:
        raise StudyError(f"pool: a layer has {tokens} tokens and layer_0 has {len(flags)}, so its patches are unknown")
    return flags
