"""Hermes's tool calls and their results as events."""

import re

from board.agents.hermes.messages import Call, parsed
from board.agents.shared import calls
from board.agents.shared.json_values import as_object, as_objects, as_text
from board.model.event import Event, JSONObject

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
_OUTPUTS = {"terminal": "output", "execute_code": "output", "read_file": "content", "clarify": "user_response"}
_PATCHED_FILE = re.compile(r"^\*\*\* ?(?:Update|Add|Delete) File: *(\S.*)", re.MULTILINE)
_INTERRUPTED_EXIT = 130


def describe_call(call: Call, cwd: str) -> Event:
    name, given = call.name, _given(call)
    kind = "web" if name.startswith("browser_") else _KINDS.get(name, "tool")
    if name == "terminal" and (command := as_text(given.get("command"))).strip():
        return calls.command_call(name, command)
    if name in _VERBS and (files := _files(given)):
        event = calls.file_call(name, kind, _VERBS[name], files, cwd)
        return event | {"diff": _proposed_diff(given)} if kind == "edit" else event
    if name == "todo":
        return calls.other_call(name, kind, given, calls.plan_summary(calls.plan_of(given.get("todos"), "content")))
    subject = "; ".join(goals_of(call)) or as_text(given.get("question"))
    return calls.other_call(name, kind, given, subject and f"{name} {subject}")


def describe_wait(call: Call, event: Event) -> Event | None:
    """For a call that asks the person something."""
    if call.name != "clarify":
        return None
    given = _given(call)
    choices = given["choices"] if type(given.get("choices")) is list else []
    question = {"question": given.get("question"), "options": [{"label": choice} for choice in choices]}
    return calls.question_wait(event, {"questions": [question]})


def describe_result(name: str, text: str) -> Event:
    result = as_object(parsed(text)) if text.lstrip().startswith("{") else {}
    error = as_text(result.get("error"))
    has_failed = error or result.get("success") is False or result.get("exit_code") or text.startswith("Error")
    event: Event = {"ok": not has_failed, "detail": text or None, "facts": {"outcome": _outcome(result)}}
    if _OUTPUTS.get(name) in result:
        event["detail"] = "\n".join(filter(None, (as_text(result[_OUTPUTS[name]]), error))) or None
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
    """What a call asks of its subagents. Each goal becomes the first prompt of one."""
    given = _given(call) if call.name == "delegate_task" else {}
    return [goal for task in (given, *as_objects(given.get("tasks"))) if (goal := as_text(task.get("goal")).strip())]


def _given(call: Call) -> JSONObject:
    """A model may send arguments that are no JSON object."""
    return (
        {"arguments": call.arguments} if call.arguments and type(call.arguments) is not dict else call.arguments or {}
    )


def _files(given: JSONObject) -> list[str]:
    path = as_text(given.get("path"))
    return [path] if path else _PATCHED_FILE.findall(as_text(given.get("patch")))


def _proposed_diff(given: JSONObject) -> str | None:
    new = as_text(given.get("content") or given.get("new_string"))
    return as_text(given.get("patch")) or calls.diff_of([(as_text(given.get("old_string")), new)])


def _outcome(result: JSONObject) -> str:
    if result.get("status") == "blocked":
        return "denied"
    is_interrupted = result.get("status") == "interrupted" or result.get("exit_code") == _INTERRUPTED_EXIT
    return "interrupted" if is_interrupted else "done"
