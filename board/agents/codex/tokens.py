"""Turns Codex's two ways of reporting tokens into one usage for each model request."""

import msgspec

from board.agents.shared.json_values import as_object, as_text, as_tokens
from board.agents.shared.request_ids import looks_unique
from board.model.event import JSONObject, RawFacts, RawUsage
from board.model.event_ids import millisecond_of

_FIELDS = ("input_tokens", "cached_input_tokens", "cache_write_input_tokens", "output_tokens")


class TokenCounter(msgspec.Struct):
    """Follows the token reports of one rollout."""

    origin: str = ""
    """The session in which the running total began. A fork continues its parent's total."""
    has_records: bool = False
    """Whether the rollout has a record for each request, which makes the running totals needless."""
    is_inherited: bool = False
    """Whether the running total is still the parent's, in a fork that has no copy of the parent's requests."""
    is_continuation: bool = False
    """Whether the session has earlier requests that this file lacks, because it was cut or is a second rollout."""
    has_output: bool = False
    total: list[int] = msgspec.field(default_factory=lambda: [0] * len(_FIELDS))
    restarts: int = 0
    tier: str = ""
    """The service tier of the requests from now on. Empty for the standard one."""
    last_record: tuple[str, str, str] = ("", "", "")
    """The latest record's response id, its place in the thread, and the request id that it got."""
    searches: int = 0
    """The web searches since the last usage."""
    outputs: int = 0
    """How many items the model has written so far."""

    @property
    def total_key(self) -> str:
        return "-".join(map(str, (self.origin, self.restarts, *self.total)))

    def note_model_output(self) -> None:
        self.is_inherited, self.has_output = False, True
        self.outputs += 1

    def note_call(self, item: JSONObject) -> None:
        """The provider bills a web search, but not opening a page or looking inside one."""
        is_search = item.get("type") == "web_search_call" and as_object(item.get("action")).get("type") == "search"
        self.searches += is_search and item.get("status") != "failed"

    def take_facts(self) -> RawFacts:
        """What the request that has just been reported is billed for, beside its tokens."""
        searches, self.searches = self.searches, 0
        return {"tier": self.tier or None, "searches": searches or None}

    def read_settings(self, settings: JSONObject) -> None:
        """Takes a `thread_settings_applied` line's settings, which leave the tier out when it is the standard one."""
        tier = as_text(settings.get("service_tier"))
        self.tier = "" if tier in ("default", "auto") else tier

    def from_record(self, record: JSONObject) -> RawUsage:
        self.has_records = True
        usage = _usage(_counts(record.get("usage")))
        return usage and usage | {"request": self._request_of(record), "model": as_text(record.get("model"))}

    def _request_of(self, record: JSONObject) -> str:
        """A gateway may give every response the same id. The thread's total then tells the requests apart."""
        response_id = as_text(record.get("response_id"))
        so_far = sum(_counts(record.get("thread_token_usage")))
        place = str(so_far or f"{self.outputs}-{sum(_counts(record.get('usage')))}")
        last_id, last_place, request = self.last_record
        if not response_id or (looks_unique(response_id) and response_id != last_id):
            request = response_id
        elif (response_id, place) != (last_id, last_place):
            request = f"{response_id[:64]}@{as_text(record.get('thread_id')) or self.origin}#{place}"
        self.last_record = (response_id, place, request)
        return request

    def from_running_total(self, info: JSONObject, ts: float) -> RawUsage:
        """Older releases repeat their running total, and may restart it on a resume. Empty if nothing is new."""
        before, total = self.total, _counts(info.get("total_token_usage"))
        if self.has_records or total == before or not any(total):
            return {}
        self.total = total
        has_restarted = total[0] + total[-1] < before[0] + before[-1]
        self.restarts += has_restarted
        last = info.get("last_token_usage")
        follows_lost_lines = not any(before) and (self.is_continuation or bool(last and _counts(last) != total))
        # Before the model's first output, such a total repeats a request that the lost lines have reported.
        if self.is_inherited or (follows_lost_lines and not (last and self.has_output)):
            return {}
        growth = total if has_restarted else [max(0, now - then) for now, then in zip(total, before, strict=True)]
        usage = _usage(_counts(last) if last else growth)
        # A fork's copy of a request has another time but the same total, so the request's id is made of the total.
        return usage and usage | {"request": self.total_key + self._time_suffix(ts)}

    def _time_suffix(self, ts: float) -> str:
        """Keeps a continuation's requests apart from earlier requests that happened to reach the same total."""
        return f"@{millisecond_of(ts)}" if self.is_continuation else ""


def _counts(usage: object) -> list[int]:
    return [as_tokens(as_object(usage).get(name)) for name in _FIELDS]


def _usage(counts: list[int]) -> RawUsage:
    """Codex's input count includes cache reads and writes, and its output count includes reasoning."""
    if not any(counts):
        return {}
    everything, read, written, output = counts
    return {"input": max(0, everything - read - written), "output": output, "cacheRead": read, "cacheWrite": written}
