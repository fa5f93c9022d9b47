"""Reads a message in the format of Google's GenAI API: a list of parts, each a text, a thought, a file or a result."""

from board.agents.shared import calls
from board.agents.shared.json_values import as_object, as_objects, as_text
from board.model.event import JSONObject
from board.model.text import base64_note


def text_of(content: object) -> str:
    """Turns the parts of a message or a result into text, without thoughts and with a note in place of each image."""
    if type(content) is not list:
        return as_text(content) if type(content) is not dict else _text_of_part(content)
    return "\n".join(filter(None, map(text_of, content)))


def plain_text(content: object) -> str:
    """Joins only the text parts, in the same way as a hook's payload does."""
    parts = content if type(content) is list else [content]
    return "".join(as_text(part) or as_text(as_object(part).get("text")) for part in parts if not _is_thought(part))


def attachments_of(content: object) -> list[str]:
    return [_text_of_part(part) for part in as_objects(content) if "inlineData" in part]


def _is_thought(part: object) -> bool:
    return bool(as_object(part).get("thought"))


def _text_of_part(part: JSONObject) -> str:
    if inline := as_object(part.get("inlineData")):
        return base64_note(as_text(inline.get("mimeType")), as_text(inline.get("data")))
    if response := as_object(as_object(part.get("functionResponse")).get("response")):
        return as_text(response.get("output") or response.get("error")) or calls.as_json(response)
    return "" if _is_thought(part) else as_text(part.get("text"))
