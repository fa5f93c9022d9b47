"""Claude Code's permission dialog, put to the owner on the board while it also shows in the terminal."""

from collections.abc import Callable

from board.agents.claude.tools import QUESTION_TOOLS
from board.agents.shared.hook_payloads import Delivery
from board.agents.shared.json_values import as_text
from board.engine.approvals import Answer, Approvals
from board.engine.registry import Registry
from board.engine.session import Session
from board.model.event import JSONObject, RawEvent
from board.model.permission import Proposal

_DIALOG_SHOWS_WITHIN_SECONDS = 2


async def decision(
    approvals: Approvals, registry: Registry, delivery: Delivery, wait: RawEvent, has_left: Callable[[], bool]
) -> JSONObject | None:
    """What the hook is to print, or None to leave it to the terminal."""
    tool, given = as_text(delivery.payload.get("tool_name")), delivery.payload.get("tool_input")
    # A question wants words, and a plan's dialog also chooses a mode. Neither is a yes or no.
    if not tool or tool in QUESTION_TOOLS or type(given) is not dict:
        return None
    # A subagent's dialog opens only once its hooks have ended, so waiting would keep it from the terminal.
    if delivery.payload.get("agent_id"):
        return None
    dialog = _Dialog(registry, delivery, wait)
    proposal = _proposal(tool, given)._replace(folder=as_text(delivery.payload.get("cwd")))
    answer = await approvals.ask(wait["session"], wait["id"], proposal, lambda: has_left() or dialog.is_gone())
    return answer and {"hookSpecificOutput": {"hookEventName": "PermissionRequest", "decision": _worded(answer)}}


def _proposal(tool: str, given: JSONObject) -> Proposal:
    fields = dict(given)

    def take(*names: str) -> list[str]:
        return [fields.pop(name) for name in names] if all(type(fields.get(name)) is str for name in names) else []

    if tool in ("Bash", "PowerShell") and (texts := take("command")):
        return Proposal(tool, fields, command=texts[0])
    if tool == "Edit" and (texts := take("old_string", "new_string")):
        return Proposal(tool, fields, change=(texts[0], texts[1]))
    return Proposal(tool, fields)


def _worded(answer: Answer) -> JSONObject:
    if answer.is_allowed:
        return {"behavior": "allow"}
    return {"behavior": "deny", "message": f"The user denied this{f': {answer.reason}' if answer.reason else '.'}"}


class _Dialog:
    """A yes in the terminal leaves the hook running, so the dialog's end has to be read from other signs."""

    def __init__(self, registry: Registry, delivery: Delivery, wait: RawEvent) -> None:
        self._registry = registry
        self._delivery = delivery
        self._wait = wait
        self._call: str | None = wait.get("facts", {}).get("call")

    def is_gone(self) -> bool:
        session = self._registry.get(self._wait["session"])
        return session is None or self._log_has_moved_on(session) or self._process_shows_none(session)

    def _log_has_moved_on(self, session: Session) -> bool:
        if (session.state.turn_at or 0) > self._delivery.at:
            return True
        latest = session.state.wait
        if self._call is None and latest and latest.ts == self._delivery.at:
            self._call = latest.value["call"]  # a request can arrive before its call
        if self._call is None:
            return (session.state.active_at or 0) > self._delivery.at
        call = session.state.open_calls.get(self._call)
        return call is None or call.started is not None

    def _process_shows_none(self, session: Session) -> bool:
        """Also where none ever opened: an agent must never be held with nobody asked in its terminal."""
        told = session.presence.reported if session.presence else None
        is_overdue = self._registry.clock() > self._delivery.at + _DIALOG_SHOWS_WITHIN_SECONDS
        if told is None:
            return is_overdue and "tty" not in self._delivery.context
        return told.status != "waiting" and (is_overdue or told.since > self._delivery.at)
