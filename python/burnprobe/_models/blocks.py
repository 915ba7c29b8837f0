"""The sites inside a transformer's blocks: the outputs of attention and of the MLP, its neurons, and the heads."""

import re
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, Literal, NamedTuple, get_args

import torch
from torch import Tensor, nn

from burnprobe._errors import StudyError
from burnprobe._models.hooks import Site
from burnprobe._models.protocol import Visit
from burnprobe._models.support import ELSEWHERE

SiteKind = Literal["residual", "attention", "mlp", "neurons", "heads"]
LAYER_NAME = re.compile(r"(layer|attention|mlp|neurons|head(?=_\d+_))_(\d+)(?:_\d+)?")
KINDS: dict[str, SiteKind] = {"attention": "attention", "mlp": "mlp", "neurons": "neurons", "head": "heads"}
IN_ATTENTION = re.compile(r"attn|attention", re.IGNORECASE)
IN_MLP = re.compile(r"mlp|ffn|feed_?forward|fc2$|output\.dense$|DenseReluDense", re.IGNORECASE)
HEAD_COUNTS = ("num_attention_heads", "num_heads", "n_heads", "n_head")


class Call(NamedTuple):
    """One call of a module, with the shapes of its first input and output."""

    site: Site
    takes: torch.Size
    gives: torch.Size


@dataclass(frozen=True)
class InnerSites:
    """Those of one kind, in every block that has one."""

    sites: dict[str, Site]
    heads: dict[str, int]
    """How many layers a site falls into, if it has the heads side by side."""

    def visitor(self, visit: Visit, items: int) -> Visit:
        def inner(name: str, state: Tensor) -> Tensor:
            # Some MLPs take the tokens of all items as one list.
            tokens = state.reshape(items, -1, state.shape[-1])
            if name not in self.heads:
                return visit(name, tokens).reshape(state.shape)
            heads = enumerate(tokens.chunk(self.heads[name], -1))
            return torch.cat([visit(f"{name}_{head}", part) for head, part in heads], -1).reshape(state.shape)

        return inner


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


def inner_sites(model: Any, blocks: Sequence[Sequence[Call]], states: Sequence[Tensor], kind: SiteKind) -> InnerSites:
    """`blocks` has the calls that end between each of the hidden `states` and the next."""
    found, name = InnerSites({}, {}), type(model).__name__
    for depth, (calls, state) in enumerate(zip(blocks, states[1:], strict=True), 1):
        # Windowed attention regroups the tokens, so its rows are no longer the items.
        fitting = [
            call
            for call in calls
            if call.gives in (state.shape, state.shape[1:]) and call.takes[:-1] == call.gives[:-1]
        ]
        call = _last_projection(model, fitting, is_attention=kind in ("attention", "heads"))
        if kind in ("mlp", "neurons") and (mixture := _mixture(model, fitting)):
            if kind == "neurons":
                raise StudyError(f"site: {name} is a mixture of experts, which share no neurons; {ELSEWHERE}")
            call = mixture
        if call is None:
            continue
        site = call.site if kind in ("attention", "mlp") else Site(call.site.module, call.site.call, 0)
        layer = f"{'head' if kind == 'heads' else kind}_{depth}"
        found.sites[layer] = site
        if kind == "heads":
            found.heads[layer] = _head_count(model, call)
    if not found.sites:
        raise StudyError(f"site: the blocks of {name} are not recognised, so it has no site {kind!r}; {ELSEWHERE}")
    return found


def _last_projection(model: nn.Module, calls: Sequence[Call], *, is_attention: bool) -> Call | None:
    """A wrapper, as of LoRA, ends after its parts, so it is the one that is found."""
    for call in reversed(calls):
        module, path = model.get_submodule(call.site.module), call.site.module
        # GPT-2's Conv1D is a linear layer too.
        is_linear = hasattr(module, "in_features") or type(module).__name__ == "Conv1D"
        in_attention = bool(IN_ATTENTION.search(path))
        if is_linear and (in_attention if is_attention else not in_attention and IN_MLP.search(path)):
            is_input = re.search(r"\b(q|k|v|query|key|value)(_proj|_lin)?$", path)
            return None if is_input else call
    return None


def _mixture(model: nn.Module, calls: Sequence[Call]) -> Call | None:
    return next((call for call in calls if hasattr(model.get_submodule(call.site.module), "experts")), None)


def _head_count(model: Any, call: Call) -> int:
    """As the nearest module around the projection states it, or else the model's config."""
    parts = call.site.module.split(".")
    around = [model.get_submodule(".".join(parts[:length])) for length in range(len(parts) - 1, 0, -1)]
    owners = [*around, model.config.get_text_config()]
    counts = (getattr(owner, key, None) for owner in owners for key in HEAD_COUNTS)
    count = next((count for count in counts if isinstance(count, int)), 0)
    if count < 1 or call.takes[-1] % count:
        raise StudyError(f"site: the heads that {call.site.module!r} takes cannot be told apart; {ELSEWHERE}")
    return count
