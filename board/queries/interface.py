"""The questions that can be asked about sessions, whichever store holds them."""

from __future__ import annotations

from collections.abc import AsyncIterator, Collection, Iterable
from contextlib import AbstractContextManager
from dataclasses import dataclass, fields
from datetime import tzinfo
from typing import TYPE_CHECKING, Literal, NamedTuple, Protocol, get_args

from board.model.event import Event
from board.queries.results.report import ChartedReport, ReportGrouping
from board.queries.results.rows import ListCursor, Listing, Row
from board.queries.results.search import SearchCursor, SearchResults
from board.queries.search_syntax import SearchTerms

if TYPE_CHECKING:
    from board.queries.results.families import Alert, Counts, Overview
    from board.queries.results.files import FileActivity
    from board.queries.results.headroom import BudgetUse, Crossing, Limit
    from board.queries.results.review import FileEdits, Review
    from board.queries.results.timelines import EventPage, StoredLine, Window
    from board.queries.results.usage import Measure, UsageBreakdown, UsageReport
    from board.queries.results.verdicts import Changes

Grouping = Literal[
    "model", "day", "project", "agent", "task", "session", "source", "tag", "ticket", "branch", "host", "owner"
]
ExportFormat = Literal["md", "jsonl"]
EventFilter = Literal[
    "all", "messages", "edits", "commands", "tests", "reads", "subagents", "waits", "other", "failures"
]

GROUPINGS: tuple[Grouping, ...] = get_args(Grouping)
REPORT_GROUPINGS: tuple[ReportGrouping, ...] = get_args(ReportGrouping)
EVENT_FILTERS: tuple[EventFilter, ...] = get_args(EventFilter)
FILTERS_WITH_OPTIONS = ("project", "agent", "model", "source", "task", "ticket", "tag", "branch", "host", "owner")
LOCAL_HOST = "local"
ANYTHING = "*"
"""Among a subscription's changes, it says that some may have been missed: any session may have changed."""
START_CURSOR = "0-0"
"""The stream cursor of a session that has no stored line yet."""


class NotFound(Exception):
    """The session or event that a question names does not exist."""


class NoSuchSession(NotFound):
    def __init__(self, session_id: str) -> None:
        super().__init__(f"no session has the id {session_id[:128]!r}")


class Unreadable(Exception):
    """The store could not be read. Asking again later may work."""


@dataclass(frozen=True)
class Filters:
    """Chooses sessions. A session must match one value of every set that is not empty."""

    status: frozenset[str] = frozenset()
    source: frozenset[str] = frozenset()
    agent: frozenset[str] = frozenset()
    model: frozenset[str] = frozenset()
    project: frozenset[str] = frozenset()
    since: float | None = None
    until: float | None = None
    """A session matches `since` and `until` if it has events between them."""
    task: frozenset[str] = frozenset()
    outcome: frozenset[str] = frozenset()
    session: frozenset[str] = frozenset()
    tag: frozenset[str] = frozenset()
    """Case-folded. A subagent also has the tags of its root."""
    ticket: frozenset[str] = frozenset()
    """As rows spell them, such as `SHOP-101` or `#45`."""
    branch: frozenset[str] = frozenset()
    host: frozenset[str] = frozenset()
    """LOCAL_HOST stands for the sessions that have no host, since they ran on the board's own machine."""
    owner: frozenset[str] = frozenset()
    """Who forwarded the session. The board's own sessions have no owner."""
    words: tuple[str, ...] = ()
    """Case-folded. Each word must occur in the session's id, label, title, project, model, branch, source, task,
    ticket, tags or owner."""
    zone: tzinfo | None = None
    """The time zone in which usage is grouped by day. None is the daemon's own. It chooses no session."""

    def __bool__(self) -> bool:
        return any(getattr(self, field.name) != field.default for field in fields(self) if field.name != "zone")


class Search(NamedTuple):
    """A request for one page of search hits."""

    terms: SearchTerms
    filters: Filters
    """Here `since` and `until` choose events, not whole sessions."""
    limit: int
    cursor: SearchCursor | None = None
    hits_per_session: int | None = None


class WindowRequest(NamedTuple):
    """Which part of a timeline a reader wants, and which events the reader already has."""

    show: EventFilter = "all"
    around: int | None = None
    """The seq to centre on. None asks for the end."""
    known_ends: Collection[int] = ()
    """The seqs of the first and last event that the reader has."""
    known_cursor: str = ""
    """The `cursor` of the window in which the reader got those events."""
    is_linked: bool = False
    """Whether the reader asked for the event `around` itself, so that a filter which hides it must give way."""


class Subscription(Protocol):
    """Tells a reader which sessions have changed."""

    async def changes(self) -> set[str]:
        """Waits for a change, and returns the id of every session that has changed since the last call."""


