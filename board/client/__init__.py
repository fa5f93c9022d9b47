"""Puts a Python program's work on the board. This module is the package's whole public Python surface.

    with Client().session(name="Nell", task="45-fix-cart.md") as session:
        session.event("edit", "editing cart.py", file="cart.py")
        with session.running("test", "pytest -q") as step:
            step.update(ok=run_tests())

Reporting never waits for the board, and never raises because of the board or of what an event holds. Driving an agent
(`create_session`, `run`) does wait and raise.
"""

import contextlib
import os
import time
from collections.abc import Iterator
from types import TracebackType
from typing import Literal, Self, TypedDict, Unpack

from board.client.driving import BoardError, DrivenSession, Driver, RunResult, SessionInfo, TurnResult
from board.client.environment import labels, locate, process_fields
from board.client.sender import FLUSH_SECONDS, Sender

__all__ = [
    "BoardError", "Client", "DrivenSession", "Fields", "Kind", "RunResult", "Session", "SessionInfo", "Step",
    "TurnResult",
]  # fmt: skip

Kind = Literal[
    "session", "prompt", "message", "thinking", "plan", "read", "search", "edit", "command", "test", "check",
    "git", "web", "subagent", "tool", "report", "wait", "idle", "error", "end", "usage", "other",
]  # fmt: skip

_GENERATED_ID_PREFIX = "py:"
_MAX_REMEMBERED_IDS = 10_000


class Fields(TypedDict, total=False):
    """The fields that an event may have besides its kind and summary. None means absent."""

    detail: str | None
    id: str | None
    ts: float | None
    removed: bool | None
    tool: str | None
    file: str | os.PathLike[str] | None
    cmd: str | None
    diff: str | None
    ok: bool | None
    duration: float | None
    model: str | None
    title: str | None
    branch: str | None
    extra: dict[str, object] | None


class Client(Driver):
    """A client of one board. Threads may share it, and it may be used after a fork."""

    def __init__(
        self, url: str | None = None, *, token: str | None = None, home: str | os.PathLike[str] | None = None
    ) -> None:
        """The defaults are $BOARD_URL or $BOARD_PORT, $BOARD_TOKEN and $BOARD_HOME."""
        self._destination = locate(url, token, home)
        self._senders: dict[int, Sender] = {}

    def session(
        self,
        id: str | None = None,
        *,
        agent: str | None = None,
        name: str | None = None,
        model: str | None = None,
        task: str | None = None,
        title: str | None = None,
        parent: "Session | str | None" = None,
    ) -> "Session":
        """Opens a session, or continues the one with that id. Missing labels come from the BOARD_* variables."""
        given = labels(agent, name, model, task, is_subagent=parent is not None)
        agent_id = given.get("agent") or given.get("name") or "python"
        session = Session(self, os.urandom(16).hex() if id is None else id, agent_id)
        opening = {"title": title, "parent": parent.id if isinstance(parent, Session) else parent, "source": "python"}
        session._report("session", "Session started", given | opening | process_fields(os.getpid()))
        return session

    def flush(self, timeout: float = FLUSH_SECONDS) -> bool:
        """Waits for the reported events to be sent, then spools the rest. True if nothing is left to send."""
        return self._sender().flush(timeout)

    def close(self) -> None:
        """Flushes, and ends the background thread. The program's exit does the same."""
        self._sender().close()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def _sender(self) -> Sender:
        # A forked child inherits its parent's queue and locks but not its thread, so each process has its own Sender.
        pid = os.getpid()
        return self._senders.get(pid) or self._senders.setdefault(pid, Sender(self._destination))


class Step:
    """Work that is under way, from `Session.running`."""

    def __init__(self, kind: str, summary: str, fields: Fields) -> None:
        self._kind, self._summary, self._fields = kind, summary, fields

    def update(self, summary: str | None = None, **fields: Unpack[Fields]) -> None:
        """Adds to the event that is reported when the step ends."""
        self._summary = summary or self._summary
        self._fields.update(fields)


