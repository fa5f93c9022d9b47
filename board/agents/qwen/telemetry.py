"""Reads Qwen Code's OpenTelemetry logs, and the span of each turn.

Its other spans follow the GenAI conventions, but would give each subagent a second row beside its transcript's.
"""

from collections.abc import Iterator, Sequence

from board.agents.qwen import prompts, tools
from board.agents.qwen.events import IN_MAIN_TURN, tokens_of
from board.agents.shared import telemetry
from board.agents.shared.json_values import as_object
from board.agents.shared.telemetry import Record, Report, Telemetry
from board.model.revision import merge

_PREFIX = "qwen-code."
_TURN_SPAN = "qwen-code.interaction"


def _read(record: Record, _following: Sequence[Record]) -> Iterator[Report]:
    if session := record.session("session.id"):
        for event, defaults in _reports(record):
            yield Report(event | {"session": session}, defaults)


def _reports(record: Record) -> Iterator[Report]:
    """A subagent's tokens and calls count on the session, because not every release sends the subagent's id."""
    is_own_turn = IN_MAIN_TURN in record.text("prompt_id") and not record.text("subagent_name")
    match record.text("event.name").removeprefix(_PREFIX) or record.name.removeprefix(_PREFIX):
        case "user_prompt":
            yield Report(telemetry.prompt(record, record.key, prompts.typed_text([{"text": record.text("prompt")}])))
        case "api_response":
            request = telemetry.request(record, tokens_of(record.attributes), is_conversation=is_own_turn)
            yield Report(request | {"model": record.text("model") if is_own_turn else None})
            if is_own_turn and (text := record.text("response_text")).strip():
                yield Report(telemetry.reply(record, text))
        case "api_error" if is_own_turn:
            yield Report(telemetry.failed_request(record, record.text("error_message", "error")))
        case "tool_call":
            name = record.text("function_name") or "Tool"
            call = tools.describe_call(name, as_object(record.json("function_args")), "") | telemetry.timed_call(record)
            call = merge(call, tools.describe_reported_result(record.attributes))
            yield Report(call | {"id": telemetry.event_id("call", record.key)})
        case "interaction" if record.error is not None:
            yield telemetry.turn_failed(record.span, record.end, record.error)
        case "interaction" if record.text("qwen-code.turn_status") == "ok":
            yield telemetry.turn_finished(record.span, record.end)
        case "interaction":
            yield telemetry.turn_stopped(record.span, record.end)


TELEMETRY = Telemetry(senders=("qwen-code",), prefix=_PREFIX, spans=(_TURN_SPAN,), read=_read)
