"""Reads Gemini CLI's OpenTelemetry logs. Its spans and its `gen_ai` records only repeat them, with less detail."""

from collections.abc import Iterator, Sequence

from board.agents.gemini import tools
from board.agents.shared import conversation, telemetry
from board.agents.shared.conversation import JUST_AFTER, with_facts
from board.agents.shared.json_values import as_object, as_objects, as_text
from board.agents.shared.parts import plain_text
from board.agents.shared.telemetry import Record, Report, Telemetry, event_id
from board.model.event import JSONObject, Outcome, RawEvent, RawUsage, only
from board.model.revision import merge

_PREFIX = "gemini_cli."
_OUTCOMES: dict[str, Outcome] = {"GOAL": "done", "ABORTED": "interrupted"}
_RETRIED_STATUSES = (408, 429, 499)


def _read(record: Record, following: Sequence[Record]) -> Iterator[Report]:
    if not (session := record.session("session.id")):
        return
    owner: RawEvent = {"session": session}
    # A prompt's id is `<session>########<turn>`, and a subagent's is `<its own id>#<turn>`.
    caller, mark, turn = record.text("prompt_id").partition("#")
    agent_id = record.text("agent_id") or (caller if mark and turn.isdecimal() else "")
    if agent_id and agent_id != session:
        owner = {"session": telemetry.usable_session_id(agent_id), "agent": agent_id, "parent": session}
        owner["name"] = record.text("agent_name") or None
    for event, defaults in _reports(record, following, is_subagent="parent" in owner):
        yield Report(owner | event, defaults)


def _reports(record: Record, following: Sequence[Record], *, is_subagent: bool) -> Iterator[Report]:
    is_conversation = not record.text("role").startswith("utility")
    match record.name.removeprefix(_PREFIX):
        case "user_prompt":
            yield Report(telemetry.prompt(record, record.key, tools.typed_text(record.text("prompt"))))
        case "agent.start" if is_subagent:
            yield Report({"id": event_id("prompt", "task")}, telemetry.prompt(record, "task", ""))
        case "api_request" if is_subagent and is_conversation and record.text("prompt_id").endswith("#0"):
            if task := tools.typed_text(plain_text(_last_parts(record))):
                yield Report(telemetry.prompt(record, "task", task) | {"summary": task})
        case "agent.finish" if is_subagent:
            end: RawEvent = {"id": event_id("end"), "ts": record.end, "kind": "end"}
            yield Report(conversation.with_outcome(end, _OUTCOMES.get(record.text("terminate_reason"), "failed")))
        case "api_response":
            model = record.text("model") if is_conversation else None
            yield Report(telemetry.request(record, _usage(record), is_conversation=is_conversation) | {"model": model})
            if is_conversation:
                yield from _reply(record, is_subagent)
        case "api_error" if is_conversation:
            reason, status = record.text("error.message", "error"), record.count("status_code")
            if 400 <= status < 500 and status not in _RETRIED_STATUSES:
                yield telemetry.turn_failed(record.key, record.end, reason)
            else:
                yield Report(telemetry.failed_request(record, reason))
        case "tool_call":
            yield Report(_call(record, following))


def _usage(record: Record) -> RawUsage:
    """The input count includes cached tokens, and the output count leaves out the thoughts."""
    cached = record.tokens("cached_content_token_count")
    return {
        "input": max(0, record.tokens("input_token_count") - cached) + record.tokens("tool_token_count"),
        "output": record.tokens("output_token_count") + record.tokens("thoughts_token_count"),
        "cacheRead": cached,
        "cacheWrite": 0,
        "model": record.text("model"),
    }


def _reply(record: Record, is_subagent: bool) -> Iterator[Report]:
    """No record marks the end of a turn, so a whole reply that calls no tool is taken as the end."""
    sent = record.json("response_text")
    candidates = [one for chunk in as_objects(sent) or [as_object(sent)] for one in as_objects(chunk.get("candidates"))]
    parts = [part for candidate in candidates for part in as_objects(as_object(candidate.get("content")).get("parts"))]
    if not (text := plain_text(parts)).strip():
        return
    yield Report(telemetry.reply(record, text))
    is_whole = any(candidate.get("finishReason") == "STOP" for candidate in candidates)
    if is_whole and not is_subagent and not any("functionCall" in part for part in parts):
        yield telemetry.turn_finished(record.key, record.end + JUST_AFTER)


def _call(record: Record, following: Sequence[Record]) -> RawEvent:
    """`success` is true for a command that failed, so only an exit code says how a command ended."""
    name, arguments = record.text("function_name") or "Tool", as_object(record.json("function_args"))
    metadata = as_object(record.json("metadata"))
    call = tools.describe_call(name, arguments, "") | telemetry.timed_call(record)
    call |= {"id": event_id("call", record.key), "ok": record.flag("success"), "detail": record.text("error") or None}
    if record.text("decision") == "reject":
        return with_facts(call | {"ok": False}, {"outcome": "denied"})
    if name == tools.SHELL and call["ok"]:
        code = metadata.get("exitCode")
        call["ok"] = code == 0 if type(code) is int else None
        call = with_facts(call, {"exitCode": code if type(code) is int and code >= 0 else None})
    if record.flag("success") and (response := _response_to(record, following)):
        result = tools.describe_result({"name": name, "status": "success", "args": arguments, "result": [response]}, "")
        told = only(result, ["detail"] if call["ok"] is not None else ["detail", "ok"])
        call = merge(call, told | {"facts": only(result["facts"], ["detached"])})
    return with_facts(call, {"child": as_text(metadata.get("agentId")) or None})


def _response_to(call: Record, following: Sequence[Record]) -> JSONObject | None:
    """A call's output is only in the request that follows it. Parallel calls of one tool cannot be told apart there."""
    caller = call.text("prompt_id").partition("#")[0]
    for record in following:
        if record.name == f"{_PREFIX}api_request" and record.text("prompt_id").partition("#")[0] == caller:
            name = call.text("function_name")
            found = [
                part for part in _last_parts(record) if as_object(part.get("functionResponse")).get("name") == name
            ]
            return found[0] if len(found) == 1 else None
    return None


def _last_parts(request: Record) -> list[JSONObject]:
    messages = as_objects(request.json("request_text"))
    return as_objects(messages[-1].get("parts")) if messages else []


TELEMETRY = Telemetry(senders=("gemini-cli",), prefix=_PREFIX, spans=(), read=_read)
