"""Reads the parts of one Hermes message, in any of the forms that the database and the web UI use."""

import re
from typing import Any, NamedTuple

from board.agents.shared.json_values import as_object, as_objects, as_text
from board.model.event import JSONObject
from board.model.fields import timestamp
from board.model.jsontext import NotJSON, decode
from board.model.text import base64_note

Message = JSONObject

ROW_ID = "_rowid"
"""A key that only messages from the database have."""

_WORKSPACE_TAG = re.compile(r"\s*\[Workspace(?:::v1:(?:\\.|[^\]\\])*+|:[^\]]*+)\]\s*")


class Call(NamedTuple):
    """One tool call in an assistant message."""

    id: str
    name: str
    arguments: Any


def parse_json(value: Any) -> Any:
    """Decodes a string of JSON. Any other value is returned unchanged."""
    try:
        return decode(value.encode()) if type(value) is str else value
    except NotJSON:
        return value


def as_time(value: Any) -> float | None:
    try:
        return float(timestamp(value))
    except ValueError:
        return None


def time_of(message: Message) -> float | None:
    return as_time(message.get("timestamp"))


def text_of(message: Message) -> str:
    """The text without attachments, because the database and the web UI keep different copies of an image."""
    return "\n".join(filter(None, map(_text_of_part, _parts(message))))


def body_of(message: Message) -> str:
    """The text, with a note for each attachment."""
    return "\n".join(filter(None, (_text_of_part(part) or _attachment_note(part) for part in _parts(message))))


def calls_of(message: Message) -> list[Call]:
    calls = []
    for call in as_objects(parse_json(message.get("tool_calls"))):
        function = as_object(call.get("function")) or call
        call_id = as_text(call.get("id") or call.get("call_id"))
        calls.append(Call(call_id, as_text(function.get("name")) or "tool", parse_json(function.get("arguments"))))
    return calls


def in_web_format(row: Message) -> Message:
    """A database row as the web UI would store it: with no workspace tag, and with its tool calls as a list."""
    if type(row.get("tool_calls")) is str:
        row = row | {"tool_calls": parse_json(row["tool_calls"])}
    if row.get("role") != "user":
        return row
    content = row.get("content")
    if type(content) is list and content and "text" in (first := as_object(content[0])):
        return row | {"content": [first | {"text": _untagged(as_text(first["text"]))}, *content[1:]]}
    return row | {"content": _untagged(content)} if type(content) is str else row


def _untagged(text: str) -> str:
    return text[tag.end() :] if (tag := _WORKSPACE_TAG.match(text)) else text


def _parts(message: Message) -> list[Any]:
    content = message.get("content")
    if type(content) is dict and "content" in content:
        content = content["content"]  # a tool result with a picture wraps its parts
    return content if type(content) is list else [content]


def _text_of_part(part: Any) -> str:
    return str(part) if type(part) in (str, int, float) else as_text(as_object(part).get("text"))


def _attachment_note(part: Any) -> str:
    if type(part) is not dict or "text" in part:
        return ""
    url = as_text(part.get("image_url")) or as_text(as_object(part.get("image_url")).get("url"))
    media_type, is_inline, data = url.removeprefix("data:").partition(";base64,")
    return base64_note(media_type, data) if is_inline else f"[{url or as_text(part.get('type')) or 'attachment'}]"
