"""The plain data that answers a query. The API sends the TypedDicts as they are, so their keys are public."""

from datetime import date
from typing import Annotated, Literal, NamedTuple, NotRequired, TypedDict

import msgspec

from board.model.event import Event, PlanStep
from board.model.permission import Question
from board.model.status import Status
from board.queries.snippets import Snippet

# Rows and listings

ListCursor = tuple[float, str]
"""The last activity and the id of the last session of a page."""


class TokenCounts(TypedDict):
    input: int
    output: int
    cacheRead: int
    cacheWrite: int


class Spending(TypedDict):
    usage: TokenCounts
    cost: float | None
    """None where no request has a price."""
    unpriced: int
    """The tokens of models with no known price."""


class RowWarning(TypedDict):
    kind: Literal["failing", "silent", "overlap", "damage"]
    text: str


class Row(Spending):
    """One session as the API lists it. docs/api.md describes each field."""

    id: str
    label: str
    agentId: str | None
    agentName: str | None
    agentModel: str | None
    task: str | None
    chip: str | None
    status: Status
    running: str | None
    waitingFor: str | None
    count: int
    started: float | None
    last: float | None
    lastKind: str | None
    lastSummary: str | None
    title: str | None
    parent: str | None
    source: str | None
    host: str | None
    cwd: str | None
    project: str | None
    branch: str | None
    withSubagents: Spending
    warnings: list[RowWarning]


class SessionName(NamedTuple):
    """Enough of a session to name it and link to it."""

    id: str
    label: str
    title: str | None
    project: str | None


class Listing(NamedTuple):
    """One page of rows."""

    rows: list[Row]
    total: int
    """How many sessions match, on all pages."""
    next: ListCursor | None


# Who needs the owner

Group = Literal["blocked", "working", "done", "earlier"]
"""Where a family stands: a member waits for the owner, a member works, it finished unseen, or it is history."""

DetailedStatus = Status | Literal["failed", "interrupted", "stalled"]
"""A status, with three ways of stopping told apart: on an error, by an interruption, and by silence in mid-turn."""


class Activity(NamedTuple):
    """What a session is doing, or how it left off. The kind is an event's, or `running` for the live line."""

    kind: str
    summary: str


class Member(NamedTuple):
    """One session of a family."""

    row: Row
    detailed_status: DetailedStatus
    status_since: float
    last_active: float
    activity: Activity
    wait_event: Event | None
    """What the session waits for, if it is waiting. Only `summary` is always there."""
    questions: tuple[Question, ...]
    """The permission requests that the owner can answer on the board, oldest first."""


class Changes(NamedTuple):
    """How many files were changed, and how many lines were added and removed."""

    files: int
    added: int
    removed: int


class TestVerdict(NamedTuple):
    """What the last test run says about a family's edits."""

    result: Literal["passed", "failed", "unknown", "stale", "none"]
    """`stale`: a file was edited after the run. `none`: files were edited, and no test ran."""
    session_id: str | None = None
    seq: int | None = None
    run_passed: bool | None = None
    """How the run itself ended, also where it is stale."""


class Terminal(NamedTuple):
    """Where a session's terminal is, as far as that is known."""

    pane: str | None
    tty: str | None
    host: str | None


class Family(NamedTuple):
    """A session together with its subagents at every depth."""

    root: Member
    group: Group
    is_dismissed: bool
    waiting: list[Member]
    """The members that wait for the owner, longest wait first."""
    busy_subagents: list[Member]
    """The subagents that work or wait, in the order in which they started."""
    finished_subagents: list[Member]
    """The last few of the other subagents, in the same order."""
    finished_count: int
    terminal: Terminal
    """The root's terminal. Subagents ask their questions there too."""
    plan: list[PlanStep]
    changes: Changes
    tests: TestVerdict | None
    """None if the family has neither edited a file nor run a test."""
    events_per_minute: list[int]
    """For each of the last minutes, oldest first."""


class Overview(NamedTuple):
    """The families that match a filter, by group."""

    blocked: list[Family]
    """Longest wait first."""
    working: list[Family]
    """In the order in which they started, so that activity never moves a row."""
    done: list[Family]
    """The latest, up to the limit."""
    done_ids: list[str]
    """The roots of all done families, also of those past the limit."""
    dismissed: list[Family]
    earlier: list[Family]
    has_more_earlier: bool
    blocked_elsewhere: int
    """How many blocked families the filter hides."""
    projects: list[str]
    """The projects of the current families, then those of the latest sessions, whatever the filter."""


class Alert(TypedDict):
    """A wait or a finish that the owner should hear of."""

    key: str
    """Stays the same for as long as the alert is about the same wait or finish."""
    session: str
    group: Group
    who: str
    project: str | None
    at: float | None
    """None for a session that only went quiet."""
    text: str | None
    failed: NotRequired[bool]


