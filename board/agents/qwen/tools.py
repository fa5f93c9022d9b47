"""Describes Qwen Code's tool calls and their results."""

import html
import re

from board.agents.shared import calls, patches
from board.agents.shared.conversation import with_facts
from board.agents.shared.envelopes import inside
from board.agents.shared.json_values import as_object, as_text
from board.model.event import JSONObject, Outcome, RawEvent, RawFacts
from board.model.event_codes import hunks_of

SHELL = "run_shell_command"
QUESTION = "ask_user_question"
PLAN_APPROVAL = "exit_plan_mode"
SUBAGENT_TOOLS = ("agent", "task")

_KINDS = {
    **dict.fromkeys(("read_file", "read_many_files"), "read"),
    **dict.fromkeys(("edit", "replace", "write_file", "notebook_edit"), "edit"),
    **dict.fromkeys(("glob", "grep_search", "search_file_content", "list_directory"), "search"),
    **dict.fromkeys(("web_fetch", "web_search"), "web"),
    **dict.fromkeys(("todo_write", PLAN_APPROVAL), "plan"),
    **dict.fromkeys(SUBAGENT_TOOLS, "subagent"),
}
_VERBS = {"read_file": "Read", "edit": "Edit", "replace": "Edit", "notebook_edit": "Edit", "write_file": "Write"}
_PATH_KEYS = ("file_path", "absolute_path", "notebook_path")
_CANCELLED = "[Operation Cancelled]"
_REFUSALS = ("User did not allow", "permission was declined", "tool call was denied", "denied by", "blocked by")
_OPENING_CHARS = 300
_FOOTER = re.compile(r"\nExit Code: (-?\d{1,10}|\(none\))\nSignal: ([^\n]*)\n(?:Background PIDs|Process Group PGID): ")
_LEFT_RUNNING = ("Background shell started", "Background command started", 'Foreground command "')
_SHELL_ID = re.compile(r"(?:\nid: |promoted to background as )([\w-]+)")
_AGENT_ID = re.compile(r"Background agent launched[^\n]*\n(?:task_id|agentId): (\S+)")


def describe_call(name: str, arguments: JSONObject, cwd: str) -> RawEvent:
    if name == SHELL and (command := as_text(arguments.get("command"))).strip():
        folder = patches.other_folder(as_text(arguments.get("directory")), cwd)
        return with_facts(calls.command_call(name, command), {"folder": folder})
    if name in _VERBS and (path := next(filter(None, (as_text(arguments.get(key)) for key in _PATH_KEYS)), "")):
        new = as_text(arguments.get("new_string") or arguments.get("content") or arguments.get("new_source"))
        diff = calls.diff_of([(as_text(arguments.get("old_string")), new)])
        return calls.file_call(name, _KINDS[name], _VERBS[name], [patches.absolute(path, cwd)], cwd) | {"diff": diff}
    summary = ""
    if name in SUBAGENT_TOOLS:
        summary = f"{subagent_type(arguments)}: {as_text(arguments.get('description') or arguments.get('prompt'))}"
    elif name == "todo_write":
        summary = calls.plan_summary(plan_of(arguments))
    return calls.other_call(name, _KINDS.get(name, "tool"), arguments, summary)


def subagent_type(arguments: JSONObject) -> str:
    return as_text(arguments.get("subagent_type")) or "general-purpose"


def plan_of(arguments: JSONObject) -> calls.Plan:
    return calls.plan_of(arguments.get("todos"), "content")


def describe_wait(call: RawEvent, arguments: JSONObject) -> RawEvent:
    if call["tool"] == QUESTION:
        return calls.question_wait(call, arguments)
    if call["tool"] == PLAN_APPROVAL:
        return calls.wait_for(call, "wants its plan approved") | {"detail": as_text(arguments.get("plan")) or None}
    return calls.permission_wait(call)


