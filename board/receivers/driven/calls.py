"""Collects an ACP tool call, and presents it as an event, an entry of the turn's reply, or a permission request."""

import shlex
from typing import Any

from board.agents.shared import calls
from board.agents.shared.conversation import with_facts
from board.agents.shared.json_values import as_object, as_objects, as_text
from board.agents.spec import AgentSpec
from board.model.event import FileChange, JSONObject, RawEvent, RawFacts
from board.model.permission import Proposal
from board.model.revision import merge

_FILE_VERBS = {"read": "Read", "edit": "Edit", "delete": "Delete", "move": "Move"}
_KINDS = {"read": "read", "search": "search", "fetch": "web"} | dict.fromkeys(("edit", "delete", "move"), "edit")
_RESULTS = {"completed": True, "failed": False}
_OUTPUT_KEYS = ("terminal_output", "terminal_output_delta")
_BACKGROUND_KEYS = ("run_in_background", "is_background", "background")


class Call:
    """One tool call, merged from the updates in which it arrives."""

    def __init__(self, event_id: str, cwd: str, spec: AgentSpec | None = None) -> None:
        self.event_id = event_id
        self.is_finished = False
        self._cwd = cwd
        self._reported: JSONObject = {}
        self._changes: list[JSONObject] = []
        self._output: list[str] = []
        self._exit_code: int | None = None
        self._read_exit_code = spec.acp_exit_code if spec else None
        self._agents_own_events = spec.acp_call_events if spec else None

    @property
    def name(self) -> str:
        return next(filter(None, (as_text(self._reported.get(key)) for key in ("name", "title", "kind"))), "tool")

    @property
    def _tool(self) -> str:
        return as_text(self._reported.get("name")) or as_text(self._reported.get("kind")) or "tool"

    @property
    def status(self) -> str:
        return as_text(self._reported.get("status"))

    @property
    def has_result(self) -> bool:
        return self.status in _RESULTS

    @property
    def ok(self) -> bool | None:
        """`completed` may say only that a command ran. From an agent that gives just a title, it says no more."""
        ok = _RESULTS.get(self.status)
        if ok and self._exit_code is not None:
            return self._exit_code == 0
        says_only_that_it_ran = "rawInput" not in self._reported or self._read_exit_code is not None
        return None if ok and says_only_that_it_ran and self._reported.get("kind") == "execute" else ok

    def update(self, reported: JSONObject) -> None:
        self._reported |= {name: value for name, value in reported.items() if value is not None}
        # The result's content replaces the earlier content, so the diffs in that are kept aside.
        self._changes = [part for part in self._content() if part.get("type") == "diff"] or self._changes
        # Agents that run a command themselves send its output in pieces, and then its exit status, under `_meta`.
        meta = as_object(reported.get("_meta"))
        self._output += filter(None, (as_text(as_object(meta.get(key)).get("data")) for key in _OUTPUT_KEYS))
        raw = as_object(reported.get("rawOutput"))
        own_code = self._read_exit_code(raw) if self._read_exit_code else None
        for code in (as_object(meta.get("terminal_exit")).get("exit_code"), raw.get("exit_code"), own_code):
            if type(code) is int and abs(code) < 2**32:
                self._exit_code = code

    def events(self) -> list[RawEvent]:
        """One event, unless the call holds several commands. The events include the result, if there is one."""
        if self._agents_own_events and (own := self._agents_own_events(self._reported, self._cwd)):
            return [event | {"id": self.event_id + f"-{index}" * (index > 0)} for index, event in enumerate(own)]
        result: RawEvent = {"ok": self.ok, "detail": self.result_text(), "facts": {"outcome": "done"}}
        return [merge(self.event(), result) if self.has_result else self.event()]

    def wait(self) -> RawEvent:
        first, *others = self.events()
        return calls.permission_wait(self.event() if others else first)

    def event(self) -> RawEvent:
        """The whole call in ACP's own terms, without its result."""
        kind, title = as_text(self._reported.get("kind")), as_text(self._reported.get("title")) or self.name
        tool, given = self._tool, as_object(self._reported.get("rawInput"))
        places = (*as_objects(self._reported.get("locations")), *self._changes)
        files = list(dict.fromkeys(path for place in places if (path := as_text(place.get("path")))))
        if kind == "execute" and (command := _command_in(given)).strip():
            event = with_facts(calls.command_call(tool, command), self._command_facts(given))
        elif kind == "execute":  # the title is often the command, and then tells whether tests ran
            event = calls.other_call(tool, calls.command_call(tool, title)["kind"], given, title)
            event = with_facts(event, self._command_facts(given))
        elif kind in _FILE_VERBS and files:
            event = calls.file_call(tool, _KINDS[kind], _FILE_VERBS[kind], files, self._cwd)
            if kind != "read" and len(changed := self._file_changes(files)) > 1:
                event = with_facts(event, {"files": changed})
        else:
            event = calls.other_call(tool, _KINDS.get(kind, "tool"), given, title)
        return event | {"id": self.event_id, "diff": calls.diff_of(map(_old_and_new, self._changes))}

    def result(self) -> Any:
        raw = self._reported.get("rawOutput")
        if self._output and (raw is None or as_object(raw).keys() == {"exit_code"}):
            return "".join(self._output)
        shown = [part for part in self._content() if part.get("type") != "terminal"]
        return raw if raw is not None else self._text() or shown or None

    def result_text(self) -> str | None:
        raw = self._reported.get("rawOutput")
        text = "".join(self._output) or self._text() or as_text(raw) or as_text(as_object(raw).get("formatted_output"))
        return text or (calls.as_json(raw) if raw else None)

    def entry(self) -> JSONObject:
        return {
            "type": "tool_call",
            "name": self.name,
            "args": self._reported.get("rawInput", {}),
            "result": self.result(),
        }

    def proposal(self) -> Proposal:
        """Everything that the agent has reported about the call, since the owner has nothing else to decide on."""
        given = self._reported.get("rawInput")
        fields = dict(given) if type(given) is dict else {} if given is None else {"input": given}
        command = fields.pop("command") if type(fields.get("command")) is str else None
        more: JSONObject = {"title": self._reported.get("title"), "says": self._text()} if command is None else {}
        more["files"] = "\n".join(as_text(one.get("path")) for one in as_objects(self._reported.get("locations")))
        if len(self._changes) == 1:
            more["changes"] = self._changes[0].get("path")
        elif self._changes:
            more["changes"] = self._changes
        for name, value in more.items():
            if value:
                while name in fields:
                    name += "'"
                fields[name] = value
        change = _old_and_new(self._changes[0]) if len(self._changes) == 1 else None
        return Proposal(self._tool, fields, command, change, self._cwd)

    def _command_facts(self, given: JSONObject) -> RawFacts:
        facts: RawFacts = {}
        if self._exit_code is not None and self._exit_code >= 0:
            facts["exitCode"] = self._exit_code
        if (folder := as_text(given.get("cwd"))) not in ("", self._cwd):
            facts["folder"] = folder
        if any(given.get(key) is True for key in _BACKGROUND_KEYS):
            facts["detached"] = True
        return facts

    def _file_changes(self, files: list[str]) -> list[FileChange]:
        """One entry for each file. An agent may send a diff for each hunk."""
        hunks: dict[str, list[tuple[str, str]]] = {path: [] for path in files}
        for change in self._changes:
            hunks.get(as_text(change.get("path")), []).append(_old_and_new(change))
        diffs = {path: calls.diff_of(pairs) for path, pairs in hunks.items()}
        return [{"path": path, "diff": diff} if diff else {"path": path} for path, diff in diffs.items()]

    def _content(self) -> list[JSONObject]:
        return as_objects(self._reported.get("content"))

    def _text(self) -> str:
        return "\n".join(
            filter(None, (as_text(as_object(part.get("content")).get("text")) for part in self._content()))
        )


def _command_in(given: JSONObject) -> str:
    command = given.get("command")
    return shlex.join(map(as_text, command)) if type(command) is list else as_text(command)


def _old_and_new(change: JSONObject) -> tuple[str, str]:
    return as_text(change.get("oldText")), as_text(change.get("newText"))