class Queries(Protocol):
    """Every question about sessions. An answer is plain data, which does not change once it is returned.

    A method that takes one session's id raises NoSuchSession for an unknown id, unless it says otherwise.
    A family is a session with its subagents at every depth.
    """

    def now(self) -> float:
        """The time by the clock that decides statuses."""

    def subscribe(self, session_id: str | None = None) -> AbstractContextManager[Subscription]:
        """Follows the changes of one session, or of all. A change to a subagent also counts for its ancestors."""

    async def row(self, session_id: str) -> Row: ...

    async def rows(self, session_ids: Iterable[str]) -> dict[str, Row]:
        """The rows by id. Unknown ids are left out."""

    async def live_rows(self) -> list[Row]:
        """The sessions that are waiting, working or idle, latest activity first."""

    async def list_sessions(self, filters: Filters, limit: int, cursor: ListCursor | None = None) -> Listing:
        """One page of the matching sessions, latest activity first, subagents included."""

    async def count_sessions(self) -> int: ...

    async def has_owners(self) -> bool:
        """Whether any session was forwarded. Pages offer the grouping by owner only then."""

    async def filter_values(self, limit: int) -> dict[str, list[str]]:
        """For each filter, the values that the latest sessions have, in alphabetical order."""

    async def changes(self, session_ids: Iterable[str]) -> dict[str, Changes]:
        """What each session changed, without its subagents. Unknown ids are left out."""

    async def overview(self, filters: Filters, done_limit: int, earlier_limit: int) -> Overview:
        """Who needs the owner, who is working, and who has finished. A family matches if any member does."""

    async def counts(self, zone: tzinfo | None) -> Counts:
        """For a status bar, which asks every few seconds. `zone` decides when today began."""

    async def alerts(self) -> list[Alert]:
        """The open waits, and the finished work that the owner has not seen."""

    async def review(self, session_id: str) -> Review:
        """What the session's family was asked, and what it answered, changed and spent."""

    async def file_edits(self, session_id: str, path: str) -> FileEdits:
        """The family's latest edits of one file."""

    async def file_activity(self, path: str, limit: int, offset: int = 0) -> FileActivity:
        """The sessions that changed the file at an absolute path, or are about to. Live sessions come first."""

    async def session_of_process(self, pid: int) -> str | None:
        """The id of the one live session that this process of the board's machine runs, if hooks have shown that."""

    async def event(self, session_id: str, seq: int) -> Event | None:
        """None if the session has no such event, or its log cannot be read."""

    async def events(
        self, session_id: str, limit: int, before: int | None = None, around: int | None = None
    ) -> EventPage:
        """The last `limit` events before the position `before`, or those around the seq `around`."""

    async def window(self, session_id: str, request: WindowRequest) -> Window:
        """A fixed number of the events that pass a filter, for a reader who scrolls through the timeline.

        Failures also counts and lists those of the subagents.
        """

    async def end_cursor(self, session_id: str) -> str:
        """The stream cursor of the last stored line. START_CURSOR for an unknown session."""

    async def stored_after(self, session_id: str, cursor: str, limit: int) -> list[StoredLine] | None:
        """The lines that were stored after a stream cursor. None if the session or the cursor is unknown."""

    async def search(self, request: Search) -> SearchResults: ...

    async def usage(self, by: Grouping, filters: Filters) -> UsageReport:
        """Tokens, cost and waiting time. Here `since`, `until` and `model` choose requests, not whole sessions.

        By tag, a session counts in the row of each of its tags, and once in the total.
        """

    async def usage_breakdown(
        self, by: Grouping, filters: Filters, measure: Measure | None, group_limit: int, top: int
    ) -> UsageBreakdown:
        """The figures of `usage`, ranked by a measure and spread over days, with the `top` groups and sessions.

        With no measure given, it ranks by cost if anything has a price, and otherwise by tokens.
        """

    async def limits(self) -> list[Limit]:
        """The latest reading of each limit of each plan, unless it has reset."""

    async def budgets(self) -> list[BudgetUse]:
        """Each budget that is set, with what was spent against it."""

    async def crossings(self) -> list[Crossing]:
        """The budgets that are now passed, and the limits that are nearly or wholly used. Cheap enough to poll."""

    async def report(self, by: ReportGrouping, filters: Filters) -> ChartedReport:
        """What each family did between `since` and `until`, which must both be given, and how it stood at the end.

        A family matches the other filters if any member does, and then counts whole.
        """

    async def export(self, session_id: str, form: ExportFormat) -> AsyncIterator[bytes]:
        """The family as a file, in chunks. Errors that are known at the start are raised before the first chunk."""
