"""A chat's messages and tools as a template expects them, whichever way they were stored. None of this needs torch."""

import json
import reprlib
from collections.abc import Iterable, Iterator, Mapping
from typing import Any

from burnprobe._errors import InputError
from burnprobe._models.items import is_list

Message = dict[str, Any]
# ShareGPT's names. Any other stays as it is.
ROLES = {"human": "user", "gpt": "assistant", "observation": "tool", "function_response": "tool"}
# The keys under which a typed part has its text.
TEXT_KEYS = ("text", "thinking")


class Chat(list[Message]):
    """Messages, with the other arguments of `apply_chat_template`."""

    def __init__(self, messages: Iterable[Message], tools: list[Any] | None, add_generation_prompt: bool) -> None:
        super().__init__(messages)
        self.tools = tools
        self.add_generation_prompt = add_generation_prompt

    @classmethod
    def of(cls, chat: Any, tools: Any = None, *, add_generation_prompt: bool = False) -> "Chat":
        """Takes a list of messages and one of tools, or either as JSON."""
        if isinstance(chat, Chat):
            tools = chat.tools if tools is None else tools
            add_generation_prompt |= chat.add_generation_prompt
        messages = [_message(message, place) for place, message in enumerate(_parsed(chat, "a chat"))]
        return cls(messages, _tools(tools), add_generation_prompt)


def text_of(content: Any) -> str:
    """What a content says, in which a span counts its characters."""
    if isinstance(content, list):
        return "".join(part[key] for part in content for key in TEXT_KEYS if key in part)
    return json.dumps(content, ensure_ascii=False) if isinstance(content, dict) else content or ""


def content_forms(messages: list[Message]) -> Iterator[list[Message]]:
    """The messages as they are, then with every content as a text, then with every content as a list of parts."""
    yield list(messages)
    texts = [message | {"content": text_of(message.get("content"))} for message in messages]
    if texts != messages:
        yield texts
    yield [message | {"content": [{"type": "text", "text": message["content"]}]} for message in texts]


def _parsed(given: Any, kind: str) -> Any:
    if not isinstance(given, str):
        return given
    try:
        return json.loads(given)
    except (ValueError, RecursionError) as error:
        raise InputError(f"this looks like {kind}, but is not JSON ({error}); write it with json.dumps") from error


def _tools(given: Any) -> list[Any] | None:
    if given is None or (isinstance(given, str) and not given.strip()):
        return None
    tools = _parsed(given, "a list of tools") if isinstance(given, str) and given.lstrip()[0] == "[" else given
    if is_list(tools):
        # Some data sets keep each tool as JSON, since Parquet cannot hold schemas that differ.
        tools = [_parsed(tool, "a tool") if isinstance(tool, str) and tool[:1] == "{" else tool for tool in tools]
        if all(isinstance(tool, Mapping) or callable(tool) for tool in tools):
            return list(tools)
    raise InputError(f"tools is {reprlib.repr(given)}; expected a list of JSON schemas. To read none, set tools to ''")


def _message(given: Any, place: int) -> Message:
    # Templates ask only whether a key is there, so transformers drops a message's nulls too.
    message = {key: value for key, value in given.items() if value is not None} if isinstance(given, Mapping) else {}
    if "role" not in message and isinstance(message.get("from"), str):
        names = {"from": "role", "value": "content"}
        message["from"] = ROLES.get(message["from"], message["from"])
        message = {names.get(key, key): value for key, value in message.items()}
    if not isinstance(message.get("role"), str):
        raise InputError(f'message {place} is {reprlib.repr(given)}; expected {{"role": "user", "content": "…"}}')
    if "tool_calls" in message:
        message["tool_calls"] = _calls(message["tool_calls"], place)
    content: Any = message.get("content")
    if is_list(content) and all(map(_is_text_part, content)):
        message["content"] = [dict(part) for part in content]
    elif not isinstance(content, str | dict) and not (content is None and "tool_calls" in message):
        raise InputError(f"the content of message {place} is {reprlib.repr(content)}; expected a text, or text parts")
    return message


def _calls(given: Any, place: int) -> list[Any]:
    calls = _parsed(given or "[]", "a list of calls") if isinstance(given, str) else given
    if not is_list(calls) or not all(
        isinstance(call, dict) and isinstance(call.get("function", {}), dict) for call in calls
    ):
        example = '[{"function": {"name": …, "arguments": …}}]'
        raise InputError(f"the tool_calls of message {place} are {reprlib.repr(given)}; expected {example}")
    return list(calls)


def _is_text_part(part: Any) -> bool:
    texts = [part[key] for key in TEXT_KEYS if key in part] if isinstance(part, Mapping) else []
    return bool(texts) and all(isinstance(text, str) for text in texts)
