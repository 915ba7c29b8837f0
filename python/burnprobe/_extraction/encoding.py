"""Turns states into the features of a sparse autoencoder, token by token, and pools those without making them dense."""

from collections.abc import Callable, Mapping, Sequence
from contextlib import nullcontext
from functools import partial
from typing import Any

import torch
from torch import Tensor, nn

from burnprobe._errors import StudyError
from burnprobe._extraction.reading import Row
from burnprobe._models.faults import explained
from burnprobe._models.hooks import evaluating
from burnprobe._models.identity import encoder_digest
from burnprobe._models.pooling import Pool, narrowed_places, place_of
from burnprobe._models.protocol import Batch

Encoder = Callable[[Tensor], Tensor]
# An encoder's output is dense as a rule, and may be a million wide.
TOKENS_AT_ONCE = 128


def checked_encoders(given: Any) -> dict[str, Encoder]:
    if given is None:
        return {}
    if isinstance(given, Mapping) and not any(isinstance(encoder, str) for encoder in given.values()):
        # An autoencoder's `forward` decodes too.
        encoders: dict[str, Any] = {layer: getattr(encoder, "encode", encoder) for layer, encoder in given.items()}
        if all(isinstance(layer, str) and callable(encoder) for layer, encoder in encoders.items()):
            return encoders
    raise StudyError("encoder: expected a dict from layers' names to autoencoders or functions: {'layer_3': sae}")


def digest(layer: str, encoder: Encoder, like: Tensor) -> str:
    """What the record knows an encoder by. `like` has the width, type and device of the layer's states."""
    with torch.no_grad():
        return encoder_digest(partial(_features, layer, encoder), like)


def encoded_rows(layer: str, encoder: Encoder, state: Tensor, rows: Sequence[Row], pool: Pool, batch: Batch) -> Tensor:
    """Sparse [row, feature] in f32. A row without a token has NaN for its first feature."""
    has_bos = batch.has_bos if batch.has_bos is not None and state.ndim == 3 else [False] * len(state)
    read = [_read(places, pool, batch, has_bos=has_bos[item]) for item, places in rows]
    tokens = [(row, item, place) for row, (item, _) in enumerate(rows) for place in read[row]]
    # With no token at all, the encoder is still asked for its width.
    owners, items, places = torch.tensor(tokens or [(0, 0, 0)]).T
    states = (state[:, None] if state.ndim == 2 else state)[items.to(state.device), places.to(state.device)]
    # Each text goes alone, since a batch top-k encoder lets all the tokens that it is given compete.
    texts = states.split(items.unique_consecutive(return_counts=True)[1].tolist())
    chunks = [chunk for text in texts for chunk in text.split(TOKENS_AT_ONCE)]
    features = torch.cat([_features(layer, encoder, chunk) for chunk in chunks]).coalesce()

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

    empty = torch.tensor([not narrowed_places(places, pool, batch) for _, places in rows]).nonzero().flatten()
    cells, pooled = torch.cat([cells, empty * width]), torch.cat([pooled, pooled.new_full(empty.shape, torch.nan)])
    indices = torch.stack([cells // width, cells % width])
    return torch.sparse_coo_tensor(indices, pooled, (len(rows), width), check_invariants=False).coalesce()


def _read(places: Sequence[int], pool: Pool, batch: Batch, *, has_bos: bool) -> Sequence[int]:
    """The places of a row that are encoded. Autoencoders are not trained on BOS, whose state dwarfs all others."""
    if has_bos and place_of(pool) == 0:
        places = [place for place in places if place > 0]
    return [place for place in narrowed_places(places, pool, batch) if place > 0 or not has_bos]


def _features(layer: str, encoder: Encoder, states: Tensor) -> Tensor:
    """Sparse [token, feature], on the CPU."""
    owner = getattr(encoder, "__self__", encoder)
    weight = next(owner.parameters(), None) if isinstance(owner, nn.Module) else None
    with explained(f"the encoder of {layer!r}"), evaluating(owner) if isinstance(owner, nn.Module) else nullcontext():
        features = encoder(states if weight is None else states.to(weight.device, weight.dtype))
    if not isinstance(features, Tensor) or features.ndim != 2 or len(features) != len(states) or not features.numel():
        found = f"shape {list(features.shape)}" if isinstance(features, Tensor) else f"a {type(features).__name__}"
        raise StudyError(
            f"encoder: that of {layer!r} gives {found} for states of shape {list(states.shape)}; expected a dense or "
            f"sparse tensor, [{len(states)}, features]"
        )
    sparse: Tensor = features.detach().float().to_sparse_coo()
    return sparse.cpu()
