"""Reads Claude Code's OpenTelemetry. Its logs have the most detail, and only its spans say when a turn ends."""

from collections.abc import Iterator, Sequence

from board.agents.claude import messages, tools
from board.agents.shared import conversation, telemetry
from board.agents.shared.json_values import as_number, as_object, as_text
from board.agents.shared.telemetry import Record, Report, Telemetry, event_id
from board.model.event import JSONObject, RawEvent, RawUsage
from board.model.revision import merge

_PREFIX = "claude_code."
_CONVERSATION_SOURCES = ("repl_main_thread", "sdk", "agent")
_EXITS = ("/exit", "/quit")
_HIDDEN = "<REDACTED>"


def _read(record: Record, _following: Sequence[Record]) -> Iterator[Report]:
    if not (session := record.session("session.id")):
        return
    owner: RawEvent = {"session": session}
    # The span of a subagent's running call names the subagent only as its conversation.
    conversation_id = record.text("gen_ai.conversation.id")
    if agent_id := record.text("agent_id") or (conversation_id if conversation_id != session else ""):
        parent = record.text("parent_agent_id")
        owner = {"session": messages.subagent_session(agent_id), "agent": agent_id}
        owner["name"] = record.text("agent.name", "agent_type") or None
        owner["parent"] = messages.subagent_session(parent) if parent else session
    name = record.name.removeprefix(_PREFIX)
    for event, defaults in (_from_span if record.is_span else _from_log)(name, record, bool(agent_id)):
        yield Report(owner | event, defaults)


def _from_log(name: str, record: Record, is_subagent: bool) -> Iterator[Report]:
    # While tracing is on, a record names the turn's span. That is how it meets the span's copy.
    turn = record.span or record.key
    match name:
        case "user_prompt" if record.text("prompt") in _EXITS:
            # This starts no turn, so the outcome of the last one stands.
            yield Report({"id": event_id("exit", turn), "ts": record.end, "kind": "session", "summary": "Exited"})
        case "user_prompt":
            yield Report(telemetry.prompt(record, turn, _shown(record.text("prompt"))))
        case "api_request":
            yield Report(_request(record, is_subagent))
        case "assistant_response" if _is_conversation(record) and (text := _shown(record.text("response"))):
            yield Report(telemetry.reply(record, text))
        case "api_error" if _is_conversation(record):
            # Claude Code writes this only once it has given up trying.
            yield telemetry.turn_failed(turn, record.end, record.text("error"))
        case "tool_result":
            result: RawEvent = {"ok": record.flag("success"), "detail": record.text("error") or None}
            yield Report(_call(record, _arguments(record)) | telemetry.timed_call(record) | result)
        case "tool_decision" if record.text("decision") == "reject":
            denied: RawEvent = {"ts": record.end, "ok": False, "facts": {"outcome": "denied"}}
            yield Report(merge(_call(record, _arguments(record)), denied))
        case "subagent_completed" if is_subagent:
            yield Report(_subagent_end(record))


def _from_span(name: str, record: Record, is_subagent: bool) -> Iterator[Report]:
    call: RawEvent = {"id": event_id("call", record.text("tool_use_id") or record.parent)}
    unnamed: RawEvent = {"ts": record.start, "kind": "tool"}
    match name:
        case "interaction" if record.text("user_prompt") not in _EXITS:
            prompt = telemetry.prompt(record, record.span, _shown(record.text("user_prompt")))
            yield Report({"id": prompt["id"]}, prompt)
            if record.error is not None:
                yield telemetry.turn_failed(record.span, record.end, record.error)
            yield telemetry.turn_stopped(record.span, record.end)
        case "llm_request" if record.error is None:
            yield Report(_request(record, is_subagent))
            if record.text("stop_reason") == "end_turn" and is_subagent:
                end = _subagent_end(record)
                yield Report({"id": end["id"]}, end)
            elif record.text("stop_reason") == "end_turn" and _is_conversation(record):
                yield telemetry.turn_finished(record.parent, record.end)
        case "tool":
            described = _call(record, _with_command(record.attributes))
            yield Report({"id": described["id"], "kind": described["kind"]}, described | {"ts": record.start})
        case "tool.execution":
            yield Report(call | {"ok": record.flag("success")}, unnamed)
        case "tool.blocked_on_user" if record.text("decision") == "reject":
            yield Report(call | {"ok": False, "facts": {"outcome": "denied"}}, unnamed)


def _is_conversation(record: Record) -> bool:
    """False for a request that Claude Code makes on the side, such as for a title."""
    return (record.text("query_source", "query_source_safe") or "sdk").startswith(_CONVERSATION_SOURCES)


def _shown(text: str) -> str:
    return "" if text == _HIDDEN else text


def _request(record: Record, is_subagent: bool) -> RawEvent:
    """These counts do not overlap, unlike the `gen_ai.usage` ones on the same span."""
    usage: RawUsage = {
        "input": record.tokens("input_tokens"),
        "output": record.tokens("output_tokens"),
        "cacheRead": record.tokens("cache_read_tokens"),
        "cacheWrite": record.tokens("cache_creation_tokens"),
        "cacheWrite1h": record.tokens("cache_creation_1h_tokens") or None,
        "model": record.text("model"),
    }
    # Some releases do not say which subagent made a request, which then counts on the session.
    is_stray = not is_subagent and record.text("query_source", "query_source_safe").startswith("agent")
    event = telemetry.request(record, usage, is_conversation=_is_conversation(record) and not is_stray)
    event["model"] = usage["model"] if _is_conversation(record) else None
    tier = "fast" if record.text("speed") == "fast" else None
    return conversation.with_facts(event, {"tier": tier, "agentCost": as_number(record.attributes.get("cost_usd"))})


def _arguments(record: Record) -> JSONObject:
    return as_object(record.json("tool_input")) or _with_command(as_object(record.json("tool_parameters")))


def _with_command(given: JSONObject) -> JSONObject:
    """The input of a call, from the few parameters that are sent where the whole input is not."""
    names = {"command": "full_command", "file_path": "file_path", "subagent_type": "subagent_type"}
    return {name: given[sent_as] for name, sent_as in names.items() if as_text(given.get(sent_as))}


def _call(record: Record, arguments: JSONObject) -> RawEvent:
    call = tools.describe_call(record.text("tool_name") or "Tool", arguments, "")
    return call | {"id": event_id("call", record.text("tool_use_id") or record.key)}


def _subagent_end(record: Record) -> RawEvent:
    return {"id": event_id("end"), "ts": record.end, "kind": "end", "summary": "Finished"}


TELEMETRY = Telemetry(
    senders=("claude-code", "com.anthropic.claude_code.events", "com.anthropic.claude_code.tracing"),
    prefix=_PREFIX,
    spans=tuple(
        _PREFIX + name for name in ("interaction", "llm_request", "tool", "tool.execution", "tool.blocked_on_user")
    ),
    read=_read,
)
