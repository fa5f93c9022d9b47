"""What Claude Code's hooks and transcripts say alike: who opened a session, whose words a prompt is, its subagents."""

import re

from board.agents.shared import conversation
from board.agents.shared.json_values import as_text
from board.model.event import JSONObject, RawEvent
from board.model.identity import HEADLESS
from board.model.revision import Rank

SOURCE_NAME = "claude"

_INJECTED = re.compile(
    r"\s*<(?:task-notification|system-reminder|local-command-\w+|ide_\w+|teammate-message|user-prompt-submit-hook)\b"
)
_OPENED_BY_PERSON = ("cli", "claude-vscode", "claude-jetbrains", "claude-desktop")
_OPENED_BY_PROGRAM = ("sdk", "mcp", "claude-code-github-action")


def opener(entrypoint: str) -> RawEvent:
    """The identity that follows from how a session was started. Empty where that does not tell."""
    if entrypoint in _OPENED_BY_PERSON:
        return {"origin": "person"}
    return {"agent": HEADLESS} if entrypoint.startswith(_OPENED_BY_PROGRAM) else {}


def is_injected(text: str) -> bool:
    return _INJECTED.match(text) is not None


def tagged(text: str, tag: str) -> str:
    _, found, rest = text.partition(f"<{tag}>")
    return rest.partition(f"</{tag}>")[0].strip() if found else ""


def prompt(text: str, *, injected: bool = False) -> RawEvent:
    if injected or is_injected(text):
        return {"kind": "other", "summary": tagged(text, "summary") or "Message from Claude Code", "detail": text}
    return {"kind": "prompt", "detail": text}


def subagent_session(agent_id: str) -> str:
    return f"agent-{agent_id}"


def subagent_started(agent_id: str, parent: str, call: JSONObject, ts: float, rank: Rank) -> RawEvent:
    """`call` is as much of the `Agent` tool's input as is known."""
    return conversation.subagent_started(subagent_session(agent_id), parent, ts, rank) | {
        "detail": as_text(call.get("prompt")) or None,
        "agent": agent_id,
        "name": as_text(call.get("subagent_type")),
        "title": as_text(call.get("description")),
        "source": SOURCE_NAME,
    }
