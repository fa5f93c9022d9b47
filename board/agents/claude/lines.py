"""Reads the parts of one transcript line, in each spelling that Claude Code has used."""

from board.agents.claude.dialect import is_injected, tagged
from board.agents.shared.json_values import as_number, as_object, as_objects, as_text
from board.model.event import JSONObject, RawEvent

_REFUSALS = ("The user doesn't want to", "Claude requested permissions", "Permission to use", "Permission for this")
_TOKEN_NAMES = {
    "input": "input_tokens",
    "output": "output_tokens",
    "cacheRead": "cache_read_input_tokens",
    "cacheWrite": "cache_creation_input_tokens",
}


def line_id(line: JSONObject) -> str:
    return as_text(line.get("uuid") or line.get("timestamp"))


def blocks(content: object) -> list[JSONObject]:
    return [{"type": "text", "text": content}] if type(content) is str else as_objects(content)


def message_blocks(line: JSONObject) -> list[JSONObject]:
    return blocks(as_object(line.get("message")).get("content"))


def queued_prompt(line: JSONObject) -> list[JSONObject]:
    """What was typed in the middle of a turn and handed to the model within it."""
    attachment = as_object(line.get("attachment"))
    return blocks(attachment.get("prompt")) if attachment.get("type") == "queued_command" else []


def typed_text(parts: list[JSONObject]) -> str:
    """An editor puts blocks of its own before the person's words."""
    texts = [as_text(block.get("text")) for block in parts if block.get("type") == "text"]
    return "\n".join([text for text in texts if not is_injected(text)] or texts).lstrip()


def slash_command(text: str) -> str:
    """The command as it was typed, which is also how a hook reports it."""
    name = tagged(text, "command-name") if text.startswith("<command-") else ""
    return f"/{name.removeprefix('/')} {tagged(text, 'command-args')}".strip() if name else ""


def entrypoint(line: JSONObject) -> str:
    return as_text(line.get("entrypoint")) or {"typed": "cli", "sdk": "sdk"}.get(as_text(line.get("promptSource")), "")


def tokens(usage: JSONObject) -> RawEvent:
    counts = {name: int(as_number(usage.get(theirs)) or 0) for name, theirs in _TOKEN_NAMES.items()}
    hour_writes = as_number(as_object(usage.get("cache_creation")).get("ephemeral_1h_input_tokens"))
    return counts | {"cacheWrite1h": int(hour_writes)} if hour_writes else counts


def outcome_of_failure(line: JSONObject, message: str) -> str:
    if line.get("toolCallEnded") == "stopped_during_run" or message.startswith("[Request interrupted"):
        return "interrupted"
    was_refused = line.get("toolDenialKind") or as_object(line.get("permissionDecision")).get("decision") == "reject"
    return "denied" if was_refused or message.startswith(_REFUSALS) else "done"
