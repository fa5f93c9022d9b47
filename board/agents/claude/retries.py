"""Finds the signs that Claude Code is sending a failed model request again."""

import msgspec

from board.agents.claude.messages import line_id
from board.agents.shared.json_values import as_count, as_object, as_text
from board.model.event import JSONObject, RawEvent

_CAUSES = {429: "Rate limited", 529: "The API is overloaded"}
_TURN_SOURCES = ("repl_main_thread", "sdk", "agent")


class Retries(msgspec.Struct):
    """Older releases write an `api_error` line for each failure. Newer releases only record the request again."""

    digest: str = ""
    """Of the latest request that has no answer yet."""
    attempts: int = 0

    def after_request(self, line: JSONObject) -> list[RawEvent]:
        """Requests for a title or a suggestion hold nothing up."""
        digest = as_text(line.get("requestDigest"))
        if not digest or not as_text(line.get("querySource")).startswith(_TURN_SOURCES):
            return []
        self.attempts = self.attempts + 1 if digest == self.digest else 1
        self.digest = digest
        summary = f"The model's API did not answer, retrying (attempt {self.attempts})"
        return [_held_up(as_text(line.get("id")) or line_id(line), summary)] if self.attempts > 1 else []

    def after_error(self, line: JSONObject) -> list[RawEvent]:
        self.digest = ""  # so that the request which follows is not reported too
        error = as_object(line.get("error"))
        status, attempt, most = map(as_count, (error.get("status"), line.get("retryAttempt"), line.get("maxRetries")))
        cause = f"{_CAUSES.get(status, 'API error')} ({status})" if status else "Cannot reach the API"
        summary = f"{cause}, retrying" + (f" (attempt {attempt} of {most})" if attempt and most else "")
        detail = as_text(error.get("formatted") or error.get("message"))
        return [_held_up(line_id(line), summary) | {"detail": detail or None}]


def _held_up(key: str, summary: str) -> RawEvent:
    return {"id": f"retry-{key}", "kind": "other", "summary": summary, "facts": {"heldUp": True}}
