"""What the reading routes, streams and pages need of the board behind them, be it a daemon or a team's server."""

from typing import Protocol

from starlette.requests import HTTPConnection

from board.engine.access import Caller
from board.model.finding import Finding
from board.queries.interface import Queries
from board.receivers.backlog import Progress
from board.receivers.driven.records import Driver


class Backend(Protocol):
    @property
    def queries(self) -> Queries: ...

    @property
    def is_team(self) -> bool:
        """Whether the reader only watches other people's sessions. The pages then offer no action on a session, give
        no advice for the reader's own machine, and call no wait the reader's."""

    @property
    def caught_up(self) -> bool:
        """Whether everything that the board knows of is read and indexed."""

    @property
    def has_all_history(self) -> bool: ...

    @property
    def progress(self) -> Progress | None:
        """How far the running imports are, if there are any."""

    def problems(self) -> list[Finding]:
        """The faults that the board page shows above its rows."""

    def storage_problems(self) -> list[Finding]:
        """That events cannot be stored, or were lost. Every page shows these."""

    def driver_of(self, session_id: str) -> Driver | None:
        """None unless a program drives this session through the board."""

    def is_revoked(self, caller: Caller) -> bool:
        """An open stream asks this several times a second, so the answer must come from memory."""


def backend_of(request: HTTPConnection) -> Backend:
    backend: Backend = request.app.state.backend
    return backend


def queries_of(request: HTTPConnection) -> Queries:
    return backend_of(request).queries
