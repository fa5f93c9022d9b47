"""Packs an event's kind and result into one byte, so that a timeline can be filtered without reading the log."""

from collections.abc import Iterable
from enum import IntEnum

from board.model.commands.effects import Effects, check_passed, effects_of
from board.model.event import Event, FileChange
from board.model.text import single_spaced

KINDS = (
    *("other", "session", "prompt", "message", "thinking", "plan", "read", "search", "edit", "command", "test"),
    *("check", "git", "web", "subagent", "tool", "report", "wait", "idle", "error", "end", "usage", "keys"),
)

_KIND_NUMBERS = {kind: number for number, kind in enumerate(KINDS)}
_KIND_BITS = 5
_CALL_NAME_CHARS = 200


class Result(IntEnum):
    """How a tool call went."""

    UNKNOWN = 0
    OK = 1
    FAILED = 2
    PENDING = 3
    STOPPED = 4
    """Denied, interrupted or left unfinished, which is no fault of the call."""


# Reading an enum's member through its class costs as much as a call, and every event needs several.
UNKNOWN, OK, FAILED, PENDING, STOPPED = Result

TOOK_EFFECT = (UNKNOWN, OK)


def result_of(event: Event, effects: Effects | None = None) -> Result:
    """A test or a check is `OK` only if it passed, which the exit status of its whole command may not tell.

    A caller that has the event's effects already can pass them.
    """
    result = _reported_result(event)
    if result in TOOK_EFFECT and event["kind"] == "test":
        results = {run.result for _, run in (effects or effects_of(event)).runs}
        return FAILED if "failed" in results else OK if results == {"passed"} else UNKNOWN
    if result is OK and event["kind"] == "check" and not check_passed(event):
        return UNKNOWN
    return result


def file_changes(event: Event) -> list[FileChange]:
    """The files that a call sets out to change, each with its own diff where that is known."""
    if "facts" in event and (changes := event["facts"].get("files")):
        return changes
    if "file" not in event:
        return []
    return [{"path": event["file"], "diff": event["diff"]} if "diff" in event else {"path": event["file"]}]


def _reported_result(event: Event) -> Result:
    facts = event.get("facts")
    if facts:
        outcome = facts.get("outcome")
        if outcome is not None and outcome != "done":
            return STOPPED
        if outcome is None and facts.get("pending") and "ok" not in event:
            return PENDING
    if "ok" in event:
        return OK if event["ok"] else FAILED
    return FAILED if event["kind"] == "error" else UNKNOWN


def code_for(kind: str, result: Result) -> int:
    """One byte, so that a whole timeline can be searched as a string."""
    return _KIND_NUMBERS.get(kind, 0) | result << _KIND_BITS


def result_in(code: int) -> Result:
    return Result(code >> _KIND_BITS)


def code_filter(kinds: Iterable[str] = KINDS, results: Iterable[Result] = tuple(Result)) -> bytes:
    """A table for `bytes.translate` that turns these events' codes into 1, and all others into 0."""
    chosen = {code_for(kind, result) for kind in kinds for result in results}
    return bytes(code in chosen for code in range(256))


def call_name(event: Event) -> str:
    """A short name for a tool call. Retries of the call get the same name, so that repeated failures can be counted."""
    name: str = event.get("cmd") or (
        f"{event.get('tool', event['kind'])} {event['file'].rpartition('/')[2]}"
        if "file" in event
        else event["summary"]
    )
    return single_spaced(name[:_CALL_NAME_CHARS])


def hunks_of(diff: str) -> str:
    """Drops the file header that a whole patch starts with."""
    if diff.startswith(("--- ", "diff ", "Index: ")) and (start := diff.find("\n@@")) >= 0:
        return diff[start + 1 :]
    return diff


def lines_changed(diff: str) -> tuple[int, int]:
    """How many lines the diff adds, and how many it removes."""
    hunks = "\n" + hunks_of(diff)
    return hunks.count("\n+"), hunks.count("\n-")
