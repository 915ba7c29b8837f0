"""Tokenizes texts, lists of words, pairs and chats, and finds each word's tokens."""

import inspect
import reprlib
from bisect import bisect_right
from collections.abc import Sequence
from dataclasses import dataclass
from itertools import compress
from numbers import Integral
from typing import Any

import torch

from burnprobe._errors import InputError, StudyError
from burnprobe._feedback import warn
from burnprobe._models.chats import omissions, rendered
from burnprobe._models.faults import item_at
from burnprobe._models.items import Pair, Sentence, Span, is_chat, is_words
from burnprobe._models.messages import Chat
from burnprobe._models.protocol import Alignment, Batch, Content, Part
from burnprobe._models.selection import overlapping

# A tokenizer that knows of no limit reports a huge one.
NO_LIMIT = 10**9
# How tokenizers spell a space.
SPACES = " ▁Ġ"


@dataclass(frozen=True)
class _Written:
    """An item as one text."""

    text: str
    parts: list[Part]
    words: Sequence[Span] | None = None
    is_pair: bool = False
    chat_contents: list[Content] | None = None

    @property
    def contents(self) -> list[Content]:
        if self.chat_contents is not None:
            return self.chat_contents
        return [
            Content(None, place, self.text[start:end], start, end) for place, (_, start, end) in enumerate(self.parts)
        ]


@dataclass(frozen=True)
class _Tokenized:
    ids: list[int]
    segments: list[int]
    words: list[list[int]] | None
    alignment: Alignment
    truncated: bool
    is_empty: bool
    is_all_unknown: bool


class TextEncoder:
    """Pads and cuts on the right by itself, so the tokenizer's own settings neither matter nor change."""

    def __init__(self, model: Any, tokenizer: Any, max_length: int | None) -> None:
        self.tokenizer = tokenizer
        config = model.config.get_text_config()
        positions = _positions(model, config)
        least = tokenizer.num_special_tokens_to_add() + 1
        if max_length is not None and not (isinstance(max_length, Integral) and least <= max_length <= positions):
            most = f"to {positions:,}" if positions < NO_LIMIT else "up"
            raise StudyError(f"max_length is {max_length!r}; this model takes a whole number from {least} {most}")
        self.max_length = int(max_length or min(positions, tokenizer.model_max_length))
        self._vocabulary = getattr(config, "vocab_size", None) or NO_LIMIT
        # A decoder that classifies finds a text's end by the config's padding token.
        padding = getattr(config, "pad_token_id", None)
        self._padding = padding if padding is not None and 0 <= padding < self._vocabulary else 0
        self._has_offsets = bool(getattr(tokenizer, "is_fast", False))
        self._takes_segments = "token_type_ids" in inspect.signature(model.forward).parameters
        self._has_joined_pair = False
        self._omissions: set[str] = set()
        # GPT-2's one special token goes by every name, and RoBERTa's first token is its class token.
        unknown, bos = tokenizer.unk_token_id, tokenizer.bos_token_id
        self._unknown = None if unknown in (bos, tokenizer.eos_token_id) else unknown
        self._bos = None if bos == tokenizer.cls_token_id else bos

    def encode(self, items: Sequence[Any], device: torch.device) -> Batch:
        texts = []
        for place, item in enumerate(items):
            with item_at(place):
                texts.append(self._tokenized(self._written(item)))
        lengths = torch.tensor([len(text.ids) for text in texts])
        width = max(1, int(lengths.max()))
        ids = torch.tensor([text.ids + [self._padding] * (width - len(text.ids)) for text in texts])
        if ids.max() >= self._vocabulary:
            raise StudyError(f"the tokenizer gives token {int(ids.max())}, but the model has only {self._vocabulary}")
        # Attention to nothing at all is NaN, so an empty text attends to one token of padding.
        attended = torch.arange(width) < lengths.clamp(min=1)[:, None]
        inputs = {"input_ids": ids, "attention_mask": attended.long()}
        if self._takes_segments and any(any(text.segments) for text in texts):
            inputs["token_type_ids"] = torch.tensor([text.segments + [0] * (width - len(text.ids)) for text in texts])
        words = [text.words for text in texts if text.words is not None]
        return Batch(
            inputs={name: values.to(device) for name, values in inputs.items()},
            mask=(attended & torch.tensor([[not text.is_empty] for text in texts])).to(device),
            words=words if len(words) == len(texts) else None,
            tokens=[self.tokenizer.convert_ids_to_tokens(text.ids) for text in texts],
            truncated=[text.truncated for text in texts],
            alignments=[text.alignment for text in texts] if self._has_offsets else None,
            all_unknown=[text.is_all_unknown for text in texts],
            has_bos=[text.ids[:1] == [self._bos] for text in texts],
        )

    def _written(self, item: Any) -> _Written:
        if is_chat(item):
            return self._written_chat(Chat.of(item))
        if isinstance(item, str):
            return _Written(item, [Part(None, 0, len(item))])
        if isinstance(item, Pair):
            text = f"{item.first} {item.second}"
            parts = [Part(None, 0, len(item.first)), Part(None, len(item.first) + 1, len(text))]
            return _Written(text, parts, is_pair=self._separates_pairs())
        if not is_words(item):
            raise InputError(f"this model takes texts, lists of words, pairs or chats, not {reprlib.repr(item)}")
        if len(item) and not self._has_offsets:
            raise StudyError(f"{type(self.tokenizer).__name__} gives no character offsets, so words cannot be aligned")
        sentence = Sentence.of(item)
        return _Written(sentence.text, [Part(None, 0, len(sentence.text))], sentence.spans)

    def _written_chat(self, chat: Chat) -> _Written:
        rendering = rendered(self.tokenizer, chat)
        omitted = [what for what in omissions(chat, rendering) if what not in self._omissions]
        self._omissions.update(omitted)
        warn([f"the model's chat template does not render {what}, so the model never reads that" for what in omitted])
        return _Written(rendering.text, rendering.parts, chat_contents=rendering.contents)

    def _is_all_unknown(self, written: _Written, ids: list[int], offsets: Sequence[Span]) -> bool:
        """Whether the tokenizer knows nothing of what the user wrote. It knows a template's words, and spaces."""
        if self._unknown not in ids:
            return False
        if written.chat_contents is not None and self._has_offsets:
            is_said = overlapping(offsets, [(part.start, part.end) for part in written.parts])
            ids = list(compress(ids, is_said.tolist()))
        known = self.tokenizer.convert_ids_to_tokens([token for token in ids if token != self._unknown])
        return self._unknown in ids and not "".join(known).strip(SPACES)

    def _separates_pairs(self) -> bool:
        if self.tokenizer.num_special_tokens_to_add(pair=True) > self.tokenizer.num_special_tokens_to_add():
            return True
        if not self._has_joined_pair:
            warn(["this model's tokenizer has no separator for a pair, so the two texts are joined by a space"])
        self._has_joined_pair = True
        return False

    def _tokenized(self, written: _Written) -> _Tokenized:
        try:
            written.text.encode()
        except UnicodeEncodeError as error:
            raise InputError(f"the text {reprlib.repr(written.text)} is not valid Unicode: {error.reason}") from error
        texts = [written.text[part.start : part.end] for part in written.parts] if written.is_pair else [written.text]
        found = self.tokenizer(
            *texts,
            add_special_tokens=written.chat_contents is None,
            return_special_tokens_mask=True,
            return_offsets_mapping=self._has_offsets,
            verbose=False,
        )
        ids = found["input_ids"]
        offsets: list[Span] = list(found.get("offset_mapping") or [(0, 0)] * len(ids))
        content = [place for place, is_added in enumerate(found["special_tokens_mask"]) if not is_added]
        doubled, body = _doubled(ids, content)
        second: list[int] = []
        if written.is_pair:
            count = len(self.tokenizer(texts[0], add_special_tokens=False, verbose=False)["input_ids"])
            second, shift = content[count:], written.parts[1].start
            for place in second:
                offsets[place] = (offsets[place][0] + shift, offsets[place][1] + shift)
        room = max(0, self.max_length - (len(ids) - len(doubled) - len(body)))
        cut = _cut([place for place in body if not second or place < second[0]], sorted({*body} & {*second}), room)
        kept = [place for place in range(len(ids)) if place not in cut and place not in doubled]
        words = None
        if written.words is not None:
            renumbered = {place: new for new, place in enumerate(kept)}
            # What is left of a word that was cut in two would pass for the whole.
            words = [
                [renumbered[place] for place in places] if cut.isdisjoint(places) else []
                for places in _aligned(written.words, {place: offsets[place] for place in content})
            ]
        segments = found.get("token_type_ids") or [0] * len(ids)
        return _Tokenized(
            ids=[ids[place] for place in kept],
            segments=[segments[place] for place in kept],
            words=words,
            alignment=Alignment(
                text=written.text,
                parts=written.parts,
                contents=written.contents,
                offsets=[offsets[place] for place in kept],
                cut=[offsets[place] for place in sorted(cut)],
            ),
            truncated=bool(cut),
            is_empty=not content,
            is_all_unknown=self._is_all_unknown(
                written, [ids[place] for place in body], [offsets[place] for place in body]
            ),
        )


