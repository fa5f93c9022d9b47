"""Learns from an agent's processes what its hooks do not say about a wait.

Some agents send nothing when a permission is given, so the start of the command is the only sign. And a session that
runs in a shared server goes on waiting after its terminal has been closed.
"""

import asyncio
import contextlib
import itertools
import posixpath
import re
import shlex
import sys
import time
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field

import psutil

from board.agents.spec import AgentProcess, AgentSpec, SharedServer
from board.engine.ingest import Ingest
from board.engine.registry import Registry
from board.engine.session import Session
from board.model.cleaning import clean
from board.model.event import Event, RawEvent
from board.store.log import SessionLog

_START_TIME_ERROR_SECONDS = 0.05
_LONGEST_SPLIT_CHARS = 4000
_MOST_ASKED_TOGETHER = 20
_WRAPPINGS = (("\n", "\n"), ("{ ", "; }"), ("{ ", " }"), ("{ ", "\n"))
_COMMAND_FLAG = re.compile(r"-[a-z]*c")


@dataclass
class _Wait:
    """One open wait, and what has been found out about it."""

    event: Event
    root: Session
    """The session whose process runs this one: itself, or a subagent's first caller."""
    spec: AgentSpec | None
    call_ids: set[str]
    commands: list[str]
    """The start of any of these ends the wait."""
    server: AgentProcess | None = None
    has_looked_for_server: bool = False
    terminals: set[int] = field(default_factory=set)
    """The terminals that may have shown the dialog."""


class OpenWaits:
    """Follows the waits of the sessions on this machine. It costs nothing while no session waits."""

    def __init__(self, agents: Sequence[AgentSpec], registry: Registry, ingest: Ingest) -> None:
        self._specs = {spec.name: spec for spec in agents}
        self._registry = registry
        self._ingest = ingest
        self._waits: dict[str, _Wait] = {}

    async def check(self, sessions: Sequence[Session], processes: Mapping[str, psutil.Process]) -> list[AgentProcess]:
        """Ends the waits whose command has started. Returns the shared server of each session that waits in one.

        `processes` has the living process of each session that has one of its own.
        """
        self._waits = {session.id: wait for session in sessions if (wait := self._wait_of(session))}
        for session_id, wait in list(self._waits.items()):
            process = processes.get(wait.root.id) or await self._find_server(wait)
            if process and wait.commands:
                # The hook's own time is compared, since the event's time may have been moved ahead of the clock.
                asked = wait.event.get("facts", {}).get("clockTime", wait.event["ts"])
                age = await asyncio.to_thread(self._age_of_command, wait, process, self._registry.clock() - asked)
                if age is not None:
                    self._record_start(session_id, wait, max(0, self._registry.clock() - age - asked))
        return [wait.server for wait in self._waits.values() if wait.server]

    def _wait_of(self, session: Session) -> _Wait | None:
        entry = session.state.wait
        if entry is None or session.questions or self._registry.status_of(session)[:2] != ("waiting", entry.ts):
            return None
        known = self._waits.get(session.id)
        if known and known.event["seq"] == entry.seq and (known.call_ids or not entry.value["call"]):
            return known
        root = self._registry.root_of(session)
        if root.host or (root.presence and root.presence.reported):
            return None  # it runs elsewhere, or says itself when its dialog closes
        spec = self._specs.get(root.state.source or "")
        if root.state.process is None and not (spec and spec.shared_server):
            return None
        log = self._registry.open(session.id).log
        call = log.find(entry.value["call"] or "") or {}
        call_ids = {call_id for call_id in (call.get("id"), call.get("facts", {}).get("hook")) if call_id}
        event = log.read([entry.seq])[0]
        asked = [event] if call_ids else _asked_together(log, event)
        commands = [one["cmd"] for one in asked if "cmd" in one]
        return _Wait(event, root, spec, call_ids, commands) if "id" in event else None

    async def _find_server(self, wait: _Wait) -> psutil.Process | None:
        """Also notes in `wait.server` whether the session's terminal is still there."""
        if wait.spec is None or (shared := wait.spec.shared_server) is None:
            return None
        if not wait.has_looked_for_server:
            wait.has_looked_for_server = True
            if server := await asyncio.to_thread(shared.holding, wait.root.id):
                wait.server = AgentProcess(wait.event["session"], server.pid, time.time(), None, None)
        if wait.server is None:
            return None
        wait.server = wait.server._replace(advice=await _advice(wait, wait.spec, shared))
        return wait.server.find()

    def _age_of_command(self, wait: _Wait, agent: psutil.Process, wait_age: float) -> float | None:
        """For how many seconds the command has run, if it does.

        Only a child that the agent started after it asked can be the command. That rules out whatever an older
        server or background job starts, even in the same words.
        """
        with contextlib.suppress(psutil.Error):
            for child in agent.children():
                with contextlib.suppress(psutil.Error):
                    if (age := _age_of(child)) <= wait_age + _START_TIME_ERROR_SECONDS and self._is_call(wait, child):
                        return age
        return None

    def _is_call(self, wait: _Wait, child: psutil.Process) -> bool:
        variable = wait.spec.call_variable if wait.spec else None
        if variable and (call_id := child.environ().get(variable)):
            return call_id in wait.call_ids
        if wait.server:
            return False  # the same words may be another session's command
        # A sandbox or a launcher may stand between the agent and the shell.
        processes = (child, *child.children(recursive=True))
        mask = self._registry.masker.text
        return any(runs_command(one.cmdline(), command, mask) for one in processes for command in wait.commands)

    def _record_start(self, session_id: str, wait: _Wait, waited: float) -> None:
        session = self._registry.get(session_id)
        if session is None or self._wait_of(session) is not wait:
            return  # the wait ended while the processes were being read
        event, waited = wait.event, round(waited, 3)
        start: RawEvent = {"id": f"allowed-{event['id']}", "ts": event["ts"] + waited, "kind": "other"}
        start["summary"] = f"Allowed in its terminal: {event['summary'].removeprefix('wants to ')}"
        if call_id := event.get("facts", {}).get("call"):
            start = {"id": call_id, "facts": {"started": event["ts"] + waited}}
        answer: RawEvent = {"id": event["id"], "duration": waited}
        self._ingest.merge([clean(one | {"session": session_id}, self._registry.masker) for one in (answer, start)])


