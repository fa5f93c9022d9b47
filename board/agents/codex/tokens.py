"""Turns Codex's two ways of reporting tokens into one usage for each model request."""

import msgspec

from board.agents.shared.json_values import as_number, as_object, as_text
from board.model.event import JSONObject, RawEvent

_NAMES = ("input_tokens", "cached_input_tokens", "cache_write_input_tokens", "output_tokens")


class Meter(msgspec.Struct):
    lineage: str = ""
    """The session that this one's running total began in. A fork goes on from its parent's."""
    has_records: bool = False
    is_inherited: bool = False
    """Whether a total seen now is the parent's, with no copy of the requests behind it."""
    total: list[int] = msgspec.field(default_factory=lambda: [0] * len(_NAMES))
    restarts: int = 0

    def recorded(self, record: JSONObject) -> RawEvent:
        self.has_records = True
        usage = _usage(_counts(record.get("usage")))
        return usage and usage | {"request": record.get("response_id"), "model": as_text(record.get("model")) or None}

    def counted(self, info: JSONObject) -> RawEvent:
        """An older release repeats its running total, and may restart it on a resume. Empty where nothing is new."""
        before, total = self.total, _counts(info.get("total_token_usage"))
        if self.has_records or total == before or not any(total):
            return {}
        self.total = total
        has_restarted = total[0] + total[-1] < before[0] + before[-1]
        self.restarts += has_restarted
        if self.is_inherited:
            return {}
        growth = total if has_restarted else [max(0, now - then) for now, then in zip(total, before, strict=True)]
        usage = _usage(_counts(info["last_token_usage"]) if info.get("last_token_usage") else growth)
        # A fork's copy of a request has the same total, and so the same id.
        return usage and usage | {"request": "-".join(map(str, (self.lineage, self.restarts, *total)))}


def _counts(usage: object) -> list[int]:
    return [int(as_number(as_object(usage).get(name)) or 0) for name in _NAMES]


def _usage(counts: list[int]) -> RawEvent:
    """Its input includes what the cache read and wrote, and its output includes reasoning."""
    everything, read, written, output = counts
    usage = {"input": max(0, everything - read - written), "output": output, "cacheRead": read, "cacheWrite": written}
    return usage if any(counts) else {}