class Session:
    """A row on the board. Leaving its `with` block ends the session, and first reports any exception as an `error`."""

    def __init__(self, client: Client, id: str, agent_id: str) -> None:
        self.id = id
        self._client, self._agent_id = client, agent_id
        self._opened_by = os.getpid()
        self._steps: list[Step] = []
        self._latest = 0.0
        self._times: dict[str, float] = {}
        self._has_ended = self._is_waiting = False

    def event(self, kind: Kind | str, summary: str | None = None, **fields: Unpack[Fields]) -> str:
        """Returns the event's id. Reporting an id again revises that event, which keeps its place."""
        return self._report(kind, summary, dict(fields))

    @contextlib.contextmanager
    def running(self, kind: Kind | str, summary: str, **fields: Unpack[Fields]) -> Iterator[Step]:
        """Shows a live line while the block runs, then reports one event with its duration and whether it raised."""
        step, started, started_by = Step(kind, summary, fields), time.monotonic(), os.getpid()
        self._steps.append(step)
        self._send_live_line(step)
        began_at, self._is_waiting = self._latest, False
        outcome: dict[str, object] = {"ok": True}
        try:
            yield step
        except BaseException as error:
            if _is_failure(error):
                step._fields["ok"] = False
                outcome["detail"] = _describe(error)
            raise
        finally:
            self._steps.remove(step)
            if os.getpid() == started_by:  # a forked child leaves the block too
                outcome["duration"] = round(time.monotonic() - started, 6)
                # An event's time is its start. But only a later event ends a wait that the block has left open.
                self._report(step._kind, step._summary, outcome | step._fields, None if self._is_waiting else began_at)
                for outer in self._steps[-1:]:
                    self._send_live_line(outer)

    def usage(
        self,
        *,
        input: int = 0,
        output: int = 0,
        cache_read: int = 0,
        cache_write: int = 0,
        cache_write_1h: int | None = None,
        model: str | None = None,
        cost: float | None = None,
        request: str | None = None,
    ) -> None:
        """Reports a model request. The first four counts do not overlap; `cache_write_1h` is part of `cache_write`."""
        counts = {"input": input, "output": output, "cacheRead": cache_read, "cacheWrite": cache_write}
        usage = counts | {"cacheWrite1h": cache_write_1h, "model": model, "cost": cost, "request": request}
        self._report("usage", None, {"usage": usage})

    def end(self, summary: str = "Session ended") -> None:
        """A second call sends nothing, unless an event has revived the session since."""
        if not self._has_ended:
            self._report("end", summary, {})

    def __enter__(self) -> Self:
        return self

    def __exit__(self, _type: object, error: BaseException | None, trace: TracebackType | None) -> None:
        if os.getpid() != self._opened_by:
            return  # a forked child leaves the block too, and the session goes on
        if error is not None and _is_failure(error):
            import traceback

            fields: dict[str, object] = {"detail": "".join(traceback.format_exception(type(error), error, trace))}
            if isinstance(error, KeyboardInterrupt):
                fields["facts"] = {"outcome": "interrupted"}
            self._report("error", _describe(error), fields)
        self.end()

    def _report(self, kind: str, summary: str | None, fields: dict[str, object], at: float | None = None) -> str:
        if is_new := fields.get("id") is None:
            event_id = _GENERATED_ID_PREFIX + os.urandom(8).hex()
            if fields.get("ts") is None:
                fields["ts"] = at or self._now()
        elif not (event_id := str(fields["id"])).startswith(_GENERATED_ID_PREFIX) and fields.get("ts") is None:
            is_new = event_id not in self._times
            fields["ts"] = self._first_time_of(event_id, at or self._now())
        if kind != "usage" and is_new:
            self._has_ended, self._is_waiting = kind == "end", kind == "wait"
        self._send(fields | {"kind": kind, "summary": summary, "id": event_id})
        return event_id

    def _send_live_line(self, step: Step) -> None:
        self._send({"kind": step._kind, "summary": step._summary, "running": True, "ts": self._now()})

    def _send(self, event: dict[str, object]) -> None:
        # Every event names the agent, so that the row is never labelled `You`, whichever event arrives first.
        self._client._sender().send(event | {"session": self.id, "agent": self._agent_id})

    def _first_time_of(self, event_id: str, at: float) -> float:
        """A revision reuses the event's first time, because a new time would move the event on the timeline."""
        if len(self._times) > _MAX_REMEMBERED_IDS:
            self._times = dict(list(self._times.items())[-_MAX_REMEMBERED_IDS // 2 :])
        return self._times.setdefault(event_id, at)

    def _now(self) -> float:
        """This time never runs backwards, so that the timeline is in the order of the calls."""
        self._latest = now = max(round(time.time(), 6), round(self._latest + 1e-6, 6))
        return now


def _is_failure(error: BaseException) -> bool:
    return not (isinstance(error, GeneratorExit) or (isinstance(error, SystemExit) and error.code in (0, None)))


def _describe(error: BaseException) -> str:
    import traceback

    return traceback.format_exception_only(error)[-1].strip()
