"""Every session that the daemon knows, in order of activity, and who to tell when one changes."""

import contextlib
from bisect import bisect_left, insort
from collections import Counter, defaultdict
from collections.abc import AsyncIterator, Callable, Collection, Iterator, Sequence

from board.engine.change_sets import AT_ONCE, ChangeSets, Refresh, Subscription, taken
from board.engine.forwarded import Forwarded, ForwardedSessions
from board.engine.projects import Projects
from board.engine.session import Session
from board.model.masking import Masker
from board.model.prices import Prices
from board.model.status import (
    DIALOG_SHOWS_WITHIN_SECONDS,
    QUIET_AFTER_WAITING,
    Presence,
    Status,
    StatusInfo,
    own_status,
)
from board.store.cache import Cache
from board.store.fold import LogSummary
from board.store.ledger import Ledger
from board.store.log import LogContext, SessionLog
from board.store.owner_marks import OwnerMarks
from board.store.saved_logs import SavedLogs
from board.store.session_files import LOG_SUFFIX, SIDECAR_SUFFIX, hashed_stem, plain_stem
from board.system.home import Home
from board.system.time_slice import in_slices

LIVE: frozenset[Status] = frozenset({"waiting", "working", "idle"})

Place = tuple[float, str]
"""Where a session stands in the listing: its latest activity, then its id."""