def describe_result(name: str, text: str, display: object, *, is_error: bool, is_cancelled: bool) -> RawEvent:
    """`text` is what the model was told, and `display` is what the terminal showed. Subagents have no display."""
    is_cancelled = is_cancelled or (is_error and text.startswith(_CANCELLED))
    if name == SHELL and not is_cancelled and (ran := _command_result(text, as_object(display))):
        return ran
    outcome: Outcome = "interrupted" if is_cancelled else "done"
    if (is_error or is_cancelled) and any(words in text[:_OPENING_CHARS] for words in _REFUSALS):
        outcome = "denied"
    ok: bool | None = not is_error and outcome == "done" and as_object(display).get("status") != "failed"
    if outcome == "interrupted" or (ok and name == SHELL):
        ok = None  # without an exit code, "success" says only that the command was started
    event: RawEvent = {"ok": ok, "detail": text or None, "facts": {"outcome": outcome}}
    if ok and (diff := as_text(as_object(display).get("fileDiff"))):
        event |= {"diff": hunks_of(diff).removesuffix("\n"), "detail": None}
    return event


def describe_reported_result(report: JSONObject) -> RawEvent:
    """For the telemetry event `tool_call`, which has an error's text but no output."""
    name, status, error = as_text(report.get("function_name")), report.get("status"), as_text(report.get("error"))
    if report.get("decision") == "reject":
        return {"ok": False, "facts": {"outcome": "denied"}}
    return describe_result(name, error, None, is_error=status == "error", is_cancelled=status == "cancelled")


def acp_exit_code(raw_output: JSONObject) -> int | None:
    return code if type(code := raw_output.get("exitCode")) is int else None


def background_task(name: str, text: str) -> str:
    """The id of the command or subagent that a call has left running, or else ""."""
    if name == SHELL:
        found = _SHELL_ID.search(text) if text.startswith(_LEFT_RUNNING) else None
    else:
        found = _AGENT_ID.match(text) if name in SUBAGENT_TOOLS else None
    return found[1] if found else ""


def background_result(notice: str) -> RawEvent:
    """How a command in the background ended, from its `<task-notification>`."""
    head, _, tail = notice.partition("<output-tail")
    status = inside(head, "status")
    code = re.search(r"<exit-code>(\d{1,10})<|<result>exited with code (\d{1,10})<", head)
    facts: RawFacts = {"detached": False, "exitCode": int(code[1] or code[2]) if code else None}
    if status == "cancelled":
        return {"facts": facts | {"outcome": "interrupted"}}
    ok = facts["exitCode"] == 0 if code else False if status == "failed" else None
    output, is_closed, _ = tail.partition(">")[2].partition("</output-tail>")
    return {"ok": ok, "detail": html.unescape(output) or None if is_closed else None, "facts": facts}


def _command_result(text: str, display: JSONObject) -> RawEvent | None:
    """None if the result does not show that the command ran. Before 0.24, a command that fails counts as a success."""
    if text.startswith(_LEFT_RUNNING):
        return {"detail": text, "facts": {"outcome": "done", "detached": True}}
    if text.startswith("Command was cancelled"):
        return {"detail": text, "facts": {"outcome": "interrupted"}}
    if text.startswith("Command timed out"):
        return {"ok": False, "detail": text, "facts": {"outcome": "done"}}
    # The output may quote another command's footer, so the last one counts.
    footer = _FOOTER.match(text, max(0, text.rfind("\nExit Code: ")))
    if display.get("type") == "shell_result":
        code, signal, output = display.get("exitCode"), display.get("signal"), as_text(display.get("output"))
    elif footer:
        code, signal = None if footer[1] == "(none)" else int(footer[1]), footer[2] not in ("(none)", "0")
        body, _, _ = text[: footer.start()].rpartition("\nError: ")
        output = body.partition("\nOutput: ")[2].removeprefix("(empty)")
    else:
        return None
    event: RawEvent = {"detail": output or None, "facts": {"outcome": "done"}}
    if signal or type(code) is not int:
        return event | {"ok": False if signal else None}
    return with_facts(event, {"exitCode": code if code >= 0 else None}) | {"ok": code == 0}
