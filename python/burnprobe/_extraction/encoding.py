"""Turns states into the features of a sparse autoencoder, token by token, and pools those without making them dense."""

from collections.abc import Callable, Mapping, Sequence
from functools import partial
from typing import Any

import torch
from torch import Tensor, nn

from burnprobe._errors import StudyError
from burnprobe._extraction.reading import Row
from burnprobe._models.faults import explained
from burnprobe._models.identity import encoder_digest
from burnprobe._models.pooling import Pool

Encoder = Callable[[Tensor], Tensor]
# An encoder's output is dense as a rule, and may be a million wide.
TOKENS_AT_ONCE = 128


def checked_encoders(given: Any) -> dict[str, Encoder]:
    if given is None:
        return {}
    if not isinstance(given, Mapping) or not all(
        isinstance(key, str) and callable(encoder) for key, encoder in given.items()
    ):
        raise StudyError("encoder: expected a dict from layers' names to functions, such as {'layer_3': sae.encode}")
    return dict(given)


def digest(layer: str, encoder: Encoder, like: Tensor) -> str:
    """What the record knows an encoder by. `like` has the width, type and device of the layer's states."""
    with torch.no_grad():
        return encoder_digest(partial(_features, layer, encoder), like)


def encoded_rows(layer: str, encoder: Encoder, state: Tensor, rows: Sequence[Row], pool: Pool) -> Tensor:
    """Sparse [row, feature] in f32. A row without a token has NaN for its first feature."""
    read = [places if pool in ("mean", "max") else places[:1] if pool == "first" else places[-1:] for _, places in rows]
    tokens = [(row, item, place) for row, (item, _) in enumerate(rows) for place in read[row]]
    # With no token at all, the encoder is still asked for its width.
    owners, items, places = torch.tensor(tokens or [(0, 0, 0)]).T
    states = (state[:, None] if state.ndim == 2 else state)[items.to(state.device), places.to(state.device)]
    features = torch.cat([_features(layer, encoder, chunk) for chunk in states.split(TOKENS_AT_ONCE)]).coalesce()

    width, sizes = features.shape[1], torch.tensor([len(places) for places in read])
    is_read = sizes[owners[features.indices()[0]]] > 0
    (token, feature), values = features.indices()[:, is_read], features.values()[is_read]
    cells, cell_of, counts = (owners[token] * width + feature).unique(return_inverse=True, return_counts=True)
    reduce = "amax" if pool == "max" else "sum"
    pooled = values.new_zeros(len(cells)).scatter_reduce(0, cell_of, values, reduce, include_self=False)
    if pool == "max":
        # A token without an entry has 0 there.
        pooled = torch.where(counts < sizes[cells // width], pooled.clamp(min=0), pooled)
    else:
        pooled = pooled / sizes[cells // width]

    empty = (sizes == 0).nonzero().flatten()
    cells, pooled = torch.cat([cells, empty * width]), torch.cat([pooled, pooled.new_full(empty.shape, torch.nan)])
    indices = torch.stack([cells // width, cells % width])
    return torch.sparse_coo_tensor(indices, pooled, (len(rows), width), check_invariants=False).coalesce()


def _features(layer: str, encoder: Encoder, states: Tensor) -> Tensor:
    """Sparse [token, feature], on the CPU."""
    owner = getattr(encoder, "__self__", encoder)
    weight = next(owner.parameters(), None) if isinstance(owner, nn.Module) else None
    with explained(f"the encoder of {layer!r}"):
        features = encoder(states if weight is None else states.to(weight.device, weight.dtype))
    if not isinstance(features, Tensor) or features.ndim != 2 or len(features) != len(states) or not features.numel():
        found = f"shape {list(features.shape)}" if isinstance(features, Tensor) else f"a {type(features).__name__}"
        raise StudyError(
            f"encoder: that of {layer!r} gives {found} for states of shape {list(states.shape)}; expected a dense or "
            f"sparse tensor, [{len(states)}, features]"
        )
    sparse: Tensor = features.detach().float().to_sparse_coo()
    return sparse.cpu()
