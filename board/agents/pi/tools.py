"""Words Pi's tool calls and their results."""

import re

from board.agents.shared import calls
from board.agents.shared.conversation import with_facts
from board.agents.shared.json_values import as_number, as_object, as_objects, as_text
from board.agents.shared.patches import absolute
from board.model.event import JSONObject, Outcome, RawEvent
from board.model.event_codes import hunks_of
from board.model.revision import merge

_SHELLS = ("bash", "powershell")
_KINDS = {"grep": "search", "find": "search", "ls": "search", "subagent": "subagent"}
_EXIT_STATUS = re.compile(r"Command exited with code (-?\d{1,10})")
_ABORTED = ("Command aborted", "Operation aborted")
_REFUSAL = re.compile(r"\b(?:blocked|denied|rejected|declined|not allowed)\b", re.IGNORECASE)
_SYSTEM_ERROR = re.compile(r"\bE(?:ACCES|PERM)\b")


def text_of(content: object) -> str:
    if isinstance(content, str):
        return content
    parts = ("[image]" if part.get("type") == "image" else as_text(part.get("text")) for part in as_objects(content))
    return "\n".join(filter(None, parts))


def describe_call(name: str, arguments: JSONObject, cwd: str) -> RawEvent:
    command, path = as_text(arguments.get("command")), as_text(arguments.get("path") or arguments.get("file_path"))
    if name in _SHELLS and command:
        return calls.command_call(name, command)
    if name in ("read", "edit", "write") and path:
        path = path.removeprefix("@")
        files = [path if path.startswith("~") else absolute(path, cwd)]
        call = calls.file_call(name, "read" if name == "read" else "edit", name.capitalize(), files, cwd)
        return call if name == "read" else call | {"diff": calls.diff_of(_changes(name, arguments))}
    if name == "subagent":
        tasks = as_objects(arguments.get("tasks")) or as_objects(arguments.get("chain")) or [arguments]
        summary = "; ".join(
            f"{as_text(task.get('agent'))}: {as_text(task['task'])}" for task in tasks if "task" in task
        )
        return calls.other_call(name, "subagent", arguments, summary)
    return calls.other_call(name, _KINDS.get(name, "tool"), arguments)


def _changes(name: str, arguments: JSONObject) -> list[tuple[str, str]]:
    if name == "write":
        return [("", as_text(arguments.get("content")))]
    edits = as_objects(arguments.get("edits")) or [arguments]  # older releases take one edit
    return [(as_text(edit.get("oldText")), as_text(edit.get("newText"))) for edit in edits]


def describe_result(message: JSONObject) -> RawEvent:
    text, is_error = text_of(message.get("content")), bool(message.get("isError"))
    is_shell, milliseconds = message.get("toolName") in _SHELLS, as_number(message.get("durationMs"))
    last_line = text.rpartition("\n")[2]
    status = _EXIT_STATUS.fullmatch(last_line) if is_shell and is_error else None
    outcome: Outcome = "done"
    if is_error and not status:
        # An extension that blocks a call gives a reason in its own words. Such a call has no duration.
        if last_line in _ABORTED:
            outcome = "interrupted"
        elif milliseconds is None and text == last_line and _REFUSAL.search(text) and not _SYSTEM_ERROR.search(text):
            outcome = "denied"
        elif is_shell:
            outcome = "unfinished"
    exit_code = int(status[1]) if status else 0 if is_shell and not is_error else None
    result: RawEvent = {"ok": None if outcome == "interrupted" else not is_error, "detail": text or None}
    if patch := as_text(as_object(message.get("details")).get("patch")):
        result["diff"] = hunks_of(patch).removesuffix("\n")
    duration = None if milliseconds is None else milliseconds / 1000
    return result | {"duration": duration, "facts": {"outcome": outcome, "exitCode": exit_code}}


def describe_nested_call(record: JSONObject, cwd: str) -> RawEvent:
    """A call that a script or another tool made. Pi keeps its status, but not its output."""
    name, status = as_text(record.get("name")) or "Tool", record.get("status")
    call = describe_call(name, as_object(record.get("arguments")), cwd)
    if status not in ("ok", "error"):
        return with_facts(call, {"outcome": "unfinished"})
    message = {"toolName": name, "content": record.get("error"), "durationMs": record.get("durationMs")}
    return merge(call, describe_result(message | {"isError": status == "error"}))
