"""Describes Copilot CLI's tool calls, their results, and the permission requests for them."""

import re
from typing import NamedTuple

from board.agents.shared import calls, patches
from board.agents.shared.conversation import ranked, with_facts
from board.agents.shared.json_values import as_object, as_objects, as_text
from board.model.event import JSONObject, Outcome, RawEvent, RawFacts
from board.model.event_codes import hunks_of
from board.model.revision import Rank

SHELLS = ("bash", "powershell", "local_shell")
SHELL_FOLLOW_UPS = tuple(f"{verb}_{shell}" for verb in ("read", "write", "stop") for shell in ("bash", "powershell"))
SUBAGENT = "task"

_PATCH = "apply_patch"
_KINDS = {
    "view": "read",
    **dict.fromkeys(("edit", "create", "str_replace", "insert"), "edit"),
    **dict.fromkeys(("grep", "rg", "glob"), "search"),
    **dict.fromkeys(("web_fetch", "web_search"), "web"),
    **dict.fromkeys(("update_todo", "exit_plan_mode"), "plan"),
    SUBAGENT: "subagent",
    "task_complete": "report",
}
_VERBS = {"view": "Read", "create": "Write", "edit": "Edit", "str_replace": "Edit", "insert": "Edit"}
_LONGEST_FOOTER_CHARS = 1000
_EXITED = re.compile(r"<[^<>\n]{0,200}?(?:completed|exited) with exit code (-?\d{1,10})>\s*\Z")
_STILL_RUNNING = re.compile(
    r"<command (?:started in (?:detached )?background with \w+: ([^\s>]+)>"
    r"|with \w+: (\S+) (?:is still running|is running in the background|moved to background)"
    r"|detached, )"
)
_TODO = re.compile(r"^[ \t]*[-*] \[([ xX])\] (.+)$", re.MULTILINE)


class ShellResult(NamedTuple):
    """What the result of a shell tool says about its command."""

    output: str
    exit_code: int | None
    is_running: bool
    shell_id: str
    """Names a command that is still running, for the tools that read it later."""


def describe_call(name: str, given: object, cwd: str) -> RawEvent:
    """`given` is the call's arguments, which for a patch are plain text."""
    arguments = {"input": given} if type(given) is str else as_object(given)
    if name in SHELLS and (command := as_text(arguments.get("command"))).strip():
        return calls.command_call(name, command)
    patch = as_text(arguments.get("input") or arguments.get("patch")) if name == _PATCH else ""
    if changes := patches.changes_in(patch, cwd):
        event = calls.file_call(name, "edit", "Edit", [change["path"] for change in changes], cwd)
        return with_facts(event, {"files": changes}) | {"diff": patches.whole_diff(patch)}
    # Older releases have one tool for all work on files.
    action = as_text(arguments.get("command")) if name == "str_replace_editor" else name
    if action in _VERBS and (path := as_text(arguments.get("path"))):
        event = calls.file_call(name, _KINDS[action], _VERBS[action], [patches.absolute(path, cwd)], cwd)
        change = as_text(arguments.get("old_str")), as_text(arguments.get("new_str") or arguments.get("file_text"))
        return event | {"diff": calls.diff_of([change])}
    event = calls.other_call(name, _KINDS.get(name, "tool"), arguments, _summary(name, arguments))
    return with_facts(event, {"plan": _plan(arguments) or None}) if name == "update_todo" else event


def describe_result(name: str, kind: str, result: JSONObject) -> RawEvent:
    """`success` says only that the tool ran. It is true for a command that fails."""
    if result.get("success") is not True:
        error = as_object(result.get("error"))
        outcomes: dict[str, Outcome] = {"denied": "denied", "rejected": "denied", "aborted": "interrupted"}
        outcome = outcomes.get(as_text(error.get("code")), "done")
        failure: RawEvent = {"ok": None if outcome == "interrupted" else False}
        failure["detail"] = as_text(error.get("message") or result.get("error")) or None
        return failure | ranked(Rank.TRANSCRIPT_RESULT, {"outcome": outcome})
    if name in SHELLS:
        return command_result(shell_result(result))
    content = as_object(result.get("result"))
    event = ranked(Rank.TRANSCRIPT_RESULT, {"outcome": "done"})
    event |= {"ok": True, "detail": as_text(content.get("content")) or None}
    if kind == "edit" and name != _PATCH and (diff := _hunks(content.get("detailedContent"))):
        event |= {"diff": diff, "detail": None}
    return event


