"""Claude Code's tool calls as events. Hooks and transcripts carry the same input and result, so both come here."""

import difflib
import json
from collections.abc import Iterable
from typing import Any

from board.core.event import Event, without_inline_data
from board.core.jsontext import MAX_DEPTH, cut_deep
from board.core.text import base64_note
from board.sources.commands import command_kind
from board.sources.source import JSONObject, as_object, as_objects, as_text

SUBAGENT_TOOLS = ("Agent", "Task")
QUESTION_TOOLS = ("AskUserQuestion", "ExitPlanMode")

Plan = list[dict[str, str]]

_KINDS = {
    **dict.fromkeys(("Read", "NotebookRead"), "read"),
    **dict.fromkeys(("Edit", "MultiEdit", "Write", "NotebookEdit"), "edit"),
    **dict.fromkeys(("Grep", "Glob", "LS"), "search"),
    **dict.fromkeys(("WebFetch", "WebSearch"), "web"),
    **dict.fromkeys(("TodoWrite", "TaskCreate", "TaskUpdate", "ExitPlanMode"), "plan"),
    **dict.fromkeys(SUBAGENT_TOOLS, "subagent"),
}
_SUBJECT_KEYS = ("pattern", "url", "query", "subject", "description", "skill", "command", "path", "status")
_PLAN_STATES = {"in_progress": "active", "completed": "done"}
_MOST_LINES_COMPARED = 500


def describe_call(name: str, given: JSONObject, cwd: str) -> Event:
    event: Event = {"kind": _KINDS.get(name, "tool"), "tool": name, "facts": {}}
    file = as_text(given.get("file_path") or given.get("notebook_path"))
    if name in ("Bash", "PowerShell") and (command := as_text(given.get("command"))).strip():
        return event | {"kind": command_kind(command), "summary": command, "cmd": command}
    if file and event["kind"] in ("read", "edit"):
        event |= {"summary": f"{name} {file.removeprefix(cwd + '/') if cwd else file}", "file": file}
        return event | {"diff": _proposed_diff(given)} if event["kind"] == "edit" else event
    if given:
        event["facts"]["input"] = as_json(given)
    return event | {"summary": _summary(name, given)}


def describe_wait(call: Event, given: JSONObject) -> Event:
    """What the person is asked, with all that they need to answer."""
    wait = {name: call[name] for name in ("tool", "cmd", "file", "diff") if name in call} | {
        "kind": "wait",
        "facts": {},
    }
    if call["tool"] == "AskUserQuestion":
        return wait | {"summary": f'asks "{_first_question(given)}"', "detail": _questions(given)}
    if call["tool"] == "ExitPlanMode":
        return wait | {"summary": "wants its plan approved", "detail": as_text(given.get("plan")) or None}
    verb = "run " if "cmd" in call else "" if "file" in call else "use "
    summary = call["summary"] if verb else call["summary"][0].lower() + call["summary"][1:]
    return wait | {"summary": f"wants to {verb}{summary}", "facts": {"input": call["facts"].get("input")}}


def describe_result(name: str, structured: Any, content: Any) -> Event:
    """From the structured result where it is understood, so that a hook's and a transcript's copies are equal."""
    result = as_object(structured)
    if "stdout" in result and not result.get("isImage"):
        output = "\n".join(filter(None, (as_text(result["stdout"]), as_text(result.get("stderr")))))
        return {"detail": output or None}
    if _KINDS.get(name) == "edit" and "structuredPatch" in result:
        return {"diff": _applied_diff(result) or None}
    if name == "Read" and (text := as_text(as_object(result.get("file")).get("content"))):
        return {"detail": text}
    if name in SUBAGENT_TOOLS and result:
        return {"detail": text_of(result.get("content")) or None}
    if name == "AskUserQuestion" and (answers := as_object(result.get("answers"))):
        return {"detail": "\n".join(f"{question} → {answer}" for question, answer in answers.items())}
    return {"detail": text_of(structured if content is None else content) or None}


