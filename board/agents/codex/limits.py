"""Reads the `rate_limits` of a rollout's `token_count` lines, in each shape that releases of Codex have written."""

import contextlib
from collections.abc import Iterator

from board.agents.codex.installation import SOURCE_NAME
from board.agents.shared.json_values import as_count, as_number, as_object, as_text
from board.model import fields
from board.model.event import JSONObject, LimitReading

_MAIN_LIMIT = "codex"
_LONGEST_WINDOW_MINUTES = 10**7
_MOST_PERCENT = 1000


def readings_in(limits: JSONObject, ts: float) -> Iterator[LimitReading]:
    limit_id = as_text(limits.get("limit_id")) or _MAIN_LIMIT
    for place in ("primary", "secondary"):
        # The first releases have no object for a window, but fields such as `primary_used_percent`.
        window = as_object(limits.get(place)) or {name.removeprefix(f"{place}_"): one for name, one in limits.items()}
        used, minutes = as_number(window.get("used_percent")), as_count(window.get("window_minutes"))
        if used is None or used > _MOST_PERCENT or not 0 < minutes < _LONGEST_WINDOW_MINUTES:
            continue
        reading: LimitReading = {"source": SOURCE_NAME, "windowMinutes": minutes, "usedPercent": used, "at": ts}
        if limit_id != _MAIN_LIMIT:
            reading["name"] = limit_id
        seconds = as_number(window.get("resets_in_seconds", window.get("reset_after_seconds")))
        with contextlib.suppress(ValueError):
            reading["resetsAt"] = fields.timestamp(window.get("resets_at") or (seconds is not None and ts + seconds))
        yield reading
