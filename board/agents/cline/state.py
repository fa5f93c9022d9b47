"""What a session's state file says: who opened the session, which process runs it, and its status."""

import contextlib
from typing import NamedTuple

import psutil

from board.agents.cline.launch import HUB_FLAG
from board.agents.shared import machine
from board.agents.shared.json_values import as_object, as_text
from board.agents.spec import AgentProcess
from board.model import fields
from board.model.event import JSONObject, ProcessFact, RawEvent
from board.model.identity import HEADLESS

ACTIVE = ("running", "pending")
CLOSED = ("completed", "failed", "cancelled")
_EDITORS = ("vscode", "jetbrains", "neovim")


class State(NamedTuple):
    """A state file, or a subagent's row in the database. `values` is empty if there is none."""

    values: JSONObject
    written_at: float = 0

    def text(self, name: str) -> str:
        return as_text(self.values.get(name))

    def time(self, name: str) -> float:
        try:
            return fields.timestamp(self.values.get(name))
        except ValueError:
            return 0

    @property
    def status(self) -> str:
        return self.text("status")

    @property
    def metadata(self) -> JSONObject:
        return as_object(self.values.get("metadata"))

    @property
    def is_presumed_dead(self) -> bool:
        """Cline marks a session `failed` when it finds its pid gone. But a resumed session still has its old pid."""
        is_marked = self.metadata.get("terminal_marker_at") in (self.values.get("ended_at"), None)
        return self.status == "failed" and is_marked and "terminal_marker" in self.metadata

    def opener(self) -> RawEvent:
        """An ACP client and a program that uses Cline's SDK also make `interactive` sessions. ACP has no teams."""
        mode = as_object(self.metadata.get("sessionHistoryOrigin")).get("mode", "user")
        if self.values.get("interactive") is False or mode == "automation":
            return {"agent": HEADLESS}
        is_over_acp = self.values.get("enable_spawn") and not self.values.get("enable_teams")
        is_typed = self.text("source") in _EDITORS or (self.text("source") == "cli" and not is_over_acp)
        return {"origin": "person"} if is_typed and mode == "user" and self.values.get("interactive") is True else {}

    def living_process(self) -> ProcessFact | None:
        """A pid that is gone says nothing about the session, which another process may have resumed.

        The background hub is left out, because it outlives its sessions' terminals.
        """
        pid, started = self.values.get("pid"), self.time("started_at")
        if type(pid) is int and self.status not in CLOSED and machine.is_local():
            process = AgentProcess("", pid, started, None, None).find()
            with contextlib.suppress(psutil.Error):
                arguments = process.cmdline() if process else []
                if arguments and "cline" in arguments[0] and HUB_FLAG not in arguments:
                    return {"pid": pid, "seen": started}
        return None
