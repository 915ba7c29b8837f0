"""Finds the outputs that a block adds to the residual stream, by trying which of them sum to its step."""

import re
from collections.abc import Mapping, Sequence
from itertools import chain, combinations, product
from typing import Any, NamedTuple

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor

from burnprobe._models.calls import Block, Branch, Call
from burnprobe._models.hooks import Site

# The sum may be off by this many units in the last place of the stream, and by this share of it in any type.
ROUNDING_UNITS = 2
LEAST_ERROR = 1e-5
# A sum with more terms or free scales is taken only if it divides the error by more than this.
LEAST_GAIN = 1.5
# Which experts run depends on the text, so none is a site.
ONE_EXPERT = re.compile(r"\.experts\.(expert_)?\d")


class Term(NamedTuple):
    """An output, and the factor by which the block multiplies it."""

    site: Site
    scale: float


class _Sum(NamedTuple):
    """One way to make the step, from the outputs at some places."""

    places: Sequence[int]
    scales: NDArray[np.float64]
    error: float


def additions(block: Block, branches: Mapping[Branch, Sequence[Call]]) -> dict[Branch, list[Term]] | None:
    """For each branch, the one or two outputs that it adds. `None` if no choice of them gives the block's step."""
    outputs = [(branch, call) for branch, calls in branches.items() for call in _candidates(branch, calls)]
    choices = []
    for branch in branches:
        places = [place for place, (other, _) in enumerate(outputs) if other == branch]
        choices.append([*combinations(places, 1), *combinations(places, 2)])
    subsets = sorted((list(chain(*choice)) for choice in product(*choices)), key=len)
    if not subsets:
        return None
    # Each token counts alike, although the first one's state may be many times as large as the others.
    after = _by_token(block.after)
    lengths = after.norm(dim=1, keepdim=True).clamp(min=1e-30) * len(after) ** 0.5
    tensors = [*(_by_token(call.gives) for _, call in outputs), _step(block)]
    vectors = torch.stack([(tensor / lengths).flatten() for tensor in tensors])
    products = (vectors @ vectors.T).numpy()
    sums = [_sum(products, subset, is_scaled) for is_scaled in (False, True) for subset in subsets]
    least = min(found.error for found in sums)
    best = next(found for found in sums if found.error <= max(LEAST_GAIN * least, LEAST_ERROR))
    if best.error > max(LEAST_ERROR, ROUNDING_UNITS * torch.finfo(block.after.dtype).eps):
        return None
    terms: dict[Branch, list[Term]] = {branch: [] for branch in branches}
    for place, scale in zip(best.places, best.scales, strict=True):
        branch, call = outputs[place]
        # The digits beyond these are those of the traced text's rounding.
        terms[branch].append(Term(call.site, float(f"{scale:.6g}")))
    return terms


def _candidates(branch: Branch, calls: Sequence[Call]) -> list[Call]:
    """Of calls that give the same, the last is kept: an edit there reaches the stream, whatever lies within."""
    if branch == "attention":
        # Queries and values may be as wide as the stream, and only slow the search.
        ends = [place for place, call in enumerate(calls) if call.is_linear]
        calls = calls[ends[-2] if len(ends) > 1 else 0 :]
    calls = [call for call in calls if not ONE_EXPERT.search(call.site.module)]
    return [
        call
        for place, call in enumerate(calls)
        if not any(torch.equal(call.gives.flatten(), later.gives.flatten()) for later in calls[place + 1 :])
    ]


def _step(block: Block) -> Tensor:
    """What the block adds. BERT and its kin normalise the stream itself after each addition, which is left aside."""
    step = _by_token(block.after) - _by_token(block.before)
    norms = [call for call in block.calls if call.is_norm and block.fits(call)]
    if norms and torch.equal(norms[-1].gives.flatten(), block.after.flatten()):
        for norm in norms:
            step -= _by_token(norm.gives) - _by_token(norm.takes)
    return step


def _sum(products: NDArray[np.float64], places: Sequence[int], is_scaled: bool) -> _Sum:
    """`products` has the inner products of the outputs and, last, the step."""
    among, with_step = products[np.ix_(places, places)], products[places, -1]
    scales: NDArray[Any] = np.linalg.lstsq(among, with_step, rcond=None)[0] if is_scaled else np.ones(len(places))
    square = products[-1, -1] - 2 * scales @ with_step + scales @ among @ scales
    return _Sum(places, scales, float(np.sqrt(max(square, 0))) if (scales > 0).all() else np.inf)


def _by_token(state: Tensor) -> Tensor:
    return state.cpu().double().reshape(-1, state.shape[-1])
