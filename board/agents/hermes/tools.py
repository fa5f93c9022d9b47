"""Hermes's tool calls and their results as events."""

import re

from board.agents.hermes.messages import Call, parse_json
from board.agents.shared import calls, patches
from board.agents.shared.conversation import with_facts
from board.agents.shared.json_values import as_object, as_objects, as_text
from board.model.event import JSONObject, Outcome, RawEvent, RawFacts

_KINDS = {
    **dict.fromkeys(("search_files", "session_search"), "search"),
    **dict.fromkeys(("web_search", "web_extract"), "web"),
    **dict.fromkeys(("write_file", "patch"), "edit"),
    "read_file": "read",
    "execute_code": "command",
    "todo": "plan",
    "delegate_task": "subagent",
}
_VERBS = {"read_file": "Read", "write_file": "Write", "patch": "Edit"}
_OUTPUT_KEYS = {"terminal": "output", "execute_code": "output", "read_file": "content", "clarify": "user_response"}
_PROCESS_END = re.compile(
    r"\[(?:IMPORTANT: |SYSTEM: )?Background process (\S+) [^\n]{0,80}?exit code (-?\d{1,10})[^\n]*\n"
)
_INTERRUPTED_EXIT = 130


def describe_call(call: Call, cwd: str) -> RawEvent:
    name, arguments = call.name, _arguments(call)
    kind = "web" if name.startswith("browser_") else _KINDS.get(name, "tool")
    if name == "terminal" and (command := as_text(arguments.get("command"))).strip():
        folder = patches.other_folder(as_text(arguments.get("workdir")), cwd)
        return with_facts(calls.command_call(name, command), {"folder": folder})
    changes = patches.changes_in(as_text(arguments.get("patch")), "")
    path = as_text(arguments.get("path"))
    if name in _VERBS and (files := [path] if path else [change["path"] for change in changes]):
        event = calls.file_call(name, kind, _VERBS[name], files, cwd)
        event["facts"]["files"] = changes or None
        return event | {"diff": _proposed_diff(arguments)} if kind == "edit" else event
    if name == "todo":
        return calls.other_call(
            name, kind, arguments, calls.plan_summary(calls.plan_of(arguments.get("todos"), "content"))
        )
    subject = "; ".join(goals_of(call)) or as_text(arguments.get("question"))
    return calls.other_call(name, kind, arguments, subject and f"{name} {subject}")


def describe_wait(call: Call, event: RawEvent) -> RawEvent | None:
    """The `wait` event for a call that asks the person a question, or None for any other call."""
    if call.name != "clarify":
        return None
    arguments = _arguments(call)
    choices = arguments["choices"] if type(arguments.get("choices")) is list else []
    question = {"question": arguments.get("question"), "options": [{"label": choice} for choice in choices]}
    return calls.question_wait(event, {"questions": [question]})


def describe_result(name: str, text: str) -> RawEvent:
    result = as_object(parse_json(text)) if text.lstrip().startswith("{") else {}
    error = as_text(result.get("error"))
    has_failed = error or result.get("success") is False or result.get("exit_code") or text.startswith("Error")
    event: RawEvent = {"ok": not has_failed, "detail": text or None, "facts": {"outcome": _outcome(result)}}
    if _OUTPUT_KEYS.get(name) in result:
        event["detail"] = "\n".join(filter(None, (as_text(result[_OUTPUT_KEYS[name]]), error))) or None
    elif error:
        event["detail"] = error
    elif name == "patch" and (diff := as_text(result.get("diff"))):
        event |= {"diff": diff, "detail": None}
    elif name == "delegate_task":
        summaries = (as_text(each.get("summary") or each.get("error")) for each in as_objects(result.get("results")))
        event["detail"] = "\n\n".join(filter(None, summaries)) or event["detail"]
    elif name == "todo" and "todos" in result:
        todos = [todo for todo in as_objects(result["todos"]) if todo.get("status") != "cancelled"]
        event["facts"]["plan"] = calls.plan_of(todos, "content")
    if name == "terminal" and result.get("session_id") and not has_failed:
        # Hermes reports exit code 0 for having started the command.
        return with_facts(event, {"detached": True}) | {"ok": None}
    if name == "terminal":
        event["facts"]["exitCode"] = _exit_code(result.get("exit_code"))
        if not has_failed and "exit_code" not in result:
            event["ok"] = None  # Hermes has replaced a long result with a preview
    return event


def process_of(call: Call, result: str) -> str:
    """The id of the background process that a call started or asked about, or else ""."""
    if call.name not in ("terminal", "process"):
        return ""
    return as_text(as_object(parse_json(result) if call.name == "terminal" else call.arguments).get("session_id"))


def describe_poll(text: str) -> RawEvent:
    """What the result of a `process` call adds to the command that it asked about."""
    result = as_object(parse_json(text))
    output = as_text(result.get("output") or result.get("output_preview"))
    if result.get("status") == "killed":
        return {"facts": {"detached": False, "outcome": "interrupted"}}
    if type(code := result.get("exit_code")) is int:
        return _process_ended(code, output)
    return {"detail": output} if output else {}


def process_end_in(notice: str) -> tuple[str, RawEvent]:
    """The id of the process whose end a notice announces, and what that adds to its command."""
    if found := _PROCESS_END.match(notice):
        return found[1], _process_ended(int(found[2]), notice.partition("utput:\n")[2].removesuffix("]"))
    return "", {}


def _process_ended(code: int, output: str) -> RawEvent:
    facts: RawFacts = {"detached": False, "exitCode": _exit_code(code)}
    return {"ok": code == 0, "facts": facts, "detail": output} if output else {"ok": code == 0, "facts": facts}


def _exit_code(code: object) -> int | None:
    """Hermes gives a negative code to a command that did not exit by itself."""
    return code if type(code) is int and 0 <= code < 2**32 else None


def goals_of(call: Call) -> list[str]:
    """The tasks that a call gives to subagents. Each becomes a subagent's first prompt."""
    arguments = _arguments(call) if call.name == "delegate_task" else {}
    return [
        goal for task in (arguments, *as_objects(arguments.get("tasks"))) if (goal := as_text(task.get("goal")).strip())
    ]


def _arguments(call: Call) -> JSONObject:
    """The arguments as an object, even if the model sent some other JSON value."""
    return (
        {"arguments": call.arguments} if call.arguments and type(call.arguments) is not dict else call.arguments or {}
    )


def _proposed_diff(arguments: JSONObject) -> str | None:
    new = as_text(arguments.get("content") or arguments.get("new_string"))
    return as_text(arguments.get("patch")) or calls.diff_of([(as_text(arguments.get("old_string")), new)])


def _outcome(result: JSONObject) -> Outcome:
    if result.get("status") == "blocked":
        return "denied"
    is_interrupted = result.get("status") == "interrupted" or result.get("exit_code") == _INTERRUPTED_EXIT
    return "interrupted" if is_interrupted else "done"
