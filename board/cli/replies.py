"""The API's replies as the commands read them. Commands import this only for type checking, as it loads msgspec."""

from typing import NotRequired, TypedDict

from board.model.event import Event
from board.queries.results.files import FileEditor
from board.queries.results.rows import Row
from board.queries.results.usage import UsageReport


class Receipt(TypedDict):
    """The reply to posted or imported events."""

    accepted: int
    duplicates: int
    forgotten: NotRequired[dict[str, int]]
    warnings: NotRequired[list[str]]


class SessionList(TypedDict):
    """One page of `GET /api/sessions`."""

    sessions: list[Row]
    total: int
    next: str | None
    problems: NotRequired[list[str]]
    caughtUp: NotRequired[bool]


class BriefWait(TypedDict):
    """One open wait. `subagent` is the label of the subagent that waits, if one does."""

    subagent: str | None
    text: str | None


class BriefFamily(TypedDict):
    """A family as `board ls --watch` shows it."""

    row: Row
    status: str
    since: float
    activity: str
    waits: list[BriefWait]


class Groups(TypedDict):
    """The reply of `GET /ui/groups`."""

    now: float
    groups: dict[str, list[BriefFamily]]
    doneCount: int
    blockedElsewhere: int
    problems: NotRequired[list[str]]
    caughtUp: bool


class EventList(TypedDict):
    """One page of a session's timeline."""

    events: list[Event]
    offset: int
    count: int
    cursor: str


class SearchHit(TypedDict):
    """An event that matches a search."""

    session: str
    label: str
    project: str | None
    title: str | None
    ts: float
    seq: int
    kind: str
    tool: str | None
    snippet: str
    marks: list[tuple[int, int]]


class SearchReply(TypedDict):
    """One page of `GET /api/search`."""

    hits: list[SearchHit]
    next: str | None
    caughtUp: bool


class FileActivityReply(TypedDict):
    """One page of `GET /api/file-activity`."""

    editors: list[FileEditor]
    next: int | None
    caughtUp: bool


class UsageReply(UsageReport):
    """The reply of `GET /api/usage`."""

    caughtUp: bool


class PrunedSession(TypedDict):
    """A session that pruning forgot, or would forget."""

    id: str
    label: str
    title: str | None
    last: float
    bytes: int


class PruneReply(TypedDict):
    """The reply of `POST /api/prune`."""

    sessions: list[PrunedSession]
    bytes: int


class ScrubReply(TypedDict):
    """The reply of `POST /api/scrub`."""

    logs: int
    changed: int
    lines: int
    needsRestart: bool
    failures: dict[str, str]
