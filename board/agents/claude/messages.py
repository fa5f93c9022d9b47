"""Reads the parts of Claude Code's messages, in every form that its releases have used. Hooks use some of this too."""

from board.agents.claude.installation import SOURCE_NAME
from board.agents.claude.lines import Line
from board.agents.shared import conversation
from board.agents.shared.json_values import as_object, as_objects, as_text
from board.model.event import JSONObject, Outcome, RawEvent
from board.model.identity import HEADLESS
from board.model.revision import Rank

_OPENED_BY_PERSON = ("cli", "claude-vscode", "claude-jetbrains", "claude-desktop", "claude-desktop-3p")
_OPENED_BY_PROGRAM = ("sdk", "mcp", "claude-code-github-action")
_FILLERS = ("No response requested.", "(no content)")
_REFUSALS = ("The user doesn't want to", "Claude requested permissions", "Permission to use", "Permission for this")


def opener(entrypoint: str) -> RawEvent:
    """The identity fields for a session that was started this way. Empty for an unknown entrypoint."""
    if entrypoint in _OPENED_BY_PERSON:
        return {"origin": "person"}
    return {"agent": HEADLESS} if entrypoint.startswith(_OPENED_BY_PROGRAM) else {}


def tagged(text: str, tag: str) -> str:
    _, found, rest = text.partition(f"<{tag}>")
    return rest.partition(f"</{tag}>")[0].strip() if found else ""


def subagent_session(agent_id: str) -> str:
    return f"agent-{agent_id}"


def subagent_started(agent_id: str, parent: str, call: JSONObject, ts: float, rank: Rank) -> RawEvent:
    """`call` holds the known part of the `Agent` tool's input."""
    return conversation.subagent_started(subagent_session(agent_id), parent, ts, rank) | {
        "detail": as_text(call.get("prompt")) or None,
        "agent": agent_id,
        "name": as_text(call.get("subagent_type")),
        "title": as_text(call.get("description")),
        "source": SOURCE_NAME,
    }


def subagent_ended(agent_id: str, ts: float, outcome: Outcome | None) -> RawEvent:
    """The end of a subagent as its caller saw it. `outcome` is None where it simply finished."""
    end = conversation.subagent_ended(subagent_session(agent_id), ts, Rank.TRANSCRIPT)
    if outcome is None:
        return end
    # Only the caller knows this, so it must not lose to the subagent's own last line.
    facts = conversation.ranked(Rank.TRANSCRIPT_RESULT, {"outcome": outcome})
    return end | facts | {"summary": outcome.capitalize()}


def blocks(content: object) -> list[JSONObject]:
    return [{"type": "text", "text": content}] if type(content) is str else as_objects(content)


def queued_prompt(line: Line) -> list[JSONObject]:
    """The blocks of a prompt that the person typed in the middle of a turn."""
    attachment = as_object(line.attachment)
    return blocks(attachment.get("prompt")) if attachment.get("type") == "queued_command" else []


def filler(line: Line) -> str:
    """The text of a reply that Claude Code wrote itself, only so that the model's and the person's turns alternate."""
    text = "".join(as_text(block.get("text")) for block in blocks(line.message.content))
    return text if text.strip() in _FILLERS else ""


def entrypoint(line: Line) -> str:
    return line.entrypoint or {"typed": "cli", "sdk": "sdk"}.get(as_text(line.prompt_source), "")


def outcome_of_failure(line: Line, message: str) -> Outcome:
    if line.tool_call_ended == "stopped_during_run" or message.startswith("[Request interrupted"):
        return "interrupted"
    was_refused = line.tool_denial_kind or as_object(line.permission_decision).get("decision") == "reject"
    return "denied" if was_refused or message.startswith(_REFUSALS) else "done"