def shell_result(result: JSONObject) -> ShellResult:
    """Older releases give the exit code only in the last line of the text."""
    text = as_text(as_object(result.get("result")).get("content"))
    footer_from = max(0, len(text) - _LONGEST_FOOTER_CHARS)
    code = as_object(result.get("shellExecution")).get("exitCode")
    exited = _EXITED.search(text, footer_from)
    if exited or type(code) is int:
        code = code if type(code) is int or not exited else int(exited[1])
        return ShellResult(text[: exited.start()].removesuffix("\n") if exited else text, code, False, "")
    if running := _STILL_RUNNING.search(text, footer_from):
        return ShellResult(text[: running.start()].removesuffix("\n"), None, True, running[1] or running[2] or "")
    return ShellResult(text, None, False, "")


def acp_exit_code(raw_output: JSONObject) -> int | None:
    return shell_result({"result": raw_output}).exit_code


def command_result(shell: ShellResult) -> RawEvent:
    """A command with no exit code gets no `ok`."""
    facts: RawFacts = {"outcome": "done", "detached": shell.is_running or None}
    event: RawEvent = {"detail": shell.output or None}
    if shell.exit_code is not None:
        event["ok"], facts["exitCode"] = shell.exit_code == 0, shell.exit_code if shell.exit_code >= 0 else None
    return event | ranked(Rank.TRANSCRIPT_RESULT, facts)


def question_wait(call: RawEvent, given: object) -> RawEvent | None:
    """The wait for a tool that always asks the user. No other line records that such a dialog is open."""
    arguments = as_object(given)
    if call["tool"] == "exit_plan_mode":
        return calls.wait_for(call, "wants its plan approved") | {"detail": as_text(arguments.get("summary")) or None}
    if call["tool"] != "ask_user":
        return None
    choices = arguments.get("choices")
    options = [{"label": choice} for choice in choices] if type(choices) is list else []
    return calls.question_wait(call, {"questions": [{"question": _question(arguments), "options": options}]})


def permission_wait(request: JSONObject, call: RawEvent | None, cwd: str) -> RawEvent:
    """`call` is the call that the request is about, if it names one."""
    if command := as_text(request.get("fullCommandText")):
        return calls.permission_wait(calls.command_call((call and call.get("tool")) or SHELLS[0], command))
    if path := as_text(request.get("fileName")):
        edit = calls.file_call((call and call.get("tool")) or "edit", "edit", "Edit", [path], cwd)
        return calls.permission_wait(edit | {"diff": _hunks(request.get("diff"))})
    if call:
        return calls.permission_wait(call | {"facts": {}})
    subject = as_text(request.get("intention") or request.get("url") or request.get("toolName") or request.get("kind"))
    return {"kind": "wait", "summary": f"needs permission: {subject}", "facts": {}}


def attachments_of(message: JSONObject) -> list[str]:
    """A note for each attachment that the prompt's text does not name."""
    names = (as_text(each.get("displayName")) for each in as_objects(message.get("attachments")))
    return [f"[attached: {name}]" for name in names if name not in as_text(message.get("content"))]


def _hunks(diff: object) -> str | None:
    hunks = hunks_of(as_text(diff).strip("\n"))
    return hunks if hunks.startswith("@@") else None


def _question(arguments: JSONObject) -> str:
    return as_text(arguments.get("question") or arguments.get("message"))


def _plan(arguments: JSONObject) -> calls.Plan:
    steps = _TODO.findall(as_text(arguments.get("todos")))
    return [calls.plan_step(text, "pending" if mark == " " else "completed") for mark, text in steps]


def _summary(name: str, arguments: JSONObject) -> str:
    if name == SUBAGENT:
        return f"{as_text(arguments.get('agent_type')) or name}: {as_text(arguments.get('description'))}"
    if name == "update_todo":
        return calls.plan_summary(_plan(arguments))
    if name == "task_complete":
        return as_text(arguments.get("summary"))
    subject = _question(arguments) if name == "ask_user" else as_text(arguments.get("intent"))
    return subject and f"{name} {subject}"
