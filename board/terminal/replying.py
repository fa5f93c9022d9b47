"""Shows a session's screen, and types there only while the screen, the session and the agent are as they were shown."""

import asyncio
import math
import secrets
import time
import weakref
from typing import NamedTuple

import psutil

from board.agents.catalog import agent_named
from board.engine.engine import Engine
from board.engine.session import Session
from board.model.cleaning import clean
from board.model.event import RawEvent
from board.model.text import counted
from board.terminal.errors import TerminalRefusal
from board.terminal.foreground import discard_unread, has_unread_line, is_launcher, reads_whole_lines, why_not_in_front
from board.terminal.panes import Panes, Place
from board.terminal.screen import Screen, Style
from board.terminal.tmux import Capture, Pane, Server

_MOST_MARKS = 300
_MARK_SECONDS = 600
_SAMPLE_SECONDS = 0.1
_TICK_SECONDS = 1.3
"""A clock that counts seconds changes within this time."""
_BEFORE_ENTER_SECONDS = 0.5
"""An agent takes an Enter that follows text sooner than this for a part of a paste."""
_REDRAW_SECONDS = 1.0
_ECHO_SECONDS = 3.0
_READ_SECONDS = 0.3
"""A program that waits for a line has read it within this time."""
_SHORTEST_SURE_ECHO = 4
_LOOK_AGAIN = "look at its screen again"
_READS_NO_KEYS = "the agent is working and reads no keys, so the shell would get them later"


class Shown(NamedTuple):
    """A masked screen, and the mark with which it can be answered."""

    runs: list[tuple[str, Style]]
    mark: str
    obstacle: str | None
    """Why keys would be refused now."""


class _Mark(NamedTuple):
    """What the owner was shown."""

    session: Session
    place: Place
    progress: object
    capture: Capture
    expires: float


