"""Hermes's tool calls and their results as events."""

import re

from board.agents.hermes.messages import Call, parse_json
from board.agents.shared import calls
from board.agents.shared.json_values import as_object, as_objects, as_text
from board.model.event import JSONObject, Outcome, RawEvent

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
_PATCHED_FILE = re.compile(r"^\*\*\* ?(?:Update|Add|Delete) File: *(\S.*)", re.MULTILINE)
_INTERRUPTED_EXIT = 130


def describe_call(call: Call, cwd: str) -> RawEvent:
    name, arguments = call.name, _arguments(call)
    kind = "web" if name.startswith("browser_") else _KINDS.get(name, "tool")
    if name == "terminal" and (command := as_text(arguments.get("command"))).strip():
        return calls.command_call(name, command)
    if name in _VERBS and (files := _files(arguments)):
        event = calls.file_call(name, kind, _VERBS[name], files, cwd)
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
    return event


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


def _files(arguments: JSONObject) -> list[str]:
    path = as_text(arguments.get("path"))
    return [path] if path else _PATCHED_FILE.findall(as_text(arguments.get("patch")))


def _proposed_diff(arguments: JSONObject) -> str | None:
    new = as_text(arguments.get("content") or arguments.get("new_string"))
    return as_text(arguments.get("patch")) or calls.diff_of([(as_text(arguments.get("old_string")), new)])


def _outcome(result: JSONObject) -> Outcome:
    if result.get("status") == "blocked":
        return "denied"
    is_interrupted = result.get("status") == "interrupted" or result.get("exit_code") == _INTERRUPTED_EXIT
    return "interrupted" if is_interrupted else "done"
