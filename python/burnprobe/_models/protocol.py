"""What extraction and intervention need of a model."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple, Protocol, runtime_checkable

from torch import Tensor

from burnprobe._models.items import Span

Visit = Callable[[str, Tensor], Tensor]


class Part(NamedTuple):
    """Characters that the user wrote: a text, one text of a pair, or a message's content, reasoning or call."""

    role: str | None
    start: int
    end: int


class Content(NamedTuple):
    """A text or a message's content as it was given, and where the model reads what a template has left of it."""

    role: str | None
    message: int
    """Its place in the chat or the pair."""
    given: str
    start: int
    end: int


@dataclass(frozen=True, kw_only=True)
class Alignment:
    """An item as the model reads it, and where its tokens stand."""

    text: str
    parts: Sequence[Part]
    contents: Sequence[Content]
    offsets: Sequence[Span]
    """The characters of the token at each place. One that the tokenizer adds has none."""
    cut: Sequence[Span]
    """Those of the tokens that did not fit."""


@dataclass(frozen=True, kw_only=True)
class Batch:
    """Some texts or images, ready for a model."""

    inputs: Any
    """Whatever the adapter's `forward` needs."""
    mask: Tensor | None = None
    """[item, token], false under padding. `None` if nothing is padded."""
    words: Sequence[Sequence[Sequence[int]]] | None = None
    """For items that are lists of words: the places of each word's tokens, which may be none."""
    tokens: Sequence[Sequence[str]] | None = None
    """The text of the token at each place."""
    truncated: Sequence[bool] | None = None
    """Whether each item was cut to fit the model."""
    alignments: Sequence[Alignment] | None = None
    """What `roles` and `span` choose tokens by. `TransformersAdapter` fills it in."""
    all_unknown: Sequence[bool] | None = None
    """Whether the tokenizer knows no token of each item."""
    has_bos: Sequence[bool] | None = None
    """Whether each item's token at place 0 only marks its beginning. An `encoder` does not get that one."""
    find_patches: Callable[[], Tensor] | None = None
    """For images: gives a flag for each token, which is false for class and register tokens."""


@dataclass(frozen=True, kw_only=True)
class Output:
    """What a model made of a batch. A `behaviour` turns it into a number for each item."""

    raw: Any
    """What the model returned."""
    logits: Tensor | None = None
    """[item, class]. A language model's are for the next token, or for the first masked one."""
    rows: Sequence[int] = ()
    """Each item's place among all the texts. `intervene` fills it in."""


@runtime_checkable
class ModelAdapter(Protocol):
    """A frozen model whose layers can be read and edited."""

    def encode(self, items: Sequence[Any]) -> Batch:
        """Prepares texts, lists of words, or whatever else the model takes."""

    def forward(self, batch: Batch, visit: Visit) -> Output:
        """Runs the model, and goes on from `visit(name, state)` in place of each layer's state.

        A state is [item, token, width] or [item, width]. Gradients must be left as the caller has set them.
        """
