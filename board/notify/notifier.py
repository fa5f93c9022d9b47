"""Reads the feed, puts what has happened into the outbox, and runs a deliverer for each target."""

import asyncio
import contextlib
import time
from collections.abc import Awaitable, Callable, Iterable, Iterator
from functools import cached_property, partial

from board.engine.engine import Engine
from board.engine.feed import FeedReader
from board.engine.session import Session
from board.model.finding import Finding
from board.notify import happenings
from board.notify.delivery import Deliverer
from board.notify.happenings import CROSSINGS, FINISHES, Happening, checksum
from board.notify.messages import Facts
from board.notify.outbox import KEPT_SECONDS, Outbox, Record, subject_of
from board.notify.targets import board_address, targets_of
from board.queries.interface import NotFound, Queries, Unreadable
from board.queries.local.attention import Attention, FamilyStatus
from board.system.watch import sleep_until_tick

_CATCH_UP_SECONDS = 60
_PROCESS_CHECK_SECONDS = 2.0
"""After a start, the agents' processes need this long to show which waits ended while the daemon was down."""
_BETWEEN_LOOKS_SECONDS = 0.25
_CROSSINGS_SECONDS = 2.0
_TIDY_SECONDS = 60.0
_AT_ONCE = 100
_WHOLE_LOG = 10**9


