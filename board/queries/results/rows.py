"""Rows and listings."""

from typing import Literal, NamedTuple, TypedDict

from board.model.context import Context
from board.model.outcome import TurnOutcome
from board.model.pane import TmuxPane
from board.model.status import Status

Incomplete = Literal["numbersOnly", "stillCopying"]
"""Why a forwarded session's events do not tell all: its owner shares only numbers, or some have yet to arrive."""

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
    approximate: int
    """The tokens that were priced by their model's family."""


class RowWarning(TypedDict):
    kind: Literal["failing", "silent", "overlap", "damage", "heldUp", "detached", "context", "budget"]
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
    outcome: TurnOutcome | None
    running: str | None
    waitingFor: str | None
    question: str | None
    count: int
    started: float | None
    last: float | None
    lastKind: str | None
    lastSummary: str | None
    title: str | None
    parent: str | None
    source: str | None
    host: str | None
    tmux: TmuxPane | None
    cwd: str | None
    project: str | None
    branch: str | None
    tags: list[str]
    ticket: str | None
    owner: str | None
    tests: Literal["passed", "failed", "stale", "unknown"] | None
    files: int
    context: Context | None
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
