"""The events that Claude Code's hooks and transcripts both report, built in one place so that their ids meet."""

import re

from board.core.event import Event
from board.core.identity import HEADLESS
from board.sources.source import JSONObject, Rank, as_text, text_key

SOURCE_NAME = "claude"

_INJECTED = re.compile(
    r"\s*<(?:task-notification|system-reminder|local-command-\w+|ide_\w+|teammate-message|user-prompt-submit-hook)\b"
)
_OPENED_BY_PERSON = ("cli", "claude-vscode", "claude-jetbrains", "claude-desktop")
_OPENED_BY_PROGRAM = ("sdk", "mcp", "claude-code-github-action")


def opener(entrypoint: str) -> Event:
    """The identity that follows from how a session was started. Empty where that does not tell."""
    if entrypoint in _OPENED_BY_PERSON:
        return {"origin": "person"}
    return {"agent": HEADLESS} if entrypoint.startswith(_OPENED_BY_PROGRAM) else {}


def is_injected(text: str) -> bool:
    return _INJECTED.match(text) is not None


def tagged(text: str, tag: str) -> str:
    _, found, rest = text.partition(f"<{tag}>")
    return rest.partition(f"</{tag}>")[0].strip() if found else ""


def prompt_stem(text: str) -> str:
    return f"prompt-{text_key(text)}"


def reply_stem(text: str) -> str:
    return f"reply-{text_key(text)}"


def prompt(text: str, *, injected: bool = False) -> Event:
    if injected or is_injected(text):
        return {"kind": "other", "summary": tagged(text, "summary") or "Message from Claude Code", "detail": text}
    return {"kind": "prompt", "detail": text}


def turn_finished(reply_id: str) -> Event:
    return {"id": f"idle-{reply_id}", "kind": "idle", "summary": "Finished its turn"}


def interrupted() -> Event:
    return {"kind": "idle", "summary": "Interrupted", "facts": {"outcome": "interrupted"}}


def compacted(trigger: str) -> Event:
    """Asked for, it leaves the session at rest. By itself, it comes in the middle of a turn."""
    return {"kind": "session" if trigger == "manual" else "other", "summary": "Compacted the conversation"}


def wait_id(call_id: str) -> str:
    return f"wait-{call_id}"


def subagent_session(agent_id: str) -> str:
    return f"agent-{agent_id}"


def subagent_started(agent_id: str, parent: str, call: JSONObject, ts: float, rank: Rank) -> Event:
    """`call` is as much of the `Agent` tool's input as is known."""
    task = as_text(call.get("prompt"))
    return {
        "session": subagent_session(agent_id),
        "id": "start",
        "ts": ts,
        "kind": "prompt",
        "detail": task or None,
        "agent": agent_id,
        "name": as_text(call.get("subagent_type")),
        "title": as_text(call.get("description")),
        "parent": parent,
        "source": SOURCE_NAME,
        "facts": {"rank": int(rank)},
    }


def subagent_ended(agent_id: str, ts: float, rank: Rank) -> Event:
    session = subagent_session(agent_id)
    return {
        "session": session,
        "id": "end",
        "ts": ts,
        "kind": "end",
        "summary": "Finished",
        "facts": {"rank": int(rank)},
    }
