"""Reads Codex's OpenTelemetry. Its logs have the prompts, calls and tokens, and only its spans say when a turn ends."""

from collections.abc import Iterator, Sequence

from board.agents.codex import tools
from board.agents.shared import telemetry
from board.agents.shared.conversation import with_facts
from board.agents.shared.telemetry import Record, Report, Telemetry, event_id
from board.model.event import RawEvent, RawUsage

_TURN, _TURN_LOOP, _STOP_HOOKS = "session_task.turn", "run_turn", "run_turn_stop_hooks"
_HIDDEN = "[REDACTED]"
_SCRIPT = "exec"
_TITLE_PROMPT = "Generate a concise, single-line"


def _read(record: Record, following: Sequence[Record]) -> Iterator[Report]:
    if record.name == "codex.agent_communication":
        yield from _subagent_start(record)
    elif record.name == _STOP_HOOKS:
        # Only a turn that the model has finished gets this far. The span has no ids, but its parent ends right after.
        for loop in following:
            if loop.span == record.parent and (session := loop.session("conversation.id")):
                yield _in_session(session, telemetry.turn_finished(loop.text("turn.id"), loop.end))
    elif record.name == _TURN:
        named = (part.session("conversation.id") for part in (record, *record.events))
        if session := next(filter(None, named), "") or record.text("thread.id"):
            yield _in_session(session, telemetry.turn_stopped(record.text("turn.id") or record.span, record.end))
    elif (session := record.session("conversation.id")) and (event := _from_log(record)):
        yield _in_session(session, Report(event | {"model": record.text("model") or None}))
        if event["kind"] == "prompt":
            yield from _title_thread(session, record, following)


def _in_session(session: str, report: Report) -> Report:
    return report._replace(event=report.event | {"session": session})


def _from_log(record: Record) -> RawEvent | None:
    match record.name.removeprefix("codex."):
        case "user_prompt":
            return telemetry.prompt(record, record.key, record.text("prompt").replace(_HIDDEN, ""))
        case "tool_result":
            return _call(record)
        case "api_request" | "sse_event" | "websocket_request" if reason := record.text("error.message"):
            return telemetry.failed_request(record, reason)
        # A request with no output only warms the connection up, and the rollout does not count it either.
        case "sse_event" if record.text("event.kind") == "response.completed" and record.tokens("output_token_count"):
            return telemetry.request(record, _usage(record))
    return None


def _usage(record: Record) -> RawUsage:
    """The input count includes the cache. `tool_token_count` is in fact the total, so it is not read."""
    read, written = record.tokens("cached_token_count"), record.tokens("cache_write_token_count")
    return {
        "input": max(0, record.tokens("input_token_count") - read - written),
        "output": record.tokens("output_token_count"),
        "cacheRead": read,
        "cacheWrite": written,
        "model": record.text("model"),
    }


def _call(record: Record) -> RawEvent | None:
    """`success` is true for a command that failed, so only the output's exit code says how a command ended."""
    name, output = record.text("tool_name") or "Tool", tools.read_output(record.text("output"))
    if name == _SCRIPT and output.ok is not False:
        return None  # each call that a script makes has a record of its own
    arguments = record.json("arguments")
    call = tools.describe_call(name, arguments, "")
    ok = output.ok
    if ok is None and output.outcome == "done" and not output.running:
        is_command = "cmd" in call or tools.is_unknown_command(call)
        ok = None if is_command and record.flag("success") else record.flag("success")
    call |= {"id": event_id("call", record.text("call_id") or record.key), "ok": ok, "detail": output.text or None}
    # A subagent's path is such as /root/survey.
    call["name"] = record.text("agent_name").removeprefix("/root").rpartition("/")[2] or None
    call = with_facts(call, {"outcome": output.outcome, "exitCode": output.exit_code})
    call = with_facts(call, {"detached": bool(output.running) or None, "plan": tools.plan_set_by(name, arguments)})
    return call | telemetry.timed_call(record)


def _subagent_start(record: Record) -> Iterator[Report]:
    child, parent = record.session("receiver_thread_id"), record.session("sender_thread_id")
    if record.text("kind") == "spawn" and child and parent:
        task = tools.unless_encrypted(record.text("content").replace(_HIDDEN, ""))
        yield Report(telemetry.prompt(record, record.key, task) | {"session": child, "parent": parent})


def _title_thread(session: str, prompt: Record, following: Sequence[Record]) -> Iterator[Report]:
    """The TUI asks for a title in a thread of its own, which only its prompt links to the session that it is for."""
    for record in following:
        text, thread = record.text("prompt"), record.session("conversation.id")
        if text.startswith(_TITLE_PROMPT) and thread != session and prompt.text("prompt")[:40].strip() in text:
            event = telemetry.prompt(record, record.key, text)
            yield Report(event | {"session": thread, "parent": session, "name": "Title"})


TELEMETRY = Telemetry(
    senders=("codex", "codex_exec", "codex_cli_rs", "codex_tui", "codex-tui", "codex_vscode", "codex-app-server"),
    prefix="codex.",
    spans=(_TURN, _TURN_LOOP, _STOP_HOOKS),
    read=_read,
)