# Usage

Measure = Literal["cost", "tokens"]


class RequestTotals(TokenCounts):
    cost: float | None
    unpriced: int
    requests: int


class UsageTotals(RequestTotals):
    waited: float
    """Seconds for which agents waited on the owner."""


class UsageRow(UsageTotals):
    key: str | None


class UsageReport(TypedDict):
    rows: list[UsageRow]
    total: UsageTotals


class UsageShare(NamedTuple):
    """One group's usage, and its fraction of the total by the chosen measure."""

    key: str | None
    totals: UsageTotals
    share: float


class UsageBreakdown(NamedTuple):
    """Usage ranked by one measure and spread over local days."""

    measure: Measure
    total: UsageTotals
    session_count: int
    waited_by_day: dict[date, float]
    """Has every day with any usage."""
    groups: list[UsageShare]
    """Largest first, or for days, latest first."""
    more_groups: int
    top_keys: list[str | None]
    """The keys of the largest groups. Empty when grouping by day."""
    series: list[dict[date, float]]
    """The measure by day for each of `top_keys`, then for all other groups together."""
    top_sessions: list[UsageShare]
    names: dict[str, SessionName]
    """For each session id that is a key in `groups` or `top_sessions`."""


# One session's review


class FileTotal(NamedTuple):
    """All of a family's edits to one file."""

    path: str
    added: int
    removed: int
    edits: int
    version: int
    """Changes when the file's latest edit is revised, so that a reader knows to fetch the diffs again."""


class ModelTotal(NamedTuple):
    """What a family spent on one model, and for how long the members that mainly used that model worked."""

    usage: RequestTotals
    seconds: float


class TimebarMark(NamedTuple):
    """A stretch of the time bar. `x` and `width` are in thousandths of the bar."""

    kind: str
    x: float
    width: float
    seq: int
    seconds: float


class Lane(NamedTuple):
    """One session's line of the time bar."""

    session: SessionName
    first_seq: int
    worked: float
    waited: float
    marks: list[TimebarMark]
    """In drawing order: a later mark covers an earlier one."""


class Timebar(NamedTuple):
    """A family's turns, calls and waits along one time axis."""

    start: float
    end: float
    ticks: list[float]
    """The times at five evenly spaced points of the bar."""
    breaks: list[TimebarMark]
    """The long pauses, which are drawn short."""
    lanes: list[Lane]
    more_lanes: int


class Review(NamedTuple):
    """What a family was asked, and what it answered, changed and spent."""

    family: Family
    parent: SessionName | None
    first_prompt: Event | None
    last_prompt: Event | None
    answer: Event | None
    test_run: Event | None
    resume_command: str | None
    files: list[FileTotal]
    """The most changed files, by path."""
    more_files: int
    worked: float
    """Seconds for which the root worked."""
    waited: float
    """Seconds for which the members waited on the owner."""
    models: dict[str, ModelTotal]
    timebar: Timebar | None


class FileEdits(NamedTuple):
    """The latest edits of one file, oldest first, each with the session that made it."""

    edits: list[tuple[SessionName, Event]]
    older: int


# Timelines


class EventPage(NamedTuple):
    """A slice of a timeline, oldest first."""

    events: list[Event]
    offset: int
    total: int
    cursor: str
    """The stream cursor at the time of reading."""


class StoredLine(NamedTuple):
    """One stored line: its stream cursor, and the whole event as the line left it. A damaged line has no event."""

    cursor: str
    event: Event | None


class WindowEntry(NamedTuple):
    """One event of a window."""

    seq: int
    version: int
    """Rises with each revision of the event."""
    is_read: bool
    """Whether the event is a read, a search or a web call."""


class Window(NamedTuple):
    """The part of a timeline that a reader has in view."""

    runs: list[list[WindowEntry]]
    """A run is one entry, or several reads in a row with the thinking between them."""
    events: dict[int, Event]
    """By seq. An event in `unchanged` is here only if it is the first read of a run."""
    unchanged: set[int]
    """The seqs of the events that the reader already has in their latest version."""
    earlier: int
    later: int
    counts: dict[str, int]
    """How many events of the whole timeline pass each filter."""
    cursor: str


# Search

SearchCursor = tuple[Annotated[int, msgspec.Meta(ge=0, lt=1 << 45)], float, str, int]
"""The last hit of a page: its millisecond, time, session id and seq."""


class Hit(NamedTuple):
    """An event that matches a search."""

    session: SessionName
    seq: int
    event: Event
    snippet: Snippet


class SearchResults(NamedTuple):
    """One page of hits, newest first."""

    hits: list[Hit]
    next: SearchCursor | None
    unindexed: int
    """How many sessions have lines that a search cannot find yet."""
