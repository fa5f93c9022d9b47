"""Tells what a person typed from what Cline itself put in a user message."""

import re

from board.agents.shared.envelopes import without_leading_elements
from board.agents.shared.json_values import as_object, as_objects, as_text
from board.model.event import JSONObject

_WRAPPER = re.compile(r"\s*+<user_input\b[^>]*+>")
_COMMAND = re.compile(r'<user_command slash="([^"<>]{1,200})">')
_OWN_OPENINGS = (
    "[TASK RESUMPTION]",
    "System-delivered teammate async run updates",
    "The user approved switching to act mode. Continue with the approved plan now.",
)
_OWN_UNWRAPPED_OPENINGS = ("[SYSTEM]", "<hook_context")


def blocks_of(message: JSONObject) -> list[JSONObject]:
    content = message.get("content")
    return [{"type": "text", "text": content}] if isinstance(content, str) else as_objects(content)


def text_of(message: JSONObject) -> str:
    return "\n".join(as_text(block.get("text")) for block in blocks_of(message) if block.get("type") == "text").strip()


def is_reminder(message: JSONObject) -> bool:
    """Whether a user message is a remark of Cline's to the model, in the middle of a turn."""
    metadata = as_object(message.get("metadata"))
    if metadata.get("kind") or metadata.get("displayRole") in ("system", "status"):
        return True
    text = text_of(message)
    return text.startswith(_OWN_UNWRAPPED_OPENINGS) or (metadata.get("userRunSpan") == 0 and not _WRAPPER.match(text))


def is_clines_own(text: str) -> bool:
    """Whether the text, which starts a turn as a prompt does, was written by Cline."""
    return text.startswith(_OWN_OPENINGS)


def as_typed(text: str) -> str:
    """Removes the wrapper and any notice of a mode change, and turns an expanded slash command back into its name."""
    text = without_leading_elements(text, ["mode_notice"])
    if wrapper := _WRAPPER.match(text):
        inner, is_closed, rest = text[wrapper.end() :].rpartition("</user_input>")
        text = without_leading_elements(inner if is_closed else rest, ["mode_notice"])
    *closed, last = text.split("</user_command>")
    return "".join([*map(_with_command_name, closed), last]).strip()


def _with_command_name(piece: str) -> str:
    command = _COMMAND.search(piece)
    return f"{piece[: command.start()]}/{command[1]}" if command else f"{piece}</user_command>"
