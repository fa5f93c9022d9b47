"""Claude Code's permission dialog, put to the owner on the board while it also shows in the terminal."""

from board.agents.claude.tools import QUESTION_TOOLS
from board.agents.shared.hook_payloads import Delivery, PermissionDialog
from board.agents.shared.json_values import as_text
from board.client.asking import AGAIN
from board.engine.approvals import Answer
from board.engine.session import Session
from board.model.event import Event, JSONObject
from board.model.permission import Proposal
from board.model.status import DIALOG_SHOWS_WITHIN_SECONDS


def permission_dialog(delivery: Delivery, wait: Event) -> PermissionDialog | None:
    """None for a request that only the terminal can answer."""
    payload = delivery.payload
    tool, arguments = as_text(payload.get("tool_name")), payload.get("tool_input")
    if payload["hook_event_name"] != "PermissionRequest" or not tool or type(arguments) is not dict:
        return None
    # A question needs a text answer, and a plan's dialog also chooses a mode. Neither is a yes or no.
    if tool in QUESTION_TOOLS:
        return None
    # A subagent's dialog opens only after its hooks have ended, so holding the hook would keep it from the terminal.
    if payload.get("agent_id"):
        return None
    return _Dialog(delivery, wait, _proposal(tool, arguments)._replace(folder=as_text(payload.get("cwd"))))


def _proposal(tool: str, arguments: JSONObject) -> Proposal:
    fields = dict(arguments)

    def take(*names: str) -> list[str]:
        return [fields.pop(name) for name in names] if all(type(fields.get(name)) is str for name in names) else []

    if tool in ("Bash", "PowerShell") and (texts := take("command")):
        return Proposal(tool, fields, command=texts[0])
    if tool == "Edit" and (texts := take("old_string", "new_string")):
        return Proposal(tool, fields, change=(texts[0], texts[1]))
    return Proposal(tool, fields)


class _Dialog:
    """One open dialog. A yes in the terminal leaves the hook running, so the log and the process must show its end."""

    def __init__(self, delivery: Delivery, wait: Event, proposal: Proposal) -> None:
        self.proposal = proposal
        self._delivery = delivery
        self._asked_at = wait["ts"]
        self._call = wait.get("facts", {}).get("call")

    def is_closed(self, session: Session, now: float) -> bool:
        return self._log_has_moved_on(session) or self._process_shows_no_dialog(session, now)

    def hook_output(self, answer: Answer) -> JSONObject:
        decision = {"behavior": "allow"}
        if not answer.is_allowed:
            reason = f": {answer.reason}" if answer.reason else "."
            decision = {"behavior": "deny", "message": f"The user denied this{reason}"}
        return {"hookSpecificOutput": {"hookEventName": "PermissionRequest", "decision": decision}}

    def _log_has_moved_on(self, session: Session) -> bool:
        if (session.state.turn_at or 0) > self._asked_at:
            return True
        latest = session.state.wait
        if self._call is None and latest and latest.ts == self._asked_at:
            self._call = latest.value["call"]  # a request can arrive before its call
        if self._call is None:
            return (session.state.active_at or 0) > self._asked_at
        call = session.state.open_calls.get(self._call)
        return call is None or call.started is not None

    def _process_shows_no_dialog(self, session: Session, now: float) -> bool:
        """Also true if no dialog ever opened: the hook must not hold an agent whose terminal asks nobody."""
        reported = session.presence.reported if session.presence else None
        is_overdue = now > self._delivery.at + DIALOG_SHOWS_WITHIN_SECONDS
        if reported is None:
            # A daemon that has just started knows no process yet, but a hook that asks again has seen the dialog.
            return is_overdue and self._delivery.context.keys().isdisjoint(("tty", AGAIN))
        return reported.status != "waiting" and (is_overdue or reported.since > self._delivery.at)
