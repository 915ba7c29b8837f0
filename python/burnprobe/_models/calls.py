"""The calls of a traced pass, and the part of its block that each belongs to."""

import re
from collections.abc import Sequence
from typing import Literal, NamedTuple

from torch import Tensor, nn

from burnprobe._models.hooks import Site

Branch = Literal["attention", "mlp"]
IN_ATTENTION = re.compile(r"attn|attention", re.IGNORECASE)
IN_MLP = re.compile(r"mlp|ffn|feed_?forward|moe|expert|fc2$|output\.dense$|DenseReluDense", re.IGNORECASE)
# Hybrid models mix their tokens in other ways in some blocks, and may call every branch a mixer.
IN_MIXER = re.compile(r"mamba|mixer|conv|temporal", re.IGNORECASE)
MLP_CLASS = re.compile(r"(MLP|MoE)$", re.IGNORECASE)


class Call(NamedTuple):
    """One call of a module, with its first input and output as they were then."""

    site: Site
    module: nn.Module
    takes: Tensor
    gives: Tensor

    @property
    def is_norm(self) -> bool:
        return "norm" in type(self.module).__name__.lower()

    @property
    def is_linear(self) -> bool:
        # GPT-2's Conv1D is a linear layer too.
        return hasattr(self.module, "in_features") or type(self.module).__name__ == "Conv1D"


class Block(NamedTuple):
    """What happens between two states of the residual stream, for one item."""

    calls: Sequence[Call]
    """In the order in which they ended."""
    before: Tensor
    after: Tensor

    def fits(self, call: Call) -> bool:
        """Whether it gives a state for each token. Some MLPs take the tokens of all items as one list."""
        return call.gives.shape in (self.after.shape, self.after.shape[1:])


def branches(model: nn.Module, block: Block) -> dict[Branch, list[Call]]:
    """The calls that give states, by branch. A norm, a scale or dropout goes with the weights that came before it."""
    found: dict[Branch, list[Call]] = {}
    branch = None
    for call in block.calls:
        if call.is_linear:
            branch = _named_branch(model, call.site.module)
        elif not call.is_norm and next(call.module.parameters(), None) is not None:
            branch = _named_branch(model, call.site.module) or branch
        if branch is not None:
            found.setdefault(branch, []).extend([call] * block.fits(call))
    return found


def enclosing(model: nn.Module, path: str) -> list[nn.Module]:
    """The module at `path` and those around it, from the inside out."""
    parts = path.split(".")
    return [model.get_submodule(".".join(parts[:length])) for length in range(len(parts), 0, -1)]


def _named_branch(model: nn.Module, path: str) -> Branch | None:
    if IN_ATTENTION.search(path):
        return "attention"
    if IN_MLP.search(path) or any(MLP_CLASS.search(type(module).__name__) for module in enclosing(model, path)):
        return "mlp"
    return "attention" if IN_MIXER.search(path) else None
