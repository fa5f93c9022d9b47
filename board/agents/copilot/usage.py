"""Counts a session's tokens, which releases of Copilot CLI record in different ways.

Newer releases write a record for each request. Older ones write only each reply's output tokens, and totals when they
exit. Those totals cover one run of the CLI in some releases, and all runs so far in others.
"""

from collections.abc import Iterator
from typing import NamedTuple

import msgspec

from board.agents.shared import conversation
from board.agents.shared.json_values import as_count, as_number, as_object, as_text, as_tokens
from board.model.event import JSONObject, RawEvent, RawFacts, RawUsage

_NANO_CREDITS_A_DOLLAR = 10**11
_CONVERSATION_PURPOSES = ("", "conversation-agent", "conversation-subagent", "conversation-user")


class Counts(NamedTuple):
    """Tokens as the CLI counts them, where the input includes both kinds of cached token."""

    input: int = 0
    output: int = 0
    cache_read: int = 0
    cache_write: int = 0
    requests: int = 0

    def less(self, other: "Counts") -> "Counts":
        return Counts(*(own - taken for own, taken in zip(self, other, strict=True)))


class UsageReader(msgspec.Struct):
    """Makes a `usage` event of each line that has tokens. `key` is the line's id, which a fork's copy keeps."""

    has_records: bool = False
    last_request: Counts = Counts()
    """The tokens of the latest record or compaction, in case a release reports one request as both."""
    output_seen: int = 0
    """The output tokens of this run's replies."""
    output_counted: dict[str, int] = {}
    """The part of those whose model was known, and which have events therefore."""
    last_totals: dict[str, Counts] = {}
    window: tuple[str, int] = ("", 0)
    """A model, and the limit for its prompts that the latest compaction named."""

    def from_record(self, key: str, record: JSONObject, model: str) -> Iterator[RawEvent]:
        self.has_records, self.last_request = True, _counts(record)
        used_model, purpose = as_text(record.get("model")) or model, as_text(record.get("interactionType"))
        tokens = as_count(record.get("maxPromptTokens")) or (self.window[1] if self.window[0] == used_model else 0)
        for event in _event(key, self.last_request, used_model, _billed(record)):
            if purpose in _CONVERSATION_PURPOSES:
                event = conversation.with_window(event, used_model, tokens)
            else:
                event = conversation.on_the_side(event)
            # A driven session takes only these events from the file, and ACP does not always name its model.
            yield event | {"model": model} if model and model == event["usage"]["model"] else event

    def from_compaction(self, key: str, compaction: JSONObject, model: str) -> Iterator[RawEvent]:
        """Neither the records nor the totals include a compaction's request."""
        used, self.window = (
            as_object(compaction.get("compactionTokensUsed")),
            (model, as_count(compaction.get("tokenLimit"))),
        )
        counts = _counts(used)
        if not any(counts):
            counts = Counts(*(as_tokens(used.get(name)) for name in ("input", "output", "cachedInput")))
        if counts != self.last_request:
            yield from _event(key, counts, as_text(used.get("model")) or model, _billed(used) | {"usageOf": "side"})

    def from_reply(self, key: str, message: JSONObject, model: str) -> Iterator[RawEvent]:
        """The output is counted at once, because a run that is still open or was killed has no totals."""
        output = 0 if self.has_records else as_tokens(message.get("outputTokens"))
        self.output_seen += output
        if output and model:
            self.output_counted[model] = self.output_counted.get(model, 0) + output
            yield from _event(key, Counts(output=output), model, {})

    def from_totals(self, key: str, shutdown: JSONObject) -> Iterator[RawEvent]:
        """Counts whatever the totals have beyond the earlier runs and this run's replies."""
        if self.has_records or "usageAccountingWatermarks" in shutdown:
            return
        totals = {
            model: _counts(as_object(as_object(metrics).get("usage")))._replace(
                requests=as_count(as_object(as_object(metrics).get("requests")).get("count"))
            )
            for model, metrics in as_object(shutdown.get("modelMetrics")).items()
        }
        earlier = self.last_totals if self._includes_earlier_runs(totals) else {}
        spent = {model: counts.less(earlier.get(model, Counts())) for model, counts in totals.items()}
        # A reply may have been put down to the wrong model. Its output is then taken from another model's total.
        misplaced = sum(max(0, count - spent.get(name, Counts()).output) for name, count in self.output_counted.items())
        for model, counts in spent.items():
            output = max(0, counts.output - self.output_counted.get(model, 0))
            output, misplaced = max(0, output - misplaced), max(0, misplaced - output)
            facts: RawFacts = {"requests": counts.requests or None, "usageOf": "sum"}
            yield from _event(f"{key}-{model}", counts._replace(output=output), model, facts)
        self.last_totals = totals
        self.start_run()

    def start_run(self) -> None:
        self.output_seen, self.output_counted = 0, {}

    def _includes_earlier_runs(self, totals: dict[str, Counts]) -> bool:
        """Running totals never fall, and have room for this run's replies on top of the earlier totals."""
        growth = [totals.get(model, Counts()).less(before) for model, before in self.last_totals.items()]
        added_output = sum(each.output for each in totals.values()) - sum(e.output for e in self.last_totals.values())
        return all(min(counts) >= 0 for counts in growth) and added_output >= self.output_seen


def _counts(usage: JSONObject) -> Counts:
    return Counts(*(as_tokens(usage.get(f"{name}Tokens")) for name in ("input", "output", "cacheRead", "cacheWrite")))


def _billed(usage: JSONObject) -> RawFacts:
    """What GitHub charged in AI credits. The field `cost` is not money, but a multiplier of premium requests."""
    credits = as_number(as_object(usage.get("copilotUsage")).get("totalNanoAiu"))
    return {"agentCost": credits / _NANO_CREDITS_A_DOLLAR} if credits else {}


def _event(key: str, counts: Counts, model: str, facts: RawFacts) -> Iterator[RawEvent]:
    if not (counts.input or counts.output):
        return
    usage: RawUsage = {
        "input": max(0, counts.input - counts.cache_read - counts.cache_write),
        "output": counts.output,
        "cacheRead": counts.cache_read,
        "cacheWrite": counts.cache_write,
        "model": model or None,
        "request": key,
    }
    yield conversation.model_request() | {"id": f"usage-{key}", "usage": usage, "facts": facts}
