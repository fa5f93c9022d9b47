"""An ACP tool call, which arrives in parts: as an event, as an entry of the turn's reply, and as a request."""

from typing import Any

from board.agents.shared import calls
from board.agents.shared.json_values import as_object, as_objects, as_text
from board.model.event import Event, JSONObject
from board.model.permission import Proposal

_FILE_VERBS = {"read": "Read", "edit": "Edit", "delete": "Delete", "move": "Move"}
_KINDS = {"read": "read", "search": "search", "fetch": "web", "execute": "command"} | dict.fromkeys(
    ("edit", "delete", "move"), "edit"
)
_RESULTS = {"completed": True, "failed": False}


class Call:
    def __init__(self, event_id: str, cwd: str) -> None:
        self.event_id = event_id
        self.is_settled = False
        self._cwd = cwd
        self._said: JSONObject = {}
        self._changes: list[JSONObject] = []

    @property
    def name(self) -> str:
        return next(filter(None, (as_text(self._said.get(key)) for key in ("name", "title", "kind"))), "tool")

    @property
    def status(self) -> str:
        return as_text(self._said.get("status"))

    @property
    def ok(self) -> bool | None:
        return _RESULTS.get(self.status)

    def update(self, said: JSONObject) -> None:
        self._said |= {name: value for name, value in said.items() if value is not None}
        # A result's content replaces the diff that came before it.
        self._changes = [part for part in self._content() if part.get("type") == "diff"] or self._changes

    def event(self) -> Event:
        kind, title = as_text(self._said.get("kind")), as_text(self._said.get("title")) or self.name
        tool, given = as_text(self._said.get("name")) or kind or "tool", as_object(self._said.get("rawInput"))
        places = (*as_objects(self._said.get("locations")), *self._changes)
        files = list(dict.fromkeys(path for place in places if (path := as_text(place.get("path")))))
        if kind == "execute" and (command := as_text(given.get("command"))).strip():
            event = calls.command_call(tool, command)
        elif kind in _FILE_VERBS and files:
            event = calls.file_call(tool, _KINDS[kind], _FILE_VERBS[kind], files, self._cwd)
        else:
            event = calls.other_call(tool, _KINDS.get(kind, "tool"), given, title)
        return event | {"id": self.event_id, "diff": calls.diff_of(map(_texts_of, self._changes))}

    def result(self) -> Any:
        return self._said.get("rawOutput", self._text() or self._content() or None)

    def result_text(self) -> str | None:
        raw = self._said.get("rawOutput")
        return self._text() or as_text(raw) or (calls.as_json(raw) if raw else None)

    def entry(self) -> JSONObject:
        return {"type": "tool_call", "name": self.name, "args": self._said.get("rawInput", {}), "result": self.result()}

    def proposal(self) -> Proposal:
        """All that the agent has said of it, since the owner decides on nothing else."""
        given = self._said.get("rawInput")
        fields = dict(given) if type(given) is dict else {} if given is None else {"input": given}
        command = fields.pop("command") if type(fields.get("command")) is str else None
        more: JSONObject = {"title": self._said.get("title"), "says": self._text()} if command is None else {}
        more["files"] = "\n".join(as_text(one.get("path")) for one in as_objects(self._said.get("locations")))
        if len(self._changes) == 1:
            more["changes"] = self._changes[0].get("path")
        elif self._changes:
            more["changes"] = self._changes
        for name, value in more.items():
            if value:
                while name in fields:
                    name += "'"
                fields[name] = value
        change = _texts_of(self._changes[0]) if len(self._changes) == 1 else None
        return Proposal(self.event()["tool"], fields, command, change, self._cwd)

    def _content(self) -> list[JSONObject]:
        return as_objects(self._said.get("content"))

    def _text(self) -> str:
        return "\n".join(
            filter(None, (as_text(as_object(part.get("content")).get("text")) for part in self._content()))
        )


def _texts_of(change: JSONObject) -> tuple[str, str]:
    return as_text(change.get("oldText")), as_text(change.get("newText"))
