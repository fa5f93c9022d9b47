"""How a tool call, its diff and the wait for it are worded, whichever CLI made it."""

import difflib
from collections.abc import Iterable
from typing import Any

from board.agents.shared.commands import command_kind
from board.agents.shared.json_values import as_objects, as_text
from board.model.cleaning import without_inline_data
from board.model.event import JSONObject, RawEvent
from board.model.jsontext import MAX_DEPTH, cut_deep, readable

Plan = list[dict[str, str]]

_SUBJECT_KEYS = ("pattern", "url", "query", "subject", "description", "skill", "command", "path", "status")
_PLAN_STATES = {"in_progress": "active", "completed": "done"}
_MOST_LINES_COMPARED = 500


def command_call(tool: str, command: str) -> RawEvent:
    return {"kind": command_kind(command), "tool": tool, "summary": command, "cmd": command, "facts": {}}


def file_call(tool: str, kind: str, verb: str, files: list[str], cwd: str) -> RawEvent:
    names = ", ".join(file.removeprefix(cwd + "/") if cwd else file for file in files)
    return {"kind": kind, "tool": tool, "summary": f"{verb} {names}", "file": files[0], "facts": {}}


def other_call(tool: str, kind: str, given: JSONObject, summary: str = "") -> RawEvent:
    subject = _first_question(given) or next(filter(None, (as_text(given.get(key)) for key in _SUBJECT_KEYS)), "")
    summary = summary or f"{tool.removeprefix('mcp__').replace('__', ' ')} {subject}"
    return {"kind": kind, "tool": tool, "summary": summary, "facts": {"input": as_json(given)} if given else {}}


def permission_wait(call: RawEvent) -> RawEvent:
    """What the person is asked, with all that they need to answer."""
    verb = "run " if "cmd" in call else "" if "file" in call else "use "
    summary = call["summary"] if verb else call["summary"][0].lower() + call["summary"][1:]
    return wait_for(call, f"wants to {verb}{summary}") | {"facts": {"input": call["facts"].get("input")}}


def question_wait(call: RawEvent, given: JSONObject) -> RawEvent:
    lines = []
    for question in as_objects(given.get("questions")):
        lines.append(as_text(question.get("question")))
        for option in as_objects(question.get("options")):
            lines.append("- " + ": ".join(filter(None, map(as_text, (option.get("label"), option.get("description"))))))
    return wait_for(call, f'asks "{_first_question(given)}"') | {"detail": "\n".join(lines)}


def wait_for(call: RawEvent, summary: str) -> RawEvent:
    shown = {name: call[name] for name in ("tool", "cmd", "file", "diff") if name in call}
    return shown | {"kind": "wait", "summary": summary, "facts": {}}


def plan_step(text: str, status: Any) -> dict[str, str]:
    return {"text": text, "state": _PLAN_STATES.get(as_text(status), "pending")}


def plan_of(steps: Any, text_name: str) -> Plan:
    return [plan_step(as_text(step.get(text_name)), step.get("status")) for step in as_objects(steps)]


def plan_summary(plan: Plan) -> str:
    return "Plan: " + (next((step["text"] for step in plan if step["state"] == "active"), "") or "updated")


def diff_of(changes: Iterable[tuple[str, str]]) -> str | None:
    """The hunks for each pair of old and new text."""
    return "\n".join(line for old, new in changes for line in _hunks(_lines(old), _lines(new))) or None


def as_json(value: Any) -> str:
    return readable(without_inline_data(cut_deep(value, MAX_DEPTH)))


def _first_question(given: JSONObject) -> str:
    return next((as_text(question.get("question")) for question in as_objects(given.get("questions"))), "")


def _lines(text: str) -> list[str]:
    return text.removesuffix("\n").split("\n") if text else []


def _hunks(old: list[str], new: list[str]) -> Iterable[str]:
    if old and max(len(old), len(new)) <= _MOST_LINES_COMPARED:
        return list(difflib.unified_diff(old, new, lineterm="", n=_MOST_LINES_COMPARED))[2:]
    header = f"@@ -{min(len(old), 1)},{len(old)} +{min(len(new), 1)},{len(new)} @@"
    return [header, *(f"-{line}" for line in old), *(f"+{line}" for line in new)] if old or new else []
