"""Words Cline's tool calls and their results. The files and the hooks both use this, so their copies match.

One `run_commands` call holds several commands, which run side by side. Each becomes an event of its own.
"""

import contextlib
import re
import shlex

from board.agents.shared import calls, patches
from board.agents.shared.conversation import with_facts
from board.agents.shared.json_values import as_object, as_objects, as_text
from board.model.event import JSONObject, RawEvent
from board.model.jsontext import NotJSON, decode
from board.model.revision import merge

FINAL_ANSWER = "submit_and_exit"
QUESTION = "ask_question"

_KINDS = {
    "search_codebase": "search",
    "fetch_web_content": "web",
    "web_search": "web",
    "spawn_agent": "subagent",
    "team_run_task": "subagent",
}
_ALLOWED_BY_DEFAULT = {QUESTION, FINAL_ANSWER, "read_files", "search_codebase", "fetch_web_content", "skills"}
_REFUSAL = re.compile(
    r"rejected by the user|User rejected|NOT a tool or system failure|requires approval|disabled by policy"
)
_ABORT = re.compile(r"was aborted|was interrupted|[Rr]un aborted")
_EXIT_CODE = re.compile(r"Command exited with code (-?\d{1,9})")
_STILL_RUNNING = "[Command is still running."


def describe_call(call_id: str, name: str, given: object, cwd: str) -> list[RawEvent]:
    """One event for each command, or else a single event. All are pending."""
    commands = _commands(given) if name == "run_commands" else []
    events = [calls.command_call(name, command) for command in commands] or [_describe_other(name, given, cwd)]
    stem = f"cline-call-{call_id[:80].replace('~', '-')}"
    return [with_facts(event, {"pending": True}) | {"id": f"{stem}-{index}"} for index, event in enumerate(events, 1)]


def describe_results(events: list[RawEvent], output: object, *, is_error: bool) -> list[RawEvent]:
    """The result for each of a call's events, in their order."""
    if isinstance(output, str) and output.startswith(("{", "[{")):
        with contextlib.suppress(NotJSON):
            output = decode(output.encode(errors="replace"))
    items = as_objects(output) or ([output] if isinstance(output, dict) else [{"result": output}])
    if is_error:
        return [_failure("\n".join(map(_text_in, items)))] * len(events)
    if "cmd" not in events[0]:
        return [_other_result(items)]
    if len(items) == len(events):
        return list(map(_command_result, items))
    # Which result belongs to which command is not known, so none of them counts as passed or failed.
    return [{"facts": {"outcome": "done"}}] * len(events)


def describe_acp_call(reported: JSONObject, cwd: str) -> list[RawEvent]:
    """Over ACP a call's title starts with the tool's name, and a call is `completed` even if its commands failed."""
    name, status = as_text(reported.get("title")).partition(":")[0], reported.get("status")
    if "rawInput" not in reported or not name.isidentifier():
        return []
    events = describe_call("", name, reported["rawInput"], cwd)
    if status not in ("completed", "failed"):
        return events
    return list(map(merge, events, describe_results(events, reported.get("rawOutput"), is_error=status == "failed")))


def permission_wait(asked: list[list[RawEvent]]) -> RawEvent:
    """Cline asks about a reply's calls one after another, and does not record which. So the wait names them all."""
    asked = [call for call in asked if call[0]["tool"] not in _ALLOWED_BY_DEFAULT] or asked
    events = [event for call in asked for event in call]
    summaries = [event["summary"] or "" for event in events]
    if len(events) == 1:
        wait = calls.permission_wait(events[0])
    elif all("cmd" in event for event in events):
        wait = calls.permission_wait(events[0] | {"summary": "; ".join(summaries), "cmd": "\n".join(summaries)})
    else:
        wait = {"kind": "wait", "summary": f"wants permission for {len(asked)} calls: {'; '.join(summaries)}"}
    return with_facts(wait, {"call": events[-1]["id"]})


def question_wait(call: RawEvent, arguments: JSONObject) -> RawEvent:
    options = [{"label": option} for option in _as_list(arguments.get("options"))]
    wait = calls.question_wait(call, {"questions": [{"question": arguments.get("question"), "options": options}]})
    return with_facts(wait, {"call": call["id"]}) | {"id": call["id"].replace("-call-", "-question-", 1)}


