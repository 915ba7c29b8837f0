"""Renders a chat by the model's own template, and finds each message in the result."""

from os.path import commonprefix
from typing import Any

from burnprobe._errors import InputError
from burnprobe._models.items import messages_of
from burnprobe._models.protocol import Part
from burnprobe._models.support import first_line

# Unicode keeps these out of all texts, and no template strips them.
MARKER = "\ufdd0\ufdd1"


def rendered(tokenizer: Any, chat: Any) -> tuple[str, list[Part]]:
    """The text, and where each message's content stands in it."""
    messages = messages_of(chat)
    if not getattr(tokenizer, "chat_template", None):
        raise InputError(
            "this is a chat, but the model's tokenizer has no chat template; "
            "use a model that was tuned on chats, set tokenizer.chat_template, or pass texts"
        )
    text = _applied(tokenizer, messages)
    parts = []
    # Searching for a content would find it in other messages, and templates trim or drop some of it.
    # So it is taken to be what changes when it alone is replaced.
    for place, message in enumerate(messages):
        marked = _applied(tokenizer, [*messages[:place], message | {"content": MARKER}, *messages[place + 1 :]])
        before, marker, after = marked.partition(MARKER)
        start = _shared(text, before)
        end = len(text) - _shared(text[start:][::-1], after[::-1])
        parts.append(Part(message["role"], start, end if marker and message["content"] else start))
    return text, parts


def _applied(tokenizer: Any, messages: list[dict[str, Any]]) -> str:
    try:
        return str(tokenizer.apply_chat_template(messages, tokenize=False))
    # A template is a program, and may raise anything.
    except Exception as error:
        raise InputError(f"the model's chat template refuses this chat: {first_line(error)}") from error


def _shared(text: str, other: str) -> int:
    """The length of the start that both have."""
    return len(other) if text.startswith(other) else len(commonprefix([text, other]))
