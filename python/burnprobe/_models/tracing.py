"""Finds where a transformers model makes each of its `hidden_states`, by watching one pass.

Architectures name their parts freely, and differ in whether the last state is normalised, so nothing is assumed.
"""

from collections import Counter
from collections.abc import Mapping
from contextlib import suppress
from dataclasses import dataclass
from functools import partial
from itertools import pairwise
from typing import Any

import torch
from torch import Tensor, nn

from burnprobe._errors import InputError, StudyError
from burnprobe._models.blocks import InnerSites, SiteKind, inner_sites
from burnprobe._models.calls import Block, Call
from burnprobe._models.channels import Channels
from burnprobe._models.hooks import Enough, Site, evaluating, pausing_visits, visiting
from burnprobe._models.placement import sharing_weights
from burnprobe._models.support import ELSEWHERE, first_line


@dataclass(frozen=True)
class Layout:
    """Where a model's states pass."""

    layers: dict[str, Site]
    """The site of each hidden state."""
    before_norm: dict[str, Site]
    """For a last layer that is normalised, the site of the residual stream that it is made from."""
    inner: InnerSites | None
    """The sites inside the blocks, if some were asked for."""


def find_sites(model: nn.Module, inputs: Mapping[str, Any], kind: SiteKind) -> Layout:
    """Finds the hidden states, and the sites of another `kind` between them."""
    name = type(model).__name__
    # Asked for its states, transformers leaves hooks on a model for good. So a twin that shares the weights is asked.
    twin = sharing_weights(model).eval()
    watcher = _Watcher(twin)
    with torch.no_grad(), pausing_visits():
        try:
            states = getattr(twin(**inputs, output_hidden_states=True), "hidden_states", None)
        except (AttributeError, TypeError, ValueError, RuntimeError) as error:
            raise StudyError(f"{name} does not run on this input: {first_line(error)}") from error
    if not states:
        raise StudyError(f"{name} gives no hidden_states; {ELSEWHERE}")
    for depth, state in enumerate(states):
        if isinstance(state, Tensor) and state.isnan().any():
            raise InputError(f"the model gives NaN in layer 'layer_{depth}', which is {state.dtype}")
    seen = [watcher.sites_of(state) if isinstance(state, Tensor) and len(state) == 1 else [] for state in states]
    sites = {}
    for depth, (passed, following) in enumerate(zip(seen, [*seen[1:], []], strict=True)):
        site = _source(twin, passed, following)
        if site is None:
            raise StudyError(f"{name} does not pass hidden state {depth} between modules as it reports it; {ELSEWHERE}")
        sites[f"layer_{depth}"] = site
    last = f"layer_{len(states) - 1}"
    stream = _before_final_norm(twin, watcher, sites[last])
    before_norm = {} if stream is None else {last: stream}
    if kind == "residual":
        return Layout(sites, before_norm, None)
    blocks = [watcher.between(start, end) for start, end in pairwise((sites | before_norm).values())]
    return Layout(sites, before_norm, inner_sites(twin, blocks, kind))


def differ(one: Tensor, other: Tensor) -> bool:
    """Whether two states differ by more than rounding."""
    rounding = max(1e-3, 8 * torch.finfo(one.dtype).eps)
    return bool((one.float() - other.float()).norm() > rounding * one.float().norm())


def patch_flags(model: nn.Module, site: Site, like: Tensor, channels: Channels) -> Tensor:
    """Flags the tokens of the embedding that depend on the image, which class and register tokens do not."""
    states = []

    def keep(_: str, state: Tensor) -> Tensor:
        states.append(state.cpu())
        raise Enough

    pixels = torch.randn(2, *like.shape[1:], generator=torch.Generator().manual_seed(0)).to(like)
    with torch.no_grad(), evaluating(model), suppress(Enough), visiting(model, {"layer_0": site}, keep, channels):
        model(pixel_values=pixels)
    return (states[0][0] != states[0][1]).any(1)


def sees_padding(model: nn.Module, sites: Mapping[str, Site], ids: Tensor, options: Mapping[str, Any]) -> bool:
    """Whether a text's states depend on what lies under its mask, as they do in ConvBERT, MobileBERT and FNet."""
    start = ids[:1, : min(2, ids.shape[1] - 1)]
    pair = torch.cat([start.expand(2, -1), torch.tensor([[0], [1]], device=ids.device)], 1)
    mask = torch.ones_like(pair)
    mask[:, -1] = 0
    differs = []

    def compare(_: str, state: Tensor) -> Tensor:
        differs.append(differ(*state[:, : start.shape[1]]))
        return state

    with torch.no_grad(), evaluating(model), visiting(model, sites, compare, Channels(-1)):
        try:
            model(input_ids=pair, attention_mask=mask, **options)
        except ValueError as error:
            raise StudyError(f"{type(model).__name__} does not run on a padded batch: {first_line(error)}") from error
    return any(differs)


