"""Finds the tmux pane of each live session from its process, and keeps the pane's names up to date.

What a sender says about a pane or socket is never used. It names a process, and the system and tmux say the rest.
"""

import asyncio
import contextlib
import time
from collections.abc import Callable, Coroutine
from dataclasses import dataclass
from typing import NamedTuple

import psutil

from board.agents.catalog import agent_named
from board.engine.engine import Engine
from board.engine.session import Session
from board.model.pane import TmuxPane
from board.model.text import one_line, plain, without_terminal_codes
from board.terminal.clues import clues_of, shows_any
from board.terminal.errors import TerminalRefusal
from board.terminal.foreground import Seat, is_launcher, program_of, seat_of
from board.terminal.tmux import Pane, Server

_RENAME_SECONDS = 3
_RETRY_SECONDS = 15
_SEARCH_PAUSE_SECONDS = 3
_SEARCHES_PER_CHANGE = 2


class Place(NamedTuple):
    """An agent's process, and where that runs."""

    process: psutil.Process
    program: str
    seat: Seat | None


@dataclass
class _Search:
    """How often the screens were searched for a session since its last activity."""

    activity: float | None
    count: int = 0
    due: float = 0


class Panes:
    """Sets `Session.pane` of each session that has no parent. tmux is not run while no such session is in a pane."""

    def __init__(self, engine: Engine, process_of: Callable[[Session], psutil.Process | None]) -> None:
        self._registry, self._loader = engine.registry, engine.loader
        self._process_of = process_of
        self._places: dict[Session, Place] = {}
        self._searches: dict[Session, _Search] = {}
        self._servers: dict[tuple[str, int], Server] = {}
        self._listing_due: dict[Server, float] = {}
        self._tasks: dict[Server | Session, asyncio.Task[None]] = {}

    async def keep_up(self) -> None:
        """A background job. Whatever needs tmux runs as a task of its own, which this job does not wait for."""
        await self._registry.catch_up()
        now, roots = time.monotonic(), [one for one in self._own_live() if self._registry.root_of(one) is one]
        for session, place in list(self._places.items()):
            is_over = self._registry.get(session.id) is not session or session.state.activity_kind == "end"
            if is_over or not place.process.is_running():
                self._forget(session)
        self._searches = {session: self._searches[session] for session in roots if session in self._searches}
        for session in roots:
            if process := self._process_of(session):
                self._place(session, process)
            elif session not in self._places and session not in self._tasks and self._is_search_due(session, now):
                self._start(session, self._search_quietly(session))
        seats = {place.seat[:2] for place in self._places.values() if place.seat}
        self._servers = {key: server for key, server in self._servers.items() if key in seats}
        self._listing_due = {server: self._listing_due.get(server, 0) for server in self._servers.values()}
        live_places = [self._places[session] for session in roots if session in self._places]
        for server in {self._server(place.seat) for place in live_places if place.seat}:
            if server not in self._tasks and now >= self._listing_due.get(server, 0):
                self._start(server, self._rename(server))

    async def locate(self, root: Session) -> tuple[Place, Server, Pane]:
        """Proves afresh in which pane the session's process runs."""
        if root.host:
            raise TerminalRefusal(f"it runs on another machine, {root.host}")
        if root.state.activity_kind == "end":
            raise TerminalRefusal("the session has ended")
        process = self._process_of(root) or await self._search(root)
        if process is None:
            raise TerminalRefusal("no running process is known for it, so neither is its tmux pane")
        place = self._place(root, process)
        if is_launcher(place.program):  # a script may since have handed its process over to the agent itself
            place = self._places[root] = place._replace(program=program_of(process))
        return place, *await self.pane_of(place)

    async def pane_of(self, place: Place) -> tuple[Server, Pane]:
        if not place.process.is_running():
            raise TerminalRefusal("the agent has exited")
        if place.seat:
            server = self._server(place.seat)
            panes = await server.panes()
            self._show(server, panes)
            if pane := panes.get(place.seat.pane_pid):
                return server, pane
        raise TerminalRefusal("it does not run in a tmux pane")

    def has_successor(self, root: Session, place: Place) -> bool:
        """Whether the same process has since worked on another session, which is then the one that it shows."""
        others = (one for one, its in self._places.items() if its.process == place.process and one is not root)
        return any((other.state.active_at or 0) > (root.state.active_at or 0) for other in others)

    def as_shown(self, server: Server, pane: Pane) -> TmuxPane:
        session, window = (
            one_line(plain(self._registry.masker.text(name))) for name in (pane.session_name, pane.window_name)
        )
        socket = plain(server.socket.encode(errors="replace").decode())
        return TmuxPane(socket=socket, session=session, window=window, windowIndex=pane.window_index, pane=pane.id)

    def _place(self, session: Session, process: psutil.Process) -> Place:
        known = self._places.get(session)
        if known is None or known.process != process:
            known = self._places[session] = Place(process, program_of(process), seat_of(process))
            self._set_pane(session, None)
            if known.seat:
                self._listing_due[self._server(known.seat)] = 0
        return known

    def _forget(self, session: Session) -> None:
        self._places.pop(session, None)
        self._set_pane(session, None)

    def _server(self, seat: Seat) -> Server:
        if seat[:2] not in self._servers:
            self._servers[seat[:2]] = Server(seat.socket, seat.server_pid)
        return self._servers[seat[:2]]

    async def _rename(self, server: Server) -> None:
        """A server that does not answer keeps its last names."""
        self._listing_due[server] = time.monotonic() + _RENAME_SECONDS
        try:
            self._show(server, await server.panes())
        except TerminalRefusal:
            self._listing_due[server] = time.monotonic() + _RETRY_SECONDS

    def _show(self, server: Server, panes: dict[int, Pane]) -> None:
        for session, place in self._places.items():
            if place.seat and place.seat[:2] == (server.socket, server.pid):
                pane = panes.get(place.seat.pane_pid)
                self._set_pane(session, self.as_shown(server, pane) if pane else None)

    def _set_pane(self, session: Session, pane: TmuxPane | None) -> None:
        if session.pane != pane:
            session.pane = pane
            if self._registry.get(session.id) is session:
                for member in (session, *self._registry.descendants(session)):
                    if member is session or member.state.activity_kind != "end":
                        self._registry.changed(member)

    def _is_search_due(self, session: Session, now: float) -> bool:
        """A search reads every process, so it is made only after some activity. The screen may lag, hence twice."""
        if _terminals_finder(session) is None:
            return False
        search = self._searches.setdefault(session, _Search(session.state.active_at))
        if search.activity != session.state.active_at:
            search.activity, search.count = session.state.active_at, 0
        if search.count >= _SEARCHES_PER_CHANGE or now < search.due:
            return False
        search.count, search.due = search.count + 1, now + _SEARCH_PAUSE_SECONDS
        return True

    async def _search_quietly(self, session: Session) -> None:
        with contextlib.suppress(TerminalRefusal, OSError):
            await self._search(session)

    async def _search(self, session: Session) -> psutil.Process | None:
        """The only one of the agent's terminal programs whose screen has words that are this session's alone."""
        if (find_terminals := _terminals_finder(session)) is None:
            return None
        showing = []
        if pids := await asyncio.to_thread(find_terminals, session.id, session.state.cwd or ""):
            clues = await self._own_clues(session)
            for pid in pids:
                with contextlib.suppress(psutil.Error):
                    process = psutil.Process(pid)
                    if shows_any(await self._screen_of(process), clues):
                        showing.append(process)
        if len(showing) != 1:
            self._forget(session)
            return None
        return self._place(session, showing[0]).process

    def _own_live(self) -> list[Session]:
        return [session for session in self._registry.live() if not session.forwarded]

    async def _own_clues(self, session: Session) -> set[str]:
        rivals = [
            one
            for one in {*self._own_live(), *self._places} - {session}
            if (one.state.source, one.state.cwd) == (session.state.source, session.state.cwd) and not one.parent
        ]
        await self._loader.load([one.id for one in (session, *rivals)])
        own, *others = (
            clues_of(opened.log) if (opened := self._registry.opened(one.id)) else set() for one in (session, *rivals)
        )
        return own.difference(*others)

    async def _screen_of(self, process: psutil.Process) -> str:
        if (seat := seat_of(process)) is None:
            return ""
        server = self._server(seat)
        pane = (await server.panes()).get(seat.pane_pid)
        return without_terminal_codes((await server.capture(pane)).coloured) if pane else ""

    def _start(self, key: Server | Session, work: Coroutine[None, None, None]) -> None:
        self._tasks[key] = task = asyncio.create_task(work)
        task.add_done_callback(lambda _: self._tasks.pop(key))


def _terminals_finder(session: Session) -> Callable[[str, str], set[int]] | None:
    """Only for a session of this machine that has never named a process of its own."""
    state = session.state
    spec = None if session.host or state.process else agent_named(state.source)
    return spec.terminals if spec else None
