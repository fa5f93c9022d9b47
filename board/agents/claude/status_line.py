"""Reads the input that Claude Code gives to its status line's command."""

import contextlib

from board.agents.claude.installation import SOURCE_NAME
from board.agents.claude.usage import without_size_mark
from board.agents.shared.hook_payloads import StatusLine
from board.agents.shared.json_values import as_count, as_number, as_object, as_text
from board.model import fields
from board.model.event import JSONObject, LimitReading, WindowFact

_WINDOW_MINUTES = {"five_hour": 5 * 60, "seven_day": 7 * 24 * 60}


def read(payload: JSONObject, now: float) -> StatusLine:
    """`rate_limits` is there only with a subscription, and only after the session's first reply."""
    limits = []
    for name, minutes in _WINDOW_MINUTES.items():
        given = as_object(as_object(payload.get("rate_limits")).get(name))
        if (used := as_number(given.get("used_percentage"))) is not None:
            percent = round(used, 2)  # it is a fraction times 100, which gives such figures as 56.99999999999999
            reading: LimitReading = {"source": SOURCE_NAME, "windowMinutes": minutes, "usedPercent": percent, "at": now}
            with contextlib.suppress(ValueError):
                reading["resetsAt"] = fields.timestamp(given.get("resets_at"))
            limits.append(reading)
    model = without_size_mark(as_text(as_object(payload.get("model")).get("id")))
    tokens = as_count(as_object(payload.get("context_window")).get("context_window_size"))
    window: WindowFact | None = {"model": model, "tokens": tokens} if model and tokens else None
    return StatusLine(as_text(payload.get("session_id")), window, limits)
