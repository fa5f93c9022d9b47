"""Builds the events for tool calls, their diffs and their permission waits, in the same words for every agent."""

import difflib
from collections.abc import Iterable, Iterator, Sequence

from board.agents.shared.conversation import ranked
from board.agents.shared.json_values import as_objects, as_text
from board.engine.session import Session
from board.model.cleaning import without_inline_data
from board.model.commands.scripts import command_kind
from board.model.event import JSONObject, Outcome, PlanStep, RawEvent, only
from board.model.jsontext import MAX_DEPTH, cut_deep, readable
from board.model.revision import Rank

Plan = list[PlanStep]

_SUBJECT_KEYS = ("pattern", "url", "query", "subject", "description", "skill", "command", "path", "status")
_MOST_LINES_COMPARED = 500


def command_call(tool: str, command: str) -> RawEvent:
    return {"kind": command_kind(command), "tool": tool, "summary": command, "cmd": command, "facts": {}}


def file_call(tool: str, kind: str, verb: str, files: list[str], cwd: str) -> RawEvent:
    names = ", ".join([file.removeprefix(cwd + "/") for file in files] if cwd else files)
    return {"kind": kind, "tool": tool, "summary": f"{verb} {names}", "file": files[0], "facts": {}}


def other_call(tool: str, kind: str, arguments: JSONObject, summary: str = "") -> RawEvent:
    summary = summary or f"{tool.removeprefix('mcp__').replace('__', ' ')} {_subject(arguments)}"
    return {"kind": kind, "tool": tool, "summary": summary, "facts": {"input": as_json(arguments)} if arguments else {}}


def permission_wait(call: RawEvent) -> RawEvent:
    """The wait repeats the call's command, file and diff, so that the person can decide from the wait alone."""
    verb = "run " if "cmd" in call else "" if "file" in call else "use "
    summary = call["summary"] or ""
    summary = summary if verb else summary[:1].lower() + summary[1:]
    return wait_for(call, f"wants to {verb}{summary}") | {"facts": {"input": call["facts"].get("input")}}


def question_wait(call: RawEvent, arguments: JSONObject) -> RawEvent:
    lines = []
    for question in as_objects(arguments.get("questions")):
        lines.append(as_text(question.get("question")))
        for option in as_objects(question.get("options")):
            lines.append("- " + ": ".join(filter(None, map(as_text, (option.get("label"), option.get("description"))))))
    return wait_for(call, f'asks "{_first_question(arguments)}"') | {"detail": "\n".join(lines)}


def wait_for(call: RawEvent, summary: str) -> RawEvent:
    return only(call, ("tool", "cmd", "file", "diff")) | {"kind": "wait", "summary": summary, "facts": {}}


def closed_without_result(call_ids: Iterable[str], outcome: Outcome) -> list[RawEvent]:
    """Closes calls that got no result. The rank is low, so a result that arrives later replaces the outcome."""
    return [ranked(Rank.GUESSED_RESULT, {"outcome": outcome}) | {"id": call_id} for call_id in call_ids]


def calls_left_open(sessions: Iterable[Session], outcome: Outcome, before: float) -> Iterator[RawEvent]:
    """Closes the stored calls that began by the time `before` and have no result."""
    for session in sessions:
        call_ids = [call_id for call_id, call in session.state.open_calls.items() if call.ts <= before]
        for event in closed_without_result(call_ids, outcome):
            yield event | {"session": session.id, "ok": False if outcome == "denied" else None}


def left_unfinished(family: Sequence[Session], at: float) -> Iterator[RawEvent]:
    """When a session's process ends, closes the open calls of the session and its subagents, and ends the subagents."""
    yield from calls_left_open(family, "unfinished", at)
    for child in family[1:]:
        activity = child.state.activity
        if activity and activity.value != "end" and activity.ts <= at:
            yield {"session": child.id, "id": "end", "ts": at, "kind": "end", "summary": "Ended with its parent"}


def plan_step(text: str, status: object) -> PlanStep:
    if status == "in_progress":
        return {"text": text, "state": "active"}
    return {"text": text, "state": "done" if status == "completed" else "pending"}


def plan_of(steps: object, text_name: str) -> Plan:
    return [plan_step(as_text(step.get(text_name)), step.get("status")) for step in as_objects(steps)]


def plan_summary(plan: Plan) -> str:
    return "Plan: " + (next((step["text"] for step in plan if step["state"] == "active"), "") or "updated")


def diff_of(changes: Iterable[tuple[str, str]]) -> str | None:
    """Returns the diff hunks for pairs of old and new text."""
    return "\n".join([hunk for old, new in changes if (hunk := _hunk(old, new))]) or None


def as_json(value: object) -> str:
    return readable(without_inline_data(cut_deep(value, MAX_DEPTH)))


def _subject(arguments: JSONObject) -> str:
    if "questions" in arguments and (question := _first_question(arguments)):
        return question
    for key in _SUBJECT_KEYS:
        if subject := as_text(arguments.get(key)):
            return subject
    return ""


def _first_question(arguments: JSONObject) -> str:
    return next((as_text(question.get("question")) for question in as_objects(arguments.get("questions"))), "")


def _lines(text: str) -> list[str]:
    return text.removesuffix("\n").split("\n") if text else []


def _line_count(text: str) -> int:
    return text.count("\n") + (not text.endswith("\n")) if text else 0


def _hunk(old_text: str, new_text: str) -> str:
    """One hunk that holds every line of both texts."""
    removed, added = _line_count(old_text), _line_count(new_text)
    if not removed or max(removed, added) > _MOST_LINES_COMPARED:
        header = f"@@ -{min(removed, 1)},{removed} +{min(added, 1)},{added} @@"
        return header + _all_marked("-", old_text) + _all_marked("+", new_text) if removed or added else ""
    old, new = _lines(old_text), _lines(new_text)
    if old == new:
        return ""
    parts, old_at, new_at = [f"@@ -{_range(old)} +{_range(new)} @@"], 0, 0
    is_rewritten = set(old).isdisjoint(new)
    kept = [(len(old), len(new), 0)] if is_rewritten else difflib.SequenceMatcher(None, old, new).get_matching_blocks()
    for in_old, in_new, count in kept:
        parts += _marked("-", old[old_at:in_old]), _marked("+", new[new_at:in_new])
        old_at, new_at = in_old + count, in_new + count
        parts.append(_marked(" ", old[in_old:old_at]))
    return "".join(parts)


def _range(lines: list[str]) -> str:
    return "1" if len(lines) == 1 else f"{min(len(lines), 1)},{len(lines)}"


def _marked(mark: str, lines: list[str]) -> str:
    """Each line after a line break and the mark."""
    return f"\n{mark}".join(["", *lines])


def _all_marked(mark: str, text: str) -> str:
    """Like `_marked`, for a whole text. Splitting a file of megabytes into lines would hold up the hook's reply."""
    return f"\n{mark}" + text.removesuffix("\n").replace("\n", f"\n{mark}") if text else ""
