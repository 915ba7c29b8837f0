"""Tokenizes texts and lists of words, and finds each word's tokens."""

import reprlib
from bisect import bisect_right
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import torch

from burnprobe._errors import InputError, StudyError
from burnprobe._models.protocol import Batch
from burnprobe._models.support import is_words

Span = tuple[int, int]
# A tokenizer that knows of no limit reports a huge one.
NO_LIMIT = 10**9


@dataclass(frozen=True)
class _Tokenized:
    ids: list[int]
    words: list[list[int]]
    truncated: bool
    is_empty: bool


class TextEncoder:
    """Pads and cuts on the right by itself, so the tokenizer's own settings neither matter nor change."""

    def __init__(self, model: Any, tokenizer: Any, max_length: int | None) -> None:
        self.tokenizer = tokenizer
        config = model.config.get_text_config()
        positions = _positions(model, config)
        least = tokenizer.num_special_tokens_to_add() + 1
        if max_length is not None and not (isinstance(max_length, int) and least <= max_length <= positions):
            most = f"to {positions:,}" if positions < NO_LIMIT else "up"
            raise StudyError(f"max_length is {max_length!r}; this model takes a whole number from {least} {most}")
        self._max_length = max_length or int(min(positions, tokenizer.model_max_length))
        self._vocabulary = getattr(config, "vocab_size", None) or NO_LIMIT
        # A decoder that classifies finds a text's end by the config's padding token.
        padding = getattr(config, "pad_token_id", None)
        self._padding = padding if padding is not None and 0 <= padding < self._vocabulary else 0

    def encode(self, items: Sequence[Any], device: torch.device) -> Batch:
        texts = [self._tokenized(item) for item in items]
        lengths = torch.tensor([len(text.ids) for text in texts])
        width = max(1, int(lengths.max()))
        ids = torch.tensor([text.ids + [self._padding] * (width - len(text.ids)) for text in texts])
        if ids.max() >= self._vocabulary:
            raise StudyError(f"the tokenizer gives token {int(ids.max())}, but the model has only {self._vocabulary}")
        # Attention to nothing at all is NaN, so an empty text attends to one token of padding.
        attended = torch.arange(width) < lengths.clamp(min=1)[:, None]
        return Batch(
            inputs={"input_ids": ids.to(device), "attention_mask": attended.long().to(device)},
            mask=(attended & torch.tensor([[not text.is_empty] for text in texts])).to(device),
            words=[text.words for text in texts] if all(map(is_words, items)) else None,
            tokens=[self.tokenizer.convert_ids_to_tokens(text.ids) for text in texts],
            truncated=[text.truncated for text in texts],
        )

    def _tokenized(self, item: Any) -> _Tokenized:
        if not isinstance(item, str) and not is_words(item):
            raise InputError(f"this model takes texts or lists of words, not {reprlib.repr(item)}")
        text, spans = (item, []) if isinstance(item, str) else _joined(item)
        try:
            text.encode()
        except UnicodeEncodeError as error:
            raise InputError(f"the text {reprlib.repr(text)} is not valid Unicode: {error.reason}") from error
        if spans and not getattr(self.tokenizer, "is_fast", False):
            raise StudyError(f"{type(self.tokenizer).__name__} gives no character offsets, so words cannot be aligned")
        found = self.tokenizer(text, return_special_tokens_mask=True, return_offsets_mapping=bool(spans), verbose=False)
        ids = found["input_ids"]
        content = [place for place, is_special in enumerate(found["special_tokens_mask"]) if not is_special]
        room = self._max_length - (len(ids) - len(content))
        cut = set(content[room:])
        words = _aligned(spans, {place: found["offset_mapping"][place] for place in content}) if spans else []
        return _Tokenized(
            ids=[token for place, token in enumerate(ids) if place not in cut],
            # What is left of a word that was cut in two would pass for the whole.
            words=[places if cut.isdisjoint(places) else [] for places in words],
            truncated=bool(cut),
            is_empty=not content,
        )


def _joined(words: Sequence[str]) -> tuple[str, list[Span]]:
    """The sentence with one space between words, and each word's characters in it."""
    text, spans = "", []
    for word in map(str.strip, words):
        text += " " if text and word else ""
        spans.append((len(text), len(text) + len(word)))
        text += word
    return text, spans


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