def plan_after(plan: Plan, name: str, given: JSONObject, structured: Any) -> Plan | None:
    """The whole plan once this call has succeeded. None for a call that leaves it alone."""
    if name == "TodoWrite":
        return [_step(as_text(todo.get("content")), todo.get("status")) for todo in as_objects(given.get("todos"))]
    if name == "TaskCreate":
        task_id = str(as_object(as_object(structured).get("task")).get("id") or len(plan) + 1)
        step = _step(as_text(given.get("subject")), "pending") | {"id": task_id}
        return [*(other for other in plan if other.get("id") != task_id), step]
    if name != "TaskUpdate":
        return None
    task_id, status = str(given.get("taskId")), given.get("status")
    change = {"text": subject} if (subject := as_text(given.get("subject"))) else {}
    change |= {"state": _step("", status)["state"]} if status else {}
    kept = [step for step in plan if step.get("id") != task_id or status != "deleted"]
    return [step | change if step.get("id") == task_id else step for step in kept]


def text_of(content: Any) -> str:
    """A message's or a result's content, with a note for each image."""
    if content is None or type(content) is str:
        return content or ""
    blocks = as_objects(content)
    if type(content) is not list or len(blocks) != len(content):
        return as_json(content)
    return "\n".join(map(_text_of_block, blocks))


def as_json(value: Any) -> str:
    shallow = without_inline_data(cut_deep(value, MAX_DEPTH))
    return json.dumps(shallow, ensure_ascii=False, indent=1, sort_keys=True)


def _text_of_block(block: JSONObject) -> str:
    source = as_object(block.get("source"))
    if source.get("type") == "base64":
        return base64_note(as_text(source.get("media_type")), as_text(source.get("data")))
    return as_text(block.get("text")) if block.get("type") == "text" else as_json(block)


def _step(text: str, status: Any) -> dict[str, str]:
    return {"text": text, "state": _PLAN_STATES.get(as_text(status), "pending")}


def _summary(name: str, given: JSONObject) -> str:
    if name in SUBAGENT_TOOLS:
        return f"{as_text(given.get('subagent_type')) or name}: {as_text(given.get('description'))}"
    if name == "TaskUpdate":
        return f"Task {given.get('taskId')} {as_text(given.get('status')).replace('_', ' ') or 'changed'}"
    if name == "TodoWrite":
        active = (todo for todo in as_objects(given.get("todos")) if todo.get("status") == "in_progress")
        return f"Plan: {as_text(next(active, {}).get('content')) or 'updated'}"
    subject = _first_question(given) or next(filter(None, (as_text(given.get(key)) for key in _SUBJECT_KEYS)), "")
    return f"{name.removeprefix('mcp__').replace('__', ' ')} {subject}"


def _first_question(given: JSONObject) -> str:
    return next((as_text(question.get("question")) for question in as_objects(given.get("questions"))), "")


def _questions(given: JSONObject) -> str:
    lines = []
    for question in as_objects(given.get("questions")):
        lines.append(as_text(question.get("question")))
        for option in as_objects(question.get("options")):
            lines.append("- " + ": ".join(filter(None, map(as_text, (option.get("label"), option.get("description"))))))
    return "\n".join(lines)


def _proposed_diff(given: JSONObject) -> str | None:
    whole = as_text(given.get("content") or given.get("new_source"))
    edits = as_objects(given.get("edits")) or [given]
    pairs = [("", whole)] if whole else [(as_text(e.get("old_string")), as_text(e.get("new_string"))) for e in edits]
    return "\n".join(line for old, new in pairs for line in _hunks(_lines(old), _lines(new))) or None


def _lines(text: str) -> list[str]:
    return text.removesuffix("\n").split("\n") if text else []


def _hunks(old: list[str], new: list[str]) -> Iterable[str]:
    if old and max(len(old), len(new)) <= _MOST_LINES_COMPARED:
        return list(difflib.unified_diff(old, new, lineterm="", n=_MOST_LINES_COMPARED))[2:]
    header = f"@@ -{min(len(old), 1)},{len(old)} +{min(len(new), 1)},{len(new)} @@"
    return [header, *(f"-{line}" for line in old), *(f"+{line}" for line in new)] if old or new else []


def _applied_diff(result: JSONObject) -> str:
    lines = []
    for hunk in as_objects(result["structuredPatch"]):
        lines.append(
            f"@@ -{hunk.get('oldStart')},{hunk.get('oldLines')} +{hunk.get('newStart')},{hunk.get('newLines')} @@"
        )
        lines += map(as_text, hunk.get("lines") or ())
    return "\n".join(lines)
