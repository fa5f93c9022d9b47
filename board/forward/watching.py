"""Notices which sessions may have changed for a receiver, and puts each in the right queue."""

import asyncio
import time
from collections.abc import Iterable, Mapping

from board.engine.projects import Project
from board.engine.registry import LIVE
from board.engine.session import Session
from board.forward.queues import Queues
from board.forward.updates import Source, Updates
from board.model.forwarding import Held, is_forwarded
from board.model.status import QUIET_AFTER
from board.system.watch import sleep_until_tick

_SORTED_AT_ONCE = 100
_CHECK_ALL_SECONDS = 3600
"""A few things change with no notice, such as which of two forks owns a commit."""


class Watcher:
    """Reads the feed. It goes on while the link is down, so that the lag is known."""

    def __init__(self, source: Source, updates: Updates, queues: Queues, held: Mapping[str, Held]) -> None:
        self._source = source
        self._registry = source.engine.registry
        self._updates = updates
        self._queues = queues
        self._held = held
        self._passed_down: dict[str, object] = {}
        """What the subagents of each session last took from it."""
        self._project_names: dict[Project, tuple[Session, str | None]] = {}
        """One session of each project, and the name that the project had."""
        self.has_checked_all = False
        """Whether every session has been queued since the home finished loading."""

    async def follow_feed(self) -> None:
        while True:
            changed = await self._source.feed.changed_ids()
            await self.queue(changed | self._relatives(changed), is_change=True)

    async def keep_time(self) -> None:
        checked_at, changes_then, changes = time.monotonic(), self._registry.changes, self._registry.changes
        while True:
            has_changed, changes = changes != self._registry.changes, self._registry.changes
            is_time = changes != changes_then and time.monotonic() - checked_at > _CHECK_ALL_SECONDS
            is_first = not self.has_checked_all and self._source.is_loaded
            if is_first or is_time or (has_changed and self._is_a_project_renamed()):
                await self.queue_all()
                checked_at, changes_then = time.monotonic(), changes
            for session_id in self._queues.to_try_again():
                self._queues.add_to_backlog(session_id)
            await sleep_until_tick(1)

    async def queue_all(self) -> None:
        """Live sessions first, then the rest by latest activity."""
        is_loaded = self._source.is_loaded
        await self.queue([session.id for session in self._registry.live()], is_change=self._updates.has_holdings)
        await self.queue([session.id for session in self._registry.newest_first()])
        await self.queue([one for one in self._held if self._registry.get(one) is None])
        self.has_checked_all = self.has_checked_all or is_loaded

    async def queue(self, session_ids: Iterable[str], *, is_change: bool = False) -> None:
        for count, session_id in enumerate(session_ids, 1):
            if not is_forwarded(session_id):
                self._queue(session_id, is_change)
            if count % _SORTED_AT_ONCE == 0:
                await asyncio.sleep(0)

    def _queue(self, session_id: str, is_change: bool) -> None:
        queues, session, held = self._queues, self._registry.get(session_id), self._held.get(session_id)
        if session is None or not self._updates.is_shared(session):
            if held or session_id in queues.taken:
                queues.add_live(session_id)
            elif session_id in queues.refused or self._source.feed.position(session_id).generation:
                queues.add_unchecked(session_id)
            return
        if (project := self._registry.projects.of(session)) and project not in self._project_names:
            self._project_names[project] = session, session.project
        if session_id in queues.refused or (held and held.is_unwanted):
            return
        if is_change and self._is_live(session):
            queues.add_live(session_id)
        elif self._updates.lacks_lines(session, held):
            queues.add_to_backlog(session_id)
        else:
            queues.add_unchecked(session_id)

    def _is_live(self, session: Session) -> bool:
        """A session that the receiver shows as live counts too: its agent may have been killed after a long wait."""
        is_recent = self._registry.clock() - session.last_active < QUIET_AFTER
        return is_recent or self._updates.was_sent_live(session.id) or self._registry.status_of(session).status in LIVE

    def _relatives(self, changed: set[str]) -> set[str]:
        """A root's summary covers its subagents, and they take their tags, ticket and project from it."""
        registry, relatives = self._registry, set()
        for session in filter(None, map(registry.get, changed)):
            root = registry.root_of(session)
            relatives.add(root.id)
            if registry.children(session):
                given = root.id, registry.marks.tags_of(root.id), root.own_ticket, registry.projects.of(session)
                if self._passed_down.get(session.id) != given:
                    self._passed_down[session.id] = given
                    relatives.update(subagent.id for subagent in registry.descendants(session))
        return relatives

    def _is_a_project_renamed(self) -> bool:
        """A project's name grows a folder when another project of the same name appears."""
        is_renamed = any(session.project != name for session, name in self._project_names.values())
        if is_renamed:
            self._project_names = {}
        return is_renamed