def _asked_together(log: SessionLog, wait: Event) -> list[Event]:
    """The wait and those right before it. An agent may ask about several calls, and run none before all answers."""
    timeline = log.timeline()
    end = timeline.position(wait["seq"])
    earlier = log.read(timeline.order[max(0, end - _MOST_ASKED_TOGETHER) : end])
    agents_own = (event for event in reversed(earlier) if event["kind"] != "keys")
    return [wait, *itertools.takewhile(lambda event: event["kind"] == "wait", agents_own)]


async def _advice(wait: _Wait, spec: AgentSpec, shared: SharedServer) -> str | None:
    terminals = await asyncio.to_thread(shared.terminals, wait.root.id, wait.root.state.cwd or "")
    if not terminals <= wait.terminals:
        wait.terminals = terminals
    reattach = f"{spec.resume_command} {shlex.quote(wait.root.id)}"
    if not terminals:
        return f"No {spec.title} window is open in its folder, and it still waits. To answer, run: {reattach}"
    if terminals < wait.terminals:
        return f"A {spec.title} window in its folder was closed. If it was this one, run: {reattach}"
    return None


def runs_command(arguments: list[str], command: str, mask: Callable[[str], str]) -> bool:
    """Whether a process with these arguments is the command. `command` comes from the log, so it is masked."""
    command = command.strip()
    if len(arguments) > 2 and _COMMAND_FLAG.fullmatch(arguments[-2]):
        # An agent may wrap the command in a script of its own, as a line or a `{ group; }`.
        script = f"\n{mask(arguments[-1])}\n"
        if any(f"{before}{command}{after}" in script for before, after in _WRAPPINGS):
            return True
    # A shell replaces itself with its last command, and a script gets its interpreter in front.
    try:
        words = shlex.split(re.split(r"&&|;", command[-_LONGEST_SPLIT_CHARS:])[-1])
    except ValueError:
        return False
    while words and re.match(r"\w+=", words[0]):
        del words[0]
    if not words or not 0 <= len(arguments) - len(words) <= 1:
        return False
    program, *rest = arguments[-len(words) :]
    return posixpath.basename(program) == posixpath.basename(words[0]) and list(map(mask, rest)) == words[1:]


def _age_of(process: psutil.Process) -> float:
    if sys.platform == "linux":
        # psutil adds the time of boot in whole seconds, so its start time can be a second early.
        return time.clock_gettime(time.CLOCK_BOOTTIME) - (process.create_time() - psutil.boot_time())
    return time.time() - process.create_time()
