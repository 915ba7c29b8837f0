"""Renders a chat by the model's own template, and finds what each message says in the result.

Searching for a message would find it in others, and templates trim or drop some of it. So it is taken to be what
changes when it alone is replaced by a marker.
"""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass, replace
from os.path import commonprefix
from typing import Any

from burnprobe._errors import InputError
from burnprobe._models.items import Span
from burnprobe._models.messages import TEXT_KEYS, Chat, Message, content_forms, text_of
from burnprobe._models.protocol import Content, Part
from burnprobe._models.support import first_line

# Digits pass unchanged through `trim`, `upper` and `tojson`.
MARKER = "73915826049182736455"
REASONING_KEYS = ("reasoning_content", "reasoning", "thinking")


@dataclass(frozen=True)
class Rendering:
    """A chat as the model reads it."""

    text: str
    parts: list[Part]
    """Each message's content, reasoning and calls."""
    contents: list[Content]
    lost_contents: list[int]
    """The messages whose content does not appear."""
    lost_calls: list[int]
    """The messages with a call that does not appear."""


def rendered(tokenizer: Any, chat: Chat) -> Rendering:
    """The chat as it was given, unless the template takes its contents only as texts or only as lists of parts."""
    if not getattr(tokenizer, "chat_template", None):
        raise InputError(
            "this is a chat, but the model's tokenizer has no chat template; "
            "use a model that was tuned on chats, set tokenizer.chat_template, or pass texts"
        )
    renderings: list[Rendering] = []
    refusals = []
    for messages in content_forms(chat):
        try:
            renderings.append(_Template.of(tokenizer, chat, messages).rendering())
        except InputError as refusal:
            refusals.append(refusal)
        if renderings and not renderings[-1].lost_contents:
            break
    if not renderings:
        raise refusals[0]
    best = min(renderings, key=lambda rendering: len(rendering.lost_contents))
    spoken = {part.message for part in best.contents if part.end > part.start}
    for place in sorted({*best.lost_contents, *best.lost_calls} - spoken):
        if place in best.lost_calls or not chat[place].get("tool_calls"):
            what = "the tool_calls of " * (place in best.lost_calls)
            raise InputError(
                f"the model's chat template leaves out {what}message {place}, whose role is {chat[place]['role']!r}; "
                "give it a role and content that the template knows, or remove it"
            )
    return best


def omissions(chat: Chat, rendering: Rendering) -> Iterator[str]:
    """Names what the model was never meant to read, although the chat has it."""
    if chat.tools and not any(name in rendering.text for name in map(_function_name, chat.tools) if name):
        yield "tools"
    if rendering.lost_calls:
        yield "tool_calls"
    if rendering.lost_contents:
        yield "content beside a call"


@dataclass(frozen=True)
class _Template:
    """The template, with one form of a chat's messages and the text that it makes of them."""

    tokenizer: Any
    options: Mapping[str, Any]
    messages: list[Message]
    text: str = ""

    @classmethod
    def of(cls, tokenizer: Any, chat: Chat, messages: list[Message]) -> "_Template":
        options = {"tools": chat.tools, "add_generation_prompt": chat.add_generation_prompt}
        template = cls(tokenizer, options, messages)
        text = template._applied(messages)
        if getattr(tokenizer, "sanitize_control_tokens", False):
            ids = tokenizer.apply_chat_template(messages, return_dict=True, **options)["input_ids"]
            if ids != tokenizer(text, add_special_tokens=False)["input_ids"]:
                raise InputError(
                    "a message spells a control token, which this tokenizer would read as plain text; "
                    "remove it, or set tokenizer.sanitize_control_tokens to False"
                )
        return replace(template, text=text)

    def rendering(self) -> Rendering:
        found = Rendering(self.text, [], [], [], [])
        for place, message in enumerate(self.messages):
            given = text_of(message.get("content"))
            content = self._text_at(place, "content") if given else None
            if content is None and given.strip():
                found.lost_contents.append(place)
            found.contents.append(Content(message["role"], place, given, *(content or (0, 0))))
            reasoning = [self._text_at(place, key) for key in REASONING_KEYS if message.get(key)]
            calls = [self._call_at(place, number) for number in range(len(message.get("tool_calls", ())))]
            if None in calls:
                found.lost_calls.append(place)
            spans = sorted(span for span in (content, *reasoning, *calls) if span is not None)
            found.parts.extend(Part(message["role"], *span) for span in spans or [(0, 0)])
        return found

    def _text_at(self, place: int, key: str) -> Span | None:
        """Where the content or the reasoning of a message stands."""
        given = self.messages[place][key]
        marked = self._with(place, {key: _marked(given)})
        # A template that expects a text prints a list of parts as Python would.
        if f"'text': '{MARKER}" in marked or (span := self._changed(marked)) is None:
            return None
        # The marker may change more than its place, as where a template looks into a message to lay out the others.
        for said in filter(None, (text_of(given), text_of(given).strip())):
            if (start := self.text.rfind(said, *span)) >= 0:
                return start, start + len(said)
        return span

    def _call_at(self, place: int, number: int) -> Span | None:
        """From a call's name to the end of its arguments."""
        calls = self.messages[place]["tool_calls"]
        call = calls[number]
        function = call.get("function", call)

        def marked(change: Mapping[str, Any]) -> str:
            changed = call | {"function": function | change} if "function" in call else call | change
            return self._with(place, {"tool_calls": [*calls[:number], changed, *calls[number + 1 :]]})

        spans = []
        name = _function_name(call)
        # The name may stand again in the header of the tool's answer, so only its first place counts.
        before, marker, _ = marked({"name": MARKER}).partition(MARKER)
        if marker and (start := self.text.find(name, _shared(self.text, before))) >= 0:
            spans.append((start, start + len(name)))
        if arguments := function.get("arguments"):
            stand_in = MARKER if isinstance(arguments, str) else {MARKER: MARKER}
            spans.extend(filter(None, [self._changed(marked({"arguments": stand_in}))]))
        return (min(start for start, _ in spans), max(end for _, end in spans)) if spans else None

    def _changed(self, marked: str) -> Span | None:
        """The characters of the text for which `marked` has markers."""
        if MARKER not in marked:
            return None
        start = _shared(self.text, marked.partition(MARKER)[0])
        return start, len(self.text) - _shared(self.text[start:][::-1], marked.rpartition(MARKER)[2][::-1])

    def _with(self, place: int, change: Mapping[str, Any]) -> str:
        return self._applied([*self.messages[:place], {**self.messages[place], **change}, *self.messages[place + 1 :]])

    def _applied(self, messages: list[Message]) -> str:
        try:
            return str(self.tokenizer.apply_chat_template(messages, tokenize=False, **self.options))
        # A template is a program, and may raise anything.
        except Exception as error:
            raise InputError(f"the model's chat template refuses this chat: {first_line(error)}") from error


def _marked(content: Any) -> Any:
    """The content in the same form, with the marker for each of its texts."""
    if isinstance(content, list):
        return [part | {key: MARKER for key in TEXT_KEYS if key in part} for part in content]
    return {MARKER: MARKER} if isinstance(content, dict) else MARKER


def _function_name(call_or_tool: Any) -> str:
    if not isinstance(call_or_tool, Mapping):
        return str(getattr(call_or_tool, "__name__", ""))
    return str(call_or_tool.get("function", call_or_tool).get("name", ""))


def _shared(text: str, other: str) -> int:
    """The length of the start that both have."""
    return len(other) if text.startswith(other) else len(commonprefix([text, other]))