class Registry:
    """The sessions in memory, by id, by file name, by parent and by latest activity."""

    def __init__(
        self,
        home: Home,
        masker: Masker,
        cache: Cache,
        prices: Prices,
        marks: OwnerMarks,
        clock: Callable[[], float],
        worktree_folders: Sequence[str],
    ) -> None:
        self.folder = home.sessions
        self.masker = masker
        self.cache = cache
        self.saved_logs = SavedLogs(cache)
        self.marks = marks
        self.clock = clock
        self.warnings_of: Callable[[Session, StatusInfo, float], Sequence[object]] = lambda *_: ()
        """Set by `LocalQueries`, so that `tick` also announces a row whose warnings have changed."""
        self._change_sets = ChangeSets()
        self.ledger = Ledger(cache, prices, self._notify_with_ancestors)
        self._log_context = LogContext(masker, self.saved_logs, self.ledger)
        self.forwarded = ForwardedSessions(home.forwarded, self.ledger, marks, clock)
        self.in_use: set[Session] = set()
        """The sessions whose timeline may be in memory, or newer than the cache."""
        self.unindexed: set[str] = set()
        """The ids of the sessions that changed since the search index last looked."""
        self.changes = 0
        """How often any session has changed."""
        self._sessions: dict[str, Session] = {}
        self._by_stem: dict[str, Session] = {}
        self._casefolded_stems: Counter[str] = Counter()
        self._parents: dict[str, str] = {}
        self._children: defaultdict[str, set[str]] = defaultdict(set)
        self._order: list[Place] = []
        self._places: dict[str, Place] = {}
        self._moved: set[str] = set()
        self._live: dict[str, tuple[Status, Sequence[object]] | None] = {}
        self._subscriptions: list[Subscription] = []
        self.projects = Projects(self, worktree_folders)

    def get(self, session_id: str) -> Session | None:
        session = self._sessions.get(session_id)
        return session if session and session.exists else None

    def known(self, session_id: str) -> Session | None:
        """Unlike `get`, this also gives a session whose log has been found and not read yet."""
        return self._sessions.get(session_id)

    def at_stem(self, stem: str) -> Session | None:
        return self._by_stem.get(stem)

    def stems(self) -> Collection[str]:
        return self._by_stem.keys()

    def add(self, stem: str, summary: LogSummary) -> Session | None:
        """Registers the session in a log file. Returns None if another file already holds that session."""
        if summary.session_id in self._sessions:
            return None
        log = SessionLog(f"{self.folder}/{stem}{LOG_SUFFIX}", summary, self._log_context)
        session = Session(summary.session_id, self.folder, stem, log, projects=self.projects)
        session.reload_identity(self.masker)
        session.forwarded = self.forwarded.shown.get(session.id)
        self._sessions[session.id] = self._by_stem[stem] = session
        self._casefolded_stems[stem.casefold()] += 1
        return session

    def open(self, session_id: str) -> Session:
        """Returns the session with its whole log read, creating it if needed. Call `changed` after creating one.

        Await `Loader.load` first, or a long log is read here, on the event loop.
        """
        session = self._sessions.get(session_id)
        if session is None:
            session = self.add(self.stem_for(session_id), LogSummary(session_id))
            assert session is not None
        self.in_use.add(session)
        if not session.log.is_current():
            self.read_log(session)
            if session.exists:
                self.changed(session)
        return session

    def opened(self, session_id: str) -> Session | None:
        """Like `open`, for reading a timeline. None if there is no such session."""
        if session_id not in self._sessions:
            return None
        session = self.open(session_id)
        if not session.exists:
            self.changed(session)
        return self.get(session_id)

    def read_log(self, session: Session, deadline: float | None = None) -> bool:
        """Reads what another program has changed in the session's files. False if the deadline came first."""
        self.in_use.add(session)
        offset = session.log.summary.position.offset
        is_done = session.log.catch_up(deadline)
        session.reload_identity(self.masker)
        if session.log.summary.position.offset != offset:
            session.live = None
        return is_done

    def changed(self, session: Session) -> None:
        """Notifies the subscribers of this session and its ancestors. A session with no log or live line is dropped."""
        if (parent := session.parent) != self._parents.get(session.id):
            self._notify_with_ancestors(session.id)
            self._set_parent(session.id, parent)
        if not session.exists and self._sessions.get(session.id) is session:
            self._drop(session)
        self.changes += 1
        self._moved.add(session.id)
        self.unindexed.add(session.id)
        self._change_sets.add(session)
        self._notify_with_ancestors(session.id)

    def delete(self, session_id: str) -> None:
        """Deletes the session's log and sidecar. The log goes first, so that it is never seen without its sidecar.

        A forwarded session stays in view for as long as it has a summary.
        """
        session = self._sessions.get(session_id)
        stem = session.stem if session else self.stem_for(session_id)
        for suffix in (LOG_SUFFIX, SIDECAR_SUFFIX):
            (self.folder / (stem + suffix)).unlink(missing_ok=True)
        if session:
            session.live = None
            session.log.catch_up()
            self.saved_logs.drop(session.log.path)
            self.changed(session)

    def show_forwarded(self, session_id: str, forwarded: Forwarded | None) -> None:
        """Call it when a forwarded session's summary is new, has changed, or is gone. It reads no log."""
        session = self._sessions.get(session_id)
        if session is None and forwarded:
            session = self.add(self.stem_for(session_id), LogSummary(session_id))
        if session:
            session.forwarded = forwarded
            self.changed(session)

    @contextlib.contextmanager
    def subscribe(self, only: str | None = None) -> Iterator[Subscription]:
        subscription = self.subscribe_forever(only)
        try:
            yield subscription
        finally:
            self._subscriptions.remove(subscription)

    def subscribe_forever(self, only: str | None = None) -> Subscription:
        self._subscriptions.append(subscription := Subscription(only))
        return subscription

    def track_changes(self, refresh: Refresh | None = None) -> set[Session]:
        """Returns a set of all sessions, to which each is added again when it changes.

        The caller removes what it has handled.
        """
        self._change_sets.track(changed := set(self._sessions.values()), refresh)
        return changed

    async def catch_up(self, *, with_live: bool = True) -> None:
        """Works off a backlog of changes in slices. The next question would otherwise do it all at once.

        Only a caller of `live` or `tick` needs `with_live`.
        """
        async for _ in in_slices(range(len(self._moved) // AT_ONCE)):
            self._sort(AT_ONCE)
        await self._change_sets.catch_up()
        if with_live and len(self._live) > AT_ONCE:
            async for session_id in in_slices([one for one, was in self._live.items() if was is None]):
                if session_id in self._live:
                    self._check_live(session_id, self.clock())

    def children(self, session: Session) -> list[Session]:
        return [child for child_id in self._children.get(session.id, ()) if (child := self.get(child_id))]

    def descendants(self, session: Session) -> list[Session]:
        family = [session]
        # Parents can form a loop. Each session has one parent, so any loop that is met here includes `session`, and
        # skipping `session` is enough to end it.
        for member in family:
            family += [child for child in self.children(member) if child is not session]
        return family[1:]

    def root_of(self, session: Session) -> Session:
        """Where parents form a loop, the member with the smallest id is the root."""
        ancestors = [session]
        while (parent_id := ancestors[-1].parent) and (parent := self.get(parent_id)):
            if parent in ancestors:
                return min(ancestors[ancestors.index(parent) :], key=lambda member: member.id)
            ancestors.append(parent)
        return ancestors[-1]

    def title(self, session: Session) -> str | None:
        given = self.marks.titles.get(session.id)
        return given if type(given) is str else session.title

    def status_of(self, session: Session) -> StatusInfo:
        now = self.clock()
        if session.forwarded:
            return session.forwarded.status(now)
        if session.questions:
            return StatusInfo("waiting", session.questions[0].since, session.questions[0].summary)
        status = own_status(session.state, session.live, self._own_presence(session), now)
        if status.status in ("idle", "quiet") and session.id in self._children:
            states = (own_status(child.state, child.live, child.presence, now) for child in self.descendants(session))
            if any(child.status in ("working", "waiting") for child in states):
                return StatusInfo("working", status.since)
        return status

    def _own_presence(self, session: Session) -> Presence | None:
        """A process also reports its subagents' dialogs. One that a subagent's row shows must not be a second wait."""
        reported = session.presence.reported if session.presence else None
        if reported and reported.status == "waiting":
            waits = (child.state.wait for child in self.descendants(session))
            if any(wait and abs(wait.ts - reported.since) <= DIALOG_SHOWS_WITHIN_SECONDS for wait in waits):
                return Presence()
        return session.presence

    def total(self) -> int:
        self._sort()
        return len(self._order)

    def newest_first(self, before: Place | None = None) -> Iterator[Session]:
        """Do not await while iterating."""
        self._sort()
        end = len(self._order) if before is None else bisect_left(self._order, before)
        return (self._sessions[self._order[index][1]] for index in range(end - 1, -1, -1))

    def ids_newest_first(self) -> list[str]:
        self._sort()
        return [session_id for _, session_id in reversed(self._order)]

    async def newest_first_in_slices(self) -> AsyncIterator[Session]:
        """Like `newest_first` as it is now, with pauses. A session that is deleted meanwhile is left out."""
        self._sort()
        async for _, session_id in in_slices(self._order[::-1]):
            if session := self.get(session_id):
                yield session

    async def select(self, is_wanted: Callable[[Session], bool]) -> list[Session]:
        """Oldest activity first. The sessions that change during the search are looked at again before it returns."""
        with self.subscribe() as subscription:
            found = [session async for session in self.newest_first_in_slices() if is_wanted(session)][::-1]
            if changed := subscription.take():
                found = [session for session in found if session.id not in changed]
                for session in filter(is_wanted, filter(None, map(self.get, changed))):
                    insort(found, session, key=place_of)
        return found

    def live(self) -> list[Session]:
        """The sessions that are waiting, working or idle, latest first."""
        self.tick()
        return sorted((self._sessions[session_id] for session_id in self._live), key=place_of, reverse=True)

    def tick(self) -> None:
        """Announces the statuses and warnings that the clock, or another session, has changed."""
        now = self.clock()
        for session_id in list(self._live):
            self._check_live(session_id, now)

    def _check_live(self, session_id: str, now: float) -> None:
        session, was, shown = self.get(session_id), self._live[session_id], None
        if session and (status := self.status_of(session)).status in LIVE:
            shown = self._live[session_id] = status.status, self.warnings_of(session, status, now)
        else:
            del self._live[session_id]
        # A session that changed since the last tick may have been shown with a status that has since run out.
        if shown is None or shown != was:
            self._notify_subscribers(session_id)

    def note_sent(self, session: Session) -> None:
        """Call it when a row is sent elsewhere. Another session can give it a warning that is gone by the next tick,
        and that tick must then announce the row, although it looks as it did at the last one."""
        was = self._live.get(session.id)
        if was and was[1] != self.warnings_of(session, self.status_of(session), self.clock()):
            self._live[session.id] = None

    def drop_stale_live_lines(self) -> None:
        """Drops old live lines, since a session that sent only `running` events would otherwise stay in memory."""
        oldest = self.clock() - QUIET_AFTER_WAITING
        for session in [session for session in self._sessions.values() if session.live and session.live.since < oldest]:
            session.live = None
            self.changed(session)

    def stem_for(self, session_id: str) -> str:
        stem = plain_stem(session_id)
        return hashed_stem(session_id) if stem is None or self._casefolded_stems[stem.casefold()] else stem

    def _notify_with_ancestors(self, session_id: str) -> None:
        notified = set()
        member: str | None = session_id
        while member is not None and member not in notified:
            notified.add(member)
            self._live[member] = None
            self._notify_subscribers(member)
            member = self._parents.get(member)

    def _notify_subscribers(self, session_id: str) -> None:
        for subscription in self._subscriptions:
            subscription.notify(session_id)

    def _set_parent(self, child: str, parent: str | None) -> None:
        if former := self._parents.pop(child, None):
            self._children[former].discard(child)
            if not self._children[former]:
                del self._children[former]
        if parent:
            self._parents[child] = parent
            self._children[parent].add(child)

    def _drop(self, session: Session) -> None:
        del self._sessions[session.id], self._by_stem[session.stem]
        self._casefolded_stems[session.stem.casefold()] -= 1
        self.in_use.discard(session)
        self.saved_logs.drop(session.log.path)

    def _sort(self, most: int | None = None) -> None:
        for session_id in taken(self._moved, most):
            if place := self._places.pop(session_id, None):
                del self._order[bisect_left(self._order, place)]
            if session := self.get(session_id):
                self._places[session_id] = place_of(session)
                insort(self._order, self._places[session_id])


def place_of(session: Session) -> Place:
    return session.last_active, session.id
