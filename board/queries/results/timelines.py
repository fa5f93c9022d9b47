"""Parts of a timeline."""

from typing import NamedTuple

from board.model.event import Event
from board.queries.results.rows import SessionName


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


class SubagentFailures(NamedTuple):
    """What failed in one subagent."""

    session: SessionName
    latest: list[Event]
    """Oldest first. A family lists a limited number of failures, so this may be empty."""
    total: int


class Window(NamedTuple):
    """The part of a timeline that a reader has in view."""

    show: str
    """The filter that the events pass."""
    runs: list[list[WindowEntry]]
    """A run is one entry, or several reads in a row with the thinking between them."""
    events: dict[int, Event]
    """By seq. An event in `unchanged` is here only if it is the first read of a run."""
    unchanged: set[int]
    """The seqs of the events that the reader already has in their latest version."""
    earlier: int
    later: int
    counts: dict[str, int]
    """How many events of the whole timeline pass each filter. Failures also counts those of the subagents."""
    cursor: str
    subagent_failures: list[SubagentFailures]
    """Empty unless the window shows the end of the failures."""
