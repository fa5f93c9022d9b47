"""Watches the agents' processes: a living process keeps its session from going quiet, and a dead process ends it."""

import os
from collections.abc import Callable, Sequence

import psutil

from board.agents.catalog import agent_named
from board.agents.shared.calls import left_unfinished
from board.agents.spec import CLOCK_SLACK_SECONDS, AgentProcess, AgentSpec
from board.engine.ingest import Ingest
from board.engine.registry import Registry
from board.engine.session import Session
from board.model.cleaning import clean
from board.model.event import ProcessFact, RawEvent
from board.model.status import Presence, is_mid_turn
from board.receivers.open_waits import OpenWaits
from board.system.time_slice import in_slices

_MISSES_BEFORE_GONE = 2


class Processes:
    """The process of each live session, from its hooks or from the agent's own status files."""

    def __init__(
        self, agents: Sequence[AgentSpec], registry: Registry, ingest: Ingest, is_caught_up: Callable[[], bool]
    ) -> None:
        self._agents = agents
        self._registry = registry
        self._ingest = ingest
        self._is_caught_up = is_caught_up
        self._namespace = _own_pid_namespace()
        self._watched: dict[str, AgentProcess] = {}
        self._handles: dict[str, psutil.Process] = {}
        self._missed: dict[str, int] = {}
        self._has_checked_old_sessions = False
        self._open_waits = OpenWaits(agents, registry, ingest)
        self._in_shared_server: set[str] = set()

    async def check_all(self) -> None:
        is_caught_up = self._is_caught_up()
        include_old = is_caught_up and not self._has_checked_old_sessions
        self._has_checked_old_sessions |= is_caught_up
        await self._registry.catch_up()
        if include_old:
            async for session in self._registry.newest_first_in_slices():
                if agent_process := self._from_log(session):
                    self._watched[session.id] = agent_process
        live = self._registry.live()
        self._watched |= {session.id: agent_process for session in live if (agent_process := self._from_log(session))}
        reported = [agent_process for spec in self._agents for agent_process in spec.running_processes()]
        # A killed process may have left its status file behind, so a living process takes precedence.
        for agent_process in sorted(filter(self._is_local, reported), key=lambda agent_process: agent_process.seen):
            watched = self._watched.get(agent_process.session_id)
            if watched is None or agent_process.find() or not watched.find():
                self._watched[agent_process.session_id] = agent_process
        running = {
            agent_process.pid: agent_process.session_id for agent_process in reported if self._is_local(agent_process)
        }
        watched_and_logged = [(one, self._logged(one.session_id)) for one in self._watched.values()]
        async for agent_process, logged in in_slices(watched_and_logged):
            if self._logged(agent_process.session_id) != logged:
                continue  # another process may have resumed the session during a pause, so it must not be ended
            # After /clear or /resume, the process lives on in another session.
            has_moved_on = running.get(agent_process.pid, agent_process.session_id) != agent_process.session_id
            is_alive = not has_moved_on and self._is_alive(agent_process)
            self._check(agent_process, is_alive, is_caught_up, has_moved_on)
        own = {key: handle for key, handle in self._handles.items() if key not in self._in_shared_server}
        self._watch_shared_servers(await self._open_waits.check(live, own))

    def process_of(self, session: Session) -> psutil.Process | None:
        """The session's own living process. A shared server is not its own."""
        if session.id in self._in_shared_server or self._missed.get(session.id):
            return None
        agent_process = self._watched.get(session.id) or self._from_log(session) or self._from_run(session)
        handle = self._handles.get(session.id)
        if agent_process and (handle is None or handle.pid != agent_process.pid):
            return agent_process.find()
        return handle

    def _watch_shared_servers(self, servers: list[AgentProcess]) -> None:
        """A shared server stands for a session's process only during a wait, since it outlives its sessions."""
        waiting = {server.session_id: server for server in servers}
        for session_id in self._in_shared_server - waiting.keys():
            for table in (self._watched, self._missed, self._handles):
                table.pop(session_id, None)
            if session := self._registry.get(session_id):
                session.presence = None
                self._registry.changed(session)
        self._in_shared_server = set(waiting)
        self._watched |= waiting

    def _logged(self, session_id: str) -> ProcessFact | None:
        session = self._registry.get(session_id)
        return session.state.process if session else None

    def _from_log(self, session: Session) -> AgentProcess | None:
        return self._if_live_and_local(session, session.state.process)

    def _from_run(self, session: Session) -> AgentProcess | None:
        """The command of `board run` stands for a program that names no process. A known agent's may be elsewhere."""
        if session.state.process or agent_named(session.state.source):
            return None
        return self._if_live_and_local(session, self._ingest.placeholder_rows.command_of(session))

    def _if_live_and_local(self, session: Session, process: ProcessFact | None) -> AgentProcess | None:
        if process is None or session.host or session.state.activity_kind == "end":
            return None
        agent_process = AgentProcess(session.id, process["pid"], process["seen"], process.get("namespace"), None)
        return agent_process if self._is_local(agent_process) else None

    def _is_local(self, agent_process: AgentProcess) -> bool:
        """Whether the process is in the daemon's pid namespace. A container's pid would name another process here."""
        return agent_process.namespace in (None, self._namespace)

    def _is_alive(self, agent_process: AgentProcess) -> bool:
        handle: psutil.Process | None = self._handles.get(agent_process.session_id)
        if handle is None or handle.pid != agent_process.pid:
            handle = agent_process.find()
        if handle is None:
            return False
        try:
            if not handle.is_running() or handle.status() == psutil.STATUS_ZOMBIE:
                return False
        except psutil.NoSuchProcess:
            return False
        except psutil.AccessDenied:
            pass
        self._handles[agent_process.session_id] = handle
        return True

    def _check(self, agent_process: AgentProcess, is_alive: bool, is_caught_up: bool, has_moved_on: bool) -> None:
        session_id = agent_process.session_id
        session = self._registry.get(session_id)
        presence = Presence(agent_process.state, agent_process.advice) if is_alive else None
        if session and session.presence != presence and (is_alive or self._missed.get(session_id)):
            if session.presence is None and agent_process.state:
                self._resume(session, agent_process.state.since - CLOCK_SLACK_SECONDS)
            session.presence = presence
            self._registry.changed(session)
        # A process must be missing twice before its session ends, so that its last hooks and transcript lines are
        # stored before the `end` event.
        self._missed[session_id] = 0 if is_alive else self._missed.get(session_id, 0) + 1
        if self._missed[session_id] >= _MISSES_BEFORE_GONE and is_caught_up:
            if session:
                self._end(session, agent_process, has_moved_on)
            del self._watched[session_id], self._missed[session_id]
            self._handles.pop(session_id, None)

    def _resume(self, session: Session, since: float) -> None:
        """Stores a "Session resumed" event if a living process reports a session that had ended."""
        now, activity = self._registry.clock(), session.state.activity
        if activity and activity.value == "end" and now - activity.ts > CLOCK_SLACK_SECONDS:
            resumed = {
                "session": session.id,
                "ts": max(activity.ts + 0.001, since),
                "kind": "session",
                "summary": "Session resumed",
            }
            self._ingest.merge([clean(resumed, self._registry.masker)])

    def _end(self, session: Session, agent_process: AgentProcess, has_moved_on: bool) -> None:
        """Stores an `end` event for a process that is gone, with the outcome `died` if that cut its work short.

        The event's id holds the pid, so a restart does not store it again.
        """
        if session.state.activity_kind == "end":
            return
        family = [session, *self._registry.descendants(session)]
        last_heard = max(member.last_active for member in family) + 0.001
        at = max(last_heard, self._registry.clock()) if session.id in self._handles else last_heard
        event_id = f"gone-{agent_process.pid}"
        if self._registry.open(session.id).log.find(event_id):
            if session.id not in self._handles:
                return
            event_id += f"-{at:.3f}"  # the same process resumed the session, and has left it again
        gone: RawEvent = {"session": session.id, "id": event_id, "ts": at, "kind": "end"}
        events = [gone | {"summary": "Its process is gone"}, *left_unfinished(family, at)]
        died = set() if has_moved_on else self._cut_short(family, agent_process)
        for event in events:
            if event.get("kind") == "end" and event["session"] in died:
                event["facts"] = {"outcome": "died"}
        self._ingest.merge([clean(event, self._registry.masker) for event in events])

    def _cut_short(self, family: list[Session], agent_process: AgentProcess) -> set[str]:
        """The ids of the members that were in the middle of a turn. A subagent's work counts for the session too."""
        root, *subagents = family
        busy = {member.id for member in subagents if is_mid_turn(member.state, member.live, None)}
        if busy or is_mid_turn(root.state, root.live, agent_process.state):
            busy.add(root.id)
        return busy


def _own_pid_namespace() -> str | None:
    try:
        return str(os.stat("/proc/self/ns/pid").st_ino)
    except OSError:
        return None
