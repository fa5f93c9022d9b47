"""Finds the signs that Claude Code is sending a failed model request again."""

import msgspec

from board.agents.claude.lines import Line
from board.agents.shared.json_values import as_count, as_object, as_text
from board.model.event import RawEvent

_CAUSES = {429: "Rate limited", 529: "The API is overloaded"}
_TURN_SOURCES = ("repl_main_thread", "sdk", "agent")


class Retries(msgspec.Struct):
    """Older releases write an `api_error` line for each failure. Newer releases only record the request again."""

    digest: str = ""
    """Of the latest request that has no answer yet."""
    attempts: int = 0

    def after_request(self, line: Line) -> list[RawEvent]:
        """Requests for a title or a suggestion hold nothing up."""
        digest = line.request_digest
        if not digest or not line.query_source.startswith(_TURN_SOURCES):
            return []
        self.attempts = self.attempts + 1 if digest == self.digest else 1
        self.digest = digest
        summary = f"The model's API did not answer, retrying (attempt {self.attempts})"
        return [_held_up(line.id or line.key, summary)] if self.attempts > 1 else []

    def after_error(self, line: Line) -> list[RawEvent]:
        self.digest = ""  # so that the request which follows is not reported too
        error = as_object(line.error)
        status, attempt, most = as_count(error.get("status")), line.retry_attempt, line.max_retries
        cause = f"{_CAUSES.get(status, 'API error')} ({status})" if status else "Cannot reach the API"
        summary = f"{cause}, retrying" + (f" (attempt {attempt} of {most})" if attempt and most else "")
        detail = as_text(error.get("formatted") or error.get("message"))
        return [_held_up(line.key, summary) | {"detail": detail or None}]


def _held_up(key: str, summary: str) -> RawEvent:
    return {"id": f"retry-{key}", "kind": "other", "summary": summary, "facts": {"heldUp": True}}
