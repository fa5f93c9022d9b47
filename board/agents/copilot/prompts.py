"""Tells a prompt from the messages that Copilot CLI sends in the user's name."""

from board.agents.shared.envelopes import without_leading_elements
from board.agents.shared.json_values import as_text
from board.model.event import JSONObject

_ADDED_TAGS = ("current_datetime", "system_notification", "system_reminder", "system-reminder", "skill-context")
_AUTOPILOT_NUDGE = "You have not yet marked the task as complete using the task_complete tool"


def typed_text(text: str) -> str:
    """Empty if the CLI wrote all of the text. Hooks and older releases give no other sign of that."""
    text = without_leading_elements(text, _ADDED_TAGS).strip()
    return "" if text.startswith(_AUTOPILOT_NUDGE) else text


def sender_of(message: JSONObject) -> str:
    """What sent a `user.message`, such as `schedule`, `skill` or `agent`. Empty if it came from the user."""
    if message.get("isAutopilotContinuation"):
        return "autopilot"
    source = as_text(message.get("source"))
    return "" if source == "user" else source.partition("-")[0]
