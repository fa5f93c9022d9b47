"""What came of a period's work. docs/report.md describes each field."""

from typing import Literal, NamedTuple, TypedDict

from board.model.outcome import TurnOutcome
from board.model.status import Status
from board.queries.results.rows import Incomplete
from board.queries.results.verdicts import Verdict

ReportGrouping = Literal["ticket", "branch", "project", "tag", "owner"]
FollowUp = Literal["failed", "died", "testsFailed", "waiting", "question", "testsStale", "uncommitted"]
"""Why a session needs a person, the most urgent reason first."""

Stretch = tuple[float, float]
"""A start and an end, in epoch seconds."""


class Cost(TypedDict):
    cost: float | None
    """None where no request has a price."""
    unpriced: int
    approximate: int


class ReportCommit(TypedDict):
    sha: str | None
    """None where git printed none."""
    subject: str | None


class ReportSession(Cost):
    """What a session and its subagents did in the period, and how they stood at its end."""

    id: str
    label: str
    title: str | None
    headline: str
    """The title if someone gave one, and otherwise what was first asked in the period."""
    source: str | None
    project: str | None
    branch: str | None
    ticket: str | None
    tags: list[str]
    owner: str | None
    continued: bool
    started: float
    last: float
    status: Status
    outcome: TurnOutcome | None
    tests: Verdict | None
    prompts: int
    asked: list[str]
    """The gist of the first and the last prompt that say what to do."""
    answer: str | None
    error: str | None
    question: str | None
    files: int
    paths: list[str]
    """The files that were edited most often."""
    commits: list[ReportCommit]
    pullRequests: list[str]
    worked: float
    waited: float
    followUp: list[FollowUp]
    incomplete: Incomplete | None
    """If it is set, an empty field or a zero may mean only that nothing is known."""


class ReportGroup(Cost):
    key: str | None
    kind: ReportGrouping
    """What the key is. It is `project` for the sessions that have no ticket."""
    sessions: list[ReportSession]
    """In the order in which they began."""
    more: int
    """The sessions past the report's limit. They are not listed, but their cost is counted."""


class Report(Cost):
    since: float
    until: float
    by: ReportGrouping
    groups: list[ReportGroup]
    sessions: int
    more: int


class Activity(NamedTuple):
    """For how many seconds a family worked and waited, and when. Pauses that are too short to draw are left out."""

    worked: float
    waited: float
    work: list[Stretch]
    waits: list[Stretch]


class ChartedReport(NamedTuple):
    report: Report
    activity: dict[str, Activity]
    """By the id of each listed session."""
