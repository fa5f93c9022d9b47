"""Reads how a shell command ended, also where it went on in the background and a later line tells of its end."""

import re
from collections.abc import Iterator

import msgspec

from board.agents.claude.messages import tagged
from board.agents.shared.json_values import as_object, as_text
from board.model.event import JSONObject, RawEvent, RawFacts
from board.model.fields import COMMIT_HASH
from board.model.revision import Rank

SHELL_TOOLS = ("Bash", "PowerShell")
OUTPUT_TOOLS = ("TaskOutput", "BashOutput")
STOP_TOOLS = ("TaskStop", "KillShell", "KillBash")

_FAILED = re.compile(r"(?:Error: )?Exit code (\d{1,10})\b")
_SENT_TO_BACKGROUND = re.compile(
    r"Command (?:running in background|was manually backgrounded|did not complete within)[^\n]{0,120}?ID: ([\w-]+)"
)
_NOTIFICATION = re.compile(r"<(?:task|bash)-notification>")
_EXIT_IN_SUMMARY = re.compile(r"exit code (\d{1,10})\)?\.?\Z")
_STOPPED = ("killed", "stopped")
_LAST_CHARS = 40


def background_id(structured: object, output: str) -> str:
    """The id of the background task that a command became. A subagent's transcript may have only the result's text."""
    if result := as_object(structured):
        return as_text(result.get("backgroundTaskId"))
    found = _SENT_TO_BACKGROUND.match(output)
    return found[1] if found else ""


def ending(name: str, structured: object, output: str, *, ok: bool) -> RawFacts:
    """The facts that a tool's result gives about a command's end. `output` is the result's text, or its error."""
    if name not in SHELL_TOOLS:
        return git_facts(structured) if ok else {}
    if not ok:
        failed = _FAILED.match(output)
        return {"exitCode": int(failed[1])} if failed else {}
    if background_id(structured, output):
        return {"detached": True}
    result = as_object(structured)
    if result.get("interrupted"):
        return {"outcome": "interrupted"}
    facts = git_facts(result)
    # Claude Code reports some statuses, such as grep's 1, as a success with an interpretation.
    return facts if result.get("returnCodeInterpretation") else facts | {"exitCode": 0}


def git_facts(structured: object) -> RawFacts:
    """The commit and the pull request that Claude Code itself notes in a tool's result."""
    if not (operation := as_object(structured).get("gitOperation")) or type(operation) is not dict:
        return {}
    commit, pull_request = as_object(operation.get("commit")), as_object(operation.get("pr"))
    facts: RawFacts = {}
    if COMMIT_HASH.fullmatch(sha := as_text(commit.get("sha"))):
        facts["commit"] = {"sha": sha, "amends": True} if commit.get("kind") == "amended" else {"sha": sha}
    if pull_request.get("action") == "created":
        facts["pullRequest"] = as_text(pull_request.get("url")) or None
    return facts


class BackgroundCommands(msgspec.Struct):
    """Revises the calls that started background commands, once their ends are known."""

    calls: dict[str, str] = {}
    """Maps a task's id to the id of the call that started it."""
    ended: set[str] = set()

    def after_notification(self, text: str) -> Iterator[RawEvent]:
        for notification in _NOTIFICATION.split(text)[1:] if self.calls else ():
            task = tagged(notification, "task-id") or tagged(notification, "shell-id")
            call_id = self.calls.get(task)
            if call_id is None and tagged(notification, "tool-use-id") in self.calls.values():
                call_id = tagged(notification, "tool-use-id")
            # The summary quotes the command's description, which may itself speak of an exit code.
            code = _EXIT_IN_SUMMARY.search(tagged(notification, "summary")[-_LAST_CHARS:])
            yield from self._end(call_id, tagged(notification, "status"), int(code[1]) if code else None, "")

    def after_call(self, name: str, arguments: JSONObject, structured: object, text: str) -> Iterator[RawEvent]:
        """Takes a successful call that read a task's output or stopped it."""
        task = as_text(arguments.get("task_id") or arguments.get("bash_id") or arguments.get("shell_id"))
        call_id = self.calls.get(task)
        if name in STOP_TOOLS:
            yield from self._end(call_id, "stopped", None, "")
            return
        result = as_object(as_object(structured).get("task") or structured)
        if "status" in result:
            status, code = as_text(result["status"]), str(result.get("exitCode"))
            outputs = [as_text(result.get(field)) for field in ("output", "stdout", "stderr")]
        else:
            status, code = tagged(text, "status"), tagged(text, "exit_code")
            outputs = [tagged(text, field) for field in ("output", "stdout", "stderr")]
        exit_code = int(code) if code.isdecimal() and len(code) <= 10 else None
        yield from self._end(call_id, status, exit_code, "\n".join(filter(None, outputs)))

    def _end(self, call_id: str | None, status: str, code: int | None, output: str) -> Iterator[RawEvent]:
        if call_id is None or status not in ("completed", "failed", *_STOPPED):
            return
        event: RawEvent = {"id": call_id, "detail": output or None}
        facts: RawFacts = {"detached": False, "rank": int(Rank.TRANSCRIPT_RESULT)}
        if status not in _STOPPED:
            self.ended.add(call_id)
            is_ok = status == "completed" and not code
            yield event | {"ok": is_ok, "facts": facts | {"exitCode": code, "outcome": "done"}}
        elif call_id not in self.ended:
            yield event | {"ok": False, "facts": facts | {"outcome": "interrupted"}}
