"""How a layer's tokens become one row. Interventions edit the same tokens that extraction reads."""

from typing import Literal, get_args

import torch
from torch import Tensor

from burnprobe._errors import StudyError

Pool = Literal["first", "last", "mean", "max"]


def check_pool(pool: str) -> None:
    if pool not in get_args(Pool):
        raise StudyError(f"pool: unknown value {pool!r}; expected one of {', '.join(get_args(Pool))}")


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
