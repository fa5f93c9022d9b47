"""Words OpenCode's tool calls and their results."""

from board.agents.shared import calls, patches
from board.agents.shared.envelopes import inside
from board.agents.shared.json_values import as_object, as_objects, as_text
from board.model.event import JSONObject, RawEvent
from board.model.revision import merge

_KINDS = {
    "read": "read",
    "edit": "edit",
    "multiedit": "edit",
    "write": "edit",
    "glob": "search",
    "grep": "search",
    "list": "search",
    "lsp": "search",
    "codesearch": "web",
    "websearch": "web",
    "webfetch": "web",
    "task": "subagent",
    "todowrite": "plan",
}
# Some releases store an error's name in place of its message.
_REFUSALS = (
    "The user rejected permission",
    "The user dismissed this question",
    "PermissionRejectedError",
    "QuestionRejectedError",
)
_OTHER_DENIALS = ("The user has specified a rule which prevents", "PermissionDeniedError", "PermissionCorrectedError")
_ABORTED = ("Tool execution aborted", "Task cancelled")


def describe_call(name: str, arguments: JSONObject, cwd: str) -> RawEvent:
    kind, file = _KINDS.get(name, "tool"), as_text(arguments.get("filePath"))
    if name == "bash" and (command := as_text(arguments.get("command"))).strip():
        folder = patches.other_folder(as_text(arguments.get("workdir")), cwd)
        return calls.command_call(name, command) | {"facts": {"folder": folder}}
    if file and kind in ("read", "edit"):
        event = calls.file_call(name, kind, _verb(name), [patches.absolute(file, cwd)], cwd)
        return event | {"diff": _proposed_diff(arguments)} if kind == "edit" else event
    patch = as_text(arguments.get("patchText")) if name in ("apply_patch", "patch") else ""
    if changes := patches.changes_in(patch, cwd):
        event = calls.file_call(name, "edit", "Edit", [change["path"] for change in changes], cwd)
        return event | {"diff": patches.whole_diff(patch), "facts": {"files": changes if len(changes) > 1 else None}}
    return calls.other_call(name, kind, arguments, _summary(name, arguments))


def describe_question(call: RawEvent, arguments: JSONObject) -> RawEvent | None:
    """The wait of a tool that does nothing but ask the person."""
    if call["tool"] == "question":
        return calls.question_wait(call, arguments)
    return calls.wait_for(call, "wants its plan approved") if call["tool"] == "plan_exit" else None


def describe_result(name: str, state: JSONObject) -> RawEvent:
    """For a call whose status is `completed` or `error`."""
    metadata = as_object(state.get("metadata"))
    if state.get("status") == "error":
        error = as_text(state.get("error")).removeprefix("Error: ")
        if metadata.get("interrupted") or error.startswith(_ABORTED):
            return {"detail": as_text(metadata.get("output")) or error, "facts": {"outcome": "interrupted"}}
        is_denied = error.startswith(_REFUSALS + _OTHER_DENIALS)
        return {"ok": False, "detail": error or None, "facts": {"outcome": "denied" if is_denied else "done"}}
    output = as_text(state.get("output"))
    # OpenCode turns a call to an unknown tool, or with bad arguments, into a call to the tool `invalid`.
    result: RawEvent = {"ok": name != "invalid", "detail": output or None, "facts": {"outcome": "done"}}
    if name == "bash":
        return merge(result, _command_result(output, state))
    if name in ("edit", "multiedit") and (diff := as_text(metadata.get("diff")).partition("\n@@")[2]):
        result["diff"] = f"@@{diff}".removesuffix("\n")
    elif name == "task":
        result["detail"] = inside(output, "task_result") or result["detail"]
    elif name == "todowrite":
        result["facts"]["plan"] = _plan(as_object(state.get("input")))
    return result


def stops_the_turn(part: JSONObject) -> bool:
    """A refusal ends the turn, unless it came with words for the model."""
    error = as_text(as_object(part.get("state")).get("error")).removeprefix("Error: ")
    return error.startswith(_REFUSALS) and "with the following feedback" not in error


def exit_code(result: JSONObject) -> int | None:
    """Takes a call's state, or its `rawOutput` over ACP."""
    code = as_object(result.get("metadata")).get("exit")
    return code if type(code) is int else None


def _command_result(output: str, state: JSONObject) -> RawEvent:
    """A command is `completed` however it ended. Its `exit` is null if it was killed, and absent in shell mode."""
    code = exit_code(state)
    if output.rstrip().rpartition("\n")[0].endswith("\nUser aborted the command") and code != 0:
        return {"ok": None, "facts": {"outcome": "interrupted"}}
    if code is not None:
        return {"ok": code == 0, "facts": {"exitCode": code}}
    return {"ok": False if "exit" in as_object(state.get("metadata")) else None}


def _verb(name: str) -> str:
    return name.removeprefix("multi").capitalize()


def _summary(name: str, arguments: JSONObject) -> str:
    if name == "task":
        return f"{as_text(arguments.get('subagent_type')) or name}: {as_text(arguments.get('description'))}"
    if name in ("skill", "invalid"):
        return f"{name} {as_text(arguments.get('name') or arguments.get('tool'))}"
    return calls.plan_summary(_plan(arguments)) if name == "todowrite" else ""


def _plan(arguments: JSONObject) -> calls.Plan:
    todos = [todo for todo in as_objects(arguments.get("todos")) if todo.get("status") != "cancelled"]
    return calls.plan_of(todos, "content")


def _proposed_diff(arguments: JSONObject) -> str | None:
    edits = as_objects(arguments.get("edits")) or [arguments]
    pairs = ((edit.get("oldString"), edit.get("newString") or edit.get("content")) for edit in edits)
    return calls.diff_of((as_text(old), as_text(new)) for old, new in pairs)