def _doubled(ids: list[int], content: list[int]) -> tuple[set[int], list[int]]:
    """The places of added tokens that the text spells out itself, as a rendered chat does its BOS; and the places
    of the content that is not such a token."""
    if not content:
        return set(), []
    doubled: set[int] = set()
    lead, trail = ids[: content[0]], ids[content[-1] + 1 :]
    if lead and [ids[place] for place in content[: len(lead)]] == lead:
        doubled.update(range(len(lead)))
        content = content[len(lead) :]
    if trail and [ids[place] for place in content[-len(trail) :]] == trail:
        doubled.update(range(len(ids) - len(trail), len(ids)))
        content = content[: -len(trail)]
    return doubled, content


def _cut(first: list[int], second: list[int], room: int) -> set[int]:
    """The places that do not fit. Of a pair the longer text yields first, as in transformers."""
    shorter, longer = sorted([first, second], key=len)
    kept = min(len(shorter), room // 2)
    return {*shorter[kept:], *longer[room - kept :]}


def _aligned(words: Sequence[Span], tokens: dict[int, Span]) -> list[list[int]]:
    """The places of the tokens that overlap each word. A token of only the space before a word is that word's."""
    written = [word for word, (start, end) in enumerate(words) if start < end]
    ends = [words[word][1] for word in written]
    places: list[list[int]] = [[] for _ in words]
    overlapped = set()
    for place, (start, end) in tokens.items():
        first = bisect_right(ends, start)
        for index in range(first, len(written)):
            word = written[index]
            if words[word][0] < end:
                overlapped.add(word)
            elif index > first:
                break
            places[word].append(place)
    return [found if word in overlapped else [] for word, found in enumerate(places)]


def _positions(model: Any, config: Any) -> int:
    positions = getattr(config, "max_position_embeddings", None) or 0
    # RoBERTa and its kin number their positions from after the padding token.
    table = getattr(getattr(model.base_model, "embeddings", None), "position_embeddings", None)
    padding = getattr(table, "padding_idx", None)
    return NO_LIMIT if positions <= 0 else positions - (0 if padding is None else padding + 1)
