"""Families, and who needs the owner."""

from typing import Literal, NamedTuple, TypedDict

from board.model.event import Event, PlanStep
from board.model.outcome import TurnOutcome
from board.model.permission import Question
from board.model.status import Status
from board.queries.results.rows import Row
from board.queries.results.usage import RequestTotals
from board.queries.results.verdicts import Changes, TestVerdict

Group = Literal["blocked", "working", "done", "earlier"]
"""Where a family stands: a member waits for the owner, a member works, it finished unseen, or it is history."""

DetailedStatus = Status | TurnOutcome
"""A session's outcome where it has one, and otherwise its status."""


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
    projects: dict[str, int]
    """How many families wait in each recent project, whatever the filter. Projects that wait come first, then those
    that work, those that are done, and those of the latest sessions."""


class Counts(NamedTuple):
    """How many families are in each of the overview's groups, and what all sessions have used today."""

    waiting: int
    working: int
    unseen: int
    today: RequestTotals


class Alert(TypedDict):
    """A wait or a finish that the owner should hear of."""

    key: str
    """Stays the same for as long as the alert is about the same wait or finish."""
    session: str
    group: Group
    who: str
    title: str | None
    project: str | None
    branch: str | None
    at: float | None
    """None for a session that only went quiet."""
    text: str | None
    """What a wait is for."""
    outcome: TurnOutcome | None
    """None for a wait, and for a turn of which it is not known how it ended."""
