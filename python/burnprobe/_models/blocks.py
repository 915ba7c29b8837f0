"""The sites inside a transformer's blocks: what attention and the MLP add, the MLP's neurons, and the heads."""

import re
from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from typing import Any, Literal, get_args

import torch
from torch import Tensor

from burnprobe._errors import StudyError
from burnprobe._models.additions import Term, additions
from burnprobe._models.calls import IN_ATTENTION, Block, Branch, Call, branches, enclosing
from burnprobe._models.hooks import Site
from burnprobe._models.protocol import Visit
from burnprobe._models.support import ELSEWHERE

SiteKind = Literal["residual", "attention", "mlp", "neurons", "heads"]
LAYER_NAME = re.compile(r"(layer|attention|mlp|neurons|head(?=_\d+_))_(\d+)(?:_\d+)?")
KINDS: dict[str, SiteKind] = {"attention": "attention", "mlp": "mlp", "neurons": "neurons", "head": "heads"}
BRANCHES: dict[SiteKind, Branch] = {"attention": "attention", "heads": "attention", "mlp": "mlp", "neurons": "mlp"}
INPUT_PROJECTION = re.compile(r"\b(q|k|v|query|key|value|receptance)(_proj|_lin)?$")
# What reaches the last projection is a value for each head, so the values' numbers come first.
HEAD_COUNTS = ("num_v_heads", "num_attention_heads", "num_heads", "n_heads", "n_head")
HEAD_WIDTHS = ("v_head_dim", "head_v_dim", "head_dim")


@dataclass(frozen=True)
class InnerSites:
    """Those of one kind, in every block that has one."""

    sites: dict[str, Site] = field(default_factory=dict)
    heads: dict[str, int] = field(default_factory=dict)
    """How many layers a site falls into, if it has the heads side by side."""
    scales: dict[str, float] = field(default_factory=dict)
    """The factor by which the block multiplies a site's output before it adds it."""
    summands: dict[str, str] = field(default_factory=dict)
    """For a site that is an earlier part of a layer, as experts beside a dense MLP are, that layer."""

    def visitor(self, visit: Visit, items: int) -> Visit:
        earlier: dict[str, Tensor] = {}

        def inner(name: str, state: Tensor) -> Tensor:
            # Some MLPs take the tokens of all items as one list.
            tokens = state.reshape(items, -1, state.shape[-1])
            scale = self.scales.get(name, 1.0)
            if name in self.heads:
                heads = enumerate(tokens.chunk(self.heads[name], -1))
                return torch.cat([visit(f"{name}_{head}", part) for head, part in heads], -1).reshape(state.shape)
            if name in self.summands:
                earlier[self.summands[name]] = scale * tokens
                return state
            if scale == 1 and name not in earlier:
                return visit(name, tokens).reshape(state.shape)
            added = scale * tokens + earlier.pop(name, 0)
            # The last part bears all of an edit. The copy keeps one that is made in place from going unseen.
            return state + ((visit(name, added.clone()) - added) / scale).reshape(state.shape)

        return inner

    def add_sum(self, layer: str, terms: Sequence[Term]) -> None:
        """`terms` are in the order in which they are made."""
        for number, term in enumerate(terms, 1):
            name = layer if number == len(terms) else f"part {number} of {layer}"
            self.sites[name] = term.site
            self.scales[name] = term.scale
            if name != layer:
                self.summands[name] = layer


def checked_site(site: Any) -> SiteKind:
    if not isinstance(site, str) or site not in get_args(SiteKind):
        raise StudyError(f"site: unknown value {site!r}; expected one of {', '.join(get_args(SiteKind))}")
    return site  # type: ignore[return-value]


def site_of(layer: str) -> SiteKind:
    """The kind that a layer's name shows."""
    return KINDS.get(found[1], "residual") if (found := LAYER_NAME.fullmatch(layer)) else "residual"


def depth_of(layer: str) -> int | None:
    """The number that `layers` may call it by."""
    return int(found[2]) if (found := LAYER_NAME.fullmatch(layer)) else None


def inner_sites(model: Any, blocks: Sequence[Block], kind: SiteKind) -> InnerSites:
    """The sites of a kind. Those of attention and the MLP are refused unless they add up in every block."""
    found, name, branch = InnerSites(), type(model).__name__, BRANCHES[kind]
    for depth, block in enumerate(blocks, 1):
        calls = branches(model, block)
        if branch not in calls:
            continue
        layer = f"{'head' if kind == 'heads' else kind}_{depth}"
        if kind in ("attention", "mlp"):
            terms = additions(block, calls) if block.before.shape == block.after.shape else None
            if terms is None:
                raise StudyError(
                    f"site: in block {depth} of {name}, the outputs of attention and the MLP do not add up to the "
                    f"step in the residual stream, so it has no site {kind!r}; {ELSEWHERE}"
                )
            found.add_sum(layer, terms[branch])
        elif kind == "neurons" and any(map(_has_experts, block.calls)):
            raise StudyError(f"site: {name} is a mixture of experts, which share no neurons; {ELSEWHERE}")
        elif (call := _last_projection(calls[branch])) and (kind == "neurons" or _is_attention(model, call)):
            found.sites[layer] = replace(call.site, argument=0)
            if kind == "heads":
                found.heads[layer] = _head_count(model, call)
    if not found.sites:
        raise StudyError(f"site: the blocks of {name} are not recognised, so it has no site {kind!r}; {ELSEWHERE}")
    return found


def _last_projection(calls: Sequence[Call]) -> Call | None:
    """A wrapper, as of LoRA, ends after its parts, so it is the one that is found."""
    linear = [call for call in calls if call.is_linear and call.takes.shape[:-1] == call.gives.shape[:-1]]
    return linear[-1] if linear and not INPUT_PROJECTION.search(linear[-1].site.module) else None


def _has_experts(call: Call) -> bool:
    return hasattr(call.module, "experts") or "expert" in call.site.module


def _is_attention(model: Any, call: Call) -> bool:
    """A block that mixes its tokens in another way, as Mamba's does, has no heads."""
    around = enclosing(model, call.site.module)[1:2]
    return any(map(IN_ATTENTION.search, [call.site.module, *(type(module).__name__ for module in around)]))


def _head_count(model: Any, call: Call) -> int:
    """As the nearest module around the projection states it, since blocks may differ; or else the model's config."""
    width = call.takes.shape[-1]
    for owner in [*enclosing(model, call.site.module)[1:], model.config.get_text_config()]:
        count, head_width = _stated(owner, HEAD_COUNTS), _stated(owner, HEAD_WIDTHS)
        if count and width % count == 0:
            return count
        if count or (head_width and width % head_width):
            break
        if head_width:
            return width // head_width
    raise StudyError(f"site: the heads that {call.site.module!r} takes cannot be told apart; {ELSEWHERE}")


def _stated(owner: object, keys: Sequence[str]) -> int | None:
    return next((number for key in keys if isinstance(number := getattr(owner, key, None), int)), None)