class Notifier:
    def __init__(self, engine: Engine, queries: Queries, has_read_all: Callable[[], bool]) -> None:
        self._engine = engine
        self._registry = engine.registry
        self._queries = queries
        self._has_read_all = has_read_all
        self._attention = Attention(engine.registry)
        self._outbox = Outbox(engine.home.outbox)
        self._wanted = {kind for settings in engine.config.notify for kind in settings.on}
        self._crossings: dict[str, str] = {}
        """The text of each current crossing, by its happening's key."""
        self._has_looked = asyncio.Event()
        self._address = ""
        self._started = engine.registry.clock()
        self._tidied_at = 0.0
        self.deliverers: list[Deliverer] = []
        """Empty until `start`."""

    def start(self) -> list[Callable[[], Awaitable[None]]]:
        """Returns the jobs to run."""
        targets = targets_of(self._engine.config.notify)
        self._address = board_address(self._engine.home, self._engine.config)
        self._outbox.set_targets({target.key: target.settings.on for target in targets}, self._registry.clock())
        with contextlib.suppress(OSError):  # `look` saves again, and reports the fault
            self._outbox.save()
        self.deliverers = [
            Deliverer(target, self._outbox, self._registry, self._facts_of, f"{self._address}/") for target in targets
        ]
        return [self._watch, *(partial(self._deliver, deliverer) for deliverer in self.deliverers)]

    def note_import(self, session_ids: Iterable[str]) -> None:
        """What these sessions hold now is history, however recent it is."""
        for session in filter(None, map(self._registry.get, session_ids)):
            if session.last_active >= self._registry.clock() - KEPT_SECONDS:
                self._outbox.note_import(session.id, session.last_active)
        with contextlib.suppress(OSError):
            self._outbox.save()

    def findings(self) -> Iterator[Finding]:
        return (deliverer.finding() for deliverer in self.deliverers)

    def problems(self) -> list[Finding]:
        return [finding for finding in self.findings() if finding.level == "problem"]

    @cached_property
    def _feed(self) -> FeedReader:
        """A wait goes quiet after a day, and the feed must still tell of that."""
        return self._engine.feed_reader("notify", max_age=2 * KEPT_SECONDS)

    async def _deliver(self, deliverer: Deliverer) -> None:
        await self._has_looked.wait()
        has_old_wait = any(one.happening.type == "waiting" and one.happening.at < self._started for one in self._outbox)
        await asyncio.gather(deliverer.check(), asyncio.sleep(_PROCESS_CHECK_SECONDS if has_old_wait else 0))
        await deliverer.run()

    async def _watch(self) -> None:
        # The answer to a wait may still be in the spool or a transcript. A long import must not silence the board.
        deadline = time.monotonic() + _CATCH_UP_SECONDS
        while not (self._has_looked.is_set() or self._has_read_all()) and time.monotonic() < deadline:
            await asyncio.sleep(0.05)
        with self._registry.subscribe() as subscription:
            while True:
                try:
                    await self.look()
                finally:
                    self._has_looked.set()
                await sleep_until_tick(_BETWEEN_LOOKS_SECONDS)
                with contextlib.suppress(TimeoutError):
                    async with asyncio.timeout(_CROSSINGS_SECONDS if self._wanted & {*CROSSINGS} else _TIDY_SECONDS):
                        await subscription.changes()

    async def look(self) -> None:
        """Records all that has happened since the last look. Raises OSError."""
        began, had_read_all = self._registry.clock(), self._has_read_all()
        await self._look_at_crossings()
        while True:
            entries = await self._feed.entries(_AT_ONCE, _WHOLE_LOG)
            await self._look_at(entry.session_id for entry in entries)
            self._outbox.save()  # first, so that a crash cannot lose what the feed will not give again
            self._feed.acknowledge(entries)
            if len(entries) < _AT_ONCE:
                break
            await asyncio.sleep(0)
        if had_read_all:
            self._outbox.note_all_seen(began)
        if abs(began - self._tidied_at) >= _TIDY_SECONDS:
            self._tidied_at = began
            await self._tidy()
        self._outbox.save()

    async def _tidy(self) -> None:
        """The feed tells neither of the owner's marks nor of a finish that grows old, so open records are checked."""
        sessions = list(filter(None, {subject_of(one.happening) for one in self._outbox if one.ended is None}))
        for start in range(0, len(sessions), _AT_ONCE):
            await self._look_at(sessions[start : start + _AT_ONCE])
            await asyncio.sleep(0)
        self._outbox.drop_old(self._registry.clock())
        self._feed.drop_old_positions()

    async def _look_at(self, session_ids: Iterable[str]) -> None:
        families: dict[Session, FamilyStatus] = {}
        for session_id in session_ids:
            session = self._registry.get(session_id)
            if session is None:
                if self._registry.known(session_id) is None:  # otherwise its log is not read yet
                    self._outbox.forget(session_id)
                continue
            root = self._registry.root_of(session)
            family = families[root] = families.get(root) or self._attention.status_of_family(root)
            current = list(happenings.waits_and_finish(family, session))
            if "warning" in self._wanted and not family.is_dismissed:
                current += happenings.warnings(await self._queries.row(session_id))
            self._update(session_id, current)
            self._outbox.note_activity(session_id, session.last_active, self._registry.clock())

    async def _look_at_crossings(self) -> None:
        if self._wanted & {*CROSSINGS}:
            crossings = {checksum(crossing.id): crossing for crossing in await self._queries.crossings()}
            self._crossings = {key: crossing.text for key, crossing in crossings.items()}
            current = [
                Happening(one.type, one.session, one.at, key, resets_at=one.resets_at) for key, one in crossings.items()
            ]
            self._update(None, current)

    def _update(self, subject: str | None, current: list[Happening]) -> None:
        if self._outbox.update(subject, current, self._registry.clock()):
            for deliverer in self.deliverers:
                deliverer.wake.set()

    async def _facts_of(self, record: Record) -> Facts | None:
        happening, event = record.happening, None
        session_id = happening.session or ""
        if happening.seq:
            with contextlib.suppress(NotFound, Unreadable):
                event = await self._queries.event(session_id, happening.seq)
        await (self._look_at_crossings() if happening.type in CROSSINGS else self._look_at([session_id]))
        if record not in self._outbox:
            return None
        session = self._registry.get(session_id)
        root_id = self._registry.root_of(session).id if session else session_id
        rows = await self._queries.rows([session_id, root_id])
        row, what = rows.get(session_id), ""
        if happening.type in CROSSINGS:
            what = self._crossings.get(str(happening.key), "")
        elif row is None:
            return None
        elif happening.type in FINISHES:
            what = event["summary"] if event else ""
        elif happening.type == "warning":
            what = " ".join(warning["text"] for warning in row["warnings"] if warning["kind"] == happening.key)
        else:
            what, command = row["waitingFor"] or "", event.get("cmd", "") if event else ""
            if " ".join(command[:20].split()) not in what:
                what += f": {command}"
        link = self._engine.config.server.session_url(session_id, self._address) if row else f"{self._address}/"
        return Facts(happening, row, rows.get(root_id) if root_id != session_id else None, what, link)
