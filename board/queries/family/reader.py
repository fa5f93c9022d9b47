"""What the questions about a family need from a store."""

from collections.abc import Iterable, Mapping, Sequence
from typing import NamedTuple, Protocol

from board.model.commits import GitResult
from board.model.event import Event
from board.model.forwarding import Summary
from board.model.identity import Identity
from board.model.state import SessionState
from board.model.status import StatusInfo
from board.model.suites import Moment
from board.queries.results.rows import Incomplete, SessionName
from board.queries.results.timelines import StoredLine
from board.store.ledger import Tally
from board.store.stats import SessionStats
from board.store.timeline import Timeline


class SessionInfo(NamedTuple):
    """The fields of a session's row that a store knows without reading the log."""

    id: str
    label: str
    title: str | None
    project: str | None
    owner: str | None
    identity: Identity | None
    source: str | None
    model: str | None
    task: str | None
    branch: str | None
    tags: list[str]
    started: float | None
    last: float | None
    forwarded: Summary | None = None
    """What its home says, if another board forwarded it."""

    @property
    def name(self) -> SessionName:
        return SessionName(self.id, self.label, self.title, self.project)


class SessionReader(Protocol):
    """One session of a store, for the length of one question. The members below `load` need it to have been awaited."""

    @property
    def id(self) -> str: ...

    @property
    def info(self) -> SessionInfo: ...

    def status(self) -> StatusInfo: ...

    def usage(self) -> Mapping[str, Tally]:
        """By model, without its subagents."""

    def has_made(self, at: Moment, result: GitResult) -> bool:
        """False for a commit or pull request that belongs to another session, such as the one that a fork copied."""

    async def load(self, *, with_timeline: bool = True) -> None:
        """Folds what is new in the log. A caller that needs only `state` and `stats` may spare the store some work."""

    def given_title(self) -> str | None:
        """The title that the owner gave it, which no event holds."""

    @property
    def state(self) -> SessionState: ...

    @property
    def stats(self) -> SessionStats: ...

    def timeline(self) -> Timeline:
        """It may grow while the caller awaits anything. It is empty if the session has just been forgotten."""

    def cursor(self) -> str:
        """The stream cursor of the timeline's last line."""

    async def read(self, seqs: Sequence[int]) -> list[Event]:
        """Raises Unreadable if the log cannot be read, or has been replaced since `load`."""

    async def read_available(self, seqs: Sequence[int]) -> dict[int, Event]:
        """Like `read`, by seq. It leaves out the events that are unknown, or gone with a replaced log."""

    async def stored_after(self, cursor: str, limit: int) -> list[StoredLine] | None:
        """None for a cursor of another log."""


def incompleteness(members: Iterable[SessionReader]) -> Incomplete | None:
    """For members that are loaded."""
    told = [(member, summary) for member in members if (summary := member.info.forwarded)]
    if any(member.timeline().lines < summary.lines for member, summary in told):
        return "stillCopying"
    return "numbersOnly" if any(summary.share == "numbers" for _, summary in told) else None


async def event_at(session: SessionReader, seq: int | None) -> Event | None:
    return (await session.read_available([seq])).get(seq) if seq else None
