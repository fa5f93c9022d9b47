"""Collects an ACP tool call, and presents it as an event, an entry of the turn's reply, or a permission request."""

from typing import Any

from board.agents.shared import calls
from board.agents.shared.json_values import as_object, as_objects, as_text
from board.model.event import JSONObject, RawEvent
from board.model.permission import Proposal

_FILE_VERBS = {"read": "Read", "edit": "Edit", "delete": "Delete", "move": "Move"}
_KINDS = {"read": "read", "search": "search", "fetch": "web", "execute": "command"} | dict.fromkeys(
    ("edit", "delete", "move"), "edit"
)
_RESULTS = {"completed": True, "failed": False}


class Call:
    """One tool call, merged from the updates in which it arrives."""

    def __init__(self, event_id: str, cwd: str) -> None:
        self.event_id = event_id
        self.is_finished = False
        self._cwd = cwd
        self._reported: JSONObject = {}
        self._changes: list[JSONObject] = []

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
    def ok(self) -> bool | None:
        return _RESULTS.get(self.status)

    def update(self, reported: JSONObject) -> None:
        self._reported |= {name: value for name, value in reported.items() if value is not None}
        # The result's content replaces the earlier content, so the diffs in that are kept aside.
        self._changes = [part for part in self._content() if part.get("type") == "diff"] or self._changes

    def event(self) -> RawEvent:
        kind, title = as_text(self._reported.get("kind")), as_text(self._reported.get("title")) or self.name
        tool, given = self._tool, as_object(self._reported.get("rawInput"))
        places = (*as_objects(self._reported.get("locations")), *self._changes)
        files = list(dict.fromkeys(path for place in places if (path := as_text(place.get("path")))))
        if kind == "execute" and (command := as_text(given.get("command"))).strip():
            event = calls.command_call(tool, command)
        elif kind in _FILE_VERBS and files:
            event = calls.file_call(tool, _KINDS[kind], _FILE_VERBS[kind], files, self._cwd)
        else:
            event = calls.other_call(tool, _KINDS.get(kind, "tool"), given, title)
        return event | {"id": self.event_id, "diff": calls.diff_of(map(_old_and_new, self._changes))}

    def result(self) -> Any:
        return self._reported.get("rawOutput", self._text() or self._content() or None)

    def result_text(self) -> str | None:
        raw = self._reported.get("rawOutput")
        return self._text() or as_text(raw) or (calls.as_json(raw) if raw else None)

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

    def _content(self) -> list[JSONObject]:
        return as_objects(self._reported.get("content"))

    def _text(self) -> str:
        return "\n".join(
            filter(None, (as_text(as_object(part.get("content")).get("text")) for part in self._content()))
        )


def _old_and_new(change: JSONObject) -> tuple[str, str]:
    return as_text(change.get("oldText")), as_text(change.get("newText"))
