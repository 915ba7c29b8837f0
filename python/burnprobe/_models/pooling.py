"""How a layer's tokens become one row. Interventions edit the same tokens that extraction reads."""

from typing import Literal, get_args

import torch
from torch import Tensor

from burnprobe._errors import StudyError
from burnprobe._models.faults import NeedsOneItem

Pool = Literal["first", "last", "mean", "max"]


def check_pool(pool: object) -> None:
    if not isinstance(pool, str) or pool not in get_args(Pool):
        hint = "; for a row a token, set unit to 'token'" * (str(pool).lower() == "none")
        raise StudyError(f"pool: unknown value {pool!r}; expected one of {', '.join(get_args(Pool))}{hint}")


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


def narrowed(among: Tensor, pool: Pool) -> Tensor:
    """Those of the [row, token] flags that `pool` reads."""
    if pool in ("mean", "max"):
        return among
    count = among.cumsum(1)
    return among & (count == (1 if pool == "first" else count[:, -1:]))


def pooled(state: Tensor, among: Tensor, pool: Pool) -> Tensor:
    """[row, width], in at least f32, from [row, token, width] and its flags. A row without a token is NaN."""
    state = state.to(torch.promote_types(state.dtype, torch.float32))
    read = narrowed(among, pool)[..., None]
    if pool == "max":
        return state.masked_fill(~read, -torch.inf).amax(1).masked_fill(~read.any(1), torch.nan)
    return state.masked_fill(~read, 0).sum(1) / read.sum(1)