def _as_list(value: object) -> list[object]:
    """Cline accepts one item in place of a list, and a list that the model has written as a string of JSON."""
    if isinstance(value, str) and value.startswith(('["', "[{")):
        with contextlib.suppress(NotJSON):
            value = decode(value.encode(errors="replace"))
    return value if isinstance(value, list) else [] if value is None else [value]


def _listed(given: object, *names: str) -> list[object]:
    return _as_list(next((given[name] for name in names if name in given), given) if isinstance(given, dict) else given)


def _commands(given: object) -> list[str]:
    commands = []
    for item in _listed(given, "commands", "cmd"):
        program, arguments = as_text(as_object(item).get("command")), as_object(item).get("args")
        is_split = program and isinstance(arguments, list) and arguments
        commands.append(shlex.join([program, *map(str, _as_list(arguments))]) if is_split else program or as_text(item))
    return commands if all(map(str.strip, commands)) else []


def _texts(items: list[object], name: str) -> list[str]:
    return list(filter(None, (as_text(item) or as_text(as_object(item).get(name)) for item in items)))


def _describe_other(name: str, given: object, cwd: str) -> RawEvent:
    arguments = as_object(given)
    if name == "read_files" and (files := _texts(_listed(given, "files", "paths", "file_paths"), "path")):
        return calls.file_call(name, "read", "Read", [patches.absolute(file, cwd) for file in files], cwd)
    if name == "editor" and (file := as_text(arguments.get("path"))):
        old, new = as_text(arguments.get("old_text")), as_text(arguments.get("new_text"))
        verb = "Edit" if old or arguments.get("insert_line") is not None else "Write"
        event = calls.file_call(name, "edit", verb, [patches.absolute(file, cwd)], cwd)
        return event | {"diff": calls.diff_of([(old, new)])}
    patch = as_text(given) or as_text(arguments.get("input")) if name == "apply_patch" else ""
    if changes := patches.changes_in(patch, cwd):
        event = calls.file_call(name, "edit", "Edit", [change["path"] for change in changes], cwd)
        return event | {"diff": patches.whole_diff(patch), "facts": {"files": changes if len(changes) > 1 else None}}
    if _KINDS.get(name) == "subagent" and (task := as_text(arguments.get("task"))):
        return calls.other_call(
            name, "subagent", arguments, f"{as_text(arguments.get('agentId')) or 'Subagent'}: {task}"
        )
    subject = ", ".join(_texts(_listed(given, "queries", "requests"), "url")) or as_text(arguments.get("question"))
    return calls.other_call(name, _KINDS.get(name, "tool"), arguments, subject and f"{name} {subject}")


def _text_in(item: JSONObject) -> str:
    if item.get("type") == "image":
        return ""
    if not item.keys() & {"result", "text", "error"}:
        return calls.as_json(item)
    text, error = as_text(item.get("result")) or as_text(item.get("text")), as_text(item.get("error"))
    return text if error in text else f"{text}\n{error}".strip()


def _failure(reason: str) -> RawEvent:
    if _ABORT.search(reason):
        return {"detail": reason, "facts": {"outcome": "interrupted"}}
    outcome: RawEvent = {"facts": {"outcome": "denied" if _REFUSAL.search(reason) else "done"}}
    return outcome | {"ok": False, "detail": reason or None}


def _command_result(item: JSONObject) -> RawEvent:
    output, error, success = _text_in(item), as_text(item.get("error")), item.get("success")
    result: RawEvent = {"detail": output or None, "facts": {"outcome": "done"}}
    if success is True and output.startswith(_STILL_RUNNING):
        return with_facts(result, {"detached": True})
    if success is True:
        return with_facts(result, {"exitCode": 0}) | {"ok": True}
    if code := _EXIT_CODE.fullmatch(error):
        return with_facts(result, {"exitCode": int(code[1])}) | {"ok": False}
    return _failure(error) | {"detail": output or None} if error or success is False else result


def _other_result(items: list[JSONObject]) -> RawEvent:
    detail = "\n\n".join(filter(None, map(_text_in, items))) or None
    reasons = {as_text(item.get("finishReason")) for item in items}
    if "aborted" in reasons:
        return {"detail": detail, "facts": {"outcome": "interrupted"}}
    has_failed = "error" in reasons or any(item.get("success") is False for item in items)
    return {"ok": not has_failed, "detail": detail, "facts": {"outcome": "done"}}
