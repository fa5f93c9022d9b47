"""What one session changed, tested and spent its time on."""

from typing import NamedTuple

from board.model.event import Event
from board.queries.results.commits import GitWork
from board.queries.results.families import Family
from board.queries.results.rows import Incomplete, SessionName
from board.queries.results.usage import RequestTotals
from board.queries.results.verdicts import SuiteVerdict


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
    usage: RequestTotals
    """Without its subagents, which have lanes of their own."""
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
    first_seq: int | None
    """The first prompt, or the first event of a session that has no prompt."""
    first_prompt: Event | None
    last_prompt: Event | None
    answer: Event | None
    suites: list[tuple[SuiteVerdict, Event | None]]
    """The suites with the worst verdicts, each with its latest run."""
    resume_command: str | None
    files: list[FileTotal]
    """The most changed files, by path."""
    more_files: int
    git: GitWork
    worked: float
    """Seconds for which the root worked."""
    waited: float
    """Seconds for which the members waited on the owner."""
    models: dict[str, ModelTotal]
    timebar: Timebar | None
    incomplete: Incomplete | None
    """If it is set, the prompts, answer, files and commits are left empty. `family` is still as its home tells it."""
    is_numbers_only: bool
    """This also holds while such a session is still being copied."""


class FileEdits(NamedTuple):
    """The latest edits of one file, oldest first, each with the session that made it."""

    edits: list[tuple[SessionName, Event]]
    older: int