class Replies:
    """The marks that can still be used. They are kept in memory only, so a restart ends them all."""

    def __init__(self, engine: Engine, panes: Panes) -> None:
        self._engine, self._registry = engine, engine.registry
        self.panes = panes
        self._marks: dict[str, _Mark] = {}
        self._locks: weakref.WeakValueDictionary[psutil.Process, asyncio.Lock] = weakref.WeakValueDictionary()

    async def show(self, session: Session) -> Shown:
        place, server, pane = await self.panes.locate(self._registry.root_of(session))
        async with self._lock_of(place):
            progress, screen = self._progress(session), await _read(server, pane)
            await self._check_agent(session, place, pane)
            mark = secrets.token_hex(16)
            self._marks[mark] = _Mark(session, place, progress, screen.capture, time.monotonic() + _MARK_SECONDS)
        if len(self._marks) > _MOST_MARKS:
            del self._marks[next(iter(self._marks))]
        return Shown(await asyncio.to_thread(screen.masked_runs, self._registry.masker), mark, pane.obstacle)

    async def send(self, session: Session, mark_id: str, by: str, *, text: str = "", key: str = "") -> bool:
        """Types the text, and then presses the key. Returns False if the text alone has answered a dialog."""
        async with self._lock_of(self._mark(session, mark_id).place):
            mark = self._mark(session, mark_id)  # the request before this one may have used it
            await self._engine.loader.load([session.id])
            before = await self._unchanged_screen(mark, *await self._check(mark))
            server, pane = await self._check(mark)
            if "\n" in text and reads_whole_lines(pane.tty):
                raise TerminalRefusal("the agent reads a line at a time, so send one line at a time")
            # Every mark of this terminal is out of date now, even if the agent is slow to redraw.
            self._marks = {name: one for name, one in self._marks.items() if one.place.process != mark.place.process}
            at, was_waiting = self._registry.clock(), bool(self._waits(session))
            if not text:
                await self._press(session, server, pane, key)
                self._log(session, at, by, f"pressed {key}")
                await _redrawn(server, pane, before, _REDRAW_SECONDS)
                return True
            # A dialog ignores a paste. Typed as keys, each letter of a sentence could choose one of its options.
            await server.type(pane, text, as_paste=len(text) > 1 or not text.isprintable())
            # The text is not logged, since it may be a password. A prompt is logged when the agent reports it.
            typed = f"typed {text if text.isdigit() and len(text) == 1 else counted(len(text), 'character')}"
            event_id = self._log(session, at, by, typed)
            before_key = await self._follow_text(mark, before, text, was_waiting) if key else None
            if before_key:
                await self._press(session, server, pane, key)
                self._log(session, at, by, f"{typed} and pressed {key}", event_id)
            await _redrawn(server, pane, before_key or before, _REDRAW_SECONDS)
            return not key or before_key is not None

    async def _press(self, session: Session, server: Server, pane: Pane, key: str) -> None:
        """Takes a line back if a working agent leaves it unread, since the shell would run it once the agent exits."""
        may_go_unread = key == "Enter" and self._may_read_no_keys(session, pane)
        await server.press(pane, key)
        if may_go_unread:
            await asyncio.sleep(_READ_SECONDS)
            if has_unread_line(pane.tty):
                discard_unread(pane.tty)
                raise TerminalRefusal(f"{_READS_NO_KEYS}, and the line was taken back")

    async def _follow_text(self, mark: _Mark, before: Screen, text: str, was_waiting: bool) -> Screen | None:
        """The screen on which Enter would submit the text. None if a dialog took the text for its answer."""
        try:
            await asyncio.sleep(_BEFORE_ENTER_SECONDS)
            server, pane = await self.panes.pane_of(mark.place)
            after, deadline = await _read(server, pane), time.monotonic() + _ECHO_SECONDS
            is_by_line = reads_whole_lines(pane.tty)
            is_prompt = is_by_line or (before.capture.is_at_prompt and after.capture.is_at_prompt)
            may_be_a_menu = before.may_have_a_selection and not is_prompt
            while may_be_a_menu and after.has_same_words(before) and time.monotonic() < deadline:
                await asyncio.sleep(_SAMPLE_SECONDS)
                after = await _read(server, pane)
            has_moved_on = self._progress(mark.session) != mark.progress
            may_be_the_answer = was_waiting and len(text) == 1 and not is_by_line
            if may_be_the_answer and (has_moved_on or after.has_new_words(before, text)):
                await self._check_agent(mark.session, mark.place, pane)
                return None
            await self._check(mark)
            if not is_prompt and not _would_submit(before, after, text, was_waiting):
                raise TerminalRefusal("the screen does not show the text, so Enter might choose something else")
        except TerminalRefusal as refusal:
            raise TerminalRefusal(f"the text was sent, but Enter was not pressed: {refusal}") from None
        return after

    def _mark(self, session: Session, mark_id: str) -> _Mark:
        mark = self._marks.get(mark_id)
        if mark is None or mark.session is not session or time.monotonic() > mark.expires:
            raise TerminalRefusal(f"this mark was used, has run out, or is not this session's: {_LOOK_AGAIN}")
        return mark

    async def _check(self, mark: _Mark) -> tuple[Server, Pane]:
        server, pane = await self.panes.pane_of(mark.place)
        await self._check_agent(mark.session, mark.place, pane)
        if pane.obstacle:
            raise TerminalRefusal(pane.obstacle)
        if self._progress(mark.session) != mark.progress:
            raise TerminalRefusal(f"the session has moved on: {_LOOK_AGAIN}")
        if self._may_read_no_keys(mark.session, pane) and has_unread_line(pane.tty):
            raise TerminalRefusal(_READS_NO_KEYS)
        return server, pane

    def _may_read_no_keys(self, session: Session, pane: Pane) -> bool:
        """A headless run leaves its terminal as the shell set it, and so does a script that asks for a line."""
        is_working = self._registry.status_of(self._registry.root_of(session)).status == "working"
        return is_working and not self._waits(session) and reads_whole_lines(pane.tty)

    async def _check_agent(self, session: Session, place: Place, pane: Pane) -> None:
        root = self._registry.root_of(session)
        own_until = _children_are_its_own_until(root, place)
        if reason := await asyncio.to_thread(why_not_in_front, place.process, place.program, pane.tty, own_until):
            raise TerminalRefusal(reason)
        if self.panes.has_successor(root, place):
            raise TerminalRefusal("its terminal has gone on to another session")

    async def _unchanged_screen(self, mark: _Mark, server: Server, pane: Pane) -> Screen:
        """A number, symbol or colour may differ from the marked screen only if it goes on changing by itself.

        That lets a spinner or clock pass, whatever it looks like. A moved selection or another command does not pass.
        """
        marked, ticking, last = Screen(mark.capture, pane.width), set[int](), None
        deadline = None
        while deadline is None or time.monotonic() < deadline:
            screen = await _read(server, pane)
            deadline = deadline or time.monotonic() + _TICK_SECONDS
            if (differences := marked.differences(screen)) is not None:
                ticking |= (last and last.differences(screen)) or set()
                if differences <= ticking:
                    return screen
                last = screen
            await asyncio.sleep(_SAMPLE_SECONDS)
        raise TerminalRefusal(f"the screen has changed: {_LOOK_AGAIN}")

    def _progress(self, session: Session) -> object:
        """Differs once the session has moved on. While one member waits, the work of the others does not count."""
        root, waits = self._registry.root_of(session), self._waits(session)
        activity = {one: one.state.activity and one.state.activity.seq for one in waits or (root, session)}
        return self._registry.get(session.id), root.state.turn and root.state.turn.seq, waits, activity

    def _waits(self, session: Session) -> dict[Session, float]:
        """Each member of the session's family that waits, and since when."""
        root = self._registry.root_of(session)
        statuses = {one: self._registry.status_of(one) for one in (root, *self._registry.descendants(root))}
        return {one: status.since for one, status in statuses.items() if status.status == "waiting"}

    def _lock_of(self, place: Place) -> asyncio.Lock:
        return self._locks.setdefault(place.process, asyncio.Lock())

    def _log(self, session: Session, at: float, by: str, what: str, event_id: str = "") -> str:
        event_id = event_id or f"keys-{secrets.token_hex(8)}"
        event: RawEvent = {"session": session.id, "id": event_id, "ts": at, "kind": "keys"}
        event |= {"summary": f"Replied from the board: {what}", "detail": f"Sent by {by}."}
        self._engine.ingest.merge([clean(event, self._registry.masker)])
        return event_id