def sees_context(model: Any, site: Site, ids: Tensor, options: Mapping[str, Any]) -> bool:
    """Whether the state at a site depends on an earlier token, which an embedding does not."""
    # Some models count positions by the tokens that are not padding, and special tokens stand at the ends.
    middle = getattr(model.config.get_text_config(), "vocab_size", 2) // 2
    states = []

    def keep(_: str, state: Tensor) -> Tensor:
        states.append(state[:, 1:].clone())
        raise Enough

    for first in (middle - 1, middle):
        text = torch.cat([ids.new_tensor([[first]]), ids[:, 1:]], 1)
        with torch.no_grad(), evaluating(model), suppress(Enough), visiting(model, {"": site}, keep, Channels(-1)):
            model(input_ids=text, attention_mask=torch.ones_like(text), **options)
    return not torch.equal(*states)


def _source(model: nn.Module, passed: list[Site], following: list[Site]) -> Site | None:
    """The site from which an edit reaches everything that uses the state."""
    if not passed or passed[0].argument is None:
        return next(iter(passed), None)
    # No module made it, as with a sum of embeddings. So it is edited on its way into the block that makes the next.
    makers = [f"{site.module}." for site in following if site.argument is None]
    takers = [
        site
        for site in passed
        if site.argument is not None and (not following or any(name.startswith(f"{site.module}.") for name in makers))
    ]
    return max(takers, key=lambda site: len(list(model.get_submodule(site.module).parameters())), default=None)


def _before_final_norm(model: nn.Module, watcher: "_Watcher", last: Site) -> Site | None:
    """The input of the norm that follows the last block, if the state at `last` has been through one."""
    site: Site | None = last
    # Blocks are numbered, so a module with a number in its path is part of one. So is BERT's last norm.
    while site is not None and site.argument is None and not any(map(str.isdigit, site.module.split("."))):
        taken = Site(site.module, site.call, 0)
        if "norm" in type(model.get_submodule(site.module)).__name__.lower():
            return taken if taken in watcher.times else None
        site = watcher.maker_of(taken)
    return None


class _Watcher:
    """Notes, in order, the sites at which each tensor passes."""

    def __init__(self, model: nn.Module) -> None:
        self.calls: list[Call] = []
        """In the order in which they ended."""
        self.times: dict[Site, int] = {}
        """How many of those had ended when a tensor passed each site."""
        self._calls: Counter[str] = Counter()
        # The tensor is kept so that no other gets its address, and a copy because it may yet change in place.
        self._seen: dict[Site, tuple[Tensor, Tensor]] = {}
        for name, module in model.named_modules():
            module.register_forward_pre_hook(partial(self._before, name), with_kwargs=True)
            module.register_forward_hook(partial(self._after, name))

    def sites_of(self, state: Tensor) -> list[Site]:
        return [
            site
            for site, (seen, then) in self._seen.items()
            if seen.data_ptr() == state.data_ptr() and torch.equal(then, state)
        ]

    def maker_of(self, taken: Site) -> Site | None:
        """The first site of the tensor that a module took."""
        return next(iter(self.sites_of(self._seen[taken][0])), None) if taken in self._seen else None

    def between(self, start: Site, end: Site) -> Block:
        return Block(self.calls[self.times[start] : self.times[end]], self._seen[start][1], self._seen[end][1])

    def _before(self, name: str, _: nn.Module, args: tuple[Any, ...], kwargs: dict[str, Any]) -> None:
        arguments: list[tuple[int | str, Any]] = [*enumerate(args), *kwargs.items()]
        for argument, value in arguments:
            self._note(value, Site(name, self._calls[name], argument))

    def _after(self, name: str, module: nn.Module, _args: tuple[Any, ...], output: Any) -> None:
        site = Site(name, self._calls[name])
        taken = Site(name, self._calls[name], 0)
        self._note(output[0] if isinstance(output, tuple | list) and output else output, site)
        if site in self._seen and taken in self._seen:
            self.calls.append(Call(site, module, self._seen[taken][1], self._seen[site][1]))
            self.times[site] = len(self.calls)
        self._calls[name] += 1

    def _note(self, value: Any, site: Site) -> None:
        if isinstance(value, Tensor) and value.ndim >= 2:
            self._seen[site] = (value, value.clone())
            self.times[site] = len(self.calls)