def _children_are_its_own_until(root: Session, place: Place) -> float:
    """A helper that ran before the agent first reported is no editor that it has opened since.

    A script works through its children, and so may the command of `board run`, such as `uv run` or `npx`.
    """
    named = root.state.process
    if is_launcher(place.program) or not (named or agent_named(root.state.source)):
        return math.inf
    return named["seen"] if named else 0


def _would_submit(before: Screen, after: Screen, text: str, was_waiting: bool) -> bool:
    """Whether Enter would submit the text, and not choose a menu's option or answer a dialog that has just opened."""
    # A clock or a spinner can happen to show a short text.
    is_echoed = after.echoes(before, text) and (len(text) >= _SHORTEST_SURE_ECHO or not after.has_same_words(before))
    if not after.has_new_words(before, text):
        return is_echoed or not before.may_have_a_selection
    if was_waiting:
        return is_echoed and len(text) >= _SHORTEST_SURE_ECHO
    return is_echoed or after.text.count("[") > before.text.count("[")  # a long paste shows as a note in brackets


async def _read(server: Server, pane: Pane) -> Screen:
    return await asyncio.to_thread(Screen, await server.capture(pane), pane.width)


async def _redrawn(server: Server, pane: Pane, before: Screen, seconds: float) -> Screen:
    """Waits for the agent to show what the keys did, so that the next mark is of that screen."""
    deadline, screen = time.monotonic() + seconds, before
    try:
        while screen.capture == before.capture and time.monotonic() < deadline:
            await asyncio.sleep(_SAMPLE_SECONDS)
            screen = await _read(server, pane)
        await asyncio.sleep(_SAMPLE_SECONDS)
        return await _read(server, pane)
    except TerminalRefusal:
        return screen  # the keys may have ended the agent, and its pane with it
